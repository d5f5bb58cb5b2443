package health

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheManualListsEveryCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/warnings.md")
	if err != nil {
		t.Fatal(err)
	}
	warnings, _, _ := strings.Cut(string(page), "## Why an elephant")
	var listed []Code
	for _, match := range regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\| (\\w*)").FindAllStringSubmatch(warnings, -1) {
		listed = append(listed, Code(match[1]))
		want := Code(match[1]).Severity()
		if match[2] != string(want) {
			t.Errorf("the page gives %s the severity %q, and the program %s", match[1], match[2], want)
		}
	}
	slices.Sort(listed)
	if !slices.Equal(listed, Codes()) {
		t.Errorf("the page lists\n%v\nand the program has\n%v", listed, Codes())
	}
}

func TestACauseMutesOnlyItsOwnConsequences(t *testing.T) {
	on := func(code Code, name string) Warning { return code.Warn(About{Interface: name, Peer: "b"}) }
	warnings := Tidy([]Warning{
		Paused.Warn(About{}), on(Silent, "eth1"), on(Silent, "eth2"), on(PortDown, "eth1"), on(PortSlower, "eth1"),
		on(Silent, "eth2"),
	})
	var got []string
	for _, w := range warnings {
		got = append(got, fmt.Sprintf("%s %s %s/%s", w.Severity, w.Code, w.Interface, w.MutedBy))
	}
	want := []string{
		"error path_silent eth1/port_down", "error path_silent eth2/", "warning port_slower eth1/", "notice paused /",
		"notice port_down eth1/",
	}
	if !slices.Equal(got, want) || len(Shown(warnings)) != 4 {
		t.Errorf("got %q", got)
	}
}

func TestOneCircuitsFailureMutesNothingElseOnItsSwitch(t *testing.T) {
	on := func(code Code, ports ...string) Warning {
		return code.Warn(About{Peer: ports[0]}).Of(ports...).Within("switch ocs")
	}
	warnings := []Warning{on(CircuitRefused, "a", "b"), on(BookingUnmet, "a", "b"), on(BookingUnmet, "c", "d")}
	shown := Shown(Tidy(slices.Clone(warnings)))
	if len(shown) != 2 || !slices.ContainsFunc(shown, func(w Warning) bool { return w.Cause == warnings[2].Cause }) {
		t.Errorf("shown are %v", shown)
	}
	shown = Shown(Tidy(append(warnings, SwitchUnreachable.Warn(About{}).Of("switch ocs"))))
	if len(shown) != 1 {
		t.Errorf("with the switch down, shown are %v", shown)
	}
}

// A cycle among the causes would mute all of its warnings.
func TestSomeWarningIsAlwaysShown(t *testing.T) {
	var follow func(chain []Code)
	follow = func(chain []Code) {
		for _, cause := range causes[chain[len(chain)-1]] {
			if slices.Contains(chain, cause) {
				t.Fatalf("%v leads back to %s", chain, cause)
			}
			follow(append(chain, cause))
		}
	}
	for code := range causes {
		follow([]Code{code})
	}
}

func TestAMutedWarningIsLoggedWhenItsCauseHasGone(t *testing.T) {
	var text strings.Builder
	var log Log
	logger := slog.New(slog.NewTextHandler(&text, nil))
	silent := Silent.Warn(About{Interface: "eth1"})
	down := PortDown.Warn(About{Interface: "eth1"})
	for i, step := range []struct {
		warnings     []Warning
		news, silent int
	}{
		{[]Warning{silent, down}, 2, 0},
		{[]Warning{silent}, 0, 1},
		{[]Warning{silent}, 0, 1},
		{nil, 0, 1},
		{[]Warning{silent}, 1, 2},
	} {
		news := log.Update(logger, Tidy(step.warnings))
		if len(news) != step.news || strings.Count(text.String(), "code=path_silent") != step.silent {
			t.Fatalf("step %d: the news are %v, and the log %s", i, news, &text)
		}
	}
}
