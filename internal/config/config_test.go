package config

import (
	"os"
	"path/filepath"
	"reflect"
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
}

func load(t testing.TB, text string) (sample, *File, error) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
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
		if got, _, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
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
		"name: a\nname: b":                 `c.yaml:2: mapping key "name" already defined`,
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
	if got := file.Errorf("inner[0].address", "missing").Error(); !strings.HasSuffix(got, "c.yaml:3: missing") {
		t.Error(got)
	}
}

func TestAnyTextLoadsOrNamesTheFile(t *testing.T) {
	pieces := []string{"name", "inner", "ports", "port", ":", ": ", "\n", "  ", "- ", "{", "}", "[", "]", ",", "&x ", "*x", "1", "a/b", "\t", "'", "!!str ", "|", "? ", "---\n"}
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 20).Draw(r, "pieces"), "")
		if _, _, err := load(t, text); err != nil && !strings.Contains(err.Error(), "c.yaml") {
			r.Fatalf("%q: %v", text, err)
		}
	})
}
