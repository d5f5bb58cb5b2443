package circuits

import (
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

const (
	// darkTime is how long a circuit goes unproven before its light is measured. maxMeasured bounds that work in a job.
	darkTime    = 500 * time.Millisecond
	maxMeasured = 4
	// forgetTime is how long a record that is to be deleted waits for an order, whose write it can share.
	forgetTime = 250 * time.Millisecond
	// maxRecords is the number that a job may add, and the number that it may delete.
	maxRecords = record.MaxChange / 2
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

// dispatch gives a switch its next job, if one is due.
func (t *Table) dispatch(sw *Switch, now time.Time) bool {
	job := Job{Switch: sw.Name, Forget: slices.Clone(sw.forget[:min(len(sw.forget), maxRecords)])}
	for _, p := range sw.Ports {
		c := p.Circuit
		switch {
		case c == nil || p != c.Ports[0]:
		case c.state == Removing:
			job.Remove = append(job.Remove, c.Circuit)
		case c.wantsLight(now) && len(job.Measure) < maxMeasured:
			job.Measure = append(job.Measure, c.Circuit)
		}
	}
	t.orderQueued(sw, &job, now)

	if len(sw.forget) == 0 {
		sw.forgot = now
	}
	// A write of its own would hold up the next order.
	forgetDue := sw.forgot.Add(forgetTime)
	if len(job.Add) == 0 && len(job.Forget) > 0 && now.Before(forgetDue) {
		job.Forget = nil
		t.out.WakeAt(forgetDue)
	}
	pollDue := sw.listed.Add(sw.PollInterval)
	if len(job.Remove)+len(job.Add) == 0 && (len(job.Forget) == 0 || sw.unstored) && now.Before(pollDue) {
		t.out.WakeAt(pollDue)
		return false
	}
	sw.job = &job
	sw.asked = now
	sw.forget = sw.forget[len(job.Forget):]
	return true
}

func (c *Circuit) wantsLight(now time.Time) bool {
	return c.state == Proving && !c.IsTrial() && now.Sub(c.Since) >= darkTime && c.Light == nil
}

// orderQueued adds the circuits whose ports are clear, and whose former records are not deleted later.
func (t *Table) orderQueued(sw *Switch, job *Job, now time.Time) {
	sw.queue = slices.DeleteFunc(sw.queue, func(c *Circuit) bool {
		taken := c.Ports[0].Circuit != nil || c.Ports[1].Circuit != nil
		if taken || len(job.Add) == maxRecords || slices.Contains(sw.forget[len(job.Forget):], c.Circuit) {
			return false
		}
		job.Add = append(job.Add, c.Circuit)
		sw.Orders++
		c.enter(Ordering, now)
		c.Ordered = now
		c.Timed = true
		c.remade = !c.IsTrial() && t.roster.Link(c.Ends()).Up > 0
		c.Ports[0].Queued = nil
		c.Ports[1].Queued = nil
		t.own(c)
		if c.Purpose == Watch {
			t.tell(c, "ordered", c.why)
		} else {
			t.tell(c, "ordered", c.Why())
		}
		return true
	})
}
