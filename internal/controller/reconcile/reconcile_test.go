package reconcile

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

const worldHosts = 4

// world is a fabric with a simulated switch, store and agents. Host i is on switch port i, and ports 8 and 9 are someone else's.
type world struct {
	*Fabric
	t       rapid.TB
	now     time.Time
	table   map[fabric.Circuit]time.Time
	records map[schedule.Circuit]time.Time
	// sends holds the host that each host sends to.
	sends map[int]int
	asked map[int]time.Time
	job   *Job
	mail  []func()
	made  []time.Time

	// landing is how long the switch takes to list a new circuit.
	linkUp, landing time.Duration
	// trouble says whether the next thing that can go wrong does.
	trouble func(what string) bool
}

var foreign = fabric.Join(8, 9)

func hostName(i int) string     { return string(rune('a' + i - 1)) }
func hostAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}) }

func newWorld(t rapid.TB) *world {
	w := &world{
		t: t, now: time.Unix(1e9, 0), table: map[fabric.Circuit]time.Time{foreign: {}}, records: map[schedule.Circuit]time.Time{},
		sends: map[int]int{}, asked: map[int]time.Time{}, trouble: func(string) bool { return false },
	}
	w.restart()
	return w
}

func (w *world) restart() {
	sw := Switch{Name: "ocs", Ports: map[int]fabric.HostPort{}, LinkUpTimeout: 3 * time.Second, PollInterval: time.Second}
	for i := 1; i <= worldHosts; i++ {
		sw.Ports[i] = fabric.HostPort{Host: hostName(i), Port: "eth1"}
	}
	w.Fabric, w.job, w.mail = New(Settings{schedule.DefaultPolicy, 4 * time.Second, []Switch{sw}}, maps.Clone(w.records)), nil, nil
	for i := 1; i <= worldHosts; i++ {
		w.Connected(SessionID(i), wire.Hello{Name: hostName(i), Instance: 1}, "")
	}
}

func (w *world) peerOf(i int) (peer int, made time.Time) {
	for circuit, made := range w.table {
		if circuit.A == i || circuit.B == i {
			return circuit.A + circuit.B - i, made
		}
	}
	return 0, time.Time{}
}

func (w *world) report(i int) *wire.Report {
	report := &wire.Report{
		Primaries: []fabric.Primary{{Prefixes: []netip.Prefix{netip.PrefixFrom(hostAddr(i), 32)}}}, Ports: []wire.PortReport{{Name: "eth1"}},
	}
	if to := w.sends[i]; to != 0 {
		report.Demand = []wire.Demand{{Dst: hostAddr(to), Rate: fabric.Gbit, Age: 5}}
	}
	if peer, made := w.peerOf(i); peer != 0 && w.now.Sub(made) >= w.linkUp {
		path := wire.PathReport{Peer: fabric.HostPort{Host: hostName(peer), Port: "eth1"}, Up: true}
		if w.sends[i] == peer || w.sends[peer] == i {
			path.Rate = fabric.Gbit
		}
		report.Ports[0].Paths = []wire.PathReport{path}
	}
	return report
}

func (w *world) run(duration time.Duration) {
	for end := w.now.Add(duration); w.now.Before(end); w.now = w.now.Add(tick) {
		for i := 1; i <= worldHosts; i++ {
			if !w.trouble("report is late") {
				w.Heard(SessionID(i), wire.Message{Report: w.report(i)})
			}
		}
		w.mail = slices.DeleteFunc(w.mail, func(deliver func()) bool {
			late := w.trouble("answer is late")
			if !late {
				deliver()
			}
			return !late
		})
		if w.job != nil && !w.trouble("switch is slow") {
			job := *w.job
			w.job = nil
			w.Finished(w.now, "ocs", w.do(job))
		}
		w.carryOut(w.Advance(w.now))
	}
}

func (w *world) carryOut(work Work) {
	for _, notice := range work.Notices {
		if leave := notice.Message.Leave; leave != nil {
			w.asked[int(notice.Session)] = w.now
			if !w.trouble("notice is lost") {
				w.mail = append(w.mail, func() { w.Heard(notice.Session, wire.Message{Left: leave}) })
			}
		}
	}
	for _, job := range work.Jobs {
		if w.job != nil {
			w.t.Fatalf("two jobs at once: %v and %v", *w.job, job)
		}
		for _, circuit := range job.Remove {
			if w.now.Sub(w.asked[circuit.A]) > 2*drainTime || w.now.Sub(w.asked[circuit.B]) > 2*drainTime {
				w.t.Fatalf("%v is removed, and its agents were not asked to leave", circuit)
			}
		}
		w.job = &job
	}
}

