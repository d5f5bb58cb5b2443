package controller

import (
	"context"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
)

// driveSwitch does one switch's jobs, so that a switch that hangs delays no other.
func (l *leader) driveSwitch(ctx context.Context, sw SwitchConfig, jobs <-chan circuits.Job) {
	device := sw.Open(tracer(l.config.Trace, sw.Name))
	defer device.Close()
	device.MayWrite = l.store.Confirm
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-jobs:
			outcome := l.doJob(ctx, device, job)
			outcome.Unfit = device.Unfit()
			l.calls.Post(ctx, func() {
				l.fabric.Finished(time.Now(), sw.Name, outcome)
				l.due = true
			})
		}
	}
}

func (l *leader) doJob(ctx context.Context, device *driver.Switch, job circuits.Job) (outcome circuits.Outcome) {
	outcome.StoreErr = l.store.Write(ctx, job.Records(time.Now()))
	if outcome.StoreErr != nil {
		job.Add = nil
	}
	if len(job.Remove)+len(job.Add) > 0 {
		outcome.Results, outcome.Table, outcome.Err = device.Apply(ctx, job.Batch)
		return outcome
	}
	outcome.Table, outcome.Err = device.List(ctx)
	if outcome.Err == nil {
		outcome.Light = measure(ctx, device, job.Measure)
	}
	return outcome
}

// measure gives up at the first error, which only costs a hint.
func measure(ctx context.Context, device *driver.Switch, dark []fabric.Circuit) map[fabric.Circuit][]driver.Light {
	measured := map[fabric.Circuit][]driver.Light{}
	for _, circuit := range dark {
		light, err := device.Light(ctx, circuit)
		if err != nil {
			break
		}
		measured[circuit] = light
	}
	return measured
}
