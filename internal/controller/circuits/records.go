package circuits

import (
	"slices"
	"time"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// Inherit takes the circuits that earlier runs recorded to be ours, if the switches still have them.
// Those on switches or ports that are not in the config are left alone.
func (t *Table) Inherit(now time.Time, stored []record.Circuit) {
	slices.SortStableFunc(stored, func(x, y record.Circuit) int { return y.Ordered.Compare(x.Ordered) })
	for _, r := range stored {
		a := t.Port(r.Switch, r.Ports[0])
		b := t.Port(r.Switch, r.Ports[1])
		if a == nil || b == nil || a == b {
			continue
		}
		c := newCircuit(a, b, Unconfirmed, "an earlier run of the controller made it")
		c.Ordered = r.Ordered
		c.inherited = true
		if a.Circuit == nil && b.Circuit == nil {
			t.own(c)
		} else {
			// A later record has one of its ports.
			c.Switch.strays[c.Circuit] = now
		}
	}
}

// Records is what must be stored before the job's batch is applied.
func (j Job) Records(now time.Time) record.Change {
	return record.Change{Drop: recordsOf(j.Switch, j.Forget, time.Time{}), Put: recordsOf(j.Switch, j.Add, now)}
}

func recordsOf(onSwitch string, circuits []fabric.Circuit, ordered time.Time) (records []record.Record) {
	for _, c := range circuits {
		records = append(records, record.Circuit{Switch: onSwitch, Ports: [2]int{c.A, c.B}, Ordered: ordered.UTC()})
	}
	return records
}

// Leftovers lists the records of circuits that have gone.
func (t *Table) Leftovers() (records []record.Record) {
	for _, sw := range t.Switches {
		records = append(records, recordsOf(sw.Name, sw.forget, time.Time{})...)
	}
	return records
}

// UnsavedSetUps lists the set-up times that are well off those that are stored.
func (t *Table) UnsavedSetUps() (records []record.Record) {
	for _, sw := range t.Switches {
		if (sw.SetUp() - sw.savedSetUp).Abs() > max(sw.savedSetUp/4, 50*time.Millisecond) {
			records = append(records, record.Switch{Name: sw.Name, SetUp: sw.SetUp().Seconds()})
		}
	}
	return records
}

// PutSetUp takes one that has been stored.
func (t *Table) PutSetUp(stored record.Switch) {
	sw := t.Switch(stored.Name)
	if sw == nil {
		return
	}
	sw.savedSetUp = fabric.Seconds(stored.SetUp)
	if sw.setUps == nil {
		sw.NoteSetUp(sw.savedSetUp)
	}
}
