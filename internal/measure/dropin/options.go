package dropin

import (
	"errors"
	"slices"
	"time"

	"lightpath/internal/measure/iperf3"
)

// options lists all of stock iperf3's. Those without help are refused or have no effect.
func (c *command) options() []option {
	return slices.Concat(c.commonOptions(), c.serverOptions(), c.clientOptions(), refusedOptions())
}

func nothing(string) error { return nil }

func (c *command) commonOptions() []option {
	const longestMilliseconds = 86400_000
	return []option{
		{"p", "port", "#", either, "the server's port (default 5201)", c.setPort(&c.port)},
		{"f", "format", "kmgtKMGT", either, "the unit of rates: bits, or with a capital, bytes", c.setUnit},
		{"i", "interval", "#", either, "seconds between two reports; 0 is none (default 1)", c.setInterval},
		{"I", "pidfile", "file", either, "write the process ID there", text(&c.pidFile)},
		{"F", "file", "name", either, "send this file, or write what arrives to it", text(&c.File)},
		{"A", "affinity", "n[,m]", either, "run on core n, and have the server run on core m", c.setAffinity},
		{"B", "bind", "host[%dev]", either, "use this local address", c.setHost(&c.bind)},
		{"", "bind-dev", "dev", either, "use only this interface", text(&c.Device)},
		{"4", "version4", "", either, "use only IPv4", c.setFamily("4")},
		{"6", "version6", "", either, "use only IPv6", c.setFamily("6")},
		{"m", "mptcp", "", either, "use MPTCP; a server needs no flag for it", c.setProtocol(false, true)},
		{"V", "verbose", "", either, "print more, such as the use of the CPU", on(&c.Verbose)},
		{"J", "json", "", either, "print JSON", on(&c.JSON)},
		{"", "json-stream", "", either, "print a line of JSON for each event", on(&c.JSON, &c.Stream)},
		{"", "json-stream-full-output", "", either, "and the whole at the end", on(&c.Whole)},
		{"", "logfile", "file", either, "append the output to a file", text(&c.logFile)},
		{"", "forceflush", "", either, "write each line at once, as is always done", nothing},
		{"", "timestamps", "[=format]", either, "start each line with the time, as strftime has it", c.setTimestamps},
		{"", "rcv-timeout", "#", either, "milliseconds in which nothing may arrive (default 120000)",
			c.length(&c.StallTimeout, time.Millisecond, 100, longestMilliseconds,
				"receive timeout value is incorrect or not in range")},
		{"", "snd-timeout", "#", either, "milliseconds in which TCP must get its acknowledgement",
			c.length(&c.SendTimeout, time.Millisecond, 0, longestMilliseconds,
				"send timeout value is incorrect or not in range")},
		{"", "cntl-ka", "[=#/#/#]", either, "", setKeepAlive},
		{"v", "version", "", either, "show the version", on(&c.version)},
		{"h", "help", "", either, "show this text", on(&c.help)},
	}
}

const longestSeconds = int64(iperf3.MaxDuration / time.Second)

func (c *command) serverOptions() []option {
	return []option{
		{"s", "server", "", serverOnly, "be the server", on(&c.server)},
		{"D", "daemon", "", serverOnly, "run in the background", on(&c.daemon)},
		{"1", "one-off", "", serverOnly, "exit after one test", on(&c.oneOff)},
		{"", "idle-timeout", "#", serverOnly, "with -1, exit if no test comes for so many seconds",
			c.length(&c.idleTimeout, time.Second, 1, longestSeconds,
				"idle timeout parameter is not positive or larger than allowed limit")},
		{"", "server-bitrate-limit", "#[KMG][/#]", serverOnly, "hold TCP to this rate, and refuse tests that ask for more",
			c.setServerRate},
		{"", "server-max-duration", "#", serverOnly, "the longest test, in seconds",
			c.length(&c.maxDuration, time.Second, 0, longestSeconds, stockTexts[iperf3.ErrorDuration])},
	}
}

