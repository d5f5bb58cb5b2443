package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/report"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

const siteRate = 40 * fabric.Mbit

// campaignLab has a fast host a, and the sites b with our server and c with iperf3.
func campaignLab(t *testing.T, text string) *testbed {
	b := up(t, secondSwitch, idle("a", "b", "c", "d"), func(o *lab.Options) {
		o.Hosts = 4
		o.Primary.Rate = siteRate
		o.Primaries = map[string]lab.Link{"a": {Rate: testRate}}
	})
	must(t, b.Serve(bounded(t), "b"))
	b.serveIperf3("c")
	b.write("campaign.yaml", text)
	return b
}

func (b *testbed) campaign(verb string, args ...string) outcome {
	return b.try("a", append([]string{"lightpath", "campaign", verb, b.Path("campaign.yaml")}, args...)...)
}

func (b *testbed) whole(verb string, args ...string) (whole report.Whole) {
	b.t.Helper()
	result := b.campaign(verb, append(args, "--json")...)
	err := json.Unmarshal([]byte(result.stdout), &whole)
	if err != nil && !strings.Contains(result.stderr, "does not exist") {
		b.t.Fatalf("%v: %v", err, result)
	}
	return whole
}

// round runs one, and gives its results by "site test".
func (b *testbed) round() map[string]history.Result {
	b.t.Helper()
	results := map[string]history.Result{}
	for _, result := range b.whole("run", "--once").Results {
		results[result.Site+" "+result.Test] = result
	}
	return results
}

