package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

func TestMetricsAlertsAndDashboardPassPromtool(t *testing.T) {
	testenv.NeedPrograms(t, "promtool", "curl")
	b := up(t, agentArgs("--metrics", ":7402"), controllerConfig("campaign: campaign.yaml"), idle(lab.Controller))
	b.write("campaign.yaml", "{sites: c, tests: {kind: latency, time: 100ms}}")
	b.start(lab.Controller)
	b.send("a", "b")
	b.awaitMoved("a")
	var ofAgent, ofController string
	b.await(func() error {
		ofAgent = b.sh("b", "curl -sf a:7402/metrics")
		ofController = strings.TrimSuffix(b.curl("read-token", "GET", "/metrics", ""), "200")
		both := ofAgent + ofController
		return errorIf(!containsAll(both, []string{
			`elephants{on="port"} 1`, `circuits{state="up",switch="ocs1"} 1`, `site="c"`,
		}) || strings.Contains(both, `sent_bytes_total{port="eth1"} 0`), "got %s", both)
	})
	if strings.Contains(ofAgent+ofController, "198.18.") || b.try("b", "curl", "-sf", "a:7402/api/v1/status").status == 0 {
		t.Error("a label names a host, or more than the metrics is served")
	}
	b.sh("a", "promtool check metrics <%s && promtool check metrics <%s",
		b.write("agent.prom", ofAgent), b.write("controller.prom", ofController))

	alerts, err := os.ReadFile("../docs/examples/alerts.yml")
	must(t, err)
	text, err := os.ReadFile("../docs/examples/grafana.json")
	must(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(text, &dashboard))
	rules := string(alerts)
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("      - {record: panel_%d_%d, expr: %q}\n",
				i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	b.sh("a", "promtool check rules %s", b.write("rules.yml", rules))
	for _, name := range regexp.MustCompile(`lightpath_\w+`).FindAllString(rules, -1) {
		if !strings.Contains(ofAgent+ofController, "# TYPE "+name+" ") {
			t.Errorf("no daemon has %s", name)
		}
	}
}

func TestTopFollowsBothDaemonsAndQuits(t *testing.T) {
	testenv.NeedPrograms(t, "tmux")
	b := up(t)
	b.try("a", "lightpath", "top").wantRefusal(t, 1, "needs a terminal")
	b.send("a", "b")
	for node, want := range map[string]string{"a": `eth1 > b +up +█+`, lab.Controller: `a/eth1 +b/eth1 +up +█+`} {
		tmux := "tmux -u -S " + b.Path(node+".tmux")
		b.sh(node, `%s new-session -d -x 120 -y 20 sh -c 'lightpath top; echo status $?; sleep 60'`, tmux)
		b.awaitOutput(node, tmux+" capture-pane -p", want)
		t.Log(b.sh(node, "%s capture-pane -p", tmux))
		b.sh(node, "%s send-keys q", tmux)
		b.awaitOutput(node, tmux+" capture-pane -p", "status 0")
		b.sh(node, "%s kill-server", tmux)
	}
}
