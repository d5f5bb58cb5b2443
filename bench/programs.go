package main

import (
	"context"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/workload"
)

func programs(b *bench) error {
	times := b.table("Seconds for 256 MiB, with the program's start", 2)
	fastPort := func(o *lab.Options) { o.Ports[0].Rate = 10 * fabric.Gbit }
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	for _, job := range workload.Jobs {
		var turns []func() error
		for _, c := range []struct {
			column  string
			options []option
		}{
			{noHelp, []option{cable, noAgents}},
			{"stripe, 1 + 1 Gb/s", []option{cable, agentArgs("--mode", "stripe")}},
			{"offload, 1 + 10 Gb/s", []option{cable, fastPort}},
		} {
			l, err := b.up(c.options...)
			if err != nil {
				return err
			}
			run, err := job.Prepare(ctx, l, 256<<20)
			if err != nil {
				return err
			}
			turns = append(turns, func() error {
				took, err := run(ctx)
				times.add(job.Name, c.column, took.Seconds())
				return err
			})
		}
		err := interleave(b.runs, turns...)
		if err != nil {
			return err
		}
		err = b.closeLabs()
		if err != nil {
			return err
		}
	}
	return nil
}
