package controller

import (
	"context"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// driveSwitch does one switch's jobs, so that a switch that hangs delays no other.
func (c *controller) driveSwitch(ctx context.Context, sw SwitchConfig, jobs <-chan reconcile.Job) {
	device := drivers[sw.Driver](driver.Settings{Address: string(sw.Address), Password: sw.password})
	defer device.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-jobs:
			outcome := c.doJob(ctx, device, sw.Timeout, job)
			c.calls.Post(ctx, func() { c.fabric.Finished(time.Now(), sw.Name, outcome) })
		}
	}
}

func (c *controller) doJob(ctx context.Context, device driver.Driver, timeout time.Duration, job reconcile.Job) (outcome reconcile.Outcome) {
	if outcome.StoreErr = c.store.Update(ctx, onSwitch(job.Switch, job.Forget), onSwitch(job.Switch, job.Add), time.Now()); outcome.StoreErr != nil {
		job.Add = nil
	}
	changes := len(job.Remove) + len(job.Add)
	ctx, cancel := context.WithTimeout(ctx, timeout*time.Duration(max(1, changes)))
	defer cancel()
	if changes > 0 {
		if outcome.Results, outcome.Err = device.Apply(ctx, job.Batch); outcome.Err != nil {
			return outcome
		}
	}
	// Many switches say yes to mean that they have understood, so only the table counts.
	outcome.Table, outcome.Err = device.List(ctx)
	return outcome
}

func onSwitch(name string, circuits []fabric.Circuit) []schedule.Circuit {
	var named []schedule.Circuit
	for _, circuit := range circuits {
		named = append(named, schedule.Circuit{Switch: name, Circuit: circuit})
	}
	return named
}
