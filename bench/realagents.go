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
	for _, cable := range l.DirectCables() {
		err = cmp.Or(err, l.Fault(b.ctx, "cut", cable.A.String()), l.Fault(b.ctx, "cut", cable.B.String()))
	}
	for _, host := range names {
		if err == nil {
			err = l.StartDaemon(b.ctx, host)
		}
	}
	b.sleep(time.Second)
	return realAgents{b, l, shape}, err
}

// agree asks one agent at a time, since answering costs them CPU time too.
func (r realAgents) agree() (time.Duration, error) {
	started := time.Now()
	err := r.lab.Mend()
	for _, host := range r.lab.HostNames() {
		if err == nil {
			err = r.await(func() error { return r.checkHost(host) })
		}
	}
	return time.Since(started), err
}

func (r realAgents) idle(duration time.Duration) error {
	r.sleep(duration)
	return r.ctx.Err()
}

func (r realAgents) check() (err error) {
	for _, host := range r.lab.HostNames() {
		err = cmp.Or(err, r.checkHost(host))
	}
	return err
}

func (r realAgents) checkHost(host string) error {
	mesh, err := r.lab.Mesh(r.ctx, host)
	if err != nil {
		return err
	}
	up := 0
	for _, path := range mesh.Paths {
		if path.State == peer.Up {
			up++
		}
	}
	return r.shape.checkView(host, len(mesh.Hosts), up)
}

func (r realAgents) usage() (sum meshUsage, err error) {
	for _, host := range r.lab.HostNames() {
		process := r.lab.Daemon(host)
		if process == nil {
			return sum, fmt.Errorf("the agent of %s has ended: %s", host, r.lab.Log(host))
		}
		sum.cpu += cpuTime(process.PID())
		sum.memory += residentBytes(process.PID())
		for _, port := range r.lab.PortsOf(host) {
			traffic, err := r.lab.Traffic(host, port.Name)
			if err != nil {
				return sum, err
			}
			sum.sent += float64(traffic.SentBytes)
		}
	}
	return sum, nil
}
