package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/report"
	"lightpath/internal/lab"
)

func TestACampaignSeesLossInEachKindOfTestAndANewRoute(t *testing.T) {
	b := chain(t)
	must(t, b.Serve(bounded(t), "d"))
	b.write("campaign.yaml", `{sites: {name: d, host: 10.0.3.2}, drop: 95%, tests: [{kind: udp, time: 1s, rate: 2mbit},
  {kind: oneway, time: 1s, clock_error: 1us}, {kind: latency, time: 1s}, path]}`)
	got := b.round()
	for name, r := range got {
		if r.Status != history.OK || r.Reason != "" || *r.LossShare != 0 {
			t.Errorf("%s: %+v", name, r)
		}
	}
	if len(got) != 4 || got["d udp"].Jitter == nil || got["d oneway"].Forward.Delay == nil || got["d path"].MTU != 1500 ||
		!slices.Equal(got["d path"].Route, []string{"10.0.1.2", "10.0.2.2", "10.0.3.2"}) {
		t.Fatalf("got %+v", got)
	}

	// The way there now goes round b, and loses every twentieth packet.
	b.sh("a", "ip route replace 10.0.3.0/24 via 198.18.0.3 src 10.0.1.1")
	must(t, b.SetSysctl("c", "net.ipv4.conf.all.rp_filter", "2"))
	must(t, b.SetSysctl("a", "net.ipv4.conf.all.rp_filter", "2"))
	b.nft("d", "table inet t { chain c { type filter hook input priority 0; "+
		"meta l4proto { icmp, udp } meta length > 40 numgen inc mod 20 == 0 drop; }; }")
	got = b.round()
	for name, r := range got {
		if r.Status != history.Low || math.Abs(*r.LossShare-0.05) > 0.035 {
			t.Errorf("%s: %+v", name, r)
		}
	}
	if !strings.Contains(got["d oneway"].Reason, "and 0% on the way back") ||
		!strings.Contains(got["d path"].Reason, "the route has changed: hop 1 was 10.0.1.2") {
		t.Errorf("got %+v", got)
	}
}

func TestCampaignsTakeTurnsAtAServerAndLeaveEachOtherAlone(t *testing.T) {
	b := campaignLab(t, "{history: shared.db, loss: 50%, tests: {kind: throughput, time: 1500ms}, sites: b}")
	other := b.write("other.yaml", "{loss: 50%, tests: {kind: throughput, time: 1500ms}, sites: b}")
	var theirs report.Whole
	var running sync.WaitGroup
	running.Go(func() { _ = b.RunJSON(bounded(t), "d", &theirs, "campaign", "run", other, "--once") })
	ours := b.round()["b throughput"]
	running.Wait()
	both := slices.Concat(theirs.Results, []history.Result{ours})
	if len(both) != 2 ||
		slices.ContainsFunc(both, func(r history.Result) bool { return r.Status != history.OK || r.Shared }) ||
		both[0].Time.Sub(both[1].Time).Abs() < time.Second {
		t.Errorf("got %+v", both)
	}

	// Nor does a host test while its own server is tested.
	must(t, b.Serve(bounded(t), "a"))
	inbound := b.write("inbound.yaml",
		"{loss: 50%, tests: {kind: throughput, time: 1500ms, direction: receive}, sites: a}")
	outbound := b.write("outbound.yaml", "{loss: 50%, tests: {kind: throughput, time: 1500ms}, sites: c}")
	var own report.Whole
	running.Go(func() { _ = b.RunJSON(bounded(t), "d", &theirs, "campaign", "run", inbound, "--once") })
	must(t, b.RunJSON(bounded(t), "a", &own, "campaign", "run", outbound, "--once"))
	running.Wait()
	if theirs.Results[0].Status != history.OK || own.Results[0].Time.Sub(theirs.Results[0].Time).Abs() < time.Second {
		t.Errorf("got %+v and %+v", own.Results, theirs.Results)
	}

	b.background("d", "lightpath", "measure", "throughput", "b", "-t", "600")
	b.shareOn("d", "eth0", "eth1")
	got := b.measure("throughput", "b", "-t", "1").Transfers[0]
	if !got.Shared || !strings.Contains(got.Limit.Evidence, "other tests") {
		t.Errorf("beside another test: %+v", got)
	}

	// The campaign's check for life must leave the server its one test.
	b.background("c", "iperf3", "-s", "-1", "-p", "5202")
	must(t, b.AwaitListener(bounded(t), "c", 5202))
	short := b.write("short.yaml", "{history: shared.db, every: 1s, keep: 1s, loss: 50%, tests: {kind: throughput, "+
		"time: 300ms}, sites: {name: b, host: 'c:5202'}}")
	b.try("a", "lightpath", "campaign", "run", short, "--once").wantSuccess(t)
	left := b.whole("report").Results
	if len(left) != 2 || !left[0].Time.Equal(ours.Time) {
		t.Errorf("of the other campaign's results, these are left: %+v", left)
	}
}

