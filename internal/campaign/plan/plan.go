// Package plan reads a campaign's file: what to test, where, and when.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
	"lightpath/internal/config"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

const (
	maxSites, maxTests = 500, 20
	maxName            = 100
)

// Plan is a campaign's file.
type Plan struct {
	Every time.Duration `yaml:"every"`
	Cron  Cron          `yaml:"cron"`
	// Jitter is the longest by which a round starts late, at random.
	Jitter *time.Duration `yaml:"jitter"`
	AtOnce bool           `yaml:"at_once"`
	// SkipAbove is the other traffic at which a test is left out. Drop and Loss are the least that is flagged.
	SkipAbove fabric.Rate       `yaml:"skip_above"`
	Drop      fabric.Share      `yaml:"drop"`
	Loss      fabric.Share      `yaml:"loss"`
	History   string            `yaml:"history"`
	Keep      Retention         `yaml:"keep"`
	Tests     []Test            `yaml:"tests"`
	Counters  counters.Settings `yaml:"counters"`
	Mesh      *Mesh             `yaml:"mesh"`
	// Sites are those that this host tests. In a mesh, that leaves out its own.
	Sites []Site `yaml:"sites"`

	// Path is the file's own.
	Path string
	// Owner tells this campaign's results from others' in the same history.
	Owner history.Owner
}

// Site is one far end. What it says of streams, window and mark goes before what a test says.
type Site struct {
	Host    string       `yaml:"host" config:"bare"`
	Name    string       `yaml:"name"`
	Only    []string     `yaml:"tests"`
	Streams int          `yaml:"streams"`
	Window  fabric.Size  `yaml:"window"`
	DSCP    *fabric.DSCP `yaml:"dscp"`
	// Baseline is a label. Results are held only against those that had the same.
	Baseline string `yaml:"baseline"`
	// Passive is a site of a mesh that runs no campaign.
	Passive bool `yaml:"passive"`

	Server throughput.Target
	// Tests are those that it gets, in the file's order.
	Tests []Test
}

// Load reads and checks a file. It opens none of those that the file names.
func Load(path string) (*Plan, error) { return LoadAs(path, "") }

// LoadAs is Load for one site of a mesh. Without a name, that is the one which has an address of this host.
func LoadAs(path, site string) (*Plan, error) {
	p := &Plan{Every: time.Hour, Drop: 0.25, Loss: 0.01, Path: path, Counters: counters.Settings{Every: 5 * time.Second}}
	if filepath.Ext(path) == ".db" {
		return nil, fmt.Errorf("%s looks like a history database; give the campaign's YAML file", path)
	}
	file, err := config.Load(path, p)
	if err != nil {
		return nil, err
	}
	if !file.Has("tests") {
		p.Tests = []Test{{Kind: Throughput}, {Kind: Latency}}
	}

	switch {
	case len(p.Sites) == 0:
		return nil, file.Errorf("sites", "`sites` is missing; list them like [dtn1.example.org, 192.0.2.7:5202]")
	case len(p.Sites) > maxSites || len(p.Tests) > maxTests:
		return nil, file.Errorf("sites", "a campaign may have %d sites and %d tests; split this one", maxSites, maxTests)
	case p.AtOnce && len(p.Sites) > throughput.MaxHosts:
		return nil, file.Errorf("at_once", "up to %d sites can be tested at once; list fewer, or remove at_once",
			throughput.MaxHosts)
	case len(p.Tests) == 0:
		return nil, file.Errorf("tests", "`tests` is empty; list some, or remove it for throughput and latency")
	case file.Has("every") && file.Has("cron"):
		return nil, file.Errorf("cron", "`every` and `cron` both say when to test; remove one")
	case p.Drop < 0.05 || p.Drop > 0.95:
		return nil, file.Errorf("drop", "drop is out of range; give 5%% to 95%%")
	case p.Loss <= 0 || p.Loss > 1:
		return nil, file.Errorf("loss", "loss is out of range; give more than 0%%, up to 100%%")
	case p.Jitter != nil && *p.Jitter < 0:
		return nil, file.Errorf("jitter", "jitter is negative; write it like 5m")
	case site != "" && p.Mesh == nil:
		return nil, fmt.Errorf("%s has no `mesh`; leave --as out", path)
	}

	locate := func(file *config.File) error { return p.completeMesh(file, site) }
	for _, step := range []func(*config.File) error{
		p.completeTests, p.completeSites, p.checkSchedules, p.Counters.Complete, locate,
	} {
		err := step(file)
		if err != nil {
			return nil, err
		}
	}
	return p, p.completeHistory(file)
}