func (w *world) do(job Job) (outcome Outcome) {
	if w.trouble("store fails") {
		outcome.StoreErr, job.Add, job.Forget = errors.New("disk full"), nil, nil
	}
	for _, circuit := range job.Forget {
		delete(w.records, schedule.Circuit{Switch: "ocs", Circuit: circuit})
	}
	for _, circuit := range job.Add {
		w.records[schedule.Circuit{Switch: "ocs", Circuit: circuit}] = w.now
	}
	if w.trouble("order is lost") {
		return Outcome{StoreErr: outcome.StoreErr, Err: errors.New("timeout")}
	}
	for _, circuit := range job.Remove {
		delete(w.table, circuit)
	}
	for _, circuit := range job.Add {
		a, _ := w.peerOf(circuit.A)
		if b, _ := w.peerOf(circuit.B); a+b != 0 {
			w.t.Fatalf("%v is ordered on a busy port of %v", circuit, w.table)
		} else if w.trouble("order is refused") {
			outcome.Results = append(outcome.Results, driver.Result{Circuit: circuit, Outcome: driver.Refused})
		} else {
			w.table[circuit], w.made = w.now, append(w.made, w.now)
		}
	}
	if w.trouble("reply is lost") {
		return Outcome{StoreErr: outcome.StoreErr, Err: errors.New("timeout")}
	}
	for circuit := range w.table {
		if w.now.Sub(w.table[circuit]) < w.landing {
			continue
		}
		outcome.Table = append(outcome.Table, driver.Connection{Circuit: circuit})
	}
	return outcome
}

func (w *world) wantTable(want ...fabric.Circuit) {
	w.t.Helper()
	got := slices.SortedFunc(maps.Keys(w.table), func(x, y fabric.Circuit) int { return x.A - y.A })
	if !slices.Equal(got, append(want, foreign)) {
		w.t.Fatalf("the switch has %v, want %v and the foreign one", got, want)
	}
}

// Through any trouble no circuit is orphaned. Afterwards demand is served, nothing flaps, and all is cleaned up.
func TestAnyHistoryConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.trouble = func(what string) bool { return rapid.IntRange(0, 4).Draw(t, what) == 4 }
		for range rapid.IntRange(1, 12).Draw(t, "events") {
			switch host := rapid.IntRange(1, worldHosts).Draw(t, "host"); rapid.IntRange(0, 5).Draw(t, "event") {
			case 0:
				w.restart()
			case 1:
				peer, _ := w.peerOf(host)
				delete(w.table, fabric.Join(host, peer))
			case 2:
				delete(w.sends, host)
			default:
				w.sends[host] = (host+rapid.IntRange(0, worldHosts-2).Draw(t, "to"))%worldHosts + 1
			}
			w.run(time.Duration(rapid.IntRange(1, 30).Draw(t, "ticks")) * tick)
			for circuit := range w.table {
				if _, recorded := w.records[schedule.Circuit{Switch: "ocs", Circuit: circuit}]; !recorded && circuit != foreign {
					t.Fatalf("%v has no record", circuit)
				}
			}
		}
		w.trouble, w.sends = func(string) bool { return false }, map[int]int{1: 2, 4: 3}
		w.run(10 * time.Second)
		w.wantTable(fabric.Join(1, 2), fabric.Join(3, 4))
		made := len(w.made)
		if w.run(10 * time.Second); len(w.made) != made {
			t.Fatal("circuits flap")
		}
		clear(w.sends)
		w.run(2 * time.Minute)
		if w.wantTable(); len(w.records) > 0 {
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

func TestAnUnprovenCircuitIsRetriedWithBackOff(t *testing.T) {
	w := newWorld(t)
	w.linkUp, w.sends[1] = time.Hour, 2
	w.run(25 * time.Second)
	var waits []time.Duration
	for i := range 4 {
		waits = append(waits, (w.made[i+1].Sub(w.made[i]) - 3*time.Second).Round(time.Second))
	}
	if want := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second}; !slices.Equal(waits, want) {
		t.Errorf("waited %v, want %v", waits, want)
	}
	if warnings := w.Warnings(); len(warnings) != 1 || warnings[0].Code != health.CircuitUnproven {
		t.Errorf("the warnings are %v", warnings)
	}
}
