package plan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func load(t testing.TB, text string) (*Plan, error) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestMistakesNameTheirLineAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"sites: [a, a]": "two sites", "sites: a,b": "not one host",
		"sites: [-oProxyCommand=x]": "not one host", "sites: [{name: x}]": "no `host`",
		"sites: [{host: a, tests: x}]":     "no test named",
		`sites: [{host: a, name: "x\ny"}]`: "line break", "sites: [{host: a, streams: 0}]": "1 to 128",
		"sites: [{host: a, tests: []}]": "is empty", "sites: [{host: a, name: x\u202ey}]": "text-direction mark",
		"keep: 6m": "months or minutes", "keep: 30s": "shorter",
		"every: 5s": "one round take 14s", "every: 0s": "one round", "cron: 0 0 30 2 *": "never comes",
		"cron: TZ=UTC": "not a schedule", "cron: '@every 1h'": "not a schedule", "drop: 25": "percentage",
		"tests: [latency, latency]":            "two tests",
		"tests: [{kind: latency, streams: 2}]": "no use for `streams`", "tests: [{time: 1s}]": "no `kind`",
		"tests: [{kind: throughput, direction: up}]": "send or receive", "tests: [{kind: throughput, window: 64}]": "4KiB",
		"tests: [{kind: copy, command: rsync a b, size: 1M}]":      "without a shell",
		"tests: [{kind: copy, command: [cp]}]":                     "how much",
		"tests: [{kind: copy, command: [cp, '{site}'], size: 1M}]": "{site} is not a placeholder",
		"tests: [{kind: copy, command: [cp], size: 1M, dscp: 8}]":  "write {dscp}",
		"loss: 0%": "more than 0%", "tests: [{kind: latency, every: 1s}]": "one round take 2s",
		"tests: [{kind: udp, streams: 2}]":                               "no use for `streams`",
		"tests: [{kind: latency, every: 3s}, {kind: oneway, every: 6s}]": "150% of the time",
		"tests: [{kind: path, time: 1s}]":                                "no use for `time`",
		"tests: [{kind: oneway, port: 0}]":                               "1 to 65535",
		"tests: [{kind: udp, rate: 1kbit}]":                              "100kbit",
		"tests: [{kind: path, every: 0s}]":                               "1s or more",
		"mesh: true":                                                     "lightpath keygen", "mesh: k": "2 to 100 sites",
		"sites: [{host: a, passive: true}]":                                                   "sites of a `mesh`",
		"counters: {snmp: [{address: s, ports: 1}]}":                                          "exactly one SNMP login",
		"counters: {snmp: [{address: s, ports: 1, user: u, auth_password_file: p, auth: x}]}": "sha256",
	} {
		if !strings.HasPrefix(text, "sites") {
			text += "\nsites: a"
		}
		_, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), "c.yaml:1: ") || !strings.Contains(err.Error(), "; ") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestASitesSettingsReachItsCommandAsWords(t *testing.T) {
	p, err := load(t,
		`{sites: [{host: "[::1]:9", streams: 8, dscp: ef}], `+
			`tests: [latency, {kind: copy, size: 1G, command: [bbcp, "-s{streams}", "[{host}]:a b", "${x}"]}]}`)
	if err != nil {
		t.Fatal(err)
	}
	site := p.Sites[0]
	got := site.Tests[1].CommandFor(site.Server.Host)
	if !slices.Equal(got, []string{"bbcp", "-s8", "[::1]:a b", "${x}"}) || site.Tests[0].Settings() != "ping, DSCP 46" {
		t.Errorf("got %q, and %q", got, site.Tests[0].Settings())
	}
}

func TestTheNextRoundIsNeverABacklog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := Schedule{Every: time.Duration(rapid.Int64Range(1e9, 1e14).Draw(t, "every"))}
		last := time.Unix(1.8e9, 0)
		now := last.Add(time.Duration(rapid.Int64Range(-1e17, 1e17).Draw(t, "since")))
		next := p.Next(last, now)
		if !next.After(now) || next.Sub(now) > p.Every || next.Sub(last)%p.Every != 0 || p.Next(time.Time{}, now) != now {
			t.Fatalf("got %v", next)
		}
	})
	p, err := load(t, "{cron: 'TZ=UTC 7 2 * * *', sites: a}")
	now := time.Date(2027, 1, 1, 3, 0, 0, 0, time.UTC)
	if err != nil || p.ScheduleOf(p.Tests[0]).Next(time.Time{}, now) != now.Add(23*time.Hour+7*time.Minute) {
		t.Errorf("got %v", err)
	}
}

func TestATestWithItsOwnEveryHasItsOwnRounds(t *testing.T) {
	p, err := load(t, "{cron: '0 */6 * * *', jitter: 10m, sites: a, tests: [throughput, path, {kind: oneway, every: 1m}]}")
	if err != nil {
		t.Fatal(err)
	}
	often := p.ScheduleOf(p.Tests[2])
	seldom := p.ScheduleOf(p.Tests[0])
	got := p.Schedules()
	if !slices.Equal(got[often], []string{"oneway"}) || !slices.Equal(got[seldom], []string{"throughput", "path"}) {
		t.Errorf("got %v", got)
	}
	if p.JitterOf(often) != 30*time.Second || p.JitterOf(seldom) != 10*time.Minute {
		t.Errorf("the jitters are %v and %v", p.JitterOf(often), p.JitterOf(seldom))
	}
	last := time.Now()
	if !p.Overdue(p.Tests[2], last, last.Add(time.Hour)) || p.Overdue(p.Tests[0], last, last.Add(time.Hour)) {
		t.Error("after an hour, only the frequent test is stale")
	}
}

func TestASiteOfAMeshFindsItselfAndHasItsOwnHistory(t *testing.T) {
	p, err := load(t, "{mesh: k, sites: [192.0.2.201, {name: a/b, host: 127.0.0.1}]}")
	if err != nil || p.Mesh.Self != "a/b" || len(p.Sites) != 1 ||
		filepath.Base(p.History) != "c.a%2Fb.db" || p.Owner.Name != "c.yaml" {
		t.Fatalf("got %+v, %v", p, err)
	}
	p, err = LoadAs(p.Path, "192.0.2.201")
	if err != nil || p.Sites[0].Name != "a/b" || p.JitterOf(p.ScheduleOf(p.Tests[0])) != 5*time.Minute {
		t.Errorf("got %+v, %v", p, err)
	}
	_, err = load(t, "{mesh: k, sites: [127.0.0.1, 127.0.0.2]}")
	if err == nil || !strings.Contains(err.Error(), "--as") {
		t.Errorf("got %v", err)
	}
}

func TestCronGoesByThisHostsZone(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("Tokyo", 9*3600)
	p, err := load(t, "{cron: '7 2 * * *', sites: a}")
	now := time.Date(2027, 1, 1, 3, 0, 0, 0, time.UTC)
	got := p.ScheduleOf(p.Tests[0]).Next(time.Time{}, now)
	if err != nil || got != now.Add(14*time.Hour+7*time.Minute) {
		t.Errorf("got %v, %v", got, err)
	}
}