func (c *command) clientOptions() []option {
	return []option{
		{"c", "client", "host[%dev]", clientOnly, "be the client of this server", c.setHost(&c.host)},
		{"u", "udp", "", clientOnly, "use UDP", c.setProtocol(true, false)},
		{"", "connect-timeout", "#", clientOnly, "milliseconds that connecting may take", c.setConnectTime},
		{"b", "bitrate", "#[KMG][/#]", clientOnly, "each stream's bits a second, and the writes of a burst (UDP: 1M)",
			c.setBitrate},
		{"", "fq-rate", "#[KMG]", clientOnly, "have the kernel pace each stream", amount(&c.KernelRate, 1000)},
		{"t", "time", "#", clientOnly, "seconds to run; 0 is no limit (default 10)",
			c.length(&c.Duration, time.Second, 0, longestSeconds, stockTexts[iperf3.ErrorDuration])},
		{"n", "bytes", "#[KMG]", clientOnly, "end after so many bytes instead", amount(&c.Bytes, 1024)},
		{"k", "blockcount", "#[KMG]", clientOnly, "or after so many writes", amount(&c.Blocks, 1024)},
		{"l", "length", "#[KMG]", clientOnly, "the size of a write (128K; UDP: what fits a packet)", amount(&c.Length, 1024)},
		{"", "cport", "port", either, "the first stream's local port", c.setPort(&c.Port)},
		{"P", "parallel", "#", clientOnly, "the number of streams",
			c.count(&c.Parallel, 1, iperf3.MaxStreams, stockTexts[iperf3.ErrorStreams])},
		{"R", "reverse", "", clientOnly, "the server sends", on(&c.Reverse)},
		{"", "bidir", "", clientOnly, "both ends send", on(&c.Bidirectional)},
		{"w", "window", "#[KMG]", clientOnly, "the socket buffers at both ends", c.setWindow},
		{"C", "congestion", "name", clientOnly, "TCP's congestion control", text(&c.Congestion)},
		{"M", "set-mss", "#", clientOnly, "TCP's largest segment",
			c.count(&c.MSS, 0, 32767, "TCP MSS too large (maximum = 32767 bytes)")},
		{"N", "no-delay", "", clientOnly, "turn Nagle's algorithm off", on(&c.NoDelay)},
		{"S", "tos", "#", clientOnly, "the type of service, 0 to 255", c.setTOS},
		{"", "dscp", "name", clientOnly, "the DSCP, as a name or 0 to 63", c.setDSCP},
		{"Z", "zerocopy", "", clientOnly, "send with sendfile", on(&c.ZeroCopy)},
		{"", "skip-rx-copy", "", clientOnly, "drop what TCP receives without copying it", on(&c.SkipCopy)},
		{"", "gsro", "", clientOnly, "send and receive UDP in batches, with GSO and GRO", on(&c.GSO, &c.GRO)},
		{"O", "omit", "#", clientOnly, "seconds of warm-up that do not count",
			c.length(&c.Omit, time.Second, 0, 600, "bogus value for --omit (maximum = 600 seconds)")},
		{"T", "title", "text", clientOnly, "start each line with this", text(&c.Title, &c.title)},
		{"", "extra-data", "text", clientOnly, "put this into both ends' JSON", text(&c.ExtraData)},
		{"", "get-server-output", "", clientOnly, "also show what the server prints", on(&c.WantsOutput)},
		{"", "udp-counters-64bit", "", clientOnly, "number datagrams with 64 bits", on(&c.WideCounters)},
		{"", "repeating-payload", "", clientOnly, "send digits, which compress, and not random bytes",
			on(&c.RepeatingPayload)},
		{"", "dont-fragment", "", clientOnly, "forbid fragments of UDP", on(&c.DontFragment)},
		// Writes are spaced more finely than any value of it asks.
		{"", "pacing-timer", "#", clientOnly, "", amount(new(int), 1024)},
		{"", "no-fq-socket-pacing", "", clientOnly, "", func(string) error { return amount(&c.KernelRate, 1000)("0") }},
	}
}

func refusedOptions() (options []option) {
	const (
		sctp  = "Lightpath has no SCTP"
		login = "Lightpath has no logins; `lightpath measure serve --allow` limits a server's clients"
	)
	for _, o := range []struct{ short, long, placeholder, why string }{
		{"d", "debug", "[=#]", "Lightpath has no such messages; -V prints more"},
		{"L", "flowlabel", "#", "Lightpath leaves flow labels to the kernel"},
		{"", "sctp", "", sctp},
		{"X", "xbind", "name", sctp},
		{"", "nstreams", "#", sctp},
		{"", "username", "name", login},
		{"", "rsa-public-key-path", "file", login},
		{"", "rsa-private-key-path", "file", login},
		{"", "authorized-users-path", "file", login},
		{"", "time-skew-threshold", "#", login},
		{"", "use-pkcs1-padding", "", login},
	} {
		refuse := func(string) error { return unsupported("--"+o.long, o.why) }
		options = append(options, option{o.short, o.long, o.placeholder, either, "", refuse})
	}
	return options
}

func setKeepAlive(value string) error {
	if value != bare {
		return unsupported("--cntl-ka with times", "the control connection always has a keepalive each second")
	}
	return nil
}

var errBadPort = errors.New("port number must be between 1 and 65535 inclusive")
