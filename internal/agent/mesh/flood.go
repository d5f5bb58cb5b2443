package mesh

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Records spread from neighbour to neighbour. Each neighbour has one update on the way at a time, which is sent
// until it has a receipt. So news travels at once in a quiet mesh, and in full frames in a busy one.

const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// At refreshInterval each neighbour is asked again what it has, in case it has dropped a host that we kept.
	refreshInterval = time.Minute
)

// neighbour is a host that answers on some path.
type neighbour struct {
	instance wire.Instance
	// has is the version of each record that it is known to have.
	has map[wire.Instance]uint64
	// queue lists the records that it may lack. For those that are true in queued, has is in doubt.
	queue  []wire.Instance
	queued map[wire.Instance]bool

	// The update on the way has serial, and is about the hosts in asked. Those before it went unanswered.
	serial     uint64
	asked      []wire.Instance
	sent       time.Time
	unanswered int
	// heard is the serial of its own latest update.
	heard uint64
}

func (n *neighbour) enqueue(host wire.Instance, doubt bool) {
	doubted, queued := n.queued[host]
	if !queued {
		n.queue = append(n.queue, host)
	}
	n.queued[host] = doubt || doubted
}

func (t *Table) neighbour(instance wire.Instance) *neighbour {
	i := slices.IndexFunc(t.neighbours, func(n *neighbour) bool { return n.instance == instance })
	if i < 0 {
		return nil
	}
	return t.neighbours[i]
}

func (t *Table) setNeighbours(instances []wire.Instance) {
	gone := func(n *neighbour) bool { return !slices.Contains(instances, n.instance) }
	t.neighbours = slices.DeleteFunc(t.neighbours, gone)
	for _, instance := range instances {
		if t.neighbour(instance) != nil {
			continue
		}
		n := &neighbour{instance: instance, has: map[wire.Instance]uint64{}, queued: map[wire.Instance]bool{}}
		for _, r := range t.ordered {
			n.enqueue(r.Instance, true)
		}
		t.neighbours = append(t.neighbours, n)
	}
}

func (t *Table) spread(r *record, doubt bool) {
	for _, n := range t.neighbours {
		n.enqueue(r.Instance, doubt)
	}
}

func (t *Table) flood(now time.Time) {
	if now.Sub(t.refreshed) >= refreshInterval {
		t.refreshed = now
		for _, r := range t.ordered {
			t.spread(r, true)
		}
	}
	for _, n := range t.neighbours {
		if len(n.asked) > 0 && !now.Before(n.retryAt()) {
			for _, host := range n.asked {
				n.enqueue(host, true)
			}
			n.asked = nil
		}
		if len(n.asked) == 0 && len(n.queue) > 0 {
			t.sendUpdate(now, n)
		}
		if len(n.asked) > 0 {
			t.wakeAt(n.retryAt())
		}
	}
}

func (n *neighbour) retryAt() time.Time {
	return n.sent.Add(fabric.Backoff(n.unanswered, firstRetry, lastRetry))
}

func (t *Table) sendUpdate(now time.Time, n *neighbour) {
	update := wire.Update{From: t.self.Instance, To: n.instance}
	for room := wire.UpdateRoom; len(n.queue) > 0 && room >= wire.DeltaSize; n.queue = n.queue[1:] {
		host := n.queue[0]
		if t.owes(n, t.records[host]) {
			var delta wire.Delta
			delta, room = t.records[host].delta(n.has[host], room)
			if delta.Through == delta.After && delta.Through < delta.Latest {
				break // Its next change needs a frame of its own.
			}
			update.Deltas = append(update.Deltas, delta)
			n.asked = append(n.asked, host)
		}
		delete(n.queued, host)
	}
	if len(update.Deltas) == 0 {
		return
	}
	t.serial++
	update.Serial = t.serial
	n.serial = t.serial
	n.sent = now
	n.unanswered++
	t.out.Updates = append(t.out.Updates, update)
}

// owes reports whether a record is to go to a neighbour. One of a host that is out of reach never is, and so dies out.
func (t *Table) owes(n *neighbour, r *record) bool {
	if r == nil || r.Silent || r.version < r.base || r.Instance == n.instance {
		return false
	}
	// A host tells its own neighbours. On a second switch, all would otherwise tell all of all.
	toldByOwner := r != t.self &&
		slices.ContainsFunc(r.links, func(link *wire.Link) bool { return link.Peer == n.instance && link.Objection == "" })
	return !toldByOwner && (n.queued[r.Instance] || n.has[r.Instance] < r.version)
}

// Updated takes an update whose signature has been checked.
func (t *Table) Updated(now time.Time, update wire.Update) {
	n := t.neighbour(update.From)
	if update.To != t.self.Instance || n == nil || update.Serial <= n.heard {
		return
	}
	n.heard = update.Serial
	receipt := wire.Receipt{From: t.self.Instance, To: update.From, Serial: update.Serial}
	for _, delta := range update.Deltas {
		version := delta.Latest
		r := t.copyOf(now, delta.Host)
		if r != nil {
			n.has[delta.Host] = max(n.has[delta.Host], delta.Latest)
			version = t.merge(r, delta)
		}
		receipt.Versions = append(receipt.Versions, version)
	}
	t.out.Receipts = append(t.out.Receipts, receipt)
}

// copyOf finds or begins the copy of another host's record, if there is room for it.
func (t *Table) copyOf(now time.Time, host wire.Instance) *record {
	switch {
	case host == t.self.Instance:
		return nil
	case t.records[host] == nil && len(t.records) >= fabric.MaxHosts:
		t.overflowed = now
		return nil
	case t.records[host] == nil:
		t.records[host] = &record{Host: Host{Instance: host, Silent: true}, lost: now}
		t.ordered = append(t.ordered, t.records[host])
	}
	return t.records[host]
}

// Receipted takes a receipt whose signature has been checked.
func (t *Table) Receipted(receipt wire.Receipt) {
	n := t.neighbour(receipt.From)
	if receipt.To != t.self.Instance || n == nil || receipt.Serial != n.serial || len(receipt.Versions) != len(n.asked) {
		return
	}
	for i, host := range n.asked {
		if t.records[host] == nil {
			continue
		}
		n.has[host] = receipt.Versions[i]
		n.enqueue(host, false)
	}
	n.asked = nil
	n.unanswered = 0
}
