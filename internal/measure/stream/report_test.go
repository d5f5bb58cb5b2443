package stream

import (
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
)

func TestAReportLeavesOutTheWarmUp(t *testing.T) {
	at := func(seconds int64, bytes int64) (c counts) {
		c.At = time.Unix(seconds, 0)
		c.bytes = bytes
		c.Bytes_acked = uint64(bytes - 100)
		c.Total_retrans = uint32(seconds)
		return c
	}
	s := stream{Group: &Group{}, tos: unknownTOS, history: history{start: at(2, 1000)}}
	got := s.report(at(12, 5000))
	if got.Seconds != 10 || got.Bytes != 4000 || got.Delivered != 4000 || got.Retransmits != 10 {
		t.Errorf("got %+v", got)
	}
}

func TestAnIntervalCountsWhatTCPDeliveredAndWhatUDPOffered(t *testing.T) {
	later := make([]counts, 2)
	later[0].bytes = 9000
	later[0].Bytes_acked = 4000
	later[1].bytes = 500
	for udp, want := range map[bool]int64{false: 4000, true: 9000} {
		group := &Group{Options: Options{UDP: udp}}
		for _, role := range []Role{Send, Receive} {
			group.streams = append(group.streams, &stream{Group: group, Socket: Socket{Role: role}})
		}
		got := group.between(make([]counts, 2), later)
		if got.Sent != want || got.Received != 500 {
			t.Errorf("UDP %t: got %d sent and %d received", udp, got.Sent, got.Received)
		}
	}
}

func TestALongTestKeepsABoundedNumberOfSamples(t *testing.T) {
	_, receiver := idlePair(t, Options{})
	s := receiver.streams[0]
	var taken []time.Time
	for range 10 * mostSamples {
		taken = append(taken, s.history.add(s).At)
	}
	// After four halvings, every 16th is left.
	if len(s.history.samples) != len(taken)/16 {
		t.Fatalf("%d of %d are kept", len(s.history.samples), len(taken))
	}
	for i, sample := range s.history.samples {
		if !sample.At.Equal(taken[16*i+15]) {
			t.Fatalf("sample %d is out of step", i)
		}
	}
}

func TestALongerLinkIsNotTakenForAQueue(t *testing.T) {
	sender := &diagnose.Sender{}
	sender.RoundTrip = 1
	sender.LowRoundTrip = 21
	sender.Queueing = 15
	sender.PeakQueueing = 30
	details := Details{Sender: sender}
	details.Rebase(fabric.Gbit)
	if sender.RoundTrip != 21 || sender.Queueing != 0 || sender.PeakQueueing != 10 || sender.LinkSpeed != fabric.Gbit {
		t.Errorf("got %+v", sender)
	}
}
