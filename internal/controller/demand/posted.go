package demand

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

const maxPosted = 16384

// Post works out the change that adds demand, or replaces that of the same name.
func (t *Table) Post(demand record.Demand) (record.Change, error) {
	_, replaces := t.posted[demand.Name]
	err := fabric.CheckName(demand.Name)
	switch {
	case err != nil:
		return record.Change{}, booking.Refuse(booking.Invalid, "%v", err)
	case demand.Hosts[0] == demand.Hosts[1]:
		return record.Change{}, booking.Refuse(booking.Invalid, "both ends are on %s; name two hosts", demand.Hosts[0])
	case len(t.posted) >= maxPosted && !replaces:
		const full = "%d demands are posted, which is the limit; remove some"
		return record.Change{}, booking.Refuse(booking.Invalid, full, maxPosted)
	}
	return record.Change{Put: []record.Record{demand}}, nil
}

// Withdraw works out the change that removes posted demand.
func (t *Table) Withdraw(name string) (record.Change, error) {
	demand, posted := t.posted[name]
	if !posted {
		const missing = "no demand is posted as %q, or it has ended; list them with GET"
		return record.Change{}, booking.Refuse(booking.NotFound, missing, name)
	}
	return record.Change{Drop: []record.Record{demand}}, nil
}

// Posted lists it by name. The list is never nil.
func (t *Table) Posted() []record.Demand {
	list := slices.AppendSeq([]record.Demand{}, maps.Values(t.posted))
	slices.SortFunc(list, func(x, y record.Demand) int { return cmp.Compare(x.Name, y.Name) })
	return list
}

// Expired lists the posted demand whose time is over.
func (t *Table) Expired(now time.Time) (expired []record.Record) {
	for _, demand := range t.posted {
		if !now.Before(demand.End) {
			expired = append(expired, demand)
		}
	}
	return expired
}

// Put takes posted demand that has been stored.
func (t *Table) Put(demand record.Demand, author string) {
	t.posted[demand.Name] = demand
	what := fmt.Sprintf("%s posted, %v until %s", demand.Name, demand.Rate, demand.End.Format(time.RFC3339))
	t.out.Tell(outbox.Event{Kind: "demand", What: what, Ends: demand.Hosts[:], Author: author})
}

// Drop takes posted demand that is no longer stored.
func (t *Table) Drop(demand record.Demand, author string) {
	delete(t.posted, demand.Name)
	t.out.Tell(outbox.Removal("demand", demand.Name, demand.Hosts[:], author))
}
