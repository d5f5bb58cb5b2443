package reconcile

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

const (
	worldHosts = 4
	tick       = outbox.Tick
)

// world is a fabric with a simulated switch, store and agents. At first host i is on switch port i.
// Two more ports are someone else's.
type world struct {
	*Fabric
	t       rapid.TB
	now     time.Time
	table   map[fabric.Circuit]time.Time
	records map[string]record.Record
	// plugs is the config, and cables the truth: the host's port on each switch port.
	plugs  map[int]circuits.Plug
	cables map[int]fabric.HostPort
	// cut is a switch port whose cable passes nothing.
	cut        int
	maxBackoff time.Duration
	// counting makes the switch's counters move.
	shared, counting bool
	counted          uint64
	// sends holds the host that each host sends to.
	sends  map[int]int
	asked  map[int]time.Time
	job    *circuits.Job
	mail   []func()
	made   []time.Time
	events []outbox.Event
	// unfit is what the switch says of its ports.
	unfit map[int]string

	// landing is how long the switch takes to list a new circuit.
	linkUp, landing time.Duration
	// lag is how much later than linkUp a switch port's link comes up.
	lag map[int]time.Duration
	// linger, unless nil, holds when each path was last up.
	// Agents that were not asked to leave report it for a second more.
	linger map[[2]fabric.HostPort]time.Time
	// arrivals holds when the agents connect that do not at once.
	arrivals map[int]time.Time
	// edit, unless nil, changes each report before it is sent.
	edit func(host int, report *wire.Report)
	// trouble says whether the next thing that can go wrong does.
	trouble func(what string) bool
}

var foreign = fabric.Join(998, 999)

func hostName(i int) string     { return strconv.FormatInt(int64(9+i), 36) }
func hostAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}) }

func newWorld(t rapid.TB) *world {
	w := &world{
		t: t, now: time.Unix(1e9, 0), table: map[fabric.Circuit]time.Time{foreign: {}}, records: map[string]record.Record{},
		plugs: map[int]circuits.Plug{}, cables: map[int]fabric.HostPort{},
		sends: map[int]int{}, asked: map[int]time.Time{}, trouble: func(string) bool { return false },
	}
	w.maxBackoff = 4 * time.Second
	for i := 1; i <= worldHosts; i++ {
		w.cables[i] = fabric.HostPort{Host: hostName(i), Port: "eth1"}
		w.plugs[i] = circuits.Plug{Label: strconv.Itoa(i), Written: w.cables[i]}
	}
	w.restart()
	return w
}

func hostNumber(end fabric.HostPort) int {
	number, _ := strconv.ParseInt(end.Host, 36, 0)
	return max(0, int(number)-9)
}

func primariesOf(i int) []fabric.Primary {
	return []fabric.Primary{{Prefixes: []netip.Prefix{netip.PrefixFrom(hostAddr(i), 32)}}}
}

func recordOf(c fabric.Circuit) record.Circuit {
	return record.Circuit{Switch: "ocs", Ports: [2]int{c.A, c.B}}
}

func (w *world) restart() {
	sw := circuits.Config{Name: "ocs", Plugs: w.plugs, LinkUpTimeout: 3 * time.Second, PollInterval: time.Second}
	var records []record.Record
	for _, key := range slices.Sorted(maps.Keys(w.records)) {
		records = append(records, w.records[key])
	}
	w.Fabric = New(Settings{schedule.DefaultPolicy, w.maxBackoff, []circuits.Config{sw}, w.shared}, w.now, records)
	w.job = nil
	w.mail = nil
}

func (w *world) commit(change record.Change) {
	for _, dropped := range change.Drop {
		delete(w.records, dropped.Key())
	}
	for _, put := range change.Put {
		w.records[put.Key()] = put
	}
	w.Commit(change, "")
}

func (w *world) mate(port int) (other int, made time.Time) {
	for circuit, made := range w.table {
		if circuit.A == port || circuit.B == port {
			return circuit.A + circuit.B - port, made
		}
	}
	return 0, time.Time{}
}

