package dropin

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestCommandLinesMeanWhatTheyDoToStockIperf3(t *testing.T) {
	for line, holds := range map[string]func(c *command) bool{
		"-cb -Rt5 -P4":           func(c *command) bool { return c.Reverse && c.Duration.Seconds() == 5 && c.Parallel == 4 },
		"--cli b --rev --par=2":  func(c *command) bool { return c.host == "b" && c.Reverse && c.Parallel == 2 },
		"-c b --time 3":          func(c *command) bool { return c.Duration == 3*time.Second && c.Timestamps == "" },
		"-cb --bandwidth 1Gbit":  func(c *command) bool { return c.Rate == 1e9 },
		"-c b -b 10m/20 -w 1.5m": func(c *command) bool { return c.Rate == 1e7 && c.Burst == 20 && c.Window == 3<<19 },
		"-c b -u":                func(c *command) bool { return c.Rate == 1<<20 && c.Length == 0 },
		"-c b -u -b 0 -k 1K":     func(c *command) bool { return c.Rate == 0 && c.Blocks == 1024 && c.Duration == 0 },
		"-c b%eth1 -B a":         func(c *command) bool { return c.host == "b" && c.Device == "eth1" && c.bind == "a" },
		"-c fe80::1%eth1":        func(c *command) bool { return c.host == "fe80::1%eth1" && c.Device == "" },
		"-c b -S 064":            func(c *command) bool { return c.TOS == 52 },
		"-c b --dscp AF11":       func(c *command) bool { return c.TOS == 40 },
		"-c b --dscp 0x2e":       func(c *command) bool { return c.TOS == 184 },
		"-c b -A 2,3 -f Mbytes":  func(c *command) bool { return *c.CPU == 2 && *c.ServerCPU == 3 && c.Unit == 'M' },
		"-c b -t 2.9m":           func(c *command) bool { return c.Duration == 2*time.Second && len(c.warnings) == 1 },
		"-s1D --timestamps x":    func(c *command) bool { return c.daemon && c.Timestamps == "%c " && len(c.warnings) == 1 },
		"-s --json-stream":       func(c *command) bool { return c.JSON && c.Stream && !c.Whole },
		"-s --json":              func(c *command) bool { return c.JSON && !c.Stream },
		"-cb -T -x --rcv=200":    func(c *command) bool { return c.Title == "-x" && c.StallTimeout == 200*time.Millisecond },
	} {
		c, err := parse(strings.Fields(line))
		if err != nil || !holds(c) {
			t.Errorf("%s gave %+v, %v", line, c, err)
		}
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"": "must either be", "-s -c b": "both server and client", "-s -R": "client only: --reverse",
		"-c b -1": "server only: --one-off", "-c b --sctp": "--sctp", "-c b -L 5": "--flowlabel", "-s -d": "--debug",
		"-c b --username u": "--username", "-s --authorized-users-path f": "--authorized-users-path",
		"-c b --cntl-ka=1/2/3": "--cntl-ka", "-c b -F f --bidir": "--file with --bidir", "-c b --bi": "--bi",
		"-c b -t 1 -n 1M": "only one test end", "-c b -t x": "test duration", "-c b -P 129": "parallel streams",
		"-c b -b 5X": "'5X'", "-c b -n -1": "'-1'", "-c b -u -l 8": "block size invalid", "-c b -i 0.01": "interval",
		"-c b -p 0": "port number", "-c b --cport 65535 -P 2": "port number", "-c b -f x": "format specifier",
		"-c b --reverse=no": "takes no value", "-c": "needs an argument", "-c b -u -F f": "using UDP",
	} {
		_, err := parse(strings.Fields(line))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", line, err, want)
		}
	}
}

func TestAnyCommandLineGivesAnErrorOrATestWithinTheLimits(t *testing.T) {
	words := []string{"", "0", "1", "-1", "1e400", "99999999999999999999", "2K/", "/", "%", ",", "0.5T", "é", "-"}
	for _, o := range new(command).options() {
		words = append(words, "--"+o.long, "-"+o.short)
	}
	rapid.Check(t, func(t *rapid.T) {
		c, err := parse(append([]string{"-c", "b"}, rapid.SliceOfN(rapid.SampledFrom(words), 0, 5).Draw(t, "words")...))
		if err != nil || c.help || c.version {
			return
		}
		if c.Parallel < 1 || min(c.Duration, c.Omit, c.Interval) < 0 || min(c.Bytes, c.Blocks, int64(c.Rate)) < 0 {
			t.Fatalf("got %+v", c)
		}
	})
}

func TestAmountsHaveIperf3sUnitsAndWidths(t *testing.T) {
	for want, got := range map[string]string{
		"0.00 Bytes": formatAmount(0, 'A'), "1023 Bytes": formatAmount(1023, 'A'), "1.00 KBytes": formatAmount(1024, 'A'),
		"10.0 MBytes": formatAmount(9.996*(1<<20), 'A'), " 100 Mbits": formatAmount(12.499e6, 'a'),
		"1.00 Gbits": formatAmount(125e6, 'a'), "1000000 Kbits": formatAmount(125e6, 'k'),
		"0.12 GBytes": formatAmount(125e6, 'G'), "8000 Tbits": formatAmount(1e15, 'a'),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
