package e2e

import (
	"encoding/csv"
	"fmt"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/route"
	"lightpath/internal/measure/sweep"
	"lightpath/internal/measure/throughput"
	"lightpath/internal/tune"
)

// served builds two hosts without agents, and our server on b.
func served(t *testing.T, link lab.Link, args ...string) *testbed {
	t.Parallel()
	return servedAlone(t, link, args...)
}

// servedAlone is for a test whose link must keep its rate.
func servedAlone(t *testing.T, link lab.Link, args ...string) *testbed {
	b := upAlone(t, noAgents, func(o *lab.Options) { o.Primary = link })
	must(t, b.Serve(bounded(t), "b", args...))
	return b
}

func (b *testbed) tryMeasure(args string) outcome {
	b.t.Helper()
	return b.try("a", append([]string{"lightpath", "measure"}, strings.Fields(args)...)...)
}

func (o outcome) wantFailure(t testing.TB, parts ...string) {
	t.Helper()
	if o.status != 1 || !containsAll(o.stdout+o.stderr, parts) {
		t.Errorf("want a failure with %q, got %v", parts, o)
	}
}

func TestASlowLinkNeverReadsFasterThanItIs(t *testing.T) {
	b := served(t, lab.Link{Rate: 5 * fabric.Mbit})
	for _, args := range []string{"-t 2 -w 4M", "-t 2 -w 4M -R", "-t 2 -P 8", "-n 1M -w 4M", "-t 2 -u -b 50M"} {
		result := b.measure(append([]string{"throughput", "b"}, strings.Fields(args)...)...)
		if *result.Goodput > 5*fabric.Mbit {
			t.Errorf("%s: %v", args, *result.Goodput)
		}
	}
}

func TestAskingForALinksRateIsLimitedByTheLink(t *testing.T) {
	b := servedAlone(t, lab.Link{Rate: 20 * fabric.Mbit, Delay: 100 * time.Millisecond})
	for rate, want := range map[string]diagnose.Cause{"10M": diagnose.Pacing, "20M": diagnose.Link} {
		got := b.measure("throughput", "-c", "b", "-u", "-t", "2", "-b", rate).Limit
		if got.Cause != want {
			t.Errorf("%s: %+v", rate, got)
		}
	}
}

func TestBuffersAndMarksAreReportedAsTheyAre(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate})
	got := b.measure("throughput", "b", "-t", "0.3", "-w", "512M", "--dscp", "cs1").Transfers[0]
	if *got.SendBuffer.Asked != 512*fabric.MiB ||
		fmt.Sprintln(int(*got.ReceiveBuffer.Granted)) != readFile(t, "/proc/sys/net/core/rmem_max") ||
		len(got.Notes) != 2 || *got.DSCP.Arrived != 8 {
		t.Errorf("got %+v", got)
	}
	b.nft("b", "table inet t { chain c { type filter hook prerouting priority 0; ip dscp set af11; "+
		"ip6 dscp set af11; }; }")
	for _, args := range [][]string{{"b"}, {"b6"}, {"b", "-u"}, {"b6", "-u"}} {
		mark := b.measure(append([]string{"throughput", "-t", "0.3", "-S", "32"}, args...)...).Transfers[0].DSCP
		if mark.Sent != 8 || *mark.Arrived != 10 {
			t.Errorf("%v: %d was sent and %d arrived", args, mark.Sent, *mark.Arrived)
		}
	}
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestUDPLossIsPlaced(t *testing.T) {
	b := served(t, lab.Link{Rate: 20 * fabric.Mbit})
	check := func(place func(*throughput.Datagrams) *int64, args ...string) {
		t.Helper()
		d := b.measure(append([]string{"throughput", "b", "-u", "-t", "1"}, args...)...).Transfers[0].UDP
		if d.Lost == 0 || float64(*place(d)) < 0.8*float64(d.Lost) {
			t.Errorf("%v: of %d, %d were lost in the sender, %d on the way and %d in the receiver",
				args, d.Lost, *d.LostInSender, *d.LostOnTheWay, *d.LostInReceiver)
		}
	}
	check(func(d *throughput.Datagrams) *int64 { return d.LostInSender }, "-b", "60M", "-w", "1M")
	b.sh("b", "tc qdisc del dev eth0 root")
	b.sh(lab.Network, "tc qdisc del dev a-eth0 root")
	check(func(d *throughput.Datagrams) *int64 { return d.LostInReceiver }, "-R", "-b", "50M/200", "-w", "2K")
	b.nft("b", "table inet t { chain c { type filter hook input priority 0; "+
		"udp length > 100 numgen inc mod 5 == 0 drop; }; }")
	check(func(d *throughput.Datagrams) *int64 { return d.LostOnTheWay }, "-b", "5M")
	b.nft("b", "table inet u { chain c { type filter hook input priority 0; udp length > 100 drop; }; }")
	b.tryMeasure("throughput b -u -t 1").wantFailure(t, "not measured", "(100%)", "no data arrived")
}

