package calient

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Records keep a port's number, so these never change. An S-series port 2.3.6 is 236. A DiamondWave's ports, named
// like 10.13a.1 by shelf, slot, half and position, are counted from firstLettered.
const (
	firstLettered = 10000
	lastShelf     = 31
	portsInShelf  = 1600
	portsInSlot   = 16
	portsInHalf   = 8
)

var (
	digitsPattern   = regexp.MustCompile(`^[1-9]\.[1-9]\.[1-9]$`)
	letteredPattern = regexp.MustCompile(`^(\d\d?)\.(\d\d?)([ab])\.([1-8])$`)
)

// ParsePort reads a port as the switch names it.
func ParsePort(text string) (int, error) {
	if digitsPattern.MatchString(text) {
		return strconv.Atoi(strings.ReplaceAll(text, ".", ""))
	}
	parts := letteredPattern.FindStringSubmatch(strings.ToLower(text))
	if parts != nil {
		shelf, _ := strconv.Atoi(parts[1])
		slot, _ := strconv.Atoi(parts[2])
		half := int(parts[3][0] - 'a')
		position := int(parts[4][0] - '1')
		if shelf <= lastShelf {
			return firstLettered + shelf*portsInShelf + slot*portsInSlot + half*portsInHalf + position, nil
		}
	}
	return 0, fmt.Errorf("%q is not a Calient port; write it like 2.3.6, or like 10.13a.1", text)
}

func portName(port int) string {
	if port < firstLettered {
		return fmt.Sprintf("%d.%d.%d", port/100, port/10%10, port%10)
	}
	n := port - firstLettered
	half := 'a' + n%portsInSlot/portsInHalf
	return fmt.Sprintf("%d.%d%c.%d", n/portsInShelf, n%portsInShelf/portsInSlot, half, n%portsInHalf+1)
}
