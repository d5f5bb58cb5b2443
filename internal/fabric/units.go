// Package fabric holds the nouns and units that every other package shares.
package fabric

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var quantityPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([A-Za-z/]*)$`)

// maxQuantity keeps sums of many rates or sizes far from overflow.
const maxQuantity = 1e15

func splitQuantity(text string) (number float64, unit string, ok bool) {
	match := quantityPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, "", false
	}
	number, err := strconv.ParseFloat(match[1], 64)
	return number, match[2], err == nil
}

// Rate is a speed in bits per second. Zero means unknown or none.
type Rate int64

// Decimal multiples of a Rate.
const (
	Kbit Rate = 1000
	Mbit      = 1000 * Kbit
	Gbit      = 1000 * Mbit
)

var (
	rateUnitPattern = regexp.MustCompile(`^([kmgt]?)(|b|bit|bits|bps|b/s|bit/s|bits/s|bits/sec)$`)
	byteRatePattern = regexp.MustCompile(`^[kKMGT]?i?B(ps|/s)?$`)
	decimalPrefixes = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
)

// ParseRate reads forms such as 1gbit, 10G, 10Gbps and "2.5 Gbit/s". All count bits.
func ParseRate(text string) (Rate, error) {
	number, unit, ok := splitQuantity(text)
	match := rateUnitPattern.FindStringSubmatch(strings.ToLower(unit))
	switch {
	case ok && byteRatePattern.MatchString(unit):
		return 0, fmt.Errorf("%q could mean bytes or bits; give bits per second, as in 200mbit", text)
	case !ok || match == nil:
		return 0, fmt.Errorf("%q is not a rate; write it like 200mbit or 2.5gbit", text)
	case unit == "" && number != 0:
		return 0, fmt.Errorf("the rate %q has no unit; write it like %smbit", text, strings.TrimSpace(text))
	}
	bits := math.Round(number * decimalPrefixes[match[1]])
	if bits > maxQuantity {
		return 0, fmt.Errorf("the rate %q is too large; the limit is 1000tbit", text)
	}
	return Rate(bits), nil
}

// RateOf is the rate that carries the bytes in the elapsed time.
func RateOf(bytes uint64, elapsed time.Duration) Rate {
	if elapsed <= 0 {
		return 0
	}
	return Rate(min(float64(bytes)*8/elapsed.Seconds(), maxQuantity))
}

// Slower returns the lower of two speeds, ignoring one that is unknown.
func Slower(a, b Rate) Rate {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (r Rate) String() string {
	return scaled(float64(r), 1000, "b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s")
}

// Set parses a flag or a config value.
func (r *Rate) Set(text string) (err error) {
	*r, err = ParseRate(text)
	return err
}

// Type names the value in help texts.
func (*Rate) Type() string { return "rate" }

// Size is a number of bytes.
type Size int64

// Binary multiples of a Size.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

// A bare K, M or G is binary, as in iperf3 and tc.
var sizeUnits = map[string]float64{
	"": 1, "b": 1,
	"k": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

// ParseSize reads forms such as 65536, 512K, 1MiB and "2 MB".
func ParseSize(text string) (Size, error) {
	number, unit, ok := splitQuantity(text)
	multiple, known := sizeUnits[strings.ToLower(unit)]
	if !ok || !known {
		return 0, fmt.Errorf("%q is not a size; write it like 512KiB or 4MiB", text)
	}
	if number*multiple > maxQuantity {
		return 0, fmt.Errorf("the size %q is too large; the limit is 1000TB", text)
	}
	return Size(math.Round(number * multiple)), nil
}

func (s Size) String() string {
	return scaled(float64(s), 1024, "B", "KiB", "MiB", "GiB", "TiB")
}

// Set parses a flag or a config value.
func (s *Size) Set(text string) (err error) {
	*s, err = ParseSize(text)
	return err
}

// Type names the value in help texts.
func (*Size) Type() string { return "size" }

// Share is a part of a whole, from 0 to 1.
type Share float64

// Set reads a percentage, such as 5% or 0.01%.
func (s *Share) Set(text string) error {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(percent >= 0 && percent <= 100) || (!isPercent && percent != 0) {
		return fmt.Errorf("%q is not a percentage; write it like 5%%", text)
	}
	*s = Share(percent / 100)
	return nil
}

func (s Share) String() string { return threeDigits(float64(s)*100) + "%" }

// Type names the value in help texts.
func (*Share) Type() string { return "percent" }

var longUnits = regexp.MustCompile(`^(\d{1,5})([dwy])(.*)$`)

var daysPerUnit = map[string]int{"d": 1, "w": 7, "y": 365}

// ParseDuration reads forms such as 25ms, "2 s", 1m30s, 7d, 2w and 1y.
func ParseDuration(text string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 100 * 366
	days := 0
	rest := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	match := longUnits.FindStringSubmatch(rest)
	if match != nil {
		days, _ = strconv.Atoi(match[1])
		days *= daysPerUnit[match[2]]
		rest = cmp.Or(match[3], "0")
	}
	duration, err := time.ParseDuration(rest)
	if err != nil || duration < 0 || days > longest || duration > longest*day {
		return 0, fmt.Errorf("%q is not a length of time; write it with a unit, like 25ms, 2s, 10m or 1h", text)
	}
	return time.Duration(days)*day + duration, nil
}

// Seconds is the length of time that JSON gives as a number.
func Seconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// FormatSeconds prints a length of time to three digits.
func FormatSeconds(seconds float64) string {
	switch {
	case seconds >= 120:
		return Seconds(seconds).Round(time.Second).String()
	case seconds >= 0.9995:
		return threeDigits(seconds) + " s"
	case seconds > 0 && seconds < 0.0009995:
		return threeDigits(seconds*1e6) + " µs"
	default:
		return threeDigits(seconds*1000) + " ms"
	}
}

func scaled(value, step float64, units ...string) string {
	for len(units) > 1 && value >= step-0.5 {
		value /= step
		units = units[1:]
	}
	return threeDigits(value) + " " + units[0]
}

func threeDigits(value float64) string {
	scale := 100.0
	if value >= 100 {
		scale = 1
	} else if value >= 10 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64)
}
