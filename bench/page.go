package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab/browser"
	"lightpath/internal/lab/rig"
)

func page(b *bench) error {
	table := b.table("From new demand to its circuit on the page", 0)
	for row, hosts := range []int{20, 300} {
		took, err := b.timePage(hosts)
		err = errors.Join(err, b.closeLabs())
		if err != nil {
			return err
		}
		name := []string{"20 hosts", "300 hosts, 100 circuits"}[row]
		table.add(name, "ms", took...)
		b.atMost(1000, slices.Max(took), "%s: ms, at most", name)
	}
	return nil
}

func (b *bench) timePage(hosts int) (took []float64, _ error) {
	l, err := b.build(rig.Options)
	if err != nil {
		return nil, err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(b.ctx, 2*waitTimeout)
	defer cancel()
	r := rig.New(l)
	defer r.Close()
	crowd, err := r.Crowd(hosts, func(int) {})
	if err != nil {
		return nil, err
	}

	for host := 0; host < min(hosts-20, 200); host += 2 {
		crowd.Send(host, host+1, 5*fabric.Gbit)
	}
	running.Go(func() {
		for ; ctx.Err() == nil; b.sleep(200 * time.Millisecond) {
			for host := range hosts {
				crowd.Report(host)
			}
		}
	})
	address, err := l.OpenPage(ctx, &running)
	if err != nil {
		return nil, err
	}

	tab, err := browser.Open(ctx, address)
	if err != nil {
		return nil, err
	}
	defer tab.Close()
	err = tab.Await(ctx, ".figures", "hosts connected")
	if err != nil {
		return nil, err
	}

	for i := range min(10, 2*b.runs) {
		// Each round has a pair of its own, and so waits for no port.
		from := hosts - 2 - 2*i
		b.sleep(time.Duration(500+37*i) * time.Millisecond)
		started := time.Now()
		crowd.Send(from, from+1, fabric.Gbit)
		err := tab.Await(ctx, ".picture .circuit.up", rig.HostName(from)+"/eth1 and "+rig.HostName(from+1))
		if err != nil {
			return nil, err
		}
		took = append(took, milliseconds(time.Since(started)))
	}
	return took, nil
}
