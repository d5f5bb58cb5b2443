package reconcile

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

const (
	// darkTime is how long a circuit goes unproven before its light is measured, and maxMeasured bounds that work in a job.
	darkTime     = 500 * time.Millisecond
	maxMeasured  = 4
	setUpSamples = 5
	forgetTime   = 250 * time.Millisecond
	// strayTime is how long a former leader's order is watched for.
	strayTime = 10 * time.Minute
)

// Job is one round of work for a switch. In this order: update the records, apply the batch, list the table.
type Job struct {
	Switch string
	// Forget are records to delete. Each of Add must be recorded before it is ordered.
	Forget []fabric.Circuit
	driver.Batch
	// Measure are circuits whose light is wanted, if there is nothing to change.
	Measure []fabric.Circuit
}

// Outcome is how a Job went.
type Outcome struct {
	// StoreErr means that the records are unchanged, and so nothing was added.
	StoreErr error
	Results  []driver.Result
	Table    []driver.Connection
	Light    map[fabric.Circuit][]driver.Light
	// Err means that there is no Table, and that changes without a result may or may not have happened.
	Err error
}

type switchState struct {
	Switch
	// ports are in order of number, and unwritten says that trials must find some.
	ports     []*port
	byNumber  map[int]*port
	unwritten bool
	queue     []*circuit
	search    switchSearch

	job           *Job
	table         []driver.Connection
	asked, listed time.Time
	// answering is since when listings have succeeded, and zero if the last did not.
	answering     time.Time
	err, storeErr error
	// forget are records that wait for the next write, since forgot.
	forget []fabric.Circuit
	forgot time.Time
	// strays are recorded and not on the switch. Their ports are free, and they are adopted if they turn up.
	strays           map[fabric.Circuit]time.Time
	setUps           []time.Duration
	savedSetUp       time.Duration
	orders, failures uint64
	// linkUp is the longest that hosts took to see each other in a trial.
	linkUp time.Duration
}

func newSwitch(config Switch) *switchState {
	sw := &switchState{Switch: config, byNumber: map[int]*port{}, strays: map[fabric.Circuit]time.Time{}}
	for _, number := range slices.Sorted(maps.Keys(config.Ports)) {
		p := &port{Plug: config.Ports[number], sw: sw, number: number, believed: config.Ports[number].Written}
		sw.ports, sw.byNumber[number], sw.unwritten = append(sw.ports, p), p, sw.unwritten || !p.written()
	}
	return sw
}

// usable says that the switch answers, and is not long overdue with a job.
func (sw *switchState) usable(now time.Time) bool {
	return sw.reachable() && (sw.job == nil || now.Sub(sw.asked) < max(time.Second, 2*sw.setUp()))
}

func (sw *switchState) reachable() bool { return !sw.answering.IsZero() }

// landingTime is how long an order may still take effect after the switch has listed its table without it.
func (sw *switchState) landingTime() time.Duration { return max(2*time.Second, 2*sw.PollInterval) }

func (sw *switchState) noteSetUp(took time.Duration) {
	sw.setUps = append(sw.setUps[max(0, len(sw.setUps)-setUpSamples+1):], took)
}

// setUp is the median of the last few, since one slow proof may be the hosts' doing.
func (sw *switchState) setUp() time.Duration {
	if len(sw.setUps) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(sw.setUps))[(len(sw.setUps)-1)/2]
}

func (sw *switchState) isForeign(connection driver.Connection) bool {
	p := sw.byNumber[connection.A]
	return connection.Foreign || p == nil || p.circuit == nil || p.circuit.Circuit != connection.Circuit
}

// dispatch gives a switch its next job, if it has none. A queued circuit waits until its ports are clear.
func (f *Fabric) dispatch(sw *switchState, now time.Time) {
	const most = record.MaxChange / 2
	if sw.job != nil {
		return
	}
	job := Job{Switch: sw.Name, Forget: slices.Clone(sw.forget[:min(len(sw.forget), most)])}
	for _, p := range sw.ports {
		if c := p.circuit; c == nil || p != c.ports[0] {
			continue
		} else if c.state == Removing {
			job.Remove = append(job.Remove, c.Circuit)
		} else if c.state == Proving && !c.trial && now.Sub(c.since) >= darkTime && c.light == nil && len(job.Measure) < maxMeasured {
			job.Measure = append(job.Measure, c.Circuit)
		}
	}
	sw.queue = slices.DeleteFunc(sw.queue, func(c *circuit) bool {
		if c.ports[0].circuit != nil || c.ports[1].circuit != nil || len(job.Add) == most || slices.Contains(sw.forget[len(job.Forget):], c.Circuit) {
			return false
		}
		c.enter(Ordering, now)
		c.ordered, c.timed, c.ports[0].queued, c.ports[1].queued, job.Add = now, true, nil, nil, append(job.Add, c.Circuit)
		c.remade = !c.trial && f.testimony(c.ends()).up > 0
		sw.orders++
		f.own(c)
		f.note(c, "ordered", c.why)
		return true
	})
	if len(sw.forget) == 0 {
		sw.forgot = now
	}
	// A write of its own would hold up the next order.
	if due := sw.forgot.Add(forgetTime); len(job.Add) == 0 && len(job.Forget) > 0 && now.Before(due) {
		job.Forget = nil
		f.wakeAt(due)
	}
	due := sw.listed.Add(sw.PollInterval)
	if len(job.Remove)+len(job.Add) == 0 && (len(job.Forget) == 0 || sw.storeErr != nil) && now.Before(due) {
		f.wakeAt(due)
		return
	}
	sw.job, sw.asked, sw.forget = &job, now, sw.forget[len(job.Forget):]
	f.work.Jobs = append(f.work.Jobs, job)
}