func TestUDPOutlastsALostAnswerAndNamesOtherCauses(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate})
	b.sh("b", "ip address add 198.18.0.22/32 dev eth0")
	b.background("b", "iperf3", "-s", "-p", "5202")
	must(t, b.AwaitListener(bounded(t), "b", 5202))
	drop := func(which string) {
		b.sh("a", "nft flush ruleset")
		b.nft("a", "table ip t { chain c { type filter hook input priority 0; udp sport { 5201, 5202 } "+which+" drop; }; }")
	}
	for _, args := range []string{"b", "b -R", "b -P 3", "b:5202"} {
		drop("udp length 12 numgen inc mod 1000 == 0")
		b.tryMeasure("throughput -u -t 0.5 "+args).wantSuccess(t, "Lost            0 ")
	}

	// Stock iperf3 before 3.13 marks nothing here, and the path is not to blame.
	got := b.tryMeasure("throughput b:5202 -u -R -t 0.5 --dscp cs1")
	if got.status != 0 || strings.Contains(got.stdout, "CHANGES") {
		t.Errorf("got %v", got)
	}
	b.tryMeasure("throughput 198.18.0.22 -u -t 0.5").wantSuccess(t)
	b.tryMeasure("throughput 198.18.0.22:5202 -u -t 0.5").wantFailure(t, "other address 198.18.0.2", "-B 198.18.0.22")
	drop("")
	b.tryMeasure("throughput b -u -R -t 0.5").wantFailure(t, "no UDP comes back")
}

func TestATestAndTuneSayThatAnAgentMovedThem(t *testing.T) {
	b := up(t, cable, guests(lab.Bridged), rates(testRate/4, testRate), func(o *lab.Options) {
		o.Ports[0].Delay = 4 * time.Millisecond
	})
	must(t, b.Serve(bounded(t), "b"))
	b.awaitPaths("a", 1)
	// A user who may not ask the agent has only the counters.
	for _, command := range []string{"measure throughput b", "measure throughput b -R", "iperf3 -c b --bind-dev br0"} {
		b.sh("a", "%s=/nowhere lightpath %s -t 2 | grep 'an agent moved the test to eth1;'", daemon.StateDirVariable, command)
	}

	// The counters of a port that has an address are not looked at.
	b.sh("a", "ip address add 10.9.9.9/32 dev eth1")
	for _, way := range [][]string{nil, {"-R"}} {
		got := b.measure(append([]string{"throughput", "b", "-t", "2"}, way...)...).Transfers[0]
		if !slices.Equal(got.MovedTo, []string{"eth1"}) {
			t.Errorf("%v: %+v", way, got)
		}
	}

	var plan tune.Plan
	must(t, b.RunJSON(bounded(t), "a", &plan, "tune", "b"))
	if plan.Rate < testRate || plan.RoundTrip < 0.004 || !strings.Contains(plan.Basis, "eth1") {
		t.Errorf("got %+v", plan)
	}
	b.awaitPrinted("a", "pause")
	got := b.measure("throughput", "b", "-t", "1").Transfers[0]
	if len(got.MovedTo) > 0 {
		t.Errorf("while paused: %+v", got)
	}
}

