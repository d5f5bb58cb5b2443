package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// dropIn is the program under a link named iperf3.
func (b *testbed) dropIn() string {
	must(b.t, os.Symlink(program, b.Path("iperf3")))
	return b.Path("iperf3")
}

// pair runs one test between a server on b and a client on a. It is for any goroutine.
func (b *testbed) pair(port int, server, client string) (atServer, atClient outcome) {
	var serving sync.WaitGroup
	run := func(node, line string) outcome {
		return b.try(node, append(strings.Fields(line), "-p", strconv.Itoa(port))...)
	}
	serving.Go(func() { atServer = run("b", server+" -s -1") })
	err := b.AwaitListener(bounded(b.t), "b", port)
	if err != nil {
		b.t.Error(err)
	}
	atClient = run("a", client+" -c b")
	serving.Wait()
	return atServer, atClient
}

// What varies from run to run. The widths of the columns stay.
var variableParts = []struct {
	pattern *regexp.Regexp
	shape   string
}{
	{regexp.MustCompile(`\[[ \d]{3}\]`), "[ID]"},
	{regexp.MustCompile(`[ \d.]{3}\d [KMGT]?(Byte|bit)`), "AMOUNT $1"},
	{regexp.MustCompile(`/sec  [ \d]{2}\d   `), "/sec  RETR   "},
	{regexp.MustCompile(`(Cookie:|Time:|Linux|iperf 3) ?.*`), "$1"},
	{regexp.MustCompile(`\d[\d.]*(e[-+]\d+)?`), "N"},
}

// layout lists the kinds of lines in the order in which they first come.
func layout(text string) (shapes []string) {
	for line := range strings.Lines(text) {
		for _, part := range variableParts {
			line = part.pattern.ReplaceAllString(line, part.shape)
		}
		if !slices.Contains(shapes, line) && !strings.Contains(line, "out-of-order") {
			shapes = append(shapes, line)
		}
	}
	return shapes
}

// keys gives the type at each path of some JSON, and the value of each that is true or false.
func keys(path string, value any, all map[string]bool) map[string]bool {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			keys(path+"."+key, inner, all)
		}
	case []any:
		for _, inner := range value {
			keys(path+"[]", inner, all)
		}
	case bool:
		all[fmt.Sprint(path, " ", value)] = true
	default:
		all[fmt.Sprintf("%s %T", path, value)] = true
	}
	return all
}

// laterKeys are those that iperf3's source has gained since Debian 12's version, and ours.
var laterKeys = regexp.MustCompile(`^\.lightpath\.|\.(timemillisecs|fq_rate|reorder|` +
	`test_start\.(bidir|fqrate|interval|gso|gro)|(sender|receiver)_tcp_congestion|remote_\w+) `)

func wantSameKeys(t *testing.T, where, stock, ours string) {
	t.Helper()
	var stockValue, ourValue any
	if json.Unmarshal([]byte(stock[max(0, strings.Index(stock, "{")):]), &stockValue) != nil ||
		json.Unmarshal([]byte(ours), &ourValue) != nil {
		t.Fatalf("%s: no JSON in %s or %s", where, stock, ours)
	}

	want := keys("", stockValue, map[string]bool{})
	got := keys("", ourValue, map[string]bool{})
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if !got[key] {
			t.Errorf("%s: we lack %s", where, key)
		}
	}

	for _, key := range slices.Sorted(maps.Keys(got)) {
		if !want[key] && !laterKeys.MatchString(key) {
			t.Errorf("%s: stock iperf3 lacks %s", where, key)
		}
	}
	if !got[".lightpath.limit.cause string"] {
		t.Errorf("%s: there is no verdict", where)
	}
}

func wantSameLayout(t *testing.T, where, stock, ours string) {
	t.Helper()
	lines := slices.Collect(strings.Lines(ours))
	verdict := lines[len(lines)-1]
	if !strings.Contains(verdict, "Lightpath: limit") ||
		strings.Contains(verdict, "sender") || strings.Contains(verdict, "receiver") {
		t.Errorf("%s: the last line is %q", where, verdict)
	}
	want := layout(stock)
	got := layout(strings.TrimSuffix(ours, verdict))
	if !slices.Equal(want, got) {
		t.Errorf("%s: stock iperf3 prints\n%swe print\n%s", where, strings.Join(want, ""), strings.Join(got, ""))
	}
}

