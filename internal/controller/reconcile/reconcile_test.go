package reconcile

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

// Through any trouble no circuit is orphaned. Afterwards demand is served, nothing flaps, and all is cleaned up.
func TestAnyHistoryConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.trouble = func(what string) bool { return rapid.IntRange(0, 4).Draw(t, what) == 4 }
		for range rapid.IntRange(1, 12).Draw(t, "events") {
			host := rapid.IntRange(1, worldHosts).Draw(t, "host")
			switch rapid.IntRange(0, 5).Draw(t, "event") {
			case 0:
				w.restart()
			case 1:
				peer, _ := w.mate(host)
				delete(w.table, fabric.Join(host, peer))
			case 2:
				delete(w.sends, host)
			default:
				w.sends[host] = (host+rapid.IntRange(0, worldHosts-2).Draw(t, "to"))%worldHosts + 1
			}
			w.run(time.Duration(rapid.IntRange(1, 30).Draw(t, "ticks")) * tick)
			for circuit := range w.table {
				_, recorded := w.records[recordOf(circuit).Key()]
				if !recorded && circuit != foreign {
					t.Fatalf("%v has no record", circuit)
				}
			}
		}
		w.trouble, w.sends = func(string) bool { return false }, map[int]int{1: 2, 4: 3}
		w.run(10 * time.Second)
		w.wantTable(fabric.Join(1, 2), fabric.Join(3, 4))
		made := len(w.made)
		w.run(10 * time.Second)
		if len(w.made) != made {
			t.Fatal("circuits flap")
		}
		clear(w.sends)
		w.run(2 * time.Minute)
		delete(w.records, record.Switch{Name: "ocs"}.Key())
		w.wantTable()
		if len(w.records) > 0 {
			t.Fatalf("records are left: %v", w.records)
		}
	})
}

func TestAnOrderThatLandsLateIsNotOrphaned(t *testing.T) {
	w := newWorld(t)
	w.landing, w.sends[1] = 1500*time.Millisecond, 2
	w.run(5 * time.Second)
	w.wantTable(fabric.Join(1, 2))
	clear(w.sends)
	w.run(time.Minute)
	w.wantTable()
}

func TestIdleTimeCountsFromTheProof(t *testing.T) {
	w := newWorld(t)
	w.linkUp, w.sends[1] = time.Second, 2
	w.run(500 * time.Millisecond)
	clear(w.sends)
	w.run(21 * time.Second)
	w.wantTable(fabric.Join(1, 2))
	w.run(3 * time.Second)
	w.wantTable()
}

func TestTheSetUpTimeOutlastsARestart(t *testing.T) {
	w := newWorld(t)
	w.linkUp, w.sends[1] = 2*time.Second, 2
	w.run(3 * time.Second)
	w.restart()
	if w.Switches()[0].SetUp < 2 {
		t.Errorf("got %+v", w.Switches())
	}
}

func TestAnUnprovenCircuitIsRetriedWithBackOff(t *testing.T) {
	w := newWorld(t)
	w.linkUp, w.sends[1], w.Fabric.table.Switches[0].NoTrials = time.Hour, 2, true
	w.run(25 * time.Second)
	var waits []time.Duration
	for i := range 4 {
		waits = append(waits, (w.made[i+1].Sub(w.made[i]) - 3*time.Second).Round(time.Second))
	}
	want := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second}
	if !slices.Equal(waits, want) {
		t.Errorf("waited %v, want %v", waits, want)
	}
	warnings := w.Warnings(w.now)
	if len(warnings) != 1 || warnings[0].Code != health.CircuitUnproven {
		t.Errorf("the warnings are %v", warnings)
	}
}

func (w *world) book(a, b string, start, length time.Duration) {
	w.t.Helper()
	change, err := w.Book().Add(w.now, booking.Request{
		Between: [2]string{a, b}, Start: w.now.Add(start), Length: length, Author: "test",
	})
	if err != nil {
		w.t.Fatal(err)
	}
	w.commit(change)
}