func TestSeveralHostsAndClientsAtOnce(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate})
	for _, flags := range []string{"-b 10M", "-u -b 10M -P 2 --bidir"} {
		result := b.measure(append([]string{"throughput", "b", "b", "b6", "-t", "1"}, strings.Fields(flags)...)...)
		var sum fabric.Rate
		for _, transfer := range result.Transfers {
			sum += *transfer.Goodput
		}
		if len(result.Transfers) < 3 || sum != *result.Goodput {
			t.Errorf("got %+v", result)
		}
	}
	b.tryMeasure("throughput b b:9 -t 1").wantFailure(t, "Goodput to b:", "Not measured to b:9", "refused", "(PARTIAL)")
}

func TestAFileArrivesWhole(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate})
	source := b.write("source", strings.Repeat("x", 3_000_001))
	for _, args := range [][]string{nil, {"-Z"}} {
		got := b.measure(append([]string{"throughput", "b", "-F", source}, args...)...).Transfers[0]
		if *got.Received != 3_000_001 {
			t.Errorf("%v: %d bytes arrived", args, *got.Received)
		}
	}
	b.tryMeasure("throughput b -R -t 7200 -F "+source).wantRefusal(t, 1, "may last")
	if len(readFile(t, source)) != 3_000_001 {
		t.Error("a refused test changed the file")
	}
	b.measure("throughput", "b", "-R", "-n", "1000000", "-F", source)
	if len(readFile(t, source)) != 1_000_000 {
		t.Errorf("%d bytes were written", len(readFile(t, source)))
	}
}

func TestTheServersLimits(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate}, "--max-clients", "1", "--max-streams",
		"2", "--max-time", "20", "--max-rate", "20mbit", "--allow", "198.18.0.0/24")
	for args, want := range map[string]string{
		"b -P 3":        "may have 2 streams",
		"b -t 21":       "may last 20 s",
		"b -u -b 0":     "may have 20 Mb/s",
		"b -b 15M -P 2": "may have 20 Mb/s",
		"b6":            "not allowed",
	} {
		b.tryMeasure("throughput "+args).wantRefusal(t, 1, want)
	}
	for _, args := range [][]string{{"-R"}, {"-w", "64K"}} {
		got := *b.measure(append([]string{"throughput", "b", "-t", "2"}, args...)...).Goodput
		if got > 23*fabric.Mbit {
			t.Errorf("%v: %v", args, got)
		}
	}
	b.background("a", "lightpath", "measure", "throughput", "b", "-t", "20")
	b.shareOn("a", "eth0", "eth1")
	b.tryMeasure("throughput b").wantRefusal(t, 1, "busy")
}

func TestAVanishedClientIsFreedAndADeadServerGivesAPartialResult(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"TCP": "", "UDP from the server": "-u -b 50M -R"} {
		t.Run(name, func(t *testing.T) {
			b := served(t, lab.Link{Rate: testRate}, "--max-clients", "1")
			ended := make(chan outcome)
			go func() { ended <- b.tryMeasure("throughput b -t 600 " + flags) }()
			sender := "a"
			if flags != "" {
				sender = "b"
			}
			b.shareOn(sender, "eth0", "eth1")
			b.sh(lab.Network, "ip link set a-eth0 nomaster")
			(<-ended).wantFailure(t, "Goodput", "b/s (PARTIAL)", "no data has got through")
			b.await(func() error {
				result := b.try("b", "lightpath", "measure", "throughput", "localhost", "-n", "1K")
				return errorIf(result.status != 0, "%v", result)
			})
		})
	}
}

func TestAFrozenClientIsFreed(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate}, "--max-clients", "1")
	client := b.background("a", "iperf3", "-c", "b", "-t", "600")
	b.shareOn("a", "eth0", "eth1")
	client.Signal(syscall.SIGSTOP)
	b.await(func() error {
		result := b.tryMeasure("throughput b -n 1K")
		return errorIf(result.status != 0, "%v", result)
	})
}

func TestRequests(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate, Delay: 10 * time.Millisecond})
	r := b.measure("request", "b", "-k", "40", "-P", "2", "-l", "100", "--response", "3000").Transfers[0].Requests
	if r.Count != 40 || r.Min < 0.00999 || r.Rate > 200 || !slices.IsSorted([]float64{r.Min, r.P50, r.P99, r.Max}) {
		t.Errorf("got %+v", r)
	}
	b.background("b", "iperf3", "-s", "-p", "5202")
	must(t, b.AwaitListener(bounded(t), "b", 5202))
	b.tryMeasure("request b:5202").wantRefusal(t, 1, "stock iperf3")
	got := b.tryMeasure("sweep b:5202 --preset oakland --request --csv")
	if strings.Count(got.stdout, "stock iperf3") != 1 {
		t.Errorf("a sweep went on in vain: %v", got)
	}
}

