package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// unseenWorth keeps a circuit from being broken for a gain while it carries traffic that has no packet network to return to.
const unseenWorth = 1e6 * fabric.Gbit

// question is the scheduler's input, with what each of its numbers stands for.
type question struct {
	schedule.Input
	ports    []*port
	standing []*circuit
	// wanting marks the hosts that have demand.
	wanting []bool
}

// decide puts to the scheduler all ports that neither a booking, a trial nor someone else has.
func (f *Fabric) decide(now time.Time) {
	for _, c := range f.circuits {
		if ends := c.ends(); !c.trial && (ends[0] == nobody || ends[1] == nobody) {
			c.dismiss("it is not known who is on its ports")
		}
	}
	f.reviewQueues(now)
	q := &f.question
	q.Hosts, q.Demand = len(f.cabling.byHost), f.listDemand(q.Demand[:0], now)
	q.SetUps, q.Ports, q.Standing, q.ports, q.standing = q.SetUps[:0], q.Ports[:0], q.Standing[:0], q.ports[:0], q.standing[:0]
	if len(q.Demand)+len(f.circuits) == 0 {
		return
	}
	q.wanting = make([]bool, q.Hosts)
	for _, d := range q.Demand {
		q.wanting[d.A], q.wanting[d.B] = true, true
	}
	for i, sw := range f.switches {
		q.SetUps = append(q.SetUps, sw.setUp())
		if sw.usable(now) {
			f.offerPorts(q, sw, i, now)
		}
	}
	decision := f.scheduler.Decide(q.Input)
	for _, i := range decision.Expired {
		c := q.standing[i]
		if c.dismiss("idle for " + fabric.FormatSeconds(c.idle(now).Seconds())); f.pair(c.pair()).busy > 0 {
			f.pair(c.pair()).noMoreUntil = now.Add(f.settings.MaxBackoff)
		}
	}
	for _, grant := range decision.Add {
		a, b, demand := q.ports[grant.Ports[0]], q.ports[grant.Ports[1]], q.Demand[grant.Demand]
		why := "demand of " + demand.Rate.String()
		if grant.Overdue {
			why += ", which has waited " + fabric.FormatSeconds(demand.Waited.Seconds())
		}
		for _, old := range []*circuit{a.circuit, b.circuit} {
			if old == nil {
				continue
			}
			reason := fmt.Sprintf("it makes way for %s and %s, with %s", a.end.Host, b.end.Host, why)
			if old.ended {
				reason = "its transfers have ended, so " + reason
			}
			old.dismiss(reason)
		}
		f.enqueue(a, b, why)
	}
}

// reviewQueues drops what is no longer wanted or possible, and counts the rest toward its pairs.
func (f *Fabric) reviewQueues(now time.Time) {
	for _, sw := range f.switches {
		for _, c := range slices.Clone(sw.queue) {
			if c.trial {
				if c.ports[0].foreign || c.ports[1].foreign {
					f.unqueue(c)
				}
				continue
			}
			p := f.pair(c.pair())
			if !sw.usable(now) || !f.open(c.ports[0]) || !f.open(c.ports[1]) || (c.booking() == nil && p.seen()+p.posted == 0) {
				f.unqueue(c)
			} else {
				p.circuits++
			}
		}
	}
}

// open says that a port may get a new circuit.
func (f *Fabric) open(p *port) bool {
	return p.end != nobody && !p.foreign && !f.underInquiry(p) && (p.NoAgent || p.booked != nil || f.hosts.canUse(p.end))
}

func (f *Fabric) listDemand(list []schedule.Demand, now time.Time) []schedule.Demand {
	policy := f.settings.Policy
	for _, p := range f.hot {
		connected := p.circuits > 0 || (p.served > 0 && p.posted == 0)
		policy.Observe(&p.Usage, now, p.seen()+p.posted, connected)
		if !f.earns(p, p.Rate) || now.Before(p.retry) || (connected && !p.wantsMore(now)) {
			continue
		}
		a, b := f.cabling.byHost[p.key[0]], f.cabling.byHost[p.key[1]]
		if min(len(a), len(b)) <= p.circuits {
			continue
		}
		demand := p.Demand(a[0].host, b[0].host)
		// A further circuit is less sure to fill than a first one.
		if demand.Age = p.lasts(); connected {
			demand.Rate /= fabric.Rate(2 * p.circuits)
		}
		list = append(list, demand)
	}
	slices.SortFunc(list, func(x, y schedule.Demand) int { return cmp.Or(x.A-y.A, x.B-y.B) })
	return list
}

// wantsMore says that a pair has filled its circuits, and has streams for another.
func (p *pair) wantsMore(now time.Time) bool {
	heavier := 0
	if p.reported[1] > p.reported[0] {
		heavier = 1
	}
	return p.circuits > 0 && p.full == p.circuits && p.streams[heavier] > p.circuits && !now.Before(p.noMoreUntil)
}

func (f *Fabric) offerPorts(q *question, sw *switchState, number int, now time.Time) {
	for _, p := range sw.ports {
		holder := cmp.Or(p.queued, p.circuit)
		if p.place = -1; p.end == nobody || p.booked != nil || (holder != nil && holder.trial) || (holder == nil && !q.wanting[p.host]) {
			continue
		}
		p.place, q.ports, q.Ports = len(q.ports), append(q.ports, p), append(q.Ports, schedule.Port{Host: p.host, Switch: number, Closed: !q.wanting[p.host] || !f.open(p)})
		// A circuit that stands has both ports on offer or neither, and its second port comes later.
		if holder != nil && holder.standing() && p == holder.ports[1] {
			q.standing, q.Standing = append(q.standing, holder), append(q.Standing, f.weigh(holder, now))
		}
	}
}

func (f *Fabric) weigh(c *circuit, now time.Time) schedule.Standing {
	if c.watch && c.state != Queued {
		return schedule.Standing{Ports: [2]int{c.ports[0].place, c.ports[1].place}, Ended: true}
	}
	p := f.pairOf(c)
	standing := schedule.Standing{
		Ports: [2]int{c.ports[0].place, c.ports[1].place}, Rate: max(c.rate, p.Worth()/fabric.Rate(max(1, p.circuits))),
		Pause: p.Pause, Age: elapsed(c.proven, now), Idle: c.idle(now),
	}
	if c.unseen >= f.settings.Policy.BusyRate() {
		standing.Rate = unseenWorth
	} else {
		standing.Ended = c.state == Up && c.ended
	}
	return standing
}
