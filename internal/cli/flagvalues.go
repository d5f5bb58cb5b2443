package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"lightpath/internal/fabric"
)

// parsed is a flag that a function reads.
type parsed struct {
	kind, shown string
	set         func(string) error
}

func (p parsed) Set(text string) error { return p.set(text) }
func (p parsed) String() string        { return p.shown }
func (p parsed) Type() string          { return p.kind }

// secondsFlag takes a bare number as iperf3 and ping do, and a unit too.
func secondsFlag(target *time.Duration, least, most time.Duration) pflag.Value {
	return parsed{"seconds", strconv.FormatFloat(target.Seconds(), 'f', -1, 64), func(text string) (err error) {
		_, notBare := strconv.ParseFloat(text, 64)
		if notBare == nil {
			text += "s"
		}
		*target, err = fabric.ParseDuration(text)
		if err == nil && (*target > most || (*target < least && *target != 0)) {
			return fmt.Errorf("give %v to %v", least, most)
		}
		return err
	}}
}

// durationFlag wants a unit, since a bare number could be minutes as well as seconds.
func durationFlag(target *time.Duration) pflag.Value {
	return parsed{"duration", yesOr(*target == 0, "", target.String()), func(text string) (err error) {
		*target, err = fabric.ParseDuration(text)
		return err
	}}
}

// lengthFlag is a durationFlag whose zero means that it was not given.
func lengthFlag(target *time.Duration) pflag.Value {
	flag := durationFlag(target)
	return parsed{flag.Type(), flag.String(), func(text string) error {
		err := flag.Set(text)
		if err != nil || *target > 0 {
			return err
		}
		return errors.New("give more than zero")
	}}
}

func timeFlag(target *time.Time) pflag.Value {
	return parsed{"time", "", func(text string) (err error) {
		*target, err = fabric.ParseTime(text, time.Now().Truncate(time.Millisecond))
		return err
	}}
}

func parseSize(text string, least, most int64) (fabric.Size, error) {
	size, err := fabric.ParseSize(text)
	if err == nil && (int64(size) < least || int64(size) > most) {
		return 0, fmt.Errorf("give %d to %d", least, most)
	}
	return size, err
}

func sizeFlag[T int | int64](kind string, target *T, least, most int64) pflag.Value {
	return parsed{kind, fmt.Sprint(*target), func(text string) error {
		size, err := parseSize(text, least, most)
		*target = T(size)
		return err
	}}
}

func prefixFlag(add func(fabric.Prefix)) pflag.Value {
	return parsed{"prefix", "", func(text string) error {
		var prefix fabric.Prefix
		err := prefix.Set(text)
		add(prefix)
		return err
	}}
}
