package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

// parseBitrate takes a bare number as bits a second, as iperf3 does.
func parseBitrate(text string) (fabric.Rate, error) {
	_, notBare := strconv.ParseFloat(text, 64)
	if notBare == nil {
		text += "bit"
	}
	return fabric.ParseRate(text)
}

// pathFlags say how to reach a host, and how to mark what is sent.
type pathFlags struct {
	ipv4, ipv6 bool
	tos        int
}

func (f *pathFlags) addPath(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.VarP(parsed{"byte", "", func(text string) error {
		tos, err := strconv.ParseUint(text, 0, 8)
		f.tos = int(tos)
		if err != nil {
			return errors.New("give 0 to 255, or 0x00 to 0xff; --dscp takes names")
		}
		return nil
	}}, "tos", "S", "the IP type-of-service byte (four times the DSCP)")
	flags.Var(parsed{"dscp", "", func(text string) error {
		var dscp fabric.DSCP
		err := dscp.Set(text)
		f.tos = int(dscp) << 2
		return err
	}}, "dscp", "the DSCP to mark packets with: 0 to 63, or a name such as cs1")
	flags.BoolVarP(&f.ipv4, "version4", "4", false, "use only IPv4")
	flags.BoolVarP(&f.ipv6, "version6", "6", false, "use only IPv6")
	cmd.MarkFlagsMutuallyExclusive("tos", "dscp")
	cmd.MarkFlagsMutuallyExclusive("version4", "version6")
}

func (f *pathFlags) family() string { return yesOr(f.ipv4, "4", yesOr(f.ipv6, "6", "")) }

// testFlags are iperf3's, in groups, since each command takes some of them.
type testFlags struct {
	throughput.Options
	pathFlags
	port  uint16
	flags *pflag.FlagSet
}

func newTestFlags(cmd *cobra.Command, duration time.Duration) *testFlags {
	f := &testFlags{flags: cmd.Flags()}
	f.Parallel = 1
	f.Duration = duration
	f.flags.SortFlags = false
	f.flags.Uint16VarP(&f.port, "port", "p", iperf3.DefaultPort, "the server's port, unless given as HOST:PORT")
	f.flags.VarP(secondsFlag(&f.Duration, 10*time.Millisecond, iperf3.MaxDuration), "time", "t",
		"how long a test runs; 0 is until Ctrl-C")
	f.flags.VarP(sizeFlag("size", &f.Bytes, 1, 1e15), "bytes", "n", "end after this many bytes, over all streams")
	f.flags.VarP(sizeFlag("count", &f.Blocks, 1, 1e9), "blockcount", "k", "end after this many writes or requests")
	f.flags.VarP(secondsFlag(&f.Omit, time.Second, iperf3.MaxOmit), "omit", "O",
		"warm up for this many whole seconds first")
	f.flags.StringVarP(&f.Congestion, "congestion", "C", "", "TCP's congestion control, such as cubic or bbr")
	f.flags.BoolVarP(&f.NoDelay, "no-delay", "N", false, "turn Nagle's algorithm off")
	f.flags.VarP(sizeFlag("size", &f.MSS, 88, 32767), "set-mss", "M", "TCP's maximum segment size (MSS), in bytes")
	f.flags.VarP(parsed{"n[,m]", "", f.setAffinity}, "affinity", "A",
		"run the streams on CPU n, and the server's on CPU m")
	f.flags.VarP(parsed{"address", "", func(text string) (err error) {
		f.Bind, err = netip.ParseAddr(text)
		return err
	}}, "bind", "B", "send from this address")
	f.addPath(cmd)
	cmd.MarkFlagsMutuallyExclusive("time", "bytes", "blockcount")
	return f
}

func (f *testFlags) addShape(lengthHelp string) {
	f.flags.VarP(sizeFlag("count", &f.Parallel, 1, iperf3.MaxStreams), "parallel", "P", "the number of streams")
	f.flags.VarP(sizeFlag("size", &f.Window, 0, iperf3.MaxWindow), "window", "w",
		"the socket buffer size at both ends; turns the kernel's autotuning off")
	f.flags.VarP(sizeFlag("size", &f.Length, 1, iperf3.MaxLength), "length", "l", lengthHelp)
}

func (f *testFlags) addBulk() {
	f.flags.BoolVarP(&f.Reverse, "reverse", "R", false, "have the server send, and this host receive")
	f.flags.VarP(parsed{"rate[/n]", "", f.setBitrate}, "bitrate", "b",
		"each stream's rate in bits a second, in bursts of n writes; 0 is no limit (default 1M for UDP)")
	f.flags.Var(parsed{"rate", "", func(text string) (err error) {
		f.KernelRate, err = parseBitrate(text)
		return err
	}}, "fq-rate", "have the kernel pace each stream to this rate")
}

func (f *testFlags) setBitrate(text string) (err error) {
	i := strings.LastIndex(text, "/")
	if i >= 0 && !strings.HasPrefix(text[i:], "/s") {
		f.Burst, err = strconv.Atoi(text[i+1:])
		if err != nil || f.Burst < 1 || f.Burst > iperf3.MaxBurst {
			return fmt.Errorf("a burst has 1 to %d writes", iperf3.MaxBurst)
		}
		text = text[:i]
	}
	f.Rate, err = parseBitrate(text)
	return err
}

func (f *testFlags) setAffinity(text string) error {
	ours, theirs, both := strings.Cut(text, ",")
	client, err := strconv.ParseUint(ours, 10, 10)
	f.CPU = new(int(client))
	if both && err == nil {
		var server uint64
		server, err = strconv.ParseUint(theirs, 10, 10)
		f.ServerCPU = new(int(server))
	}
	if err != nil {
		return errors.New("give one or two CPU numbers, such as 2 or 2,3")
	}
	return nil
}

// settle checks the flags against each other, and reads the hosts.
func (f *testFlags) settle(hosts []string) (targets []throughput.Target, err error) {
	f.Family = f.family()
	f.TOS = f.tos
	for _, host := range hosts {
		target, err := throughput.ParseTarget(host, f.port)
		if err != nil {
			return nil, usageError{err}
		}
		targets = append(targets, target)
	}
	f.FillDefaults(f.flags.Changed("bitrate"))
	err = f.Check(len(targets))
	if err != nil {
		return nil, usageError{err}
	}
	return targets, nil
}

// parseHost reads a host, which may have the port of its server.
func parseHost(text string) (throughput.Target, error) {
	target, err := throughput.ParseTarget(text, iperf3.DefaultPort)
	if err != nil {
		return target, usageError{err}
	}
	return target, nil
}

// hostArguments wants at least one host, and at most some.
func hostArguments(most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name the host to measure against")
		}
		if len(args) > most {
			return fmt.Errorf("%d hosts are given, and the limit is %d", len(args), most)
		}
		return nil
	}
}
