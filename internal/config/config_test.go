package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

type sample struct {
	Name  string                  `yaml:"name"`
	Rate  fabric.Rate             `yaml:"min_rate"`
	Wait  time.Duration           `yaml:"wait"`
	On    bool                    `yaml:"routed"`
	Port  []string                `yaml:"port"`
	Ports map[int]fabric.HostPort `yaml:"ports"`
	Inner []struct {
		Address Address `yaml:"address"`
	} `yaml:"inner"`
	Lists  [][]string `yaml:"lists"`
	Ranges ranges     `yaml:"ranges"`
}

// ranges is filled as a switch's ports are: an item such as 1-32 stands for many entries.
type ranges map[int]bool

func (r *ranges) Set(text string) error {
	var first, last int
	_, err := fmt.Sscanf(text, "%d-%d", &first, &last)
	if *r == nil {
		*r = ranges{}
	}
	for number := first; number <= last; number++ {
		(*r)[number] = true
	}
	return err
}

func load(t testing.TB, text string) (sample, *File, error) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	got := sample{Wait: time.Minute}
	file, err := Load(path, &got)
	return got, file, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "name: 1.10\nmin_rate: 10gbit\nrouted: true\nport: [eth1]\nports: {1: a/eth1}\n"
	want := sample{Name: "1.10", Rate: 10 * fabric.Gbit, Wait: time.Minute, On: true, Port: []string{"eth1"},
		Ports: map[int]fabric.HostPort{1: {Host: "a", Port: "eth1"}}}
	for name, text := range map[string]string{
		"clean":    clean,
		"windows":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"document": "# note\n---\n" + clean + "inner:\n",
		"loose":    "name: '1.10'\nmin_rate: 10 Gbit/s  # fast\nrouted: Yes\nport: eth1\nports:\n  \"1\": a/eth1",
	} {
		got, _, err := load(t, text)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestValuesKeepTheirSpelling(t *testing.T) {
	values := []string{
		"http://127.0.0.1:2379", ":7400", "::/0", "2001:db8::/32", "fe80::1%eth0", "1.10", "0x10", "010", "1e3", "1:30",
		"2026-01-01", "yes", "10%", "a#b", "a?b", "~/x", "--x=y", "7 * * * *",
	}
	for _, value := range values {
		for _, form := range []string{"name: V\nport:\n- V", "{name: V, port: [V]}", "{port: [ V ], name: 'V'}"} {
			text := strings.ReplaceAll(form, "V", value)
			got, _, err := load(t, text)
			if err != nil || got.Name != value || !reflect.DeepEqual(got.Port, []string{value}) {
				t.Errorf("%q: got %q and %q, %v", text, got.Name, got.Port, err)
			}
		}
	}
}

func TestLooseSpellingsStillLoad(t *testing.T) {
	for loose, strict := range map[string]string{
		"%YAML 1.2\n---\nname: a":                      "name: a",
		"---\n---\nname: a\n...\n---\n":                "name: a",
		"# caf\xe9 \x1b \u0085 name: b\nname: a":       "name: a",
		"name: 'é'#one\nport: [b]#two":                 "{name: é, port: [b]}",
		"name:\ta\t# note\n\t\nport: [\n b\n\t]":       "{name: a, port: [b]}",
		"port: [tar, -, 'x, -, y', -]":                 "port: [tar, '-', 'x, -, y', '-']",
		"port: [scp, host:]":                           "port: [scp, 'host:']",
		"{name: 2001:db8::, port: [2001:db8::]}":       "{name: '2001:db8::', port: ['2001:db8::']}",
		"ports: {1:a/eth1, 2:b/eth1}":                  "ports: {1: a/eth1, 2: b/eth1}",
		"name: &größe a\nport: [*größe]":               "{name: a, port: [a]}",
		"port: &all.ports [a, b]\nlists: [*all.ports]": "{port: [a, b], lists: [[a, b]]}",
		"name: >\n  a\n  b\n":                          "name: a b",
	} {
		want, _, err := load(t, strict)
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := load(t, loose)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", loose, got, err, want)
		}
	}
}

func TestErrorsNameLineAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nmin-rate: 1gbit":         `c.yaml:2: unknown key "min-rate"; did you mean "min_rate"?`,
		"colour: red":                      `c.yaml:1: unknown key "colour"; the keys here are name,`,
		"\n\nmin_rate: 50":                 `c.yaml:3: min_rate: the rate "50" has no unit`,
		"name: a\nwait:":                   `c.yaml:2: wait has no value`,
		"inner:\n- address: ~":             `c.yaml:2: inner[0].address has no value`,
		"wait: 2":                          `c.yaml:1: wait: "2" is not a length of time`,
		"inner:\n- {}\n- address: nowhere": `c.yaml:3: inner[1].address: "nowhere" is not HOST:PORT`,
		"name: a\nname: b":                 `c.yaml:2: name is given twice; remove this one, or that in line 1`,
		"name: 'a\n\nwait: 1s\n":           `c.yaml:1: found unexpected end of stream; correct the YAML`,
		"name: a\nwait\n\nport: b":         `c.yaml:2: could not find expected ':'`,
		"port: [a,\n b\nwait: 1s":          `for the bracket in line 1`,
		"inner:\n\t- {}":                   `c.yaml:2: this line is indented with a tab`,
		"name: @a":                         `c.yaml:1: no key or value may start with '@'`,
		"name: a\nport: \x00":              `c.yaml:2: this line has the control character U+0000`,
		"name: !vault a":                   `c.yaml:1: "!vault" is an unsupported YAML tag`,
		"\nname: *a":                       `c.yaml:2: unknown anchor 'a'`,
		"ports: {1: a/x, 01: b/x}":         `given twice`,
		"name: [a, b]":                     `c.yaml:1: name takes one plain value`,
		"name:\u00a0a\nwait: 1s":           `c.yaml:1: this line has a no-break space`,
		"name:a":                           `with a space after the colon`,
		"name: a\n---\nwait: 1s":           `c.yaml:3: a second document`,
	} {
		_, _, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestLaterErrorsFindTheNearestLine(t *testing.T) {
	_, file, err := load(t, "name: a\ninner:\n  - {}\n")
	if err != nil {
		t.Fatal(err)
	}
	got := file.Errorf("inner[0].address", "missing").Error()
	if !strings.HasSuffix(got, "c.yaml:3: missing") {
		t.Error(got)
	}
}

func TestAnyTextLoadsOrNamesTheFile(t *testing.T) {
	oneLine := regexp.MustCompile(`^\S+c\.yaml:[1-9]\d*: .+$`)
	pieces := []string{
		"name", "inner", "ports", "port", ":", ": ", "\n", "  ", "- ", "-", "{", "}", "[", "]", ",", "&x ", "*x", "1",
		"a/b", "\t", "'", "!!str ", "|", "? ", "---\n", "#", "é", "\xe9", "\x00", "&", "%YAML 1.2\n",
	}
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 20).Draw(r, "pieces"), "")
		_, _, err := load(t, text)
		if err != nil && !oneLine.MatchString(err.Error()) {
			r.Fatalf("%q: %v", text, err)
		}
	})
}
