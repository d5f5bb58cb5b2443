package dropin

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var leadingNumber = regexp.MustCompile(`^\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(.*)$`)

// splitNumber reads as far as C's library does, which ignores what follows a number.
func splitNumber(text string) (number float64, rest string, ok bool) {
	match := leadingNumber.FindStringSubmatch(text)
	if match == nil {
		return 0, "", false
	}
	number, err := strconv.ParseFloat(match[1], 64)
	return number, match[2], err == nil
}

const prefixes = "KMGT"

// parseAmount reads a number with K, M, G or T. Those count in 1000s for a rate, and in 1024s for a size.
func parseAmount(text string, base float64) (int64, error) {
	number, rest, ok := splitNumber(text)
	if ok && rest != "" {
		power := strings.IndexRune(prefixes, unicode.ToUpper(rune(rest[0])))
		ok = power >= 0
		number *= math.Pow(base, float64(power+1))
	}
	if !ok || number < 0 || number > 1e18 {
		return 0, fmt.Errorf("invalid unit value or suffix: '%s'", text)
	}
	return int64(number), nil
}

// formatAmount shows bytes in one of the units of -f. A capital letter means bytes, and A or a the unit that fits.
func formatAmount(bytes float64, unit byte) string {
	amount := bytes
	base := 1024.0
	name := "Bytes"
	if unicode.IsLower(rune(unit)) {
		amount = 8 * bytes
		base = 1000
		name = "bits"
	}

	power := strings.IndexRune(prefixes, unicode.ToUpper(rune(unit))) + 1
	if power == 0 {
		for power < len(prefixes) && amount >= math.Pow(base, float64(power+1)) {
			power++
		}
	}
	if power > 0 {
		amount /= math.Pow(base, float64(power))
		name = prefixes[power-1:power] + name
	}

	decimals := 0
	if amount < 9.995 {
		decimals = 2
	} else if amount < 99.95 {
		decimals = 1
	}
	return fmt.Sprintf("%4.*f %s", decimals, amount, name)
}