// Finished takes the outcome of a switch's job.
func (f *Fabric) Finished(now time.Time, name string, outcome Outcome) {
	sw := f.switchNamed(name)
	job := *sw.job
	sw.job, sw.listed, sw.err = nil, now, outcome.Err
	if len(job.Forget)+len(job.Add) > 0 {
		sw.storeErr = outcome.StoreErr
	}
	if outcome.StoreErr != nil {
		sw.forget = append(sw.forget, job.Forget...)
	}
	if outcome.Err != nil {
		sw.answering = time.Time{}
	} else {
		sw.table, sw.answering = outcome.Table, fabric.Earliest(sw.answering, now)
	}
	listed := make(map[fabric.Circuit]*driver.Connection, len(outcome.Table))
	for i, connection := range outcome.Table {
		if !connection.Foreign {
			listed[connection.Circuit] = &outcome.Table[i]
		}
	}
	f.circuits = slices.DeleteFunc(f.circuits, func(c *circuit) bool {
		if c.sw != sw || f.settle(c, now, job, outcome, listed[c.Circuit]) {
			return false
		}
		if c.inherited && c.state == Unconfirmed && f.settings.Shared {
			sw.strays[c.Circuit] = now
		} else {
			sw.forget = append(sw.forget, c.Circuit)
		}
		c.state, c.ports[0].circuit, c.ports[1].circuit = gone, nil, nil
		return true
	})
	f.reviewStrays(sw, now, listed)
	sw.markForeign()
}

func (f *Fabric) reviewStrays(sw *switchState, now time.Time, listed map[fabric.Circuit]*driver.Connection) {
	for stray, since := range sw.strays {
		a, b := sw.byNumber[stray.A], sw.byNumber[stray.B]
		if listed[stray] != nil && a.circuit == nil && b.circuit == nil {
			f.unqueue(a.queued)
			f.unqueue(b.queued)
			c := newCircuit(a, b, Unconfirmed)
			c.ordered, c.why = now, "a former leader's order has landed"
			f.own(c)
			f.confirm(c, now)
		} else if sw.reachable() && now.Sub(since) > strayTime {
			delete(sw.strays, stray)
			sw.forget = append(sw.forget, stray)
		}
	}
}

func (sw *switchState) markForeign() {
	for _, p := range sw.ports {
		p.foreign = false
	}
	for _, connection := range sw.table {
		for _, p := range []*port{sw.byNumber[connection.A], sw.byNumber[connection.B]} {
			if p != nil && sw.isForeign(connection) {
				p.foreign = true
			}
		}
	}
}

// settle applies a job's outcome to a circuit, and reports whether it is still ours.
func (f *Fabric) settle(c *circuit, now time.Time, job Job, outcome Outcome, connection *driver.Connection) bool {
	ports := c.Circuit
	var result driver.Result
	if i := slices.IndexFunc(outcome.Results, func(r driver.Result) bool { return r.Circuit == ports }); i >= 0 {
		result = outcome.Results[i]
	}
	listed := connection != nil
	if listed {
		c.counter.update(connection.Bytes, now, f.settings.Policy.BusyRate())
	}
	if light, measured := outcome.Light[ports]; measured && c.state == Proving {
		c.light = light
	}

	switch {
	case c.state == Ordering && outcome.StoreErr != nil:
		f.backOff(c, now, health.StoreFailed, outcome.StoreErr.Error())
		return false
	// If the table has it all the same, someone else had made it.
	case c.state == Ordering && result.Outcome == driver.Refused:
		f.backOff(c, now, health.CircuitRefused, result.Detail)
		return false
	case outcome.Err != nil:
		if c.state == Ordering || c.state == Removing {
			c.enter(Unconfirmed, now)
			c.timed = false
		}
	case c.state == Ordering && !listed:
		c.enter(Unconfirmed, now)
	case c.state == Unconfirmed && !listed:
		if min(now.Sub(c.sw.answering), now.Sub(c.since)) < c.sw.landingTime() {
			return true
		} else if c.timed {
			f.backOff(c, now, health.CircuitRefused, "it took the order, but does not list the circuit")
		}
		return false
	case c.state == Removing && !listed:
		f.note(c, "removed", c.dismissed)
		return false
	case !listed:
		f.note(c, "vanished", "the switch no longer lists it")
		f.dropFault(c)
		return false
	case slices.Contains(job.Remove, ports):
		// Until the next attempt the agents may use it again.
		c.enter(Unconfirmed, now)
		c.timed = false
		f.backOff(c, now, health.CircuitRefused, "it would not remove the last one "+result.Detail)
	case c.state == Ordering || c.state == Unconfirmed:
		f.confirm(c, now)
	}
	if listed && connection.Half && c.standing() {
		c.dismiss(f.backOff(c, now, health.CircuitRefused, "only one direction is connected "+result.Detail))
	}
	return true
}

func (f *Fabric) confirm(c *circuit, now time.Time) {
	if c.state == Unconfirmed && !c.timed {
		f.note(c, "adopted", c.why)
	}
	c.enter(Proving, now)
	c.unused = now
	for _, end := range c.parties() {
		if c.standing() {
			f.notify(end, expect)
		}
	}
}
