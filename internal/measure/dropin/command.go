package dropin

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
	"lightpath/internal/measure/throughput"
)

// command is what a command line asks for.
type command struct {
	throughput.Options
	Style
	help, version    bool
	host, bind       string
	port             uint16
	logFile, pidFile string

	server, daemon, oneOff   bool
	idleTimeout, maxDuration time.Duration
	maxRate                  fabric.Rate

	given    []option
	warnings []string
}

// role is the end that an option is for.
type role int

const (
	either role = iota
	serverOnly
	clientOnly
)

// option is one flag. It takes a value if it has a placeholder, and only after = if that has brackets.
type option struct {
	short, long, placeholder string
	role                     role
	help                     string
	set                      setter
}

// bare stands for the value of an option that was given none.
const bare = "\x00"

func parse(args []string) (*command, error) {
	const (
		usualDuration     = 10 * time.Second
		usualStallTimeout = 2 * time.Minute
		// The kernel gives up on a connection before this.
		noLimit = time.Hour
	)
	c := &command{port: iperf3.DefaultPort}
	c.Parallel = 1
	c.Duration = usualDuration
	c.Interval = time.Second
	c.StallTimeout = usualStallTimeout
	c.ConnectTime = noLimit
	c.WholeWindow = true

	options := c.options()
	flags := pflag.NewFlagSet("iperf3", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for _, o := range options {
		flag := flags.VarPF(ignored{}, o.long, o.short, "")
		if o.placeholder == "" || strings.HasPrefix(o.placeholder, "[") {
			flag.NoOptDefVal = bare
		}
	}

	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(fullName(options, name))
	})
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		o := options[slices.IndexFunc(options, func(o option) bool { return o.long == flag.Name })]
		if o.placeholder == "" && value != bare {
			return fmt.Errorf("--%s takes no value", o.long)
		}
		c.given = append(c.given, o)
		return o.set(value)
	})
	if err != nil || c.help || c.version {
		return c, err
	}
	for _, word := range flags.Args() {
		c.warnf("%q belongs to no option, and is ignored", word)
	}
	return c, c.settle()
}

// ignored stands in for a flag's value, since ParseAll passes the text on.
type ignored struct{}

func (ignored) Set(string) error { return nil }
func (ignored) String() string   { return "" }
func (ignored) Type() string     { return "" }

// fullName completes a long option as getopt does: any start will do that fits only one.
func fullName(options []option, name string) string {
	aliases := map[string]string{"bandwidth": "bitrate", "linux-congestion": "congestion"}
	name = cmp.Or(aliases[name], name)
	var fitting []string
	for _, o := range options {
		if strings.HasPrefix(o.long, name) {
			fitting = append(fitting, o.long)
		}
	}
	if len(fitting) == 1 {
		return fitting[0]
	}
	return name
}

func (c *command) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

func (c *command) has(long string) bool {
	return slices.ContainsFunc(c.given, func(o option) bool { return o.long == long })
}

// settle checks the options against each other, and fills in the defaults that depend on others.
func (c *command) settle() error {
	err := cmp.Or(c.checkRole(), c.checkTest())
	if err != nil {
		return err
	}
	if c.UDP && !c.has("bitrate") {
		c.Rate = 1 << 20
	}

	c.GSO = c.GSO && c.UDP
	c.GRO = c.GRO && c.UDP
	limited := c.Bytes > 0 || c.Blocks > 0
	if c.File != "" && !c.server && !c.Reverse && !limited && !c.has("time") {
		// A file that cannot be opened fails the test, with its cause.
		info, err := os.Stat(c.File)
		if err == nil {
			c.Bytes = info.Size()
		}
	}
	if c.Bytes > 0 || c.Blocks > 0 {
		c.Duration = 0
	}
	if c.JSON && c.Unit != 0 {
		c.warnf("Report format (-f) flag ignored with JSON output (-J)")
	}
	c.Every = c.Interval
	c.file = c.File
	return nil
}

func (c *command) checkRole() error {
	client := c.has("client")
	switch {
	case client && c.server:
		return errors.New("cannot be both server and client")
	case !client && !c.server:
		return errors.New("must either be a client (-c) or server (-s)")
	}
	for _, o := range c.given {
		if o.role == serverOnly && client {
			return fmt.Errorf("some option you are trying to set is server only: --%s", o.long)
		}
		if o.role == clientOnly && c.server {
			return fmt.Errorf("some option you are trying to set is client only: --%s", o.long)
		}
	}
	return nil
}

func (c *command) checkTest() error {
	ends := 0
	for _, given := range []bool{c.has("time"), c.Bytes > 0, c.Blocks > 0} {
		if given {
			ends++
		}
	}

	streams := c.Parallel
	if c.Bidirectional {
		streams *= 2
	}
	switch {
	case c.Reverse && c.Bidirectional:
		return errors.New("cannot be both reverse and bidirectional")
	case ends > 1:
		return errors.New("only one test end condition (-t, -n, -k) may be specified")
	case c.UDP && c.File != "":
		return errors.New("cannot transfer file using UDP")
	case c.Length > iperf3.MaxLength:
		return errors.New(stockTexts[iperf3.ErrorLength])
	case c.UDP && c.Length != 0 && (c.Length < stream.MinDatagram || c.Length > iperf3.MaxDatagram):
		return errors.New(stockTexts[iperf3.ErrorDatagramLength])
	case c.Port != 0 && int(c.Port)+streams-1 > 65535:
		return errBadPort
	case c.Bidirectional && c.File != "":
		return unsupported("--file with --bidir", "a file is either sent or written")
	}
	return nil
}

func unsupported(name, why string) error {
	return fmt.Errorf("%s: %s (%s)", stockTexts[iperf3.ErrorNotImplemented], name, why)
}
