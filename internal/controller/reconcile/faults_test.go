package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/faults"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

func (w *world) marks() map[string]faults.Verdict {
	marks := map[string]faults.Verdict{}
	for _, cable := range w.Cabling() {
		if cable.Fault != "" && cable.Remedy != "" {
			marks[cable.End] = cable.Fault
		}
	}
	return marks
}

func (w *world) wantMarks(want map[string]faults.Verdict, code health.Code, parts ...string) {
	w.t.Helper()
	warnings := slices.DeleteFunc(w.Warnings(w.now), func(found health.Warning) bool {
		return found.Code == health.BookingUnmet
	})
	if !maps.Equal(w.marks(), want) || len(warnings) != 1 || warnings[0].Code != code {
		w.t.Fatalf("the marks are %v and the warnings %v, want %v and %s", w.marks(), warnings, want, code)
	}
	for _, part := range parts {
		if !strings.Contains(warnings[0].Cause, part) {
			w.t.Fatalf("%q lacks %q", warnings[0].Cause, part)
		}
	}
}

func (w *world) wantBothSuspected() {
	w.t.Helper()
	both := map[string]faults.Verdict{"a/eth1": faults.Suspect, "b/eth1": faults.Suspect}
	w.wantMarks(both, health.CircuitUnproven, "a/eth1 to port 1 of ocs", "b/eth1 to port 2 of ocs")
}

func (w *world) wantBNamed() {
	w.t.Helper()
	w.wantMarks(map[string]faults.Verdict{"b/eth1": faults.Bad}, health.CableBad, "b/eth1 to port 2 of ocs")
}

func (w *world) wantNoFault() {
	w.t.Helper()
	if len(w.marks())+len(w.Warnings(w.now)) > 0 {
		w.t.Fatalf("the marks are %v and the warnings %v", w.marks(), w.Warnings(w.now))
	}
}

// cutUnderTraffic cuts the cable of b while a sends to it.
func (w *world) cutUnderTraffic() {
	w.sends[1] = 2
	w.run(10 * time.Second)
	w.cut = 2
	w.run(500 * time.Millisecond)
	w.wantBothSuspected()
}

func TestABadCableIsNamedAndItsRepairIsSeenWheneverItComes(t *testing.T) {
	for _, cabling := range []string{"written", "found"} {
		for _, use := range []string{"traffic", "traffic that ends", "pin"} {
			t.Run(cabling+"/"+use, func(t *testing.T) {
				for outage := time.Duration(0); outage < 5*time.Minute; outage += outage/4 + 150*time.Millisecond {
					playOutage(t, cabling == "found", use, outage)
				}
			})
		}
	}
}

func playOutage(t *testing.T, findCabling bool, use string, outage time.Duration) {
	defer func() {
		if t.Failed() {
			t.Log("the outage lasted", outage)
		}
	}()
	w := newWorld(t)
	w.maxBackoff = 30 * time.Second
	for number := range w.plugs {
		if findCabling {
			w.plugs[number] = circuits.Plug{Label: fmt.Sprint(number)}
		}
	}
	w.restart()
	w.Fabric.table.Switches[0].LinkUpTimeout = 10 * time.Second
	w.run(10 * time.Second)
	namedAfter := 8 * time.Second
	if use == "pin" {
		namedAfter = 15 * time.Second
		w.book("a", "b", 0, 0)
	}
	w.cutUnderTraffic()
	if use != "traffic" {
		clear(w.sends)
	}
	w.run(outage)
	if outage > namedAfter {
		w.wantBNamed()
	}
	w.cut = 0
	for range 3 * time.Second / tick {
		w.run(tick)
		if w.marks()["a/eth1"] == faults.Bad {
			t.Fatal("the good cable is blamed")
		}
	}
	w.wantNoFault()
}

func TestABadCableCostsOthersNoCircuitAndNoWait(t *testing.T) {
	w := newWorld(t)
	w.book("c", "d", 0, time.Minute)
	w.cutUnderTraffic()
	booked := w.table[fabric.Join(3, 4)]
	clear(w.sends)
	w.run(40 * time.Second)
	w.wantBothSuspected()
	if booked.IsZero() || w.table[fabric.Join(3, 4)] != booked {
		t.Fatalf("the booked circuit was touched: %v", w.table)
	}

	w.run(2 * time.Minute)
	w.wantBNamed()
	made := len(w.made)
	w.run(10 * time.Minute)
	w.wantTable(fabric.Join(1, 2))
	if len(w.made) != made {
		t.Fatalf("watching the cable took %d orders", len(w.made)-made)
	}

	w.sends[1] = 3
	w.run(5 * tick)
	if w.Demand(w.now)[0].Reason != OnCircuit {
		t.Fatalf("the demand is %+v", w.Demand(w.now))
	}
	w.run(time.Second)
	w.wantTable(fabric.Join(1, 3), fabric.Join(2, 4))
	w.cut = 0
	w.run(time.Second)
	w.wantNoFault()
}

func TestWithoutTrialsAnotherCircuitNamesTheCable(t *testing.T) {
	w := newWorld(t)
	w.Fabric.table.Switches[0].NoTrials = true
	w.cutUnderTraffic()
	w.sends[1] = 3
	w.run(10 * time.Second)
	w.wantBNamed()
	if len(w.made) != 2 {
		t.Errorf("%d circuits were made", len(w.made))
	}
}

