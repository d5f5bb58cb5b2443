package reconcile

import (
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

const (
	// darkTime is how long a circuit goes unproven before its light is measured, and maxMeasured bounds that work in a job.
	darkTime     = 500 * time.Millisecond
	maxMeasured  = 4
	setUpSamples = 5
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
	job    *Job
	table  []driver.Connection
	listed time.Time
	// answering is since when listings have succeeded, and zero if the last did not.
	answering     time.Time
	err, storeErr error
	forget        []fabric.Circuit
	setUps        []time.Duration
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

func (f *Fabric) find(sw *switchState, ports fabric.Circuit) *circuit {
	if i := slices.IndexFunc(f.circuits, func(c *circuit) bool { return c.sw == sw && c.Circuit.Circuit == ports }); i >= 0 {
		return f.circuits[i]
	}
	return nil
}

func (f *Fabric) isForeign(sw *switchState, connection driver.Connection) bool {
	return connection.Foreign || f.find(sw, connection.Circuit) == nil
}

// foreignPorts are those in connections that this controller did not record.
func (f *Fabric) foreignPorts(sw *switchState) map[int]bool {
	ports := map[int]bool{}
	for _, connection := range sw.table {
		if f.isForeign(sw, connection) {
			ports[connection.A], ports[connection.B] = true, true
		}
	}
	return ports
}

// dispatch gives a switch its next job, if it has none. A wanted circuit waits until its ports are clear.
func (f *Fabric) dispatch(sw *switchState, now time.Time, wanted []schedule.Circuit) {
	if sw.job != nil {
		return
	}
	job := Job{Switch: sw.Name, Forget: sw.forget}
	taken := map[int]bool{}
	for _, c := range f.circuits {
		if c.sw != sw {
			continue
		}
		taken[c.A], taken[c.B] = true, true
		if c.state == Removing {
			job.Remove = append(job.Remove, c.Circuit.Circuit)
		} else if c.state == Proving && now.Sub(c.since) >= darkTime && c.light == nil && len(job.Measure) < maxMeasured {
			job.Measure = append(job.Measure, c.Circuit.Circuit)
		}
	}
	for _, want := range wanted {
		if want.Switch == sw.Name && !taken[want.A] && !taken[want.B] {
			c := &circuit{Circuit: want, sw: sw, state: Ordering, since: now, ordered: now, timed: true}
			f.circuits, job.Add = append(f.circuits, c), append(job.Add, want.Circuit)
			f.note(c, "ordered for "+f.pair(c.pair()).rate.String())
		}
	}
	due := sw.listed.Add(sw.PollInterval)
	if len(job.Remove)+len(job.Add) == 0 && (len(job.Forget) == 0 || sw.storeErr != nil) && now.Before(due) {
		f.wakeAt(due)
		return
	}
	sw.job, sw.forget = &job, nil
	f.work.Jobs = append(f.work.Jobs, job)
}

// Finished takes the outcome of a switch's job.
func (f *Fabric) Finished(now time.Time, name string, outcome Outcome) {
	sw := f.switches[slices.IndexFunc(f.switches, func(sw *switchState) bool { return sw.Name == name })]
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
	f.circuits = slices.DeleteFunc(f.circuits, func(c *circuit) bool {
		if c.sw != sw || f.settle(c, now, job, outcome) {
			return false
		}
		sw.forget = append(sw.forget, c.Circuit.Circuit)
		return true
	})
}

// settle applies a job's outcome to a circuit, and reports whether it is still ours.
func (f *Fabric) settle(c *circuit, now time.Time, job Job, outcome Outcome) bool {
	ports := c.Circuit.Circuit
	var result driver.Result
	if i := slices.IndexFunc(outcome.Results, func(r driver.Result) bool { return r.Circuit == ports }); i >= 0 {
		result = outcome.Results[i]
	}
	i := slices.IndexFunc(outcome.Table, func(connection driver.Connection) bool { return connection.Circuit == ports && !connection.Foreign })
	listed := i >= 0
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
		f.note(c, "removed")
		return false
	case !listed:
		f.note(c, "vanished from the switch")
		return false
	case slices.Contains(job.Remove, ports):
		// Until the next attempt the agents may use it again.
		c.enter(Unconfirmed, now)
		c.timed = false
		f.backOff(c, now, health.CircuitRefused, "it would not remove the last one "+result.Detail)
	case c.state == Ordering || c.state == Unconfirmed:
		f.confirm(c, now)
	}
	if listed && outcome.Table[i].Half && c.standing() {
		f.condemn(c, now, health.CircuitRefused, "only one direction is connected "+result.Detail)
	}
	return true
}

func (f *Fabric) confirm(c *circuit, now time.Time) {
	if c.state == Unconfirmed && !c.timed {
		f.note(c, "adopted")
	}
	c.enter(Proving, now)
	c.unused = now
	if !c.condemned {
		f.tell(c, func(port *wire.PortNotice) wire.Message { return wire.Message{Expect: port} })
	}
}
