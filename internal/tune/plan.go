package tune

import (
	"cmp"
	"errors"
	"path/filepath"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// Plan is what `lightpath tune` shows.
type Plan struct {
	Rate      fabric.Rate `json:"rate_bps"`
	Basis     string      `json:"rate_basis"`
	RoundTrip float64     `json:"rtt_s"`
	Product   fabric.Size `json:"bdp_bytes"`
	Interface string      `json:"interface"`
	// Fine says that no sysctl needed a change.
	Fine    bool     `json:"fine"`
	Changes []Change `json:"changes"`
	Advice  []Advice `json:"advice"`
	File    string   `json:"persisted_file"`
}

// NewPlan holds a host against a goal.
func NewPlan(goal Measured, host Host) Plan {
	changes := Changes(goal.Goal, host)
	return Plan{
		Rate:      goal.Rate,
		Basis:     goal.Basis,
		RoundTrip: goal.RoundTrip.Seconds(),
		Product:   goal.Product(),
		Interface: host.Interface.Name,
		Fine:      len(changes) == 0,
		Changes:   changes,
		Advice:    Advise(goal.Goal, host),
	}
}

// Actions say what to do with a plan. Dir is where to persist it, if not in /etc/sysctl.d.
type Actions struct {
	Apply, Persist bool
	Dir            string
}

// Check keeps a namespace's settings from the whole machine.
func (a Actions) Check() error {
	_, sharesHostName := kernel.GuestNamespace()
	if a.Persist && a.Dir == "" && (sharesHostName || kernel.InNamedNamespace()) {
		return errors.New("this is a network namespace, but /etc/sysctl.d applies to the whole machine; " +
			"give --sysctl-dir, or leave --persist out")
	}
	return nil
}

// CarryOut applies nothing if it could not also be persisted.
func (j *Journal) CarryOut(plan *Plan, a Actions) error {
	dir, err := filepath.Abs(cmp.Or(a.Dir, "/etc/sysctl.d"))
	if err == nil && a.Persist {
		err = j.CheckPersist(dir)
	}
	if err == nil && a.Apply {
		err = j.Apply(plan.Changes)
	}
	if err == nil && a.Persist {
		plan.File, err = j.Persist(dir, plan.Changes)
	}
	return err
}