func TestABookingTakesItsPortsInTimeAndGivesThemBack(t *testing.T) {
	w := newWorld(t)
	w.linkUp, w.sends[1] = 2*time.Second, 2
	w.book("a", "c", 20*time.Second, 2*time.Minute)
	w.run(10 * time.Second)
	w.wantTable(fabric.Join(1, 2))
	w.run(10*time.Second + tick)
	status := w.Bookings(w.now)[0]
	if status.State != circuits.Up {
		t.Fatalf("at its start it is %+v", status)
	}
	w.restart()
	w.run(110 * time.Second)
	w.wantTable(fabric.Join(1, 3))
	if len(w.made) != 2 || w.Demand(w.now)[0].Reason != PortBooked {
		t.Fatalf("%d circuits were made, and the demand is %+v", len(w.made), w.Demand(w.now))
	}
	w.run(15 * time.Second)
	w.wantTable(fabric.Join(1, 2))
	if w.records[record.Booking{ID: 1}.Key()] != nil {
		t.Error("the booking is still stored")
	}
}

func TestACircuitThatOutlastsItsBookingSaysSo(t *testing.T) {
	w := newWorld(t)
	w.book("a", "b", 0, 5*time.Second)
	w.run(time.Second)
	w.sends[1] = 2
	w.run(10 * time.Second)
	c := w.Circuits(w.now)[0]
	if c.Booking != 0 || c.Why != "it is left from booking 1, until it is idle" {
		t.Errorf("got %+v", c)
	}
}

func TestPinsHoldThroughAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.trouble = func(what string) bool { return rapid.IntRange(0, 6).Draw(t, what) == 6 }
		for range rapid.IntRange(1, 6).Draw(t, "events") {
			order := rapid.Permutation([]int{1, 2, 3, 4}).Draw(t, "hosts")
			w.sends[order[0]] = order[2]
			if rapid.Bool().Draw(t, "restart") {
				w.restart()
			}
			change, err := w.Book().Apply(w.now, [][2]string{{hostName(order[0]), hostName(order[1])}}, "test")
			if err != nil {
				t.Fatal(err)
			}
			w.commit(change)
			w.run(time.Duration(rapid.IntRange(1, 20).Draw(t, "ticks")) * tick)
		}
		w.trouble = func(string) bool { return false }
		w.run(12 * time.Second)
		if w.Bookings(w.now)[0].State != circuits.Up {
			t.Fatalf("the pin is %+v", w.Bookings(w.now))
		}
	})
}

func TestPostedDemandAndCountersHoldACircuitToAPortWithNoAgent(t *testing.T) {
	w := newWorld(t)
	w.plugs[4] = circuits.Plug{Written: w.plugs[4].Written, NoAgent: true}
	delete(w.cables, 4)
	w.restart()
	change, err := w.Post(record.Demand{
		Name: "job", Hosts: [2]string{"a", "d"}, Rate: fabric.Gbit, End: w.now.Add(5 * time.Second),
	})
	w.commit(change)
	if err != nil {
		t.Fatal(err)
	}
	w.run(4 * time.Second)
	w.wantTable(fabric.Join(1, 4))
	w.counting = true
	w.run(20 * time.Second)
	w.restart()
	w.sends[1] = 2
	w.run(10 * time.Second)
	w.wantTable(fabric.Join(1, 4))
	if len(w.made) != 1 || len(w.Warnings(w.now)) > 0 {
		t.Fatalf("%d circuits were made, with the warnings %v", len(w.made), w.Warnings(w.now))
	}
	w.counting = false
	w.run(4 * time.Second)
	w.wantTable(fabric.Join(1, 2))
}

func TestAFormerLeadersLateOrderIsRepaired(t *testing.T) {
	w := newWorld(t)
	w.shared, w.sends[1] = true, 3
	late := fabric.Join(1, 2)
	w.commit(record.Change{Put: []record.Record{recordOf(late)}})
	w.restart()
	w.run(time.Minute)
	w.wantTable(fabric.Join(1, 3))
	// The switch lets it take the port over.
	delete(w.table, fabric.Join(1, 3))
	w.table[late] = w.now
	w.run(4 * time.Second)
	w.wantTable(fabric.Join(1, 3))
}

