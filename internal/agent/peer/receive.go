package peer

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Receive takes a frame whose signature has been checked.
func (t *Table) Receive(now time.Time, portName string, frame wire.Frame) {
	port := t.port(portName)
	switch {
	case port == nil || (frame.Dst != port.MAC && frame.Dst != fabric.Broadcast):
	case frame.Greeting != nil && frame.Greeting.From != t.config.Instance:
		t.receiveGreeting(now, port, frame)
	case frame.Probe != nil && frame.Probe.To == t.config.Instance:
		p := t.find(port, frame.Src, frame.Probe.From)
		if p != nil {
			t.receiveProbe(now, p, frame)
		}
	}
}

func (t *Table) find(port *port, mac fabric.MAC, peer wire.Instance) *path {
	for _, p := range t.paths {
		if p.port == port && p.sender() == mac && p.greeting.From == peer {
			return p
		}
	}
	return nil
}

func (t *Table) receiveGreeting(now time.Time, port *port, frame wire.Frame) {
	greeting := *frame.Greeting
	p := t.find(port, frame.Src, greeting.From)
	if p == nil && !frame.Relayed {
		p = t.add(now, port, frame.Src)
	}
	if p == nil {
		return
	}
	if greeting.Revision > p.greeting.Revision {
		p.greeting = greeting
		t.out.Changed = t.out.Changed || p.proven()
	}
}

// add makes a candidate, unless there is no room for one.
func (t *Table) add(now time.Time, port *port, mac fabric.MAC) *path {
	id, free := t.freeID()
	if !free {
		return nil
	}
	p := &path{id: id, port: port, mac: mac, sequence: t.probesSent, created: now, probeNow: true}
	p.first = t.config.Counters(id)
	p.counters = p.first
	p.lossCounters.settledSent = p.first.SentPackets
	t.paths = append(t.paths, p)
	return p
}

// freeID goes round all numbers before it reuses one, since flows in the kernel may still name an old path.
// When none is free, the oldest candidate makes room.
func (t *Table) freeID() (fabric.PathID, bool) {
	if len(t.paths) >= fabric.MaxPaths-1 {
		i := slices.IndexFunc(t.paths, func(p *path) bool { return !p.proven() })
		if i < 0 {
			return 0, false
		}
		t.paths = slices.Delete(t.paths, i, i+1)
	}
	var taken [fabric.MaxPaths]bool
	for _, p := range t.paths {
		taken[p.id] = true
	}
	for {
		t.lastID = t.lastID%(fabric.MaxPaths-1) + 1
		if !taken[t.lastID] {
			return t.lastID, true
		}
	}
}

func (t *Table) receiveProbe(now time.Time, p *path, frame wire.Frame) {
	probe := *frame.Probe
	if p.replays.admit(probe.Sequence) && probe.Nonce != 0 {
		p.echoes = append(p.echoes, echo{probe.Nonce, min(frame.PadTo, p.port.MTU)})
		// A peer that was given up on is back, or has noticed a new circuit first.
		p.probeNow = p.probeNow || (!p.answering() && now.Sub(p.probed) >= loadedInterval)
	}
	if probe.Sequence > p.remote.Sequence {
		t.out.LoadChanged = t.out.LoadChanged || probe.Load != p.remote.Load
		p.remote = probe
	}
	asked, ok := p.prober.answer(now, probe.Echo)
	if !ok {
		return
	}
	// The echo shows that the agent is there now. Its greeting counts only if it is the current one.
	if !p.proven() && p.greeting.Revision >= p.remote.Revision {
		t.prove(p, now)
	}
	if p.proven() {
		t.noteAnswer(p, now, asked, probe.ReceivedPackets)
	}
}

// prove makes a candidate a peer, in place of its former self: the agent before a restart,
// or the port before a new address.
func (t *Table) prove(p *path, now time.Time) {
	var restarted wire.Instance
	for _, other := range t.paths {
		if other.proven() && other.port == p.port && other.sender() == p.sender() {
			restarted = other.greeting.From
		}
	}
	t.forget(func(other *path) bool {
		sameEnds := other.port == p.port && other.greeting.From == p.greeting.From && other.greeting.Port == p.greeting.Port
		return other.proven() && (other.greeting.From == restarted || (sameEnds && other.route == p.route))
	})
	key := recordKey{p.port.Name, fabric.HostPort{Host: p.greeting.Name, Port: p.greeting.Port}, p.route.Label}
	if t.records[key] == nil {
		t.records[key] = &record{used: now}
	}
	p.record = t.records[key]
	p.record.streak = 0
	t.out.Changed = true
}

// replayWindow admits each sequence number once, and tolerates some reordering.
type replayWindow struct{ newest, seen uint64 }

func (w *replayWindow) admit(sequence uint64) bool {
	if sequence > w.newest {
		w.seen <<= sequence - w.newest
		w.newest = sequence
	}
	bit := uint64(1) << (w.newest - sequence)
	fresh := bit != 0 && w.seen&bit == 0
	w.seen |= bit
	return fresh
}
