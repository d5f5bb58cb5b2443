package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/throughput"
	"lightpath/internal/testenv"
)

func noAgents(o *lab.Options) {
	o.Hosts = 2
	o.Wiring = lab.Cables
	o.Idle = []string{"a", "b"}
}

// Both clients take these. A test lasts 1 s unless its mode says otherwise.
var sharedModes = []string{
	"", "-R", "--bidir", "-P 4", "-P 3 -R", "-P 3 --bidir", "-6",
	"-6 -R", "-n 3M", "-n 3M -R", "-k 20", "-O 1", "-w 64K", "-w 64K -R",
	"-l 1500 -N", "-M 1000 -R", "-C cubic -R", "-Z", "-Z -R",
	"-b 20M", "-b 20M/4 -R", "--fq-rate 20M -R", "-S 0x20", "-A 0,0",
	"-u -b 10M", "-u -b 10M -R", "-u -b 10M --bidir", "-u -b 5M -P 3",
	"-u -b 5M -P 3 --bidir", "-u -b 10M -6 -R", "-u -b 10M -O 1",
	"-u -b 10M -l 4000", "-u -b 10M -n 1M", "-u -b 10M --dont-fragment",
}

func modeArgs(mode string) []string {
	args := strings.Fields(mode)
	if !slices.Contains(args, "-n") && !slices.Contains(args, "-k") {
		args = append(args, "-t", "1")
	}
	if slices.Contains(args, "-6") {
		return append(args, "b6")
	}
	return append(args, "b")
}

// wantCounted checks the bytes that a test says arrived, to b and from it, against a's interface.
func (b *testbed) wantCounted(mode string, run func() (to, from float64)) {
	b.t.Helper()
	before := b.traffic("a", "eth0")
	to, from := run()
	after := b.traffic("a", "eth0")
	reverse := strings.Contains(mode, "-R")
	both := strings.Contains(mode, "--bidir")
	for i, way := range []struct {
		wanted          bool
		said, onTheWire float64
	}{{!reverse, to, float64(after.SentBytes - before.SentBytes)}, {
		reverse || both, from, float64(after.ReceivedBytes - before.ReceivedBytes),
	}} {
		// A test does not count its warm-up, nor what is still in the sender's buffer at its end,
		// which is much of a short one.
		least := 0.6
		if slices.ContainsFunc(strings.Fields(mode), regexp.MustCompile(`^-[OFnk]$`).MatchString) {
			least = 0.2
		}
		if way.wanted && (way.said < least*way.onTheWire || way.said > way.onTheWire || way.said < 100_000) ||
			!way.wanted && way.said > 0 {
			b.t.Errorf("%q, direction %d: %.0f bytes are said to have arrived, and the interface counted %.0f",
				mode, i, way.said, way.onTheWire)
		}
	}
}

func TestStockClientsAgainstOurServer(t *testing.T) {
	testenv.NeedPrograms(t, "iperf3")
	b := up(t, noAgents)
	must(t, b.Serve(bounded(t), "b"))
	file := b.write("payload", strings.Repeat("x", 2<<20))
	for _, mode := range append([]string{
		"--get-server-output", "--repeating-payload -R", "-u -b 10M --udp-counters-64bit --bidir", "-6 -L 5", "-F " + file,
	}, sharedModes...) {
		b.wantCounted(mode, func() (to, from float64) {
			args := modeArgs(mode)
			result := b.try("a",
				slices.Concat([]string{"iperf3", "-J"}, args[:len(args)-1], []string{"-c", args[len(args)-1]})...)
			type sum struct {
				Bytes float64
				Lost  float64 `json:"lost_percent"`
			}
			var report struct {
				Error  string
				Output string `json:"server_output_text"`
				End    struct {
					Received sum `json:"sum_received"`
					Reverse  sum `json:"sum_received_bidir_reverse"`
				}
			}
			err := json.Unmarshal([]byte(result.stdout[max(0, strings.Index(result.stdout, "{")):]), &report)
			if err != nil || result.status != 0 || report.Error != "" || report.End.Received.Lost > 50 ||
				(report.Output != "") != (mode == "--get-server-output") {
				t.Errorf("%q: %v, %+v", mode, err, report)
			}
			if strings.Contains(mode, "-R") {
				return 0, report.End.Received.Bytes
			}
			return report.End.Received.Bytes, report.End.Reverse.Bytes
		})
	}
}

func (b *testbed) measure(args ...string) (result throughput.Result) {
	b.t.Helper()
	must(b.t, b.RunJSON(bounded(b.t), "a", &result, append([]string{"measure"}, args...)...))
	return result
}

func TestOurClientAgainstBothServers(t *testing.T) {
	t.Parallel()
	for _, server := range []string{"iperf3", "lightpath"} {
		t.Run(server, func(t *testing.T) {
			b := up(t, noAgents)
			if server == "iperf3" {
				b.serveIperf3("b")
			} else {
				must(t, b.Serve(bounded(t), "b"))
			}
			for _, mode := range sharedModes {
				b.wantCounted(mode, func() (to, from float64) {
					for _, transfer := range b.measure(append([]string{"throughput"}, modeArgs(mode)...)...).Transfers {
						*map[throughput.Direction]*float64{
							throughput.Send: &to, throughput.Receive: &from,
						}[transfer.Direction] = float64(*transfer.Received)
						if transfer.Server != server ||
							(strings.Contains(mode, "20M") && *transfer.Goodput > 25*fabric.Mbit &&
								(server != "iperf3" || len(transfer.Notes) == 0)) ||
							(strings.Contains(mode, "cubic") && transfer.Congestion != "cubic") ||
							strings.Contains(mode, "-u") != (transfer.UDP != nil) {
							t.Errorf("%q: %+v", mode, transfer)
						}
					}
					return to, from
				})
			}
		})
	}
}
