package booking

import (
	"errors"
	"slices"
	"strings"
	"time"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// searchSteps bounds the search for a way to share hosts' ports out over several switches.
const searchSteps = 200_000

// TopologyError blames one circuit of a topology, by its place.
type TopologyError struct {
	Place int
	*Refusal
}

func (e TopologyError) Unwrap() error { return e.Refusal }

// wish is one circuit of a topology.
type wish struct {
	place   int
	options []option
	// stays is 1 if it is pinned already.
	stays  int
	chosen [2]fabric.HostPort
}

// Apply makes the given circuits the only pins.
// Those that are pinned already keep their numbers, and if they can, their ports.
func (b Book) Apply(now time.Time, circuits [][2]string, author string) (change record.Change, _ error) {
	var timed []record.Booking
	pins := map[[2]fabric.HostPort]record.Booking{}
	for _, booking := range b.Bookings {
		if booking.Pin() && !booking.Start.After(now) {
			pins[ordered(booking.Ends)] = booking
		} else {
			timed = append(timed, booking)
		}
	}
	if len(circuits)+len(timed) > Max {
		return change, Refuse(Invalid, "that would be more than %d bookings, which is the limit; leave some out", Max)
	}
	draft := record.Booking{ID: b.LastID, Start: now.UTC().Truncate(time.Millisecond), Author: author}
	pinned := func(o option) int { return min(1, pins[ordered(o.ends)].ID) }
	wishes := make([]*wish, len(circuits))
	for i, between := range circuits {
		options, err := b.options(now, between, draft, timed)
		refusal, refused := errors.AsType[*Refusal](err)
		if refused {
			return change, TopologyError{i, refusal}
		}
		slices.SortStableFunc(options, func(x, y option) int { return pinned(y) - pinned(x) })
		wishes[i] = &wish{place: i, options: options, stays: pinned(options[0])}
	}
	// What is pinned already chooses first, and so keeps its ports unless that leaves no way.
	order := slices.SortedStableFunc(slices.Values(wishes), func(x, y *wish) int { return y.stays - x.stays })
	stuck := share(order, circuits)
	if stuck != nil {
		between := circuits[stuck.place]
		refusal := Refuse(Clash, "the other circuits leave no ports for %s and %s; "+
			"remove one, or name the ports, as in a/eth1", between[0], between[1])
		i := slices.IndexFunc(timed, func(other record.Booking) bool {
			return slices.ContainsFunc(other.Ends[:], func(end fabric.HostPort) bool {
				return isOf(end, between[0]) || isOf(end, between[1])
			})
		})
		if i >= 0 {
			refusal = clash(timed[i])
		}
		return change, TopologyError{stuck.place, refusal}
	}
	for _, w := range wishes {
		_, kept := pins[ordered(w.chosen)]
		if !kept {
			draft.ID++
			draft.Ends = w.chosen
			change.Put = append(change.Put, draft)
		}
		delete(pins, ordered(w.chosen))
	}
	for _, booking := range b.Bookings {
		if pins[ordered(booking.Ends)].ID == booking.ID {
			change.Drop = append(change.Drop, booking)
		}
	}
	if draft.ID != b.LastID {
		change.Put = append(change.Put, record.LastBooking{ID: draft.ID})
	}
	return change, nil
}

func ordered(ends [2]fabric.HostPort) [2]fabric.HostPort {
	if ends[0].Host > ends[1].Host {
		return [2]fabric.HostPort{ends[1], ends[0]}
	}
	return ends
}

// share gives each wish ports of its own, going back on earlier choices where it must.
// It returns the wish that gets none.
func share(wishes []*wish, circuits [][2]string) *wish {
	named := map[string]bool{}
	for _, between := range circuits {
		named[between[0]], named[between[1]] = true, true
	}
	for _, w := range wishes {
		// Once the named ports are set aside, those of a host on one switch are all alike.
		between := circuits[w.place]
		w.options = slices.DeleteFunc(w.options, func(o option) bool {
			return (named[o.ends[0].String()] && !strings.Contains(between[0], "/")) ||
				(named[o.ends[1].String()] && !strings.Contains(between[1], "/"))
		})
	}
	taken := map[fabric.HostPort]bool{}
	steps := 0
	stuck := 0
	var place func(next int) bool
	place = func(next int) bool {
		if next == len(wishes) {
			return true
		}
		stuck = max(stuck, next)
		var tried []string
		for _, o := range wishes[next].options {
			if taken[o.ends[0]] || taken[o.ends[1]] || slices.Contains(tried, o.onSwitch) || steps > searchSteps {
				continue
			}
			tried = append(tried, o.onSwitch)
			steps++
			wishes[next].chosen = o.ends
			taken[o.ends[0]], taken[o.ends[1]] = true, true
			if place(next + 1) {
				return true
			}
			taken[o.ends[0]], taken[o.ends[1]] = false, false
		}
		return false
	}
	if !place(0) {
		return wishes[stuck]
	}
	return nil
}