func TestASweepFindsTheWindowThatAPathNeeds(t *testing.T) {
	b := served(t, lab.Link{Rate: 20 * fabric.Mbit, Delay: 20 * time.Millisecond})
	var result sweep.Result
	must(t, b.RunJSON(bounded(t), "a", &result, "measure",
		"sweep", "b", "-w", "8K,512K", "-P", "1,2", "-t", "1", "-O", "0"))
	if len(result.Cells) != 4 || result.Worst.Flags() != "-w 8K -P 1 -l 128K" || result.Cheapest.Window != 512*fabric.KiB {
		t.Errorf("got %+v", result)
	}
	must(t, b.RunJSON(bounded(t), "a", &result, "measure", "sweep", "b", "--preset", "oakland", "--request", "-k", "1"))
	if len(result.Cells) != 36 || result.Cells[35].Requests.Count != 1 || result.Cells[35].Length != 65535 {
		t.Errorf("got %+v", result)
	}
}

func TestLatencySeesDelayLossAndLoad(t *testing.T) {
	b := served(t, lab.Link{Rate: 20 * fabric.Mbit, Delay: 10 * time.Millisecond})
	ping := func(args string) (result latency.Result) {
		must(t, b.RunJSON(bounded(t), "a", &result, append([]string{"measure", "latency"}, strings.Fields(args)...)...))
		return result
	}
	steps := ping("b --load -t 0.5 -C cubic").Load
	if len(steps) != 7 || *steps[6].P50 < *steps[0].Min+0.005 || *steps[6].Offered < *steps[6].Goodput {
		t.Errorf("got %+v", steps)
	}

	b.nft("b", "table inet t { chain c { type filter hook input priority 0; icmp sequence & 3 == 0 drop; "+
		"icmpv6 type echo-request icmpv6 sequence & 3 == 0 drop; }; }")
	for _, groups := range []string{"1 0", "0 0"} {
		must(t, b.SetSysctl("a", "net.ipv4.ping_group_range", groups))
		for _, args := range []string{"b -i 2ms", "b6 -f"} {
			got := ping(args + " -c 40")
			if got.Sent != 40 || got.Received != 30 || *got.Min < 0.01 {
				t.Errorf("%s, with the groups %s: %+v", args, groups, got.Summary)
			}
		}
	}

	var read latency.Result
	must(t, b.RunJSON(bounded(t), "a", &read, "measure", "latency",
		"--from", b.write("pings", b.sh("a", "ping -D -c 40 -i 0.02 -W 1 b"))))
	if read.Sent != 40 || read.Received != 30 || read.Interval < 0.019 {
		t.Errorf("read %+v", read)
	}
	b.tryMeasure("latency 198.18.0.99 -c 3 -W 0.2").wantFailure(t, "answered none of 3")
}

// chain makes routers of b, c and d, on the way from a to e at 10.0.4.2 and fd00:4::2.
func chain(t *testing.T) *testbed {
	hosts := []string{"a", "b", "c", "d", "e"}
	b := up(t, secondSwitch, idle(hosts...), func(o *lab.Options) { o.Hosts = len(hosts) })
	for i := 1; i < len(hosts); i++ {
		b.sh(hosts[i-1],
			`ip link add name far type veth peer name near netns %s
			ip address add 10.0.%d.1/24 dev far; ip address add fd00:%[2]d::1/64 dev far; ip link set dev far up
			for n in $(seq $((%[2]d + 1)) 4); do
				ip route add 10.0.$n.0/24 via 10.0.%[2]d.2
				ip route add fd00:$n::/64 via fd00:%[2]d::2
			done`, b.Namespace(hosts[i]), i)
		b.sh(hosts[i],
			`ip address add 10.0.%d.2/24 dev near; ip address add fd00:%[1]d::2/64 dev near; ip link set dev near up
			ip route add default via 10.0.%[1]d.1; ip route add default via fd00:%[1]d::1
			echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv6/conf/all/forwarding`, i)
	}
	return b
}

