package reconcile

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// scatter lists some ports without their hosts, and plugs hosts into some of them.
func (w *world) scatter(t *rapid.T) {
	hosts := rapid.IntRange(3, 8).Draw(t, "hosts")
	each := rapid.IntRange(1, 2).Draw(t, "ports each")
	clear(w.plugs)
	clear(w.cables)
	for number := range hosts*each + rapid.IntRange(0, 10).Draw(t, "dark") {
		w.plugs[number+1] = circuits.Plug{Label: strconv.Itoa(number + 1)}
	}
	for i, number := range rapid.Permutation(slices.Sorted(maps.Keys(w.plugs))).Draw(t, "ports")[:hosts*each] {
		w.cables[number] = fabric.HostPort{Host: hostName(1 + i%hosts), Port: "eth" + strconv.Itoa(1+i/hosts)}
	}
	w.linkUp = rapid.SampledFrom([]time.Duration{0, 2 * time.Second}).Draw(t, "link-up")
	w.lag = map[int]time.Duration{
		rapid.IntRange(1, len(w.plugs)).Draw(t,
			"slow port"): rapid.SampledFrom([]time.Duration{0, 800 * time.Millisecond}).Draw(t, "lag"),
	}
	w.restart()
}

func (w *world) runUntil(limit time.Duration, what string, holds func() bool) {
	w.t.Helper()
	for end := w.now.Add(limit); !holds(); w.run(time.Second) {
		if w.now.After(end) {
			w.t.Fatalf("%s after %v: the cables are %v, the controller has %+v, and the switch %v",
				what, limit, w.cables, w.Cabling(), w.table)
		}
	}
}

func (w *world) knowsCabling() bool {
	return len(w.table) == 1 && !slices.ContainsFunc(w.Cabling(), func(c CableStatus) bool {
		return c.End != w.cables[c.Port].String()
	})
}

func (w *world) knowsCablingWithoutError() bool {
	if slices.ContainsFunc(w.Cabling(), func(c CableStatus) bool {
		return c.Source == "found" && c.End != w.cables[c.Port].String()
	}) {
		w.t.Fatalf("the cables are %v, and the controller has %+v", w.cables, w.Cabling())
	}
	return w.knowsCabling()
}

func (w *world) serves() bool {
	for circuit := range w.table {
		a, b := hostNumber(w.cables[circuit.A]), hostNumber(w.cables[circuit.B])
		if a*b != 0 && (w.sends[a] == b || w.sends[b] == a) {
			return w.Demand(w.now)[0].Reason == OnCircuit
		}
	}
	return false
}

func TestAnyCablingIsFoundRememberedAndFollowed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.scatter(t)
		w.runUntil(4*time.Minute, "not found", w.knowsCabling)
		made := len(w.made)
		w.restart()
		w.run(2 * time.Second)
		if !w.knowsCabling() || len(w.made) != made {
			t.Fatalf("after a restart there are %d more trials, and %+v", len(w.made)-made, w.Cabling())
		}
		before, ports := maps.Clone(w.cables), slices.Sorted(maps.Keys(w.plugs))
		clear(w.cables)
		for i, number := range rapid.Permutation(ports).Draw(t, "recabled") {
			end, lit := before[ports[i]]
			if lit {
				w.cables[number] = end
			}
		}
		w.sends[1] = 2
		w.runUntil(6*time.Minute, "no circuit", w.serves)
	})
}

// Some lag brings the link up just as its round ends.
func TestAHostWhoseLinkIsSlowerThanTheOthersIsFound(t *testing.T) {
	lags := []time.Duration{1300 * time.Millisecond, 2500 * time.Millisecond}
	for lag := 200 * time.Millisecond; lag < 700*time.Millisecond; lag += tick {
		lags = append(lags, lag)
	}
	for _, lag := range lags {
		for slow := 1; slow <= 4; slow++ {
			w, reports := newWorld(t), 0
			w.trouble = func(what string) bool {
				if what == "report is late" {
					reports++
				}
				return what == "report is late" && reports%5 == 0
			}
			w.plugs = map[int]circuits.Plug{1: {}, 2: {}, 3: {}, 4: {}, 5: {}, 6: {}}
			w.lag, w.linger = map[int]time.Duration{slow: lag}, map[[2]fabric.HostPort]time.Time{}
			w.restart()
			w.runUntil(2*time.Minute, "with a lag of "+lag.String()+", not found", w.knowsCablingWithoutError)
		}
	}
}

func TestAgentsThatConnectDuringTheTrialsDoNotMislead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.scatter(t)
		w.linkUp = 0
		w.lag = nil
		w.linger = map[[2]fabric.HostPort]time.Time{}
		w.arrivals = map[int]time.Time{}
		for host := 3; host <= 8; host++ {
			w.arrivals[host] = w.now.Add(time.Duration(rapid.IntRange(0, 40).Draw(t, "arrival")) * tick)
		}
		w.runUntil(2*time.Minute, "not found", w.knowsCablingWithoutError)
	})
}

func TestDemandDoesNotTakeAGuessThatIsAboutToBeSettled(t *testing.T) {
	w := newWorld(t)
	w.plugs = map[int]circuits.Plug{1: {}, 2: {}, 3: {}, 4: {}}
	w.sends = map[int]int{1: 2, 2: 3, 3: 4, 4: 1}
	w.restart()
	w.run(5 * time.Second)
	if slices.ContainsFunc(w.Cabling(), func(c CableStatus) bool { return c.Source == "guessed" }) {
		t.Errorf("got %+v", w.Cabling())
	}
}

func TestTwoHostsNeedNoThirdUntilItComes(t *testing.T) {
	w := newWorld(t)
	w.plugs, w.sends[1] = map[int]circuits.Plug{1: {}, 2: {}, 3: {}, 4: {}}, 2
	w.cables = map[int]fabric.HostPort{4: w.cables[1], 2: w.cables[2]}
	w.restart()
	w.runUntil(20*time.Second, "no circuit", w.serves)
	clear(w.sends)
	w.run(time.Minute)
	made := len(w.made)
	w.run(time.Minute)
	if len(w.made) != made || w.Cabling()[1].Source != "guessed" {
		t.Fatalf("%d more trials, and %+v", len(w.made)-made, w.Cabling())
	}
	w.cables[1] = fabric.HostPort{Host: "c", Port: "eth1"}
	w.runUntil(10*time.Second, "not found", w.knowsCabling)
}

func TestAWrongMapIsReportedWithTheRightOne(t *testing.T) {
	w := newWorld(t)
	w.cables[2], w.cables[3], w.cables[4], w.sends[1] = w.cables[3], w.cables[4], w.cables[2], 2
	w.runUntil(20*time.Second, "no report", func() bool {
		return slices.ContainsFunc(w.Warnings(w.now), func(warning health.Warning) bool {
			return strings.Contains(warning.Cause, "{2: c/eth1, 3: d/eth1, 4: b/eth1}")
		})
	})
	for number, plug := range w.plugs {
		w.cables[number] = plug.Written
	}
	w.runUntil(time.Minute, "no circuit", w.serves)
}

func TestTrialsForADeadCableBackOff(t *testing.T) {
	w := newWorld(t)
	w.cables[50], w.sends[1] = w.cables[2], 2
	delete(w.cables, 2)
	w.run(5 * time.Minute)
	made := len(w.made)
	// The pair itself is tried every 7 s.
	w.run(2 * time.Minute)
	if len(w.made)-made > 18+3*8 {
		t.Errorf("%d circuits in two minutes", len(w.made)-made)
	}
}
