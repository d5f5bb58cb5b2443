package booking

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// newBook gives each host a port on each switch. A switch may be named twice.
func newBook(hosts string, switches ...string) *Book {
	b := &Book{Ports: map[string][]Port{}}
	for host := range strings.SplitSeq(hosts, "") {
		for i, name := range switches {
			b.Ports[host] = append(b.Ports[host], Port{
				End: fabric.HostPort{Host: host, Port: fmt.Sprint("eth", i+1)}, Switch: name,
			})
		}
	}
	return b
}

func (b *Book) take(change record.Change, err error) error {
	for _, r := range slices.Concat(change.Drop, change.Put) {
		b.Bookings = slices.DeleteFunc(b.Bookings, func(other record.Booking) bool { return other.Key() == r.Key() })
	}
	for _, r := range change.Put {
		booking, isBooking := r.(record.Booking)
		if isBooking {
			b.Bookings = append(b.Bookings, booking)
		} else {
			b.LastID = r.(record.LastBooking).ID
		}
	}
	return err
}

func hours(n int) time.Duration { return time.Duration(n) * time.Hour }

func TestNoTwoBookingsEverShareAPort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBook("abcd", "s", rapid.SampledFrom([]string{"s", "t"}).Draw(t, "second switch"))
		end := rapid.SampledFrom([]string{"a", "b", "c", "d", "a/eth1", "b/eth2"})
		between := rapid.Custom(func(t *rapid.T) [2]string { return [2]string{end.Draw(t, "a"), end.Draw(t, "b")} })
		for range rapid.IntRange(1, 20).Draw(t, "steps") {
			var err error
			id := rapid.IntRange(1, 6).Draw(t, "id")
			length := hours(rapid.IntRange(0, 3).Draw(t, "length"))
			switch rapid.IntRange(0, 5).Draw(t, "step") {
			case 0:
				err = b.take(b.Remove(now, id))
			case 1:
				err = b.take(b.Extend(now, id, length, time.Time{}))
			case 2:
				err = b.take(b.Apply(now, rapid.SliceOfN(between, 0, 4).Draw(t, "topology"), ""))
			default:
				err = b.take(b.Add(now, Request{
					Between: between.Draw(t, "between"), Start: now.Add(hours(id - 1)), Length: length,
				}))
			}
			refusal, refused := errors.AsType[*Refusal](err)
			if err != nil && (!refused || (refusal.InTheWay != nil && !slices.Contains(b.Bookings, *refusal.InTheWay))) {
				t.Fatal(err)
			}
			for hour := range 20 {
				held, at := map[fabric.HostPort]bool{}, now.Add(hours(hour))
				for _, booking := range b.Bookings {
					if !booking.Start.After(at) && (booking.End.IsZero() || booking.End.After(at)) {
						if held[booking.Ends[0]] || held[booking.Ends[1]] {
							t.Fatalf("at %v: %v", at, b.Bookings)
						}
						held[booking.Ends[0]], held[booking.Ends[1]] = true, true
					}
				}
			}
		}
	})
}

func TestRefusalsNameTheirCause(t *testing.T) {
	b := newBook("abc", "s")
	ab, ac := [2]string{"a", "b"}, [2]string{"a", "c"}
	err := errors.Join(b.take(b.Add(now, Request{Between: ab, Length: hours(1), Author: "ops"})),
		b.take(b.Add(now, Request{Between: ac, Start: now.Add(hours(1))})))
	if err != nil {
		t.Fatalf("one booking may start as another ends: %v", err)
	}
	for want, err := range map[string]error{
		"booking 1 of a/eth1 and b/eth1, from 2027-01-01T00:00:00Z to 2027-01-01T01:00:00Z, by ops": b.take(b.Add(now,
			Request{Between: [2]string{"c", "b"}, Length: time.Minute})),
		"booking 2":    b.take(b.Extend(now, 1, time.Second, time.Time{})),
		"is a pin":     b.take(b.Extend(now, 2, time.Second, time.Time{})),
		"no booking 1": b.take(b.Remove(now.Add(hours(1)), 1)),
		"has passed":   b.take(b.Add(now, Request{Between: ab, Start: now.Add(-hours(1))})),
		"is not after": b.take(b.Add(now, Request{Between: ab, End: now})),
		"ten years":    b.take(b.Add(now, Request{Between: ab, Start: now.AddDate(200, 0, 0)})),
		`"a/eth9"`:     b.take(b.Add(now, Request{Between: [2]string{"a/eth9", "b"}})),
		"two hosts":    b.take(b.Add(now, Request{Between: [2]string{"a", "a/eth1"}})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestATopologyIsSharedOverSwitchesAndKeepsWhatStays(t *testing.T) {
	b := newBook("abcdef", "s", "t")
	// In this order, taking the first free switch leaves c and d none in common.
	ring := [][2]string{{"a", "b"}, {"d", "e"}, {"b", "c"}, {"c", "d"}, {"e", "f"}, {"f", "a"}}
	err := b.take(b.Apply(now, ring, ""))
	if err != nil || len(b.Bookings) != 6 {
		t.Fatal(err, b.Bookings)
	}
	slices.Reverse(ring)
	change, err := b.Apply(now, ring[1:], "")
	if err != nil || len(change.Put) != 0 || len(change.Drop) != 1 {
		t.Errorf("got %+v, %v", change, err)
	}
	_, err = b.Apply(now, [][2]string{{"a", "b"}, {"b", "c"}, {"c", "a"}}, "")
	blamed, _ := errors.AsType[TopologyError](err)
	if blamed.Place != 2 {
		t.Errorf("a triangle on two switches gave %v", err)
	}
}

func TestWhatIsPinnedKeepsItsPortsAndIsNotPinnedTwice(t *testing.T) {
	b := newBook("abcd", "s", "s")
	ab := [2]string{"a", "b"}
	err := errors.Join(b.take(b.Apply(now, [][2]string{ab, {"a", "d"}}, "")),
		b.take(b.Add(now, Request{Between: ab})), b.take(b.Apply(now, [][2]string{{"a", "c"}, ab}, "")))
	if err != nil {
		t.Fatal(err)
	}
	if len(b.Bookings) != 2 || b.Bookings[0].ID != 1 {
		t.Errorf("got %v", b.Bookings)
	}
}
