package tune

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/throughput"
)

// Job is one run of `lightpath tune`.
type Job struct {
	Goal
	Actions
	// Target, if set, is measured for what the goal lacks.
	Target *throughput.Target
	// Interface, if set, replaces the one toward the target, or that of the default route.
	Interface string
	// StateDir holds the journal.
	StateDir string
	// Tree has the sys and proc that describe the hardware.
	Tree fs.FS
}

// Check refuses a goal that no network has.
func (g Goal) Check() error {
	if g.RoundTrip < 0 || g.RoundTrip > 10*time.Second || g.Rate > 10_000*fabric.Gbit {
		return errors.New("--rtt or --rate is out of range; give a round trip of up to 10s, and a rate of up to 10tbit")
	}
	return nil
}

// Run makes a plan, and carries it out as far as the job's actions say.
func Run(ctx context.Context, job Job) (Plan, error) {
	goal := Measured{Goal: job.Goal, Basis: "as given"}
	var err error
	if job.Target != nil {
		goal, err = Measure(ctx, *job.Target, job.Goal)
		if err != nil {
			return Plan{}, err
		}
	}

	// The journal's lock comes first, so that the values read are still true when they are recorded.
	var journal *Journal
	if job.Apply || job.Persist {
		journal, err = OpenJournal(job.StateDir)
		if err != nil {
			return Plan{}, err
		}
		defer journal.Close()
	}

	host, err := ReadHost(cmp.Or(job.Interface, goal.Interface), job.Tree)
	if err != nil {
		return Plan{}, err
	}
	plan := NewPlan(goal, host)
	if journal != nil {
		err = journal.CarryOut(&plan, job.Actions)
	}
	return plan, err
}

// Has reports whether any change has a status.
func (p Plan) Has(status Status) bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Status == status })
}

// Reversal is what Revert has undone.
type Reversal struct {
	Changes []Change `json:"changes"`
	Removed string   `json:"removed_file"`
}

// Revert undoes all that the journal in a directory records.
func Revert(stateDir string) (Reversal, error) {
	journal, err := OpenJournal(stateDir)
	if err != nil {
		return Reversal{}, err
	}
	defer journal.Close()
	changes, removed, err := journal.Revert()
	return Reversal{Changes: changes, Removed: removed}, err
}
