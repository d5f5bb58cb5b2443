package dropin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
)

// setter takes an option's value.
type setter = func(value string) error

func on(targets ...*bool) setter {
	return func(string) error {
		for _, target := range targets {
			*target = true
		}
		return nil
	}
}

func text(targets ...*string) setter {
	return func(value string) error {
		for _, target := range targets {
			*target = value
		}
		return nil
	}
}

func amount[T ~int | ~int64](target *T, base float64) setter {
	return func(value string) error {
		number, err := parseAmount(value, base)
		*target = T(number)
		return err
	}
}

// whole reads a number as stock iperf3 does, which drops fractions and units. Unlike it, this says so.
func (c *command) whole(value string, least, most int64, errorText string) (int64, error) {
	number, rest, ok := splitNumber(value)
	whole := math.Trunc(number)
	if !ok || whole < float64(least) || whole > float64(most) {
		return 0, errors.New(errorText)
	}
	if whole != number || rest != "" {
		c.warnf("--%s %s counts as %.0f", c.given[len(c.given)-1].long, value, whole)
	}
	return int64(whole), nil
}

func (c *command) count(target *int, least, most int64, errorText string) setter {
	return func(value string) error {
		number, err := c.whole(value, least, most, errorText)
		*target = int(number)
		return err
	}
}

func (c *command) length(target *time.Duration, unit time.Duration, least, most int64, errorText string) setter {
	return func(value string) error {
		number, err := c.whole(value, least, most, errorText)
		*target = time.Duration(number) * unit
		return err
	}
}

func (c *command) setPort(target *uint16) setter {
	return func(value string) error {
		number, err := c.whole(value, 1, math.MaxUint16, errBadPort.Error())
		*target = uint16(number)
		return err
	}
}

// setHost takes what follows a % for the interface, unless it is part of a link-local address.
func (c *command) setHost(target *string) setter {
	return func(value string) error {
		*target = value
		host, device, hasDevice := strings.Cut(value, "%")
		addr, _ := netip.ParseAddr(host)
		if hasDevice && (!addr.Is6() || !addr.IsLinkLocalUnicast()) {
			*target = host
			c.Device = device
		}
		if host == "" {
			return fmt.Errorf("--%s needs a host", c.given[len(c.given)-1].long)
		}
		return nil
	}
}

func (c *command) setFamily(family string) setter {
	return func(string) error {
		c.Family = family
		return nil
	}
}

func (c *command) setProtocol(udp, multipath bool) setter {
	return func(string) error {
		c.UDP = udp
		c.MPTCP = multipath
		return nil
	}
}

func (c *command) setUnit(value string) error {
	if value == "" || !strings.ContainsAny(value[:1], "kmgtKMGT") {
		return errors.New("bad format specifier (valid formats are in the set [kmgtKMGT])")
	}
	c.Unit = value[0]
	return nil
}

func (c *command) setInterval(value string) error {
	seconds, _, ok := splitNumber(value)
	if !ok || (seconds != 0 && (seconds < 0.1 || seconds > 60)) {
		return errors.New("invalid report interval (min = 0.1, max = 60 seconds)")
	}
	c.Interval = fabric.Seconds(seconds)
	return nil
}

func (c *command) setTimestamps(format string) error {
	c.Timestamps = format
	if format == bare {
		c.Timestamps = "%c "
	}
	return nil
}

func (c *command) setAffinity(value string) error {
	const mostCores, errorText = 1023, "unable to set CPU affinity"
	ours, theirs, both := strings.Cut(value, ",")
	c.CPU = new(int)
	err := c.count(c.CPU, 0, mostCores, errorText)(ours)
	if both {
		c.ServerCPU = new(int)
		err = cmp.Or(err, c.count(c.ServerCPU, 0, mostCores, errorText)(theirs))
	}
	return err
}

func (c *command) setConnectTime(value string) error {
	milliseconds, err := parseAmount(value, 1024)
	if milliseconds > 0 {
		c.ConnectTime = time.Duration(min(milliseconds, math.MaxInt32)) * time.Millisecond
	}
	return err
}

func (c *command) setBitrate(value string) error {
	rate, burst, hasBurst := strings.Cut(value, "/")
	err := amount(&c.Rate, 1000)(rate)
	if hasBurst {
		err = cmp.Or(err, c.count(&c.Burst, 1, iperf3.MaxBurst, "invalid burst count (maximum = 1000)")(burst))
	}
	return err
}

// setServerRate has no use for the time of averaging, since the server keeps to the rate all the time.
func (c *command) setServerRate(value string) error {
	rate, _, _ := strings.Cut(value, "/")
	return amount(&c.maxRate, 1000)(rate)
}

func (c *command) setWindow(value string) error {
	err := amount(&c.Window, 1024)(value)
	if c.Window > iperf3.MaxWindow {
		return errors.New(stockTexts[iperf3.ErrorWindow])
	}
	return err
}

func (c *command) setTOS(value string) error {
	tos, err := strconv.ParseUint(value, 0, 8)
	if err != nil {
		return errors.New("bad TOS value (must be between 0 and 255 inclusive)")
	}
	c.TOS = int(tos)
	return nil
}

func (c *command) setDSCP(value string) error {
	// These are whole bytes of RFC 1349, or names that Lightpath has no other use for.
	names := map[string]int{"lowdelay": 0x10, "throughput": 0x08, "reliability": 0x04, "va": 0xb0}
	tos, named := names[strings.ToLower(value)]
	number, notNumber := strconv.ParseUint(value, 0, 6)
	var dscp fabric.DSCP
	switch {
	case named:
		c.TOS = tos
	case notNumber == nil:
		c.TOS = int(number) << 2
	case dscp.Set(value) == nil:
		c.TOS = int(dscp) << 2
	default:
		return errors.New("bad DSCP value (numeric: 0-63 inclusive, symbolic: " +
			"one of [af11-13, af21-23, af31-33, af41-43, cs1-7, ef, va, lowdelay, throughput, reliability])")
	}
	return nil
}