func (p *Plan) completeHistory(file *config.File) error {
	usual := strings.TrimSuffix(p.Path, filepath.Ext(p.Path))
	// The sites of a mesh may share the file's directory. A campaign that has become a mesh keeps its history.
	_, missing := os.Stat(usual + ".db")
	if p.Mesh != nil && missing != nil {
		usual += "." + url.PathEscape(p.Mesh.Self)
	}

	usual += ".db"
	p.History = cmp.Or(file.Resolve(p.History), usual)
	path, err := filepath.Abs(p.Path)
	if err != nil {
		return err
	}

	dir, err := filepath.Abs(filepath.Dir(p.History))
	if err != nil {
		return err
	}
	// A relative path stays the same if both files are moved.
	p.Owner.Name, err = filepath.Rel(dir, path)
	// In a history that is not named after this campaign, even its own series may hold another's results.
	if filepath.Clean(p.History) != filepath.Clean(usual) {
		return err
	}

	for _, site := range p.Sites {
		for _, test := range site.Tests {
			p.Owner.Unsigned = append(p.Owner.Unsigned, history.Series{Site: site.Name, Test: test.Name})
		}
	}
	return err
}

func (p *Plan) completeTests(file *config.File) error {
	for i := range p.Tests {
		test := &p.Tests[i]
		key := fmt.Sprintf("tests[%d]", i)
		err := test.complete(file, key)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(p.Tests[:i], func(other Test) bool { return other.Name == test.Name }) {
			return file.Errorf(key, "two tests are named %q; give one another `name`", test.Name)
		}
		info, err := os.Stat(p.Path)
		if test.Kind == Copy && err == nil && info.Mode().IsRegular() && info.Mode()&0o002 != 0 {
			return file.Errorf(key, "anyone may write to this file, and so choose the commands that it runs; use `chmod o-w`")
		}
	}
	return nil
}

func (p *Plan) completeSites(file *config.File) (err error) {
	for i := range p.Sites {
		site := &p.Sites[i]
		key := fmt.Sprintf("sites[%d]", i)
		site.Name = cmp.Or(strings.TrimSpace(site.Name), site.Host)
		site.Server, err = throughput.ParseTarget(site.Host, iperf3.DefaultPort)
		switch {
		case site.Host == "":
			err = errors.New("this site has no `host`; give its name or address")
		case strings.HasPrefix(site.Server.Host, "-") || strings.ContainsAny(site.Host, ",;@"):
			err = fmt.Errorf("%q is not one host; give each site an entry of its own, with only a name or an address", site.Host)
		case file.Has(key+".tests") && len(site.Only) == 0:
			err = errors.New("this site's `tests` is empty; name some, or remove the key for all")
		case site.Passive && p.Mesh == nil:
			err = errors.New("`passive` is for the sites of a `mesh`; remove it")
		case slices.ContainsFunc(p.Sites[:i], func(other Site) bool { return other.Name == site.Name }):
			err = fmt.Errorf("two sites are named %q; remove one, or give it another `name`", site.Name)
		}
		err = cmp.Or(err, checkName(site.Name), checkName(site.Baseline),
			checkShape(site.Streams, file.Has(key+".streams"), site.Window), site.takeTests(p.Tests))
		if err != nil {
			return file.Errorf(key, "%w", err)
		}
	}
	return nil
}

// Settings words what shapes the result of one of its tests.
func (s *Site) Settings(test Test) string {
	text := s.Server.String() + ": " + test.Settings()
	if s.Baseline != "" {
		text += ", baseline " + s.Baseline
	}
	return text
}

func (s *Site) takeTests(all []Test) error {
	for _, name := range s.Only {
		if !slices.ContainsFunc(all, func(test Test) bool { return test.Name == name }) {
			return fmt.Errorf("there is no test named %q; a test has the name of its kind unless it is given one", name)
		}
	}
	for _, test := range all {
		if len(s.Only) > 0 && !slices.Contains(s.Only, test.Name) {
			continue
		}
		if test.takes("streams") {
			test.Streams = cmp.Or(s.Streams, test.Streams)
		}
		if test.takes("window") {
			test.Window = cmp.Or(s.Window, test.Window)
		}
		if test.takes("dscp") && s.DSCP != nil {
			test.DSCP = *s.DSCP
		}
		s.Tests = append(s.Tests, test)
	}
	return nil
}

func isControl(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }

func checkName(name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("the name %q is not UTF-8; save the file as UTF-8", name)
	}
	if utf8.RuneCountInString(name) > maxName || strings.ContainsFunc(name, isControl) {
		return fmt.Errorf("the name %.*q is too long, or has a tab, a line break or a text-direction mark; "+
			"give up to %[1]d printable characters", maxName, name)
	}
	return nil
}