func TestOnASlowSwitchALinkGetsItsTimeAndARepairIsNoSetUp(t *testing.T) {
	w := newWorld(t)
	w.linkUp = 2 * time.Second
	w.sends[1] = 2
	for range 5 * time.Second / tick {
		w.run(tick)
		w.wantNoFault()
	}
	setUp := w.Switches()[0].SetUp
	for range 3 {
		w.cutUnderTraffic()
		clear(w.sends)
		w.run(2 * time.Minute)
		w.wantBNamed()
		w.cut = 0
		w.run(time.Second)
		w.wantNoFault()
	}
	if w.Switches()[0].SetUp > setUp+0.5 {
		t.Errorf("the set-up time went from %v to %v", setUp, w.Switches()[0].SetUp)
	}
}

func TestNoCableIsBlamedForAnAgentOrTheSwitch(t *testing.T) {
	spoilB := func(change func(*wire.PortReport)) func(*world) {
		return func(w *world) {
			w.cut = 2
			w.edit = func(host int, report *wire.Report) {
				if host == 2 {
					change(&report.Ports[0])
				}
			}
		}
	}
	stale := []wire.PathReport{{Peer: fabric.HostPort{Host: "a", Port: "eth1"}, Up: true}}
	for name, spoil := range map[string]func(*world){
		"frozen agent":    spoilB(func(port *wire.PortReport) { port.Paths = stale }),
		"port down":       spoilB(func(port *wire.PortReport) { port.Problem = string(health.PortDown) }),
		"removed by hand": func(w *world) { delete(w.table, fabric.Join(1, 2)) },
	} {
		w := newWorld(t)
		w.linkUp = time.Second
		w.sends[1] = 2
		w.run(5 * time.Second)
		spoil(w)
		for range 10 * time.Second / tick {
			w.run(tick)
			if len(w.marks()) > 0 {
				t.Fatalf("%s: the marks are %v", name, w.marks())
			}
		}
	}
}

// Agents report a path for a moment after its circuit has gone, which says nothing of the one that is made in its
// place.
func TestARemadeCircuitGetsItsTimeWhateverWasSaidOfTheLast(t *testing.T) {
	for phase := time.Duration(0); phase < time.Second; phase += tick {
		w := newWorld(t)
		w.linger = map[[2]fabric.HostPort]time.Time{}
		w.Fabric.table.Switches[0].LinkUpTimeout = 10 * time.Second
		w.sends[1] = 2
		w.run(5*time.Second + phase)
		w.events = nil
		w.linkUp = 6 * time.Second
		delete(w.table, fabric.Join(1, 2))
		for range 10 * time.Second / tick {
			w.run(tick)
			if len(w.marks()) > 0 {
				t.Fatalf("lost %v after a poll: the marks are %v", phase, w.marks())
			}
		}
		w.wantTable(fabric.Join(1, 2))
		timedShort := func(e outbox.Event) bool {
			return strings.HasSuffix(e.Reason, "after the order") && !strings.HasPrefix(e.Reason, "probes pass, 6")
		}
		if len(w.made) != 2 || slices.ContainsFunc(w.events, timedShort) {
			t.Fatalf("lost %v after a poll: %d circuits were made, with %v", phase, len(w.made), w.events)
		}
	}
}

func (w *world) wantShown(want ...health.Code) {
	w.t.Helper()
	var got []health.Code
	for _, warning := range health.Shown(health.Tidy(w.Warnings(w.now))) {
		got = append(got, warning.Code)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("got %v, want %v", w.Warnings(w.now), want)
	}
}

func TestAPortThatTheSwitchDisablesIsNamedAndNoCableIsBlamed(t *testing.T) {
	for _, use := range []string{"traffic", "pin", "pin with no agent"} {
		t.Run(use, func(t *testing.T) {
			w := newWorld(t)
			if use == "pin with no agent" {
				w.plugs[2] = circuits.Plug{Label: "2", Written: w.plugs[2].Written, NoAgent: true}
				delete(w.cables, 2)
				w.restart()
			}
			if use == "traffic" {
				w.sends[1] = 2
			} else {
				w.book("a", "b", 0, 0)
			}
			w.run(5 * time.Second)
			w.unfit = map[int]string{2: "disabled"}
			w.run(2 * time.Second)
			for range time.Minute / time.Second {
				w.run(time.Second)
				w.wantShown(health.SwitchPortUnfit)
			}
			why := fmt.Sprint(w.Demand(w.now))
			for _, b := range w.Bookings(w.now) {
				why += b.Why
			}
			if len(w.made) != 1 || len(w.marks()) > 0 || !strings.Contains(why, "port 2 of ocs is disabled") {
				t.Fatalf("after %d orders the marks are %v, and the reasons %s", len(w.made), w.marks(), why)
			}
			w.unfit = nil
			w.run(2 * time.Second)
			w.wantNoFault()
			got := w.Circuits(w.now)[0]
			if got.State != circuits.Up || got.Ports != [2]int{1, 2} {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestABadCableMutesOnlyTheBookingThatIsOnIt(t *testing.T) {
	w := newWorld(t)
	w.book("a", "b", 0, 0)
	w.cutUnderTraffic()
	w.run(time.Minute)
	w.wantShown(health.CableBad)

	w.book("c", "d", 4*time.Second, 0)
	w.table[fabric.Join(3, 50)] = w.now
	w.run(10 * time.Second)
	w.wantShown(health.BookingUnmet, health.CableBad)
}

func TestASwitchThatHasNotAnsweredIsNotKnownToBeWell(t *testing.T) {
	w := newWorld(t)
	for _, hung := range []bool{true, false, true} {
		w.trouble = func(what string) bool { return hung && what == "switch is slow" }
		w.run(3 * time.Second)
		w.wantShown()
		if (len(w.Unchecked(w.now)) > 0) != hung {
			t.Fatalf("hung is %v, and the unchecked are %q", hung, w.Unchecked(w.now))
		}
	}
}
