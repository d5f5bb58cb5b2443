package circuits

import (
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// strayTime is how long a former leader's order is watched for.
const strayTime = 10 * time.Minute

// Outcome is how a Job went.
type Outcome struct {
	// StoreErr means that the records are unchanged, and so nothing was added.
	StoreErr error
	Results  []driver.Result
	Table    []driver.Connection
	// Unfit holds the ports that the switch says are disabled, or have failed.
	Unfit map[int]string
	Light map[fabric.Circuit][]driver.Light
	// Err means that there is no Table, and that changes without a result may or may not have happened.
	Err error
}

// listing finds the connections of a table that could be ours.
type listing map[fabric.Circuit]*driver.Connection

// Finished takes the outcome of a switch's job.
func (t *Table) Finished(now time.Time, name string, outcome Outcome) {
	sw := t.Switch(name)
	job := *sw.job
	sw.finish(now, outcome)
	listed := make(listing, len(outcome.Table))
	for i, connection := range outcome.Table {
		if !connection.Foreign {
			listed[connection.Circuit] = &outcome.Table[i]
		}
	}
	t.Circuits = slices.DeleteFunc(t.Circuits, func(c *Circuit) bool {
		if c.Switch != sw || t.settle(c, now, job, outcome, listed[c.Circuit]) {
			return false
		}
		t.release(c, now)
		return true
	})
	t.reviewStrays(sw, now, listed)
	sw.markForeign()
}

func (sw *Switch) finish(now time.Time, outcome Outcome) {
	if len(sw.job.Forget)+len(sw.job.Add) > 0 {
		sw.unstored = outcome.StoreErr != nil
	}
	if outcome.StoreErr != nil {
		sw.forget = append(sw.forget, sw.job.Forget...)
	}
	sw.job = nil
	sw.listed = now
	sw.Err = outcome.Err
	if outcome.Err != nil {
		sw.answering = time.Time{}
		return
	}
	sw.table = outcome.Table
	sw.answering = fabric.Earliest(sw.answering, now)
	for _, p := range sw.Ports {
		p.Unfit = outcome.Unfit[p.Number]
	}
}

// release frees the ports of a circuit that is not on the switch.
func (t *Table) release(c *Circuit, now time.Time) {
	if c.inherited && c.state == Unconfirmed && t.settings.Shared {
		c.Switch.strays[c.Circuit] = now
	} else {
		c.Switch.forget = append(c.Switch.forget, c.Circuit)
	}
	c.enter(Gone, now)
	c.Ports[0].Circuit = nil
	c.Ports[1].Circuit = nil
}

func (t *Table) reviewStrays(sw *Switch, now time.Time, listed listing) {
	for stray, since := range sw.strays {
		a := sw.Port(stray.A)
		b := sw.Port(stray.B)
		if listed[stray] != nil && a.Circuit == nil && b.Circuit == nil {
			t.Unqueue(a.Queued)
			t.Unqueue(b.Queued)
			c := newCircuit(a, b, Unconfirmed, "a former leader's order has landed")
			c.Ordered = now
			t.own(c)
			t.confirm(c, now)
		} else if sw.Reachable() && now.Sub(since) > strayTime {
			delete(sw.strays, stray)
			sw.forget = append(sw.forget, stray)
		}
	}
}

// settle applies a job's outcome to a circuit, and says whether it is still ours. The connection is nil unless the
// switch lists it.
func (t *Table) settle(c *Circuit, now time.Time, job Job, outcome Outcome, connection *driver.Connection) bool {
	var result driver.Result
	i := slices.IndexFunc(outcome.Results, func(r driver.Result) bool { return r.Circuit == c.Circuit })
	if i >= 0 {
		result = outcome.Results[i]
	}
	light, measured := outcome.Light[c.Circuit]
	if measured && c.state == Proving {
		c.Light = light
	}
	switch {
	case c.state == Ordering && outcome.StoreErr != nil:
		t.noteFailure(c, now, health.StoreFailed, outcome.StoreErr.Error())
		return false
	// If the table has it all the same, someone else had made it.
	case c.state == Ordering && result.Outcome == driver.Refused:
		t.noteFailure(c, now, health.CircuitRefused, result.Detail)
		return false
	case outcome.Err != nil:
		if c.state == Ordering || c.state == Removing {
			c.enter(Unconfirmed, now)
			c.Timed = false
		}
		return true
	case connection == nil:
		return t.settleUnlisted(c, now)
	case slices.Contains(job.Remove, c.Circuit):
		// Until the next attempt the agents may use it again.
		c.enter(Unconfirmed, now)
		c.Timed = false
		t.noteFailure(c, now, health.CircuitRefused, "it would not remove the last one "+result.Detail)
	case c.state == Ordering || c.state == Unconfirmed:
		t.confirm(c, now)
	}
	c.counter.update(connection.Bytes, now, t.settings.BusyRate)
	if connection.Half && c.Standing() {
		t.Fail(c, now, health.CircuitRefused, "only one direction is connected "+result.Detail)
	}
	return true
}

func (t *Table) settleUnlisted(c *Circuit, now time.Time) (ours bool) {
	switch c.state {
	case Ordering:
		c.enter(Unconfirmed, now)
		return true
	case Unconfirmed:
		// An order may still take effect after the switch has listed its table without it.
		landingTime := max(2*time.Second, 2*c.Switch.PollInterval)
		if min(now.Sub(c.Switch.answering), now.Sub(c.Since)) < landingTime {
			return true
		}
		if c.Timed {
			t.noteFailure(c, now, health.CircuitRefused, "it took the order, but does not list the circuit")
		}
	case Removing:
		t.tell(c, "removed", c.Dismissed)
	default:
		t.tell(c, "vanished", "the switch no longer lists it")
		t.settings.Vanished(c.Ends())
	}
	return false
}

// confirm takes a circuit that the switch has come to list.
func (t *Table) confirm(c *Circuit, now time.Time) {
	if c.state == Unconfirmed && !c.Timed {
		t.tell(c, "adopted", c.why)
	}
	c.enter(Proving, now)
	c.Unused = now
	if c.Standing() {
		for _, end := range c.parties() {
			t.out.Expect(end)
		}
	}
}
