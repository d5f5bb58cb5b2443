package plan

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

// Kind is what a test measures.
type Kind string

// The kinds.
const (
	Throughput Kind = "throughput"
	Latency    Kind = "latency"
	Copy       Kind = "copy"
	UDP        Kind = "udp"
	OneWay     Kind = "oneway"
	Path       Kind = "path"
)

const kinds = "throughput, udp, latency, oneway, path or copy"

// GivesRate is false for the kinds that give a round trip.
func (k Kind) GivesRate() bool { return k == Throughput || k == UDP || k == Copy }

// keysOf lists what a kind takes besides `kind`, `name` and `every`.
// A copy also takes what its command has placeholders for.
var keysOf = map[Kind][]string{
	Throughput: {"time", "warm_up", "direction", "streams", "window", "dscp", "congestion"},
	UDP:        {"time", "direction", "rate", "dscp"},
	Latency:    {"time", "dscp"},
	OneWay:     {"time", "dscp", "port", "clock_error"},
	Path:       {"dscp"},
	Copy:       {"command", "file", "size", "port", "timeout", "direction"},
}

// Set parses a config value.
func (k *Kind) Set(text string) error {
	*k = Kind(strings.ToLower(text))
	if keysOf[*k] == nil {
		return fmt.Errorf("%q is not a kind of test; choose %s", text, kinds)
	}
	return nil
}

// Test is one measurement of each site.
type Test struct {
	Kind       Kind                 `yaml:"kind" config:"bare"`
	Name       string               `yaml:"name"`
	Every      time.Duration        `yaml:"every"`
	Time       time.Duration        `yaml:"time"`
	WarmUp     time.Duration        `yaml:"warm_up"`
	Direction  throughput.Direction `yaml:"direction"`
	Streams    int                  `yaml:"streams"`
	Window     fabric.Size          `yaml:"window"`
	DSCP       fabric.DSCP          `yaml:"dscp"`
	Congestion string               `yaml:"congestion"`
	Rate       fabric.Rate          `yaml:"rate"`
	ClockError time.Duration        `yaml:"clock_error"`

	// Command copies File, or Size bytes. Port is the TCP port that it needs at the site, or the UDP port of a reflector.
	Command []string      `yaml:"command"`
	File    string        `yaml:"file"`
	Size    fabric.Size   `yaml:"size"`
	Port    int           `yaml:"port"`
	Timeout time.Duration `yaml:"timeout"`
	// Unchecked is a copy that is tried although the site seems dead.
	Unchecked bool
}

func (t Test) takes(key string) bool {
	return slices.Contains(keysOf[t.Kind], key) ||
		(t.Kind == Copy && strings.Contains(strings.Join(t.Command, " "), "{"+key+"}"))
}

func (t *Test) complete(file *config.File, key string) (err error) {
	if t.Kind == "" {
		return file.Errorf(key, "this test has no `kind`; choose %s", kinds)
	}
	has := func(name string) bool { return file.Has(key + "." + name) }
	for _, name := range slices.Concat(keysOf[Throughput], keysOf[Copy], keysOf[UDP], keysOf[OneWay]) {
		if has(name) && !t.takes(name) && t.Kind == Copy && t.placeholders("")[name] != "" {
			return file.Errorf(key+"."+name,
				"the command makes no use of `%s`; write {%[1]s} where it belongs, or remove the key", name)
		}
		if has(name) && !t.takes(name) {
			return file.Errorf(key+"."+name, "a %s test has no use for `%s`; remove it", t.Kind, name)
		}
	}

	err = checkShape(t.Streams, has("streams"), t.Window)
	t.Name = cmp.Or(strings.TrimSpace(t.Name), string(t.Kind))
	t.Streams = max(1, t.Streams)
	t.Direction = cmp.Or(t.Direction, throughput.Send)
	if !has("time") {
		t.Time = map[Kind]time.Duration{
			Throughput: 10 * time.Second,
			UDP:        5 * time.Second,
			Latency:    2 * time.Second,
			OneWay:     5 * time.Second,
			Path:       2 * time.Second,
		}[t.Kind]
	}
	if !has("rate") && t.Kind == UDP {
		t.Rate = 10 * fabric.Mbit
	}
	if !has("warm_up") && t.Kind == Throughput {
		t.WarmUp = (t.Time / 5).Truncate(time.Second)
	}
	if t.File != "" {
		// The command runs in another directory.
		t.File, _ = filepath.Abs(file.Resolve(t.File))
	}

	switch {
	case has("every") && t.Every < time.Second:
		return file.Errorf(key+".every", "every is out of range; give 1s or more")
	case t.Kind == UDP && t.Rate < 100*fabric.Kbit:
		return file.Errorf(key+".rate", "rate is out of range; give 100kbit or more")
	case t.Kind == OneWay && has("port") && (t.Port < 1 || t.Port > 65535):
		return file.Errorf(key+".port", "port is out of range; give 1 to 65535")
	case t.ClockError < 0:
		return file.Errorf(key+".clock_error", "clock_error is negative; write it like 100us")
	case t.Kind == Copy:
		t.Timeout = cmp.Or(t.Timeout, 10*time.Minute)
		t.Unchecked = has("port") && t.Port == 0
		err = cmp.Or(err, t.checkCopy())
	case t.Time < 100*time.Millisecond || t.Time > time.Hour:
		return file.Errorf(key+".time", "time is out of range; give 100ms to 1h")
	case t.WarmUp%time.Second != 0 || t.WarmUp > iperf3.MaxOmit:
		return file.Errorf(key+".warm_up", "warm_up must be whole seconds; give 0s to %v", iperf3.MaxOmit)
	}

	err = cmp.Or(err, checkName(t.Name))
	if err != nil {
		return file.Errorf(key, "%w", err)
	}
	return nil
}

