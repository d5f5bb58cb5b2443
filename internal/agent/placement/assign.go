package placement

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/reach"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// assign gives every elephant its state and its links, and returns what to tell the peers.
func (t *Table) assign(now time.Time) (map[fabric.PathID]wire.Claim, map[mesh.Way]wire.Use) {
	reasons := make([]Reason, len(t.ordered))
	for i, e := range t.ordered {
		reasons[i] = t.findRoutes(e)
	}
	demands := t.estimateBaselines(now)

	b := &balancer{loads: map[loadKey]*load{}}
	for i, e := range t.ordered {
		e.Unstriped = ""
		e.comparison = nil
		if len(e.routes) == 0 {
			t.stay(b, e, e.refusal.without(now, reasons[i]))
			continue
		}
		verdict := t.reach(now, e.Flow)
		switch verdict {
		case reach.Checking:
			e.State = Checking
			t.offer(now, b, e)
		case reach.Confirmed:
			e.State = Placed
			t.offer(now, b, e)
		default:
			e.refusal.note(now, Reason(verdict))
			t.stay(b, e, Reason(verdict))
		}
	}
	b.balance(now)
	for _, s := range b.seats {
		if s.seated {
			t.move(now, b, s.Elephant, []fabric.Link{s.on.Link})
			continue
		}
		if s.Moved() {
			s.evict(now)
		}
		t.stay(b, s.Elephant, PortFull)
	}
	uses := t.uses(b)
	return t.claims(uses, demands), uses
}

// offer lets a flow that has routes follow its peer's present plan.
func (t *Table) offer(now time.Time, b *balancer, e *Elephant) {
	options := t.options(b, e)
	stripes := t.stripes(now, e, options)
	plan := t.compare(now, b, e, stripes)
	switch {
	case plan.only == nil && !plan.unstriped && len(stripes) > 1:
		t.stripe(now, b, e, stripes)
		return
	case plan.only != nil && len(stripes) > 1:
		options = slices.DeleteFunc(stripes, func(o option) bool { return o.Path != plan.only.Path })
	case plan.only != nil:
		e.refusal.note(now, plan.reason)
		t.stay(b, e, plan.reason)
		return
	}
	forced := t.always(e) || plan.only != nil
	if !forced && now.Before(e.restUntil) {
		options = slices.DeleteFunc(options, func(o option) bool { return !o.isPrimary() })
	}
	b.seats = append(b.seats, &seat{Elephant: e, options: options, forced: forced})
}

func (t *Table) stay(b *balancer, e *Elephant, reason Reason) {
	primary := t.primaryOption(b, e)
	primary.carry(e, 0, 1)
	if e.State != Retiring {
		e.State = Staying
	}
	e.Links = []fabric.Link{primary.Link}
	e.Wanted = nil
	e.Reason = reason
}

func (t *Table) move(now time.Time, b *balancer, e *Elephant, links []fabric.Link) {
	if !slices.Equal(links, e.Wanted) {
		e.placed = now
	}
	e.Links = links
	e.Wanted = links
	e.refusal.clear()
	switch {
	case !e.Moved():
		e.Reason = Balanced
		e.refusal.note(now, Balanced)
	case e.State == Checking:
		e.Reason = Unconfirmed
	case t.settings.Observe:
		e.Reason = WouldMove
	case len(links) > 1:
		e.Reason = Striped
	case t.always(e):
		e.Reason = MovedByRule
	default:
		e.Reason = Moved
	}
	if e.State == Checking || t.settings.Observe {
		e.Links = []fabric.Link{t.primaryOption(b, e).Link}
	}
}

func (t *Table) primaryOption(b *balancer, e *Elephant) option {
	uplink := t.view.Uplinks[e.Header.Interface]
	far := e.Peer.Primary
	capacity := fabric.Rate(float64(t.Speed(uplink.Capacity)) * float64(1-t.settings.Headroom))
	speed := min(fabric.Slower(t.Speed(uplink.Speed), far.Speed), capacity)
	// The direction tells the two ends apart when the far one is not in the mesh, and has no name.
	nearKey := loadKey{way: mesh.Way{Outbound: true}, uplink: e.Header.Interface}
	farWay := mesh.Way{HostPort: fabric.HostPort{Host: e.Peer.Name, Port: far.Name}}
	farKey := loadKey{way: farWay, uplink: e.Header.Interface}
	return option{
		Link:  fabric.Link{Path: fabric.OnPrimary, Interface: e.Header.Interface, Speed: speed},
		delay: e.RoundTrip,
		ends: []*load{
			b.loadOf(nearKey, mesh.End{Speed: capacity}),
			b.loadOf(farKey, mesh.End{Speed: cmp.Or(far.Capacity, far.Speed, capacity)}),
		},
	}
}

func (t *Table) routeOption(b *balancer, e *Elephant, route mesh.Route) option {
	o := option{
		Link:  fabric.Link{Path: route.ID, Interface: route.Port, Speed: t.Speed(route.Speed)},
		delay: route.Delay,
		ends:  make([]*load, len(route.Ends)),
		peer:  route.Peer,
	}
	for i, end := range route.Ends {
		end.Speed = cmp.Or(end.Speed, o.Speed)
		key := loadKey{way: end.Way}
		// With ARP flux a flow arrives by that port anyway, and is itself the other traffic there.
		if end.MAC == e.Header.Dst {
			key.uplink = e.Header.Interface
			end.Others.Taken = 0
			end.Others.Floor = 0
		}
		o.ends[i] = b.loadOf(key, end)
	}
	return o
}

// options lists a flow's links, the best first: the fastest, then the shortest, and a path before the primary.
func (t *Table) options(b *balancer, e *Elephant) []option {
	options := make([]option, 0, len(e.routes)+1)
	for _, route := range e.routes {
		options = append(options, t.routeOption(b, e, route))
	}
	// A rule that says always means a port.
	if t.settings.Mode != Offload && !t.always(e) {
		options = append(options, t.primaryOption(b, e))
	}
	slices.SortStableFunc(options, func(a, b option) int {
		if a.Speed == b.Speed && (a.longerThan(b) || b.longerThan(a)) {
			return cmp.Compare(a.delay, b.delay)
		}
		return cmp.Or(cmp.Compare(b.Speed, a.Speed), cmp.Compare(a.relays(), b.relays()))
	})
	return options
}

func (t *Table) uses(b *balancer) map[mesh.Way]wire.Use {
	uses := map[mesh.Way]wire.Use{}
	for key, load := range b.loads {
		if key.uplink == 0 && load.flows > 0 && !t.settings.Observe {
			uses[key.way] = wire.Use{Flows: load.greedy, Reserved: load.reserved}
		}
	}
	return uses
}

// claims tells each peer what is sent to it, so that it can share out its uplinks and its ports.
func (t *Table) claims(uses map[mesh.Way]wire.Use, demands map[wire.Instance]mesh.Demand) map[fabric.PathID]wire.Claim {
	claims := map[fabric.PathID]wire.Claim{}
	for peer, demand := range demands {
		for _, route := range t.view.routesTo[peer] {
			claims[route.ID] = wire.Claim{Flows: demand.Flows, Demand: demand.Rate, Port: uses[route.Far().Way]}
		}
	}
	return claims
}