func TestTheDropInPrintsWhatStockIperf3Does(t *testing.T) {
	testenv.NeedPrograms(t, "iperf3")
	b := up(t, noAgents)
	ours := b.dropIn()
	file := b.write("payload", strings.Repeat("x", 1<<20))
	for _, mode := range []string{
		"-t 1 -T title", "-t 1 -R -f K", "-t 1 -P 2 -O 1", "-t 1 --bidir -P 2",
		"-t 1 -V -M 1000 --extra-data x", "-F " + file + " -n 512K",
		"-t 1 -u", "-t 1 -u -R -P 2", "-t 1 -u --bidir -P 2", "-t 1 --get-server-output",
	} {
		// Stock iperf3 and ours, each with text and with JSON.
		var servers, clients [4]outcome
		var running sync.WaitGroup
		for i, command := range []string{"iperf3", ours, "iperf3 -J", ours + " -J"} {
			running.Go(func() {
				servers[i], clients[i] = b.pair(5300+i, command+" -i 0.4", command+" -i 0.4 -b 5M -l 1200 "+mode)
			})
		}
		running.Wait()
		for end, got := range map[string][4]outcome{"server": servers, "client": clients} {
			where := fmt.Sprintf("the %s of %q", end, mode)
			if slices.ContainsFunc(got[:], func(o outcome) bool { return o.status != 0 }) {
				t.Fatalf("%s: %v", where, got)
			}
			wantSameLayout(t, where, got[0].stdout, got[1].stdout)
			wantSameKeys(t, where, got[2].stdout, got[3].stdout)
		}
	}
}

// stockReport is the part of iperf3's JSON that most scripts read.
type stockReport struct {
	Error string
	Start struct {
		Connected []struct {
			Host string `json:"local_host"`
			Port int    `json:"local_port"`
		}
	}
	Intervals []struct {
		Sum     struct{ Bytes float64 }
		Streams []struct {
			Window    int `json:"snd_cwnd"`
			RoundTrip int `json:"rtt"`
		}
	}
	End struct {
		Sent     stockSum `json:"sum_sent"`
		Received stockSum `json:"sum_received"`
		Reverse  stockSum `json:"sum_received_bidir_reverse"`
	}
}

type stockSum struct {
	Bytes, Packets, Seconds float64
	Lost                    float64 `json:"lost_packets"`
}

func readStockReport(t *testing.T, o outcome) (report stockReport) {
	t.Helper()
	err := json.Unmarshal([]byte(o.stdout), &report)
	if err != nil {
		t.Fatalf("%v: %v", err, o)
	}
	return report
}

func TestTheDropInsFiguresAreThoseOnTheWire(t *testing.T) {
	testenv.NeedPrograms(t, "iperf3")
	b := up(t, noAgents)
	ours := b.dropIn()
	for _, c := range [][2]string{
		{"iperf3", "-t 1 -P 2"},
		{"iperf3", "-k 20 -R"},
		{"iperf3", "-n 3M --bidir"},
		{"iperf3", "-t 1 -u -b 40M --gsro --bidir"},
		{ours, "-t 1 --mptcp --bidir"}, {ours, "-t 1 -u -b 40M --gsro -R"},
	} {
		b.wantCounted(c[1], func() (to, from float64) {
			_, client := b.pair(5201, c[0], ours+" -J -i 0.2 "+c[1])
			report := readStockReport(t, client)
			own := report.End.Sent.Bytes
			summed := 0.0
			if strings.Contains(c[1], "-R") {
				own = report.End.Received.Bytes
				from = report.End.Received.Bytes
			} else {
				to = report.End.Received.Bytes
				from = report.End.Reverse.Bytes
			}
			for _, interval := range report.Intervals {
				summed += interval.Sum.Bytes
			}
			sendsTCP := !strings.Contains(c[1], "-u") && !strings.Contains(c[1], "-R")
			first := report.Intervals[0].Streams[0]
			if summed != own || (first.Window > 0 && first.RoundTrip > 0) != sendsTCP ||
				report.End.Received.Lost > report.End.Received.Packets/2 {
				t.Errorf("%v: %+v", c, report)
			}
			return to, from
		})
	}

	_, client := b.pair(5201, ours, "iperf3 -J -R -n 1M")
	got := readStockReport(t, client).End.Sent.Bytes
	if got != 1<<20 {
		t.Errorf("asked for 1 MiB, the server sent %.0f bytes", got)
	}
	_, client = b.pair(5201, ours, ours+" -J --bidir -n 1M")
	end := readStockReport(t, client).End
	if end.Received.Bytes != 1<<20 || end.Reverse.Bytes != 1<<20 {
		t.Errorf("asked for 1 MiB each way: %+v", end)
	}

	_, client = b.pair(5201, ours, ours+" -w 512M")
	client.wantFailure(t, "socket buffer size not set correctly")
	counters := b.sh("b", "nstat -as MPTcpExtMPCapableACKRX")
	if !regexp.MustCompile(`ACKRX +2 `).MatchString(counters) {
		t.Errorf("the server's kernel did not see two connections of MPTCP: %s", counters)
	}
	// Debian 12's iperf3 knows no MPTCP, and a later one cannot use it here.
	must(t, b.SetSysctl("b", "net.mptcp.enabled", "0"))
	_, client = b.pair(5201, ours, ours+" --mptcp")
	client.wantFailure(t, "not implemented", "--mptcp fell back")
}

