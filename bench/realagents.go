package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/lab"
)

// realAgents run in a lab.
type realAgents struct {
	*bench
	lab   *lab.Lab
	shape chordedRing
	// answering is the CPU time that they have spent on our questions.
	answering time.Duration
}

// startRealAgents starts them with their cables cut, so that starting one after another is no part of agreeing.
func (b *bench) startRealAgents(shape chordedRing) (agents, error) {
	names := lab.Options{Hosts: shape.hosts}.HostNames()
	var cables []string
	for _, cable := range shape.cables {
		cables = append(cables, names[cable[0]]+"-"+names[cable[1]])
	}
	l, err := b.build(wired(lab.Wiring(strings.Join(cables, ",")), shape.hosts), noAgents)
	if err != nil {
		return nil, err
	}
	err = l.SetCarriers(false)
	for _, host := range names {
		if err == nil {
			err = l.StartDaemon(b.ctx, host)
		}
	}
	b.sleep(time.Second)
	return &realAgents{bench: b, lab: l, shape: shape}, err
}

// agree asks one agent at a time, to leave the cores to the others.
func (r *realAgents) agree() (time.Duration, error) {
	started := time.Now()
	err := r.lab.SetCarriers(true)
	for _, host := range r.lab.HostNames() {
		if err == nil {
			err = r.await(func() error { return r.checkHost(host) })
		}
	}
	return time.Since(started), err
}

func (r *realAgents) idle(duration time.Duration) error {
	r.sleep(duration)
	return r.ctx.Err()
}

func (r *realAgents) check() (err error) {
	for _, host := range r.lab.HostNames() {
		err = cmp.Or(err, r.checkHost(host))
	}
	return err
}

func (r *realAgents) checkHost(host string) error {
	pid, err := r.pid(host)
	if err != nil {
		return err
	}
	before := cpuTime(pid)
	mesh, err := r.lab.Mesh(r.ctx, host)
	if err != nil {
		return err
	}
	r.answering += cpuTime(pid) - before
	up := 0
	for _, path := range mesh.Paths {
		if path.State == peer.Up {
			up++
		}
	}
	return r.shape.checkView(host, len(mesh.Hosts), up)
}

func (r *realAgents) usage() (sum meshUsage, err error) {
	for _, host := range r.lab.HostNames() {
		pid, err := r.pid(host)
		if err != nil {
			return sum, err
		}
		sum.cpu += cpuTime(pid)
		sum.memory += residentBytes(pid)
		for _, port := range r.lab.PortsOf(host) {
			traffic, err := r.lab.Traffic(host, port.Name)
			if err != nil {
				return sum, err
			}
			sum.sent += float64(traffic.SentBytes)
		}
	}
	sum.cpu -= r.answering
	return sum, nil
}

func (r *realAgents) pid(host string) (int, error) {
	process := r.lab.Daemon(host)
	if process == nil {
		return 0, fmt.Errorf("the agent of %s has ended: %s", host, r.lab.Log(host))
	}
	return process.PID(), nil
}