func checkShape(streams int, hasStreams bool, window fabric.Size) error {
	if hasStreams && (streams < 1 || streams > iperf3.MaxStreams) {
		return fmt.Errorf("streams is out of range; give 1 to %d", iperf3.MaxStreams)
	}
	if window > iperf3.MaxWindow || (window > 0 && window < 4*fabric.KiB) {
		return fmt.Errorf("the window of %v is out of range; give 4KiB to %v", window, fabric.Size(iperf3.MaxWindow))
	}
	return nil
}

// A shell's ${name} is not a placeholder.
var placeholder = regexp.MustCompile(`\$?\{\w+\}`)

func (t Test) placeholders(host string) map[string]string {
	return map[string]string{
		"host":    host,
		"file":    t.File,
		"streams": fmt.Sprint(t.Streams),
		"window":  fmt.Sprint(int64(t.Window)),
		"dscp":    fmt.Sprint(int(t.DSCP)),
	}
}

func (t Test) checkCopy() error {
	switch {
	case len(t.Command) == 0 || (len(t.Command) == 1 && strings.Contains(t.Command[0], " ")):
		return errors.New(
			`a copy needs a command, which runs without a shell; list its words, like [rsync, -WI, "{file}", "{host}:/tmp/"]`)
	case (t.File == "") == (t.Size == 0):
		return errors.New("a copy must say how much it moves; give either the local `file` or the `size`")
	case t.Port < 0 || t.Port > 65535:
		return errors.New("port is out of range; give 1 to 65535")
	case t.takes("window") && t.Window == 0:
		return errors.New("the command has {window}, and the test no `window`; give one, like 4MiB")
	}
	for _, found := range placeholder.FindAllString(strings.Join(t.Command, " "), -1) {
		if found[0] != '$' && t.placeholders("host")[strings.Trim(found, "{}")] == "" {
			return fmt.Errorf("the command's %s is not a placeholder; "+
				"use {host}, {streams}, {window}, {dscp} and, with a `file`, {file}", found)
		}
	}
	return nil
}

// CommandFor fills the placeholders in. Each word stays one word.
func (t Test) CommandFor(host string) (words []string) {
	values := t.placeholders(host)
	for _, word := range t.Command {
		words = append(words, placeholder.ReplaceAllStringFunc(word, func(found string) string {
			return cmp.Or(values[strings.Trim(found, "{}")], found)
		}))
	}
	return words
}

// Settings words what shapes the test's result. Results are compared only with those that had the same.
func (t Test) Settings() string {
	words := []string{
		cmp.Or(map[Kind]string{Latency: "ping", OneWay: "STAMP", Path: "trace"}[t.Kind], string(t.Direction)),
	}
	for _, part := range []struct {
		holds bool
		text  string
	}{
		{t.Kind == Throughput, fmt.Sprintf("%v after %v", t.Time, t.WarmUp)},
		{t.Streams > 1, fmt.Sprint(t.Streams, " streams")},
		{t.Window > 0, "window " + t.Window.String()},
		{t.DSCP > 0, fmt.Sprint("DSCP ", int(t.DSCP))},
		{t.Congestion != "", t.Congestion},
		{t.Kind == UDP, fmt.Sprint("UDP at ", t.Rate)},
		{t.Kind == Copy, strings.Join(t.Command, " ")}, {t.File != "", filepath.Base(t.File)}, {t.Size > 0, t.Size.String()},
	} {
		if part.holds {
			words = append(words, part.text)
		}
	}
	return strings.Join(words, ", ")
}