func TestTheDropInBindsAndKeepsFiles(t *testing.T) {
	b := up(t, noAgents)
	ours := b.dropIn()
	source := b.write("source", strings.Repeat("0123456789", 100_001))
	b.sh("a", "ip address add 198.18.0.111/16 dev eth0; ip link set eth1 up")
	_, client := b.pair(5201, ours+" -F "+b.Path("copy"),
		ours+" -J -B 198.18.0.111 --cport 6000 --bind-dev eth0 -F "+source)
	got := readStockReport(t, client).Start.Connected
	if got[0].Host != "198.18.0.111" || got[0].Port != 6000 || readFile(t, b.Path("copy")) != readFile(t, source) {
		t.Errorf("the stream was %+v, or the file arrived changed", got)
	}

	_, client = b.pair(5201, ours+" -F "+source, ours+" -R -t 1 -F "+b.Path("back"))
	client.wantSuccess(t, "(100%)")
	if readFile(t, b.Path("back")) != readFile(t, source) {
		t.Error("the server's file arrived changed")
	}

	pidFile := b.Path("pid")
	log := b.Path("log")
	b.try("b", ours, "-sD", "--pidfile", pidFile, "--logfile", log, "--timestamps=%Y:",
		"--server-max-duration", "30").wantSuccess(t)
	pid, err := strconv.Atoi(readFile(t, pidFile))
	must(t, err)
	b.try("b", ours, "-s", "-p", "5202", "-I", pidFile).wantFailure(t, "Another instance")
	b.try("b", ours, "-s").wantFailure(t,
		"iperf3: error - unable to start listener for connections: Address already in use")
	b.try("a", ours, "-c", "b", "--bind-dev", "eth1", "--connect-timeout", "200").wantFailure(t,
		"unable to connect to server")
	b.try("a", ours, "-c", "b", "-t", "31").wantFailure(t, "exceeds the server's maximum", "may last 30 s")
	b.sh("a", "%s -c b -t 1 -i 0.1 -I %s | head -1; test ! -e %[2]s", ours, b.Path("client.pid"))
	events := b.try("a", ours, "-c", "b", "-n", "1M", "--json-stream", "--get-server-output").stdout
	names := regexp.MustCompile(`(?m)^\{"event":"(\w+)","data":.*\}$`).ReplaceAllString(events, "$1")
	if !regexp.MustCompile(`^start\n(interval\n)+server_output_text\nend\n$`).MatchString(names) {
		t.Errorf("the events are %s", events)
	}

	name := readFile(t, fmt.Sprintf("/proc/%d/comm", pid))
	if name != "iperf3\n" {
		t.Errorf("the daemon is named %q", name)
	}
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	b.await(func() error {
		_, err := os.Stat(pidFile)
		return errorIf(err == nil, "the PID file is still there")
	})
	text := readFile(t, log)
	if !regexp.MustCompile(`(?s)^\d{4}:---.*\d{4}:Accepted.*\d{4}:iperf3: interrupt - the server has terminated`).
		MatchString(text) {
		t.Errorf("the log is %s", text)
	}

	refused := b.try("a", ours, "-c", "b", "-J")
	problem := readStockReport(t, refused).Error
	if refused.status != 1 ||
		!regexp.MustCompile(`^unable to connect to server.*: Connection refused$`).MatchString(problem) {
		t.Errorf("got %v", refused)
	}
	b.try("b", ours, "-s1", "--idle-timeout", "1").wantSuccess(t, "Server listening on 5201")
}

func TestTheDropInOutlastsAnOutageUnlessToldOtherwise(t *testing.T) {
	b := up(t, noAgents)
	ours := b.dropIn()
	b.background("b", ours, "-s")
	must(t, b.AwaitListener(bounded(t), "b", 5201))
	b.nft("a", "table inet t { chain c { type filter hook input priority 0; tcp dport 6000 ip length > 200 drop; }; }")
	args := []string{ours, "-c", "b", "-R", "--cport", "6000", "-t", "10"}
	outlasted := b.try("a", append(args, "-J")...)
	outlasted.wantSuccess(t)
	report := readStockReport(t, outlasted)
	received := report.End.Received
	if report.Error != "" || received.Seconds < 9.5 || received.Bytes != 0 {
		t.Errorf("want a test that runs to its end and receives nothing, got %+v", report)
	}
	b.try("a", append(args, "--rcv-timeout", "200")...).wantFailure(t, "idle timeout for receiving data")
}

func TestMinusJGivesIperf3sJSON(t *testing.T) {
	b := up(t, noAgents)
	log, err := os.Create(b.Path("served.json"))
	must(t, err)
	defer log.Close()
	_, err = b.Start("b", log, nil, "lightpath", "measure", "serve", "-J")
	must(t, err)
	must(t, b.AwaitListener(bounded(t), "b", lab.MeasurePort))
	got := b.sh("a", "lightpath measure throughput b b6 -n 1M -J 2>/dev/null | jq .end.sum_received.bytes; "+
		"jq .end.sum_received.bytes %s", log.Name())
	if got != strings.Repeat("1048576\n", 4) {
		t.Errorf("got %q", got)
	}
	refused := b.tryMeasure("throughput b:9 --json")
	refused.wantFailure(t, `"min_rtt_s": null`)
	if readStockReport(t, b.tryMeasure("throughput b:9 -J")).Error == "" {
		t.Error("a refused test has no error")
	}
}