// startCampaign logs to the file campaign.log.
func (b *testbed) startCampaign(args ...string) *lab.Process {
	log, err := os.OpenFile(b.Path("campaign.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(b.t, err)
	defer log.Close()
	process, err := b.Start("a", nil, log,
		append([]string{"lightpath", "campaign", "run", b.Path("campaign.yaml")}, args...)...)
	must(b.t, err)
	return process
}

func (b *testbed) resultsLogged() int {
	return strings.Count(readFile(b.t, b.Path("campaign.log")), "msg=result")
}

func ended(r history.Result) time.Time { return r.Time.Add(fabric.Seconds(r.Seconds)) }

func TestARoundHasEachKindAndNoDeadSiteInItsWay(t *testing.T) {
	testenv.NeedPrograms(t, "rsync")
	b := campaignLab(t, `
loss: 50%
tests:
  - {kind: throughput, time: 1s, streams: 2, window: 256K, dscp: cs1}
  - {kind: throughput, name: back, time: 1s, direction: receive}
  - {kind: latency, time: 200ms}
  - {kind: copy, command: [rsync, -WI, "{file}", "rsync://{host}/in/"], file: payload, port: 873}
  - {kind: copy, name: broken, command: [rsync, payload, "rsync://{host}/none/; touch hacked"], size: 1M}
sites:
  - {name: stuck, host: "d:873", tests: throughput}
  - {name: gone, host: 198.18.0.99, tests: [throughput, latency, copy, broken]}
  - b
  - {host: c, tests: [throughput, back]}
`)
	b.write("payload", strings.Repeat("x", 8<<20))
	b.sh("b", "mkdir %s", b.Path("in"))
	daemon := b.write("rsyncd.conf",
		fmt.Sprintf("use chroot = no\nuid = 0\n[in]\npath = %s\nread only = no\n", b.Path("in")))
	for _, host := range []string{"b", "d"} {
		process := b.background(host, "rsync", "--daemon", "--no-detach", "--config", daemon)
		must(t, b.AwaitListener(bounded(t), host, 873))
		if host == "d" {
			process.Signal(syscall.SIGSTOP)
		}
	}

	wire := b.capture("b", "eth0", 64)
	got := b.round()
	for name, want := range map[string]string{
		"stuck throughput": "iperf3 server",
		"gone throughput":  "cannot connect",
		"gone latency":     "no ping",
		"gone copy":        "`port`",
		"gone broken":      "neither a ping",
		"b broken":         "Unknown module",
	} {
		if got[name].Status != history.Failed || !strings.Contains(got[name].Reason, want) {
			t.Errorf("%s: %+v", name, got[name])
		}
	}

	var tests []history.Result
	for _, name := range []string{"b throughput", "b back", "b copy", "c throughput", "c back"} {
		r := got[name]
		tests = append(tests, r)
		if r.Status != history.OK || r.Reason != "" || *r.Goodput > siteRate*11/10 ||
			r.Limit == nil || !slices.Equal(r.Route, []string{r.Address}) {
			t.Errorf("%s: %+v", name, r)
		}
	}

	slices.SortFunc(tests, func(x, y history.Result) int { return x.Time.Compare(y.Time) })
	for i := 1; i < len(tests); i++ {
		if tests[i].Time.Before(ended(tests[i-1])) {
			t.Errorf("%+v began during %+v", tests[i], tests[i-1])
		}
	}
	if !ended(tests[0]).Before(got["stuck throughput"].Time.Add(8*time.Second)) ||
		*got["b latency"].RoundTrip <= 0 || wire.count(marked(5201, 8<<2)) < 20 {
		t.Errorf("a live site waited for a stuck one, had no round trip, or got no marks: %+v", got)
	}

	b.sh("a", "cmp %s %s; test ! -e %s", b.Path("payload"), b.Path("in", "payload"), b.Path("hacked"))

	b.write("campaign.yaml",
		`{sites: b, tests: [{kind: copy, command: [rsync, -t, "{file}", "rsync://{host}/in/"], file: payload},
  {kind: copy, name: slow, command: [sleep, "600"], size: 1M, timeout: 100ms}]}`)
	got = b.round()
	if got["b copy"].Goodput != nil || !strings.Contains(got["b copy"].Reason, "crossed the network") ||
		!strings.Contains(got["b slow"].Reason, "did not end") {
		t.Errorf("a copy that had nothing to do, and one without end, gave %+v", got)
	}

	b.write("campaign.yaml",
		`{sites: b, tests: {kind: copy, command: [rsync, -WI, "{file}", "rsync://{host}/in/"], file: payload}}`)
	b.sh("a", "cd %s; lightpath campaign run --once ../campaign.yaml; cd ../..; "+
		"lightpath campaign run --once %s/campaign.yaml", b.Path("in"), filepath.Base(b.Path()))
	must(t, os.Remove(b.Path("payload")))
	b.campaign("run", "--once").wantRefusal(t, 1, "`file`")
}

func TestRetransmitsInAFullQueueAreNeverThePathsLoss(t *testing.T) {
	b := campaignLab(t, `{loss: 0.001%, sites: "c:5202", tests: {kind: throughput, time: 2s, streams: 8}}`)
	// This server is gone by the time that loss is measured again.
	b.background("c", "iperf3", "--server", "--one-off", "--port", "5202")
	must(t, b.AwaitListener(bounded(t), "c", 5202))
	got := b.whole("run", "--once").Results[0]
	if got.Status != history.OK || got.LossShare != nil || *got.Retransmits == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestACampaignSeesWhatAnAgentMoves(t *testing.T) {
	b := up(t, cable, rates(siteRate, siteRate))
	b.serveIperf3("b")
	b.write("campaign.yaml", "{skip_above: 10mbit, loss: 50%, tests: {kind: throughput, time: 1s}, sites: b}")
	b.awaitPaths("a", 1)
	got := b.round()["b throughput"]
	if got.Status != history.OK || !got.Moved || got.OtherTraffic > siteRate/5 {
		t.Errorf("alone: %+v", got)
	}

	finish := b.send("a", "b")
	b.awaitMoved("a")
	got = b.round()["b throughput"]
	if got.Status != history.Skipped {
		t.Errorf("beside a moved transfer: %+v", got)
	}

	finish()
	b.background("a", "iperf3", "-c", "b", "-b", "100k", "-l", "1k", "-t", "100")
	b.awaitOutput("b", "ss -Htn state established sport = 5201 | wc -l", `(?m)^2$`)
	b.await(func() error {
		got := b.round()["b throughput"]
		return errorIf(got.Status != history.Skipped || !strings.Contains(got.Reason, "another client"),
			"with a busy server: %+v", got)
	})
}

func TestSitesAtOnceGiveATotal(t *testing.T) {
	b := campaignLab(t, "{at_once: true, tests: {kind: throughput, time: 2s}, sites: [b, c, 198.18.0.99]}")
	whole := b.whole("run", "--once")
	live := slices.DeleteFunc(whole.Results, func(r history.Result) bool { return r.Status == history.Failed })
	if len(live) != 2 || !live[1].Time.Before(ended(live[0])) ||
		whole.Totals[0].Goodput != *live[0].Goodput+*live[1].Goodput || whole.Sites[0].Health != history.Failed {
		t.Errorf("got %+v", whole)
	}
}

func TestASlowedSiteIsFlaggedAndABusyHostIsNoFault(t *testing.T) {
	const text = "{drop: 60%, loss: 50%, tests: {kind: throughput, time: 700ms}, sites: b}"
	b := campaignLab(t, text)
	status := func() history.Status { return b.round()["b throughput"].Status }
	for range 2 {
		status()
	}

	got := b.round()["b throughput"]
	if got.OtherTraffic > siteRate/10 {
		t.Errorf("a test took itself for other traffic: %+v", got)
	}
	must(t, b.SetRate("b", siteRate/20))
	_, finish := b.transfer(lab.Route{From: "a", To: "d"})
	got = b.round()["b throughput"]
	if got.Status != history.Competed || got.OtherTraffic < siteRate/10 {
		t.Errorf("got %+v", got)
	}

	b.write("campaign.yaml", strings.Replace(text, "{", "{skip_above: 5mbit, ", 1))
	if status() != history.Skipped {
		t.Errorf("the test ran on a busy host")
	}
	finish()
	b.write("campaign.yaml", text)
	statuses := []history.Status{status(), status(), status()}
	if statuses[2] != history.Dropped {
		t.Errorf("got %v", statuses)
	}
	b.campaign("report").wantSuccess(t, "dropped", "against a usual")
}

func TestKillsLoseNoResultAndRestartsFireNoBacklog(t *testing.T) {
	b := campaignLab(t, "{every: 1s, tests: {kind: latency, time: 100ms}, sites: [b, c]}")
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		process := b.startCampaign()
		before := b.resultsLogged()
		b.await(func() error { return errorIf(b.resultsLogged() == before, "no result") })
		time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
		process.Signal(syscall.SIGKILL)
		_ = process.Wait()
		stored := len(b.whole("report").Results)
		if stored < b.resultsLogged() {
			t.Fatalf("%d results were logged, and %d are stored", b.resultsLogged(), stored)
		}
	}

	b.write("campaign.yaml", "{every: 1h, tests: {kind: latency, time: 100ms}, sites: [b, c]}")
	before := b.resultsLogged()
	// Sites take turns in the order in which they answer, so the kills may have left either without a result.
	tested := b.whole("report").Results[0].Site
	process := b.startCampaign("--metrics", ":7403")
	b.awaitOutput("b", "curl -s a:7403/metrics || true",
		`lightpath_site_round_trip_seconds\{site="`+tested+`",test="latency"\}`)
	b.await(func() error {
		return errorIf(strings.Count(readFile(t, b.Path("campaign.log")), "campaign started") < 6, "it has not started")
	})
	b.campaign("run", "--once").wantRefusal(t, 1, "another process")
	must(t, process.Stop())
	if b.resultsLogged() != before {
		t.Error("a round ran before its time")
	}
}

func TestAFullDiskIsSaidAndLeavesTheHistoryReadable(t *testing.T) {
	b := campaignLab(t, "{history: disk/c.db, tests: {kind: latency, time: 100ms}, sites: b}")
	output := b.sh("a",
		`cd %s; mkdir disk; mount -t tmpfs -o size=1m none disk; lightpath campaign run --once campaign.yaml >/dev/null
		cat /dev/zero >disk/filler || true; lightpath campaign run --once campaign.yaml 2>&1 || echo status $?
		lightpath campaign report --csv campaign.yaml | grep -c ,ok,; rm disk/filler
		lightpath campaign run --once campaign.yaml >/dev/null; lightpath campaign report --csv campaign.yaml | grep -c ,ok,`,
		b.Path())
	if !containsAll(output, []string{"disk/c.db is full", "not stored", "status 1\n1\n2\n"}) {
		t.Errorf("got %s", output)
	}
}

func TestTheControllerRunsACampaignAndNamesStayText(t *testing.T) {
	const hostile = `=<img src=x onerror="alert(1)">&/?#`
	b := upAlone(t, controllerConfig("campaign: campaign.yaml"), idle(lab.Controller))
	must(t, b.Serve(bounded(t), "b"))
	b.write("campaign.yaml", fmt.Sprintf("{every: 3s, tests: [{kind: throughput, time: 300ms}, {kind: latency, time: "+
		"100ms}], sites: [{name: '%s', host: b}, c]}", hostile))
	b.write("campaign.db", "no database, and long enough to be taken for none")
	b.start(lab.Controller)
	b.awaitPrinted(lab.Controller, "status", "campaign_stopped", "not a database")
	must(t, os.Remove(b.Path("campaign.db")))
	b.restart(lab.Controller)
	v := visit(t, b.pageAddress())
	v.opens("sites")
	v.sees("tbody tr:first-child", "refused")
	v.sees("tbody tr", "limit:")
	v.shoots("sites", "light")
	v.clicks("tbody tr:last-child a")
	v.sees("h2", hostile)
	v.sees(".chart", "Mb/s")
	v.shoots("site", "dark")

	scraped := strings.TrimSuffix(b.curl("read-token", "GET", "/metrics", ""), "200")
	b.sh("a", "promtool check metrics <%s", b.write("controller.prom", scraped))
	if !strings.Contains(scraped, `site_failed{site="c",test="throughput"} 1`) {
		t.Errorf("got %s", scraped)
	}

	reply := b.curl("token", "POST", "/api/v1/sites", "{}")
	if !strings.HasSuffix(reply, "404") {
		t.Errorf("got %s", reply)
	}
	b.awaitPrinted(lab.Controller, "status", "sites_failing", "c has failed")
	b.await(func() error {
		reply := b.curl("read-token", "GET", "/api/v1/sites/history?site=c&results=1", "")
		cut := strings.Contains(reply, `"more_results":true`) && strings.Count(reply, `"round":`) == 2
		return errorIf(!cut, "want one result of each test, and more, got %s", reply)
	})
	whole := b.curl("read-token", "GET", "/api/v1/sites/history?site=c&results=500", "")
	must(t, errorIf(!strings.Contains(whole, `"more_results":false`), "got %s", whole))
	rows, err := csv.NewReader(strings.NewReader(b.campaign("report", "--csv", "--site", hostile).stdout)).ReadAll()
	if err != nil || rows[1][0] != "'"+hostile {
		t.Errorf("got %q, %v", rows, err)
	}
	b.campaign("report", "--html", b.Path("report.html")).wantSuccess(t)
	v = visit(t, "file://"+b.Path("report.html"))
	v.sees("h2", hostile)
	v.sees(".chart", "Mb/s")
}