// reports are by host, and nil for one that has no cable.
func (w *world) reports() []*wire.Report {
	reports := make([]*wire.Report, 64)
	for _, number := range slices.Sorted(maps.Keys(w.cables)) {
		end := w.cables[number]
		i, port := hostNumber(end), wire.PortReport{Name: end.Port}
		if reports[i] == nil {
			reports[i] = &wire.Report{Primaries: primariesOf(i)}
		}
		to := w.sends[i]
		if to != 0 {
			reports[i].Demand = []wire.Demand{{Dst: hostAddr(to), Rate: fabric.Gbit, Age: 5}}
		}
		other, made := w.mate(number)
		peer := hostNumber(w.cables[other])
		if peer != 0 && peer != i && w.now.Sub(made) >= w.linkUp+max(w.lag[number], w.lag[other]) {
			port.Paths = []wire.PathReport{{Peer: w.cables[other], Up: true}}
			if w.sends[i] == peer || w.sends[peer] == i {
				port.Paths[0].Rate = fabric.Gbit
			}
		}
		if w.cut == number || w.cut == other || w.unfit[number]+w.unfit[other] != "" {
			port.Paths = nil
		}
		if w.linger != nil {
			port.Paths = append(port.Paths, w.lingering(end, port.Paths)...)
		}
		reports[i].Ports = append(reports[i].Ports, port)
	}
	return reports
}

func (w *world) lingering(end fabric.HostPort, up []wire.PathReport) (paths []wire.PathReport) {
	for _, path := range up {
		w.linger[[2]fabric.HostPort{end, path.Peer}] = w.now
	}
	for ends, last := range w.linger {
		if ends[0] == end && last.Before(w.now) && w.now.Sub(last) < time.Second &&
			last.Sub(w.asked[hostNumber(end)]) > time.Second {
			paths = append(paths, wire.PathReport{Peer: ends[1], Up: true})
		}
	}
	return paths
}

func (w *world) run(duration time.Duration) {
	for end := w.now.Add(duration); w.now.Before(end); w.now = w.now.Add(tick) {
		for i, report := range w.reports() {
			if w.now.Before(w.arrivals[i]) {
				continue
			}
			if report != nil && w.edit != nil {
				w.edit(i, report)
			}
			if report != nil && w.roster.Session(roster.SessionID(i)) == nil {
				w.Connected(roster.SessionID(i), wire.Hello{Name: hostName(i), Instance: 1}, "")
			}
			if report != nil && !w.trouble("report is late") {
				w.Heard(roster.SessionID(i), wire.Message{Report: report})
			}
		}
		w.commit(w.Housekeeping(w.now))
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
	w.events = append(w.events, work.Events...)
	for _, notice := range work.Notices {
		leave := notice.Message.Leave
		if leave != nil {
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
			a, b := hostNumber(w.cables[circuit.A]), hostNumber(w.cables[circuit.B])
			// Of a trial that nobody has reported, and of wrong cabling, the controller cannot know whom to ask.
			c := w.Fabric.table.Port("ocs", circuit.A).Circuit
			if a*b != 0 && !c.IsTrial() && c.Ends() == [2]fabric.HostPort{w.cables[circuit.A], w.cables[circuit.B]} &&
				(w.now.Sub(w.asked[a]) > 2*circuits.DrainTime || w.now.Sub(w.asked[b]) > 2*circuits.DrainTime) {
				w.t.Fatalf("%v is removed, and its agents were not asked to leave", circuit)
			}
		}
		w.job = &job
	}
}

func (w *world) do(job circuits.Job) (outcome circuits.Outcome) {
	if w.trouble("store fails") {
		outcome.StoreErr, job.Add, job.Forget = errors.New("disk full"), nil, nil
	}
	for _, circuit := range job.Forget {
		delete(w.records, recordOf(circuit).Key())
	}
	for _, circuit := range job.Add {
		w.records[recordOf(circuit).Key()] = record.Circuit{
			Switch: "ocs", Ports: [2]int{circuit.A, circuit.B}, Ordered: w.now,
		}
	}
	if w.trouble("order is lost") {
		return circuits.Outcome{StoreErr: outcome.StoreErr, Err: errors.New("timeout")}
	}
	for _, circuit := range job.Remove {
		delete(w.table, circuit)
	}
	for _, circuit := range job.Add {
		a, _ := w.mate(circuit.A)
		b, _ := w.mate(circuit.B)
		if a+b != 0 {
			w.t.Fatalf("%v is ordered on a busy port of %v", circuit, w.table)
		}
		if w.trouble("order is refused") {
			outcome.Results = append(outcome.Results, driver.Result{Circuit: circuit, Outcome: driver.Refused})
		} else {
			w.table[circuit], w.made = w.now, append(w.made, w.now)
		}
	}
	if w.trouble("reply is lost") {
		return circuits.Outcome{StoreErr: outcome.StoreErr, Err: errors.New("timeout")}
	}
	outcome.Unfit = maps.Clone(w.unfit)
	if w.counting {
		w.counted += 1e8
	}
	for circuit := range w.table {
		if w.now.Sub(w.table[circuit]) < w.landing {
			continue
		}
		outcome.Table = append(outcome.Table, driver.Connection{Circuit: circuit, Bytes: w.counted})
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