func (b *testbed) trace(to string) (result route.Result) {
	b.t.Helper()
	must(b.t, b.RunJSON(bounded(b.t), "a", &result, "measure", "path", to, "-t", "40"))
	if len(result.Hops) != 4 || (result.Loss == nil && !strings.Contains(result.Hops[1].Addresses[0], "2")) {
		b.t.Fatalf("got %+v", result)
	}
	return result
}

func TestPathNamesTheLossyHop(t *testing.T) {
	b := chain(t)
	// The loss looks random, and is the same in each run.
	b.nft("c", "table inet t { chain c { type filter hook prerouting priority 0; "+
		"iif near jhash icmp sequence mod 100 seed 1 < 30 drop; }; }")
	got := b.trace("10.0.4.2")
	if got.Loss.Hop == nil || *got.Loss.Hop != 2 || math.Abs(got.Loss.Share-0.3) > 0.15 ||
		got.MTU.Hop != nil || !got.Hops[0].RateLimited {
		t.Errorf("got %+v and %+v of %+v", got.Loss, got.MTU, got)
	}
}

func TestPathNamesTheNarrowHop(t *testing.T) {
	b := chain(t)
	b.sh("c", "ip link set dev far mtu 1400")
	b.sh("d", "ip link set dev near mtu 1400")
	for _, silent := range []bool{false, true} {
		for _, to := range []string{"10.0.4.2", "fd00:4::2"} {
			got := b.trace(to)
			if got.Loss != nil || got.MTU.Bytes != 1400 || *got.MTU.Hop != 3 || got.MTU.BlackHole != silent {
				t.Errorf("%s: got %+v at hop %d, and %+v", to, got.MTU, *got.MTU.Hop, got.Loss)
			}
		}
		b.nft("c", "table inet t { chain c { type filter hook output priority 0; icmp type destination-unreachable drop; "+
			"icmpv6 type packet-too-big drop; }; }")
	}
}

func TestEveryResultIsAlsoCSVAndAPicture(t *testing.T) {
	b := served(t, lab.Link{Rate: testRate})
	for _, args := range []string{
		"throughput b -t 0.5 -i 0.1", "throughput b -t 0.1", "request b -t 0.2", "sweep b --preset slac -t 0.2",
		"sweep b -P 1,2 -t 0.2", "latency b -f -c 50", "oneway b -c 20", "path b -c 5",
	} {
		result := b.tryMeasure(args + " --csv --plot " + b.Path("plot.png"))
		records, err := csv.NewReader(strings.NewReader(result.stdout)).ReadAll()
		_, bad := png.Decode(strings.NewReader(readFile(t, b.Path("plot.png"))))
		if err != nil || bad != nil || len(records) < 2 || result.status != 0 {
			t.Errorf("%s: %v, %v, %v", args, err, bad, result)
		}
		must(t, os.Remove(b.Path("plot.png")))
	}
}

func TestUsersTextStaysText(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/pings",
		[]byte("PING =<script>&x (192.0.2.1) 56(84) bytes of data.\nicmp_seq=1 time=1 ms\nicmp_seq=2 time=2 ms\n"), 0o600))
	lightpath(t, "measure", "latency", "--from", dir+"/pings", "--csv", "--plot", dir+"/plot.svg").wantSuccess(t,
		"\n'=<script>&x,")
	picture := readFile(t, dir+"/plot.svg")
	if !strings.Contains(picture, "&lt;script&gt;&amp;x") {
		t.Errorf("the picture is %s", picture)
	}
}

func TestMeasureRefusesWrongUsage(t *testing.T) {
	for _, args := range []string{
		"throughput", "throughput localhost:x", "throughput localhost -P 129",
		"throughput localhost -t 5 -n 1M", "throughput localhost -u -l 8",
		"throughput localhost -R --bidir", "throughput localhost --plot x.gif",
		"throughput localhost -b 5MB", "throughput localhost -F /nowhere",
		"sweep localhost --preset none", "sweep localhost -w big",
		"latency", "latency localhost --from x", "serve --allow 10.0.0.1/8",
	} {
		lightpath(t, append([]string{"measure"}, strings.Fields(args)...)...).wantRefusal(t, 2)
	}
}
