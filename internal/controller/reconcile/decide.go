package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// unseenWorth keeps a circuit from being broken for a gain while it carries traffic that has no packet network
// to return to.
const unseenWorth = 1e6 * fabric.Gbit

// question is the scheduler's input, with what each of its numbers stands for.
type question struct {
	schedule.Input
	ports    []*circuits.Port
	standing []*circuits.Circuit
	// places holds each port's place among ports, by its Index.
	places []int
	// wanting marks the hosts that have demand.
	wanting []bool
}

// reset keeps the memory.
func (q *question) reset(hosts int) {
	q.Hosts = hosts
	q.Demand = q.Demand[:0]
	q.SetUps = q.SetUps[:0]
	q.Ports = q.Ports[:0]
	q.Standing = q.Standing[:0]
	q.ports = q.ports[:0]
	q.standing = q.standing[:0]
}

// decide puts to the scheduler all ports that neither a booking, a trial nor someone else has.
func (f *Fabric) decide(now time.Time) {
	for _, c := range f.table.Circuits {
		if !c.IsTrial() && !c.EndsKnown() {
			c.Dismiss("it is not known who is on its ports")
		}
	}
	f.reviewQueues(now)
	q := &f.question
	q.reset(len(f.cabling.Hosts()))
	q.Demand = f.listDemand(q.Demand, now)
	if len(q.Demand)+len(f.table.Circuits) == 0 {
		return
	}
	q.wanting = make([]bool, q.Hosts)
	for _, d := range q.Demand {
		q.wanting[d.A] = true
		q.wanting[d.B] = true
	}
	for _, sw := range f.table.Switches {
		q.SetUps = append(q.SetUps, sw.SetUp())
		if sw.Usable(now) {
			f.offerPorts(q, sw, now)
		}
	}
	decision := f.scheduler.Decide(q.Input)
	for _, i := range decision.Expired {
		f.expire(q.standing[i], now)
	}
	for _, grant := range decision.Add {
		demand := q.Demand[grant.Demand]
		why := "demand of " + demand.Rate.String()
		if grant.Overdue {
			why += ", which has waited " + fabric.FormatSeconds(demand.Waited.Seconds())
		}
		f.grant(q.ports[grant.Ports[0]], q.ports[grant.Ports[1]], why)
	}
}

func (f *Fabric) expire(c *circuits.Circuit, now time.Time) {
	c.Dismiss("idle for " + fabric.FormatSeconds(c.Idle(now).Seconds()))
	p := f.pairOf(c)
	if p.Busy > 0 {
		p.NoMoreUntil = now.Add(f.settings.MaxBackoff)
	}
}

func (f *Fabric) grant(a, b *circuits.Port, why string) {
	for _, old := range []*circuits.Circuit{a.Circuit, b.Circuit} {
		if old == nil {
			continue
		}
		reason := fmt.Sprintf("it makes way for %s and %s, with %s", a.End.Host, b.End.Host, why)
		if old.Ended {
			reason = "its transfers have ended, so " + reason
		}
		old.Dismiss(reason)
	}
	f.table.Enqueue(a, b, circuits.Traffic, why)
}

// reviewQueues drops what is no longer wanted or possible, and counts the rest toward its pairs.
func (f *Fabric) reviewQueues(now time.Time) {
	for _, sw := range f.table.Switches {
		for _, c := range sw.Queue() {
			a, b := c.Ports[0], c.Ports[1]
			if c.IsTrial() {
				if a.Foreign || b.Foreign {
					f.table.Unqueue(c)
				}
				continue
			}
			p := f.pairOf(c)
			possible := sw.Usable(now) && f.cabling.Open(a) && f.cabling.Open(b)
			if possible && (c.Booking() != nil || p.Total() > 0) {
				p.Circuits++
			} else {
				f.table.Unqueue(c)
			}
		}
	}
}

func (f *Fabric) listDemand(list []schedule.Demand, now time.Time) []schedule.Demand {
	portsOf := f.cabling.Hosts()
	for _, p := range f.demand.Hot() {
		connected := p.Circuits > 0 || (p.Served() && p.Posted == 0)
		f.settings.Policy.Observe(&p.Usage, now, p.Total(), connected)
		if !f.demand.Earns(p, p.Rate) || now.Before(p.Retry) || (connected && !p.WantsMore(now)) {
			continue
		}
		a := portsOf[p.Key[0]]
		b := portsOf[p.Key[1]]
		if min(len(a), len(b)) <= p.Circuits {
			continue
		}
		demand := p.Demand(f.cabling.HostNumber(a[0]), f.cabling.HostNumber(b[0]))
		demand.Age = p.Lasts()
		if connected {
			// A further circuit is less sure to fill than a first one.
			demand.Rate /= fabric.Rate(2 * p.Circuits)
		}
		list = append(list, demand)
	}
	slices.SortFunc(list, func(x, y schedule.Demand) int { return cmp.Or(x.A-y.A, x.B-y.B) })
	return list
}

func (f *Fabric) offerPorts(q *question, sw *circuits.Switch, now time.Time) {
	for _, p := range sw.Ports {
		q.places[p.Index] = -1
		if p.End == circuits.Nobody || p.Booked != nil {
			continue
		}
		holder := cmp.Or(p.Queued, p.Circuit)
		host := f.cabling.HostNumber(p)
		if (holder != nil && holder.IsTrial()) || (holder == nil && !q.wanting[host]) {
			continue
		}
		q.places[p.Index] = len(q.ports)
		q.ports = append(q.ports, p)
		closed := !q.wanting[host] || !f.cabling.Open(p)
		q.Ports = append(q.Ports, schedule.Port{Host: host, Switch: sw.Index, Closed: closed})
		// A circuit that stands has both ports on offer or neither, and its second port comes later.
		if holder != nil && holder.Standing() && p == holder.Ports[1] {
			q.standing = append(q.standing, holder)
			q.Standing = append(q.Standing, f.weigh(holder, now))
		}
	}
}

func (f *Fabric) weigh(c *circuits.Circuit, now time.Time) schedule.Standing {
	places := [2]int{f.question.places[c.Ports[0].Index], f.question.places[c.Ports[1].Index]}
	if c.Purpose == circuits.Watch && c.State() != circuits.Queued {
		return schedule.Standing{Ports: places, Ended: true}
	}
	p := f.pairOf(c)
	standing := schedule.Standing{
		Ports: places,
		Rate:  max(c.Rate, p.Worth()/fabric.Rate(max(1, p.Circuits))),
		Pause: p.Pause,
		Age:   circuits.Elapsed(c.Proven, now),
		Idle:  c.Idle(now),
	}
	if c.Unseen >= f.settings.Policy.BusyRate() {
		standing.Rate = unseenWorth
	} else {
		standing.Ended = c.State() == circuits.Up && c.Ended
	}
	return standing
}
