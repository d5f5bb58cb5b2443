package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/daemon"
	"lightpath/internal/lab"
)

const (
	longestWait     = "Longest wait for a booking, s"
	etcdOutage      = "For a write to etcd itself, s"
	bookingsRefused = "Bookings refused"
	changesOfLeader = "Changes of controller"

	bookingInterval = 50 * time.Millisecond
	silenceTime     = 8 * time.Second
	bookingTime     = 14 * time.Second
)

// memberFault strikes the member that leads etcd, or else the follower that the controllers ask first.
type memberFault struct {
	row, fault string
	ofLeader   bool
}

func silentMember(b *bench) error {
	table := b.table("One of three members", 1)
	var slowest, lost float64
	for _, f := range []memberFault{
		{"A follower is frozen", "freeze", false},
		{"A follower is cut off", "isolate", false},
		{"A follower loses the other members", "partition", false},
		{"etcd's leader is frozen", "freeze", true},
		{"etcd's leader is cut off", "isolate", true},
		{"etcd's leader loses the other members", "partition", true},
	} {
		for range min(3, b.runs) {
			err := b.bookThrough(f, func(column string, value float64) { table.add(f.row, column, value) })
			err = errors.Join(err, b.closeLabs())
			if err != nil {
				return err
			}
		}
		slowest = max(slowest, slices.Max(table.find(f.row, longestWait).Samples))
		lost = max(lost, slices.Max(table.find(f.row, bookingsLost).Samples))
	}
	b.atMost(5, slowest, "Seconds without a booking, at most")
	b.atMost(0, lost, "Confirmed bookings lost")
	return nil
}

// bookThrough books without a break, at whichever controller will take it, from just before a fault.
func (b *bench) bookThrough(f memberFault, record func(column string, value float64)) error {
	l, victim, err := b.labWithVictim(f)
	if err != nil {
		return err
	}
	node, before, err := l.Leader(b.ctx)
	if err != nil {
		return err
	}

	struck := time.Now()
	err = l.Fault(b.ctx, f.fault, victim)
	if err != nil {
		return err
	}

	// The member's return is a trial too.
	repaired := make(chan error, 1)
	repairing := time.AfterFunc(silenceTime, func() { repaired <- l.Repair() })
	defer repairing.Stop()

	direct := make(chan time.Duration, 1)
	go func() { direct <- b.writeDirectly(l, victim, struck) }()

	var confirmed []int
	var longest time.Duration
	refused := 0
	last := struck
	for slot := 0; goesOn(struck, last); slot++ {
		id, err := b.book(l, node, slot)
		longest = max(longest, time.Since(last))
		if err == nil {
			confirmed = append(confirmed, id)
			last = time.Now()
		} else {
			refused++
			node = l.Controllers()[refused%2]
		}
		b.sleep(bookingInterval)
	}

	err = <-repaired
	if err != nil {
		return err
	}
	after, err := l.ControllerStatus(b.ctx)
	if err != nil {
		return fmt.Errorf("%s: after %d refusals and a wait of %v: %w", f.row, refused, longest, err)
	}
	lost := slices.DeleteFunc(confirmed, func(id int) bool {
		return slices.ContainsFunc(after.Bookings, func(kept calendar.BookingStatus) bool { return kept.ID == id })
	})
	record(longestWait, longest.Seconds())
	record(etcdOutage, (<-direct).Seconds())
	record(bookingsRefused, float64(refused))
	record(bookingsLost, float64(len(lost)))
	record(changesOfLeader, float64(min(1, after.Term-before.Term)))
	return nil
}

// goesOn lets a run end only with a success, so that its last wait is measured whole.
func goesOn(struck, lastSuccess time.Time) bool {
	return lastSuccess.Sub(struck) < bookingTime && time.Since(lastSuccess) < time.Minute
}

// writeDirectly returns the longest time in which a member that is spared took no write.
func (b *bench) writeDirectly(l *lab.Lab, victim string, struck time.Time) (longest time.Duration) {
	spared := slices.DeleteFunc(slices.Clone(l.EtcdMembers()), func(member string) bool { return member == victim })
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return l.Dial(ctx, lab.Controller, network, address)
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: 250 * time.Millisecond}
	defer client.CloseIdleConnections()
	for last := struck; goesOn(struck, last); b.sleep(bookingInterval) {
		reply, err := client.Post(l.EtcdURL(spared[0])+"/v3/kv/put", "", strings.NewReader(`{"key": "YQ=="}`))
		longest = max(longest, time.Since(last))
		if err != nil {
			continue
		}
		if reply.StatusCode == http.StatusOK {
			last = time.Now()
		}
		_ = reply.Body.Close()
	}
	return longest
}

// labWithVictim builds labs until the member that controllers ask first is the kind that the fault is for.
func (b *bench) labWithVictim(f memberFault) (_ *lab.Lab, victim string, _ error) {
	for {
		l, err := b.build(func(o *lab.Options) {
			o.Standby = true
			o.EtcdSize = 3
		})
		if err != nil {
			return nil, "", err
		}
		leader, err := l.EtcdLeader(b.ctx)
		if err != nil || f.ofLeader {
			return l, leader, err
		}
		if leader != lab.Etcd {
			return l, lab.Etcd, nil
		}
		err = b.closeLabs()
		if err != nil {
			return nil, "", err
		}
	}
}

func (b *bench) book(l *lab.Lab, node string, slot int) (id int, _ error) {
	client, err := daemon.Connect(daemon.Controller, l.Path(node))
	if err != nil {
		return 0, err
	}
	start := time.Now().Add(time.Hour + time.Duration(slot)*time.Minute)
	request := api.NewBooking{Between: []string{"a", "b"}, Start: start, Length: 1}
	var made calendar.BookingStatus
	err = client.Call(b.ctx, http.MethodPost, api.BookingsRoute, request, &made)
	return made.ID, err
}