// twoSwitches has the hosts a and b on both.
func twoSwitches(now time.Time) *Fabric {
	settings := Settings{Policy: schedule.DefaultPolicy, MaxBackoff: time.Second}
	for _, port := range []string{"eth1", "eth2"} {
		plugs := map[int]circuits.Plug{
			1: {Written: fabric.HostPort{Host: "a", Port: port}}, 2: {Written: fabric.HostPort{Host: "b", Port: port}},
		}
		settings.Switches = append(settings.Switches, circuits.Config{
			Name: port, Plugs: plugs, LinkUpTimeout: time.Minute, PollInterval: time.Hour,
		})
	}
	f := New(settings, now, nil)
	for _, job := range f.Advance(now).Jobs {
		f.Finished(now, job.Switch, circuits.Outcome{})
	}
	f.Connected(1, wire.Hello{Name: "a"}, "")
	f.Connected(2, wire.Hello{Name: "b"}, "")
	return f
}

// reportFull has a send to b, and fill the paths on some ports.
func reportFull(f *Fabric, streams int, ports ...string) {
	for host := 1; host <= 2; host++ {
		report := &wire.Report{Primaries: primariesOf(host)}
		for _, name := range []string{"eth1", "eth2"} {
			port := wire.PortReport{Name: name, Speed: fabric.Gbit}
			if slices.Contains(ports, name) {
				port.Paths = []wire.PathReport{{
					Peer: fabric.HostPort{Host: hostName(3 - host), Port: name}, Up: true, Rate: fabric.Gbit,
				}}
			}
			report.Ports = append(report.Ports, port)
		}
		if host == 1 {
			report.Demand = []wire.Demand{{Dst: hostAddr(2), Rate: fabric.Gbit, Streams: streams}}
		}
		f.Heard(roster.SessionID(host), wire.Message{Report: report})
	}
}

func TestAHungSwitchLeavesItsPairToAnother(t *testing.T) {
	now := time.Unix(1e9, 0)
	f := twoSwitches(now)
	reportFull(f, 1)
	first, second := f.Advance(now).Jobs, f.Advance(now.Add(time.Second)).Jobs
	if len(first) != 1 || len(second) != 1 || len(second[0].Add) != 1 || first[0].Switch == second[0].Switch {
		t.Errorf("the jobs are %v and then %v", first, second)
	}
}

func TestAPairThatFillsItsCircuitGetsAnotherIfItHasTheStreams(t *testing.T) {
	for streams := 1; streams <= 2; streams++ {
		now := time.Unix(1e9, 0)
		f := twoSwitches(now)
		reportFull(f, streams)
		job := f.Advance(now).Jobs[0]
		f.Finished(now, job.Switch, circuits.Outcome{Table: []driver.Connection{{Circuit: job.Add[0]}}})
		reportFull(f, streams, job.Switch)
		f.Advance(now)
		jobs := f.Advance(now.Add(2 * time.Second)).Jobs
		if len(jobs) != streams-1 {
			t.Errorf("with %d streams the further jobs are %v", streams, jobs)
		}
	}
}

func TestACircuitNamesItsOwnBookingWhileOthersComeAndGo(t *testing.T) {
	w := newWorld(t)
	w.book("a", "b", 0, 0)
	w.book("c", "d", 0, 0)
	w.run(time.Second)
	change, err := w.Book().Remove(w.now, 1)
	if err != nil {
		t.Fatal(err)
	}
	// A status can be asked for between the change and the next Advance.
	w.commit(change)
	circuits := w.Circuits(w.now)
	if circuits[0].Booking != 0 || circuits[1].Booking != 2 || circuits[1].Why != "booking 2, by test" {
		t.Errorf("got %+v", circuits)
	}
}

func TestACircuitIsLeftFromTheLastBookingThatHeldIt(t *testing.T) {
	w := newWorld(t)
	w.book("a", "b", 0, 5*time.Second)
	w.book("a", "b", 5*time.Second, 5*time.Second)
	w.sends[1] = 2
	w.run(15 * time.Second)
	c := w.Circuits(w.now)[0]
	if len(w.made) != 1 || c.Why != "it is left from booking 2, until it is idle" {
		t.Errorf("after %d orders: %+v", len(w.made), c)
	}
}
