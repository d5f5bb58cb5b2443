package mesh

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Traffic is what a port carries that is none of Lightpath's.
type Traffic struct{ Sent, Received fabric.Rate }

// Reservation is the use of one of this host's ports: by itself, a sender to it, or a host that it relays for.
type Reservation struct {
	Port     string
	Outbound bool
	Host     wire.Instance
	wire.Use
}

// Ports shares this host's ports out among all who use them. The first to reserve a part of one keeps it.
type Ports struct {
	other map[string]Traffic
	// ranked lists the users of each port, the earliest first.
	ranked map[Way][]user
}

type user struct {
	Reservation
	since time.Time
}

// Set replaces the reservations, and the other traffic by port.
func (p *Ports) Set(now time.Time, reservations []Reservation, other map[string]Traffic) {
	ranked := map[Way][]user{}
	for _, r := range reservations {
		if r.Reserved == 0 {
			continue
		}
		way := Way{fabric.HostPort{Port: r.Port}, r.Outbound}
		sameHost := func(u user) bool { return u.Host == r.Host }
		// Each of a host's routes through a port states its whole use of that.
		i := slices.IndexFunc(ranked[way], sameHost)
		if i >= 0 {
			ranked[way][i].Flows = max(ranked[way][i].Flows, r.Flows)
			ranked[way][i].Reserved = max(ranked[way][i].Reserved, r.Reserved)
			continue
		}
		since := now
		i = slices.IndexFunc(p.ranked[way], sameHost)
		if i >= 0 {
			since = p.ranked[way][i].since
		}
		ranked[way] = append(ranked[way], user{r, since})
	}
	for _, users := range ranked {
		slices.SortFunc(users, func(a, b user) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.Host, b.Host)) })
	}
	p.ranked = ranked
	p.other = other
}

// Others is what a host must leave to all else on one of the ports.
func (p *Ports) Others(port string, outbound bool, host wire.Instance) wire.Others {
	others := wire.Others{Taken: p.other[port].Received}
	if outbound {
		others.Taken = p.other[port].Sent
	}
	others.Floor = others.Taken
	senior := true
	for _, u := range p.ranked[Way{fabric.HostPort{Port: port}, outbound}] {
		if u.Host == host {
			senior = false
			continue
		}
		others.Flows += u.Flows
		// Were each to yield to all others, hosts that come at once would all leave again.
		if senior {
			others.Taken += u.Reserved
			others.Floor = max(others.Floor, u.Reserved/fabric.Rate(max(1, u.Flows)))
		}
	}
	return others
}
