package main

import (
	"context"
	"fmt"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/workload"
)

func witnesses(b *bench) error {
	times := b.table("Seconds for 128 MiB, at 100 Mb/s + 1 Gb/s", 2)
	for _, job := range []workload.Job{workload.RsyncTree, workload.HTTPObjects} {
		if !b.only.MatchString(job.Name) {
			continue
		}
		err := b.witness(times, job, 128<<20, 100*fabric.Mbit)
		if err != nil {
			return err
		}
	}
	return nil
}

// nfs has slow links, since the emulated processor could fill no others.
func nfs(b *bench) error {
	return b.underStockKernel("nfs", nil, func() error {
		return b.witness(b.table("Seconds for 32 MiB, at 10 + 100 Mb/s", 2), workload.NFS, 32<<20, 10*fabric.Mbit)
	})
}

// witness times a program with a port that is ten times as fast as the primary.
// Each run has new labs, so that no agent remembers the last one.
func (b *bench) witness(times *Table, job workload.Job, size int, primary fabric.Rate) error {
	turn := func(contender string) func() error {
		return func() error {
			c := linkCase{mode: "offload", primary: lab.Link{Rate: primary}, port: lab.Link{Rate: 10 * primary}}
			took, err := b.runOnce(contender, c, job, size)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", job.Name, contender, err)
			}
			times.add(job.Name, contender, took.Seconds())
			return b.closeLabs()
		}
	}
	err := interleave(b.runs, turn(noHelp), turn(staticRoute), turn(ours))
	if err != nil {
		return err
	}
	ratio := times.median(job.Name, staticRoute) / times.median(job.Name, ours)
	b.atLeast(0.9, ratio, "%s: speed against the static route", job.Name)
	return nil
}

func (b *bench) runOnce(contender string, c linkCase, job workload.Job, size int) (time.Duration, error) {
	l, err := b.contender(contender, c)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	run, err := job.Prepare(ctx, l, size)
	if err != nil {
		return 0, err
	}
	return run(ctx)
}