func TestTCPsLossCountsUnlessItsOwnQueueIsTheCause(t *testing.T) {
	b := campaignLab(t, "{tests: {kind: throughput, time: 2s}, sites: b}")
	b.sh("a", "ip link set eth0 gso_max_segs 1")
	b.nft("b", "table inet t { chain c { type filter hook input priority 0; "+
		"meta length > 1000 numgen inc mod 20 == 0 drop; }; }")
	got := b.round()["b throughput"]
	if got.Status != history.Low || !strings.Contains(got.Reason, "of the packets were lost") {
		t.Errorf("with a loss of 5%%: %+v", got)
	}
	b.sh("b", "nft flush ruleset")
	b.sh(lab.Network, "tc qdisc replace dev b-eth0 root tbf rate 40mbit burst 64k limit 64k")
	b.write("campaign.yaml", "{tests: {kind: throughput, time: 2s, streams: 32}, sites: b}")
	got = b.round()["b throughput"]
	if got.Status != history.OK || got.LossShare == nil {
		t.Errorf("with many streams and a short queue: %+v", got)
	}
}

func TestEachTestKeepsToItsOwnEvery(t *testing.T) {
	b := campaignLab(t, "{jitter: 400ms, tests: [{kind: latency, name: seldom, time: 100ms}, {kind: latency, time: "+
		"100ms, every: 1s}], sites: b}")
	b.startCampaign()
	b.await(func() error { return errorIf(b.resultsLogged() < 5, "too few results") })
	rounds := map[string][]time.Time{}
	for _, r := range b.whole("report").Results {
		rounds[r.Test] = append(rounds[r.Test], r.Round)
	}
	often := rounds["latency"]
	if len(rounds["seldom"]) != 1 || len(often) < 4 || often[3].Sub(often[0])%time.Second != 0 {
		t.Errorf("got %v", rounds)
	}
}

func TestAMeshHasAGridOfSendersByReceivers(t *testing.T) {
	b := campaignLab(t, `
mesh: fabric.key
loss: 20%
tests: [{kind: udp, time: 500ms, rate: 2mbit}, {kind: oneway, time: 500ms}]
sites: [a, b, {host: c, passive: true, tests: udp}, {name: "<d>", host: d}]
`)
	for _, host := range []string{"a", "d"} {
		must(t, b.Serve(bounded(t), host))
	}

	b.nft("b", "table inet t { chain c { type filter hook input priority 0; "+
		"ip saddr 198.18.0.1 udp length > 20 numgen inc mod 2 == 0 drop; }; }")
	// The site d runs no campaign, although it should. The others run theirs in turn, since c takes one client.
	var grids []report.Grid
	var missing []report.Missing
	for i, host := range []string{"a", "b"} {
		b.background(host, "lightpath", "campaign", "run", b.Path("campaign.yaml"))
		b.await(func() error {
			var whole report.Whole
			printed := b.try("c", "lightpath", "campaign", "report", b.Path("campaign.yaml"), "--json")
			must(t, json.Unmarshal([]byte(printed.stdout), &whole))
			grids = whole.Mesh.Grids
			missing = whole.Mesh.Missing
			waiting := func(c *report.Cell) bool { return c != nil && c.Latest == nil }
			return errorIf(slices.ContainsFunc(slices.Concat(grids[0].Rows[i].Cells, grids[1].Rows[i].Cells), waiting), "%v",
				printed)
		})
	}

	var healths string
	for _, row := range grids[0].Rows {
		healths += "\n" + row.Sender
		for _, cell := range row.Cells {
			if cell == nil {
				healths += " -"
			} else {
				healths += fmt.Sprint(" ", cell.Health)
			}
		}
	}

	want := "\na - low ok ok\nb ok - ok ok\n<d> unknown unknown unknown -"
	if healths != want || len(missing) != 1 {
		t.Errorf("got %s and %v, want %s", healths, missing, want)
	}
	// Half of b's replies are lost on their way back from a, which is none of this cell's.
	got := grids[1].Rows[1].Cells[0]
	if strings.Contains(got.Figure(), "lost") || got.Health != history.OK || got.Latest.Status != history.Low {
		t.Errorf("from b to a: %+v", got)
	}

	b.campaign("report").wantSuccess(t, "udp: from \\ to", "% lost (low)", "No results from <d>: nothing listens")
	b.campaign("report", "--html", b.Path("report.html")).wantSuccess(t)
	v := visit(t, "file://"+b.Path("report.html"))
	v.sees(".grid th", "<d>")
	v.sees(".grid td.low", "lost")
	v.shoots("mesh-report", "light")

	b.sh("a", "lightpath keygen %s; sed s/fabric.key/other.key/ %s >%s",
		b.Path("other.key"), b.Path("campaign.yaml"), b.Path("stranger.yaml"))
	b.try("c", "lightpath", "campaign", "report", b.Path("stranger.yaml")).wantSuccess(t,
		"No results from a: it has another key")
	b.try("c", "lightpath", "campaign", "run", b.Path("campaign.yaml")).wantRefusal(t, 1, "`passive`")
}
