package datapath

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"lightpath/internal/fabric"
)

// connection is a guest's, whose two directions both have a permit for the path.
type connection struct {
	*Datapath
	t    *testing.T
	flow fabric.Flow
}

func newConnection(t *testing.T, routed bool) connection {
	c := connection{load(t, Settings{}), t, flowTo(fabric.TCP, 9)}
	c.move(t, overPath, c.flow)
	sample, _ := c.Sample(c.flow)
	permit := fabric.Permit{Peer: 7, Header: sample.Header, Size: fabric.AnySize, Routed: routed}
	check(t, c.setPermits(map[fabric.Flow]fabric.Permit{c.flow: permit}))
	arrival := fabric.Arrival{Peer: 7, Header: sample.Header}
	check(t, c.setArrivals(map[fabric.Flow]fabric.Arrival{c.flow.Reverse(): arrival}, false))
	return c
}

// segment counts in thousands of bytes.
func segment(flow fabric.Flow, sequence, acknowledged uint32, payload int, options ...byte) []byte {
	const tcp = 34
	packet := slices.Insert(packetOf(flow, 0, 1000*payload), tcp+20, options...)
	binary.BigEndian.PutUint32(packet[tcp+4:], 1000*sequence)
	binary.BigEndian.PutUint32(packet[tcp+8:], 1000*acknowledged)
	packet[tcp+12] = byte(20+len(options)) / 4 << 4
	return packet
}

var (
	timestamp = []byte{1, 1, 8, 10, 0, 0, 0, 0, 0, 0, 0, 0}
	sack      = []byte{1, 1, 5, 10, 0, 0, 0, 0, 0, 0, 0, 0}
)

func (c connection) takesPath(packet []byte) bool {
	return redirects(c.t, c.objects.LightpathOut, packet)
}

func (c connection) hear(packet []byte) {
	copy(packet[6:], peerMAC[:])
	redirects(c.t, c.objects.LightpathIn, packet)
}

func silence() { time.Sleep(promptTime() + 2*tick()) }

func TestATailLossProbeTakesThePrimaryAndWhatFollowsWaitsForANewLease(t *testing.T) {
	for name, test := range map[string]struct {
		acknowledged    uint32
		options         []byte
		routed, rescued bool
	}{
		"much is unacknowledged":            {acknowledged: 100, rescued: true},
		"the program has only paused":       {acknowledged: 111},
		"an acknowledgement is delayed":     {acknowledged: 109},
		"the receiver has told of a gap":    {acknowledged: 100, options: slices.Concat(timestamp, sack)},
		"a firewall may lie on the primary": {acknowledged: 100, routed: true},
	} {
		c := newConnection(t, test.routed)
		c.takesPath(segment(c.flow, 110, 0, 1))
		c.hear(segment(c.flow.Reverse(), 0, test.acknowledged, 0, test.options...))
		silence()
		if c.takesPath(segment(c.flow, 111, 0, 1)) == test.rescued {
			t.Errorf("%s: rescued is not %v", name, test.rescued)
		}
		if !test.rescued {
			continue
		}
		if c.takesPath(segment(c.flow, 100, 0, 1)) || c.takesPath(segment(c.flow, 112, 0, 1)) {
			t.Error("the flow has kept to the silent path")
		}
		c.lease(1, time.Now().Add(2*time.Hour))
		if !c.takesPath(segment(c.flow, 113, 0, 1)) {
			t.Error("the flow has not come back with the new lease")
		}
		// Only the third probe in a row, over a path that works, is a stall.
		for i := range 2 {
			silence()
			c.takesPath(segment(c.flow, uint32(114+2*i), 0, 1))
			silence()
			if !c.takesPath(segment(c.flow, uint32(115+2*i), 0, 1)) && i == 0 {
				t.Error("two packets in a row were rescued")
			}
			sample, _ := c.Sample(c.flow)
			if sample.Stalls != i {
				t.Errorf("after probe %d, it has stalled %d times", 2+i, sample.Stalls)
			}
		}
	}
}

func TestOnlyTheAnswerToDataFromThePrimaryTakesThePrimary(t *testing.T) {
	c := newConnection(t, false)
	c.hear(segment(c.flow.Reverse(), 50, 0, 1))
	silence()
	for name, test := range map[string]struct {
		packet []byte
		want   bool
	}{
		"a delayed one":           {segment(c.flow, 0, 51, 0, timestamp...), true},
		"one for more":            {segment(c.flow, 0, 52, 0, timestamp...), false},
		"one with a gap":          {segment(c.flow, 0, 51, 0, slices.Concat(timestamp, sack)...), false},
		"one without a timestamp": {segment(c.flow, 0, 51, 0, sack...), false},
	} {
		if c.takesPath(test.packet) != test.want {
			t.Errorf("%s: taking the path is not %v", name, test.want)
		}
	}
}

func TestRepliesStayOnThePrimaryAfterAProbeUntilANewLease(t *testing.T) {
	for name, test := range map[string]struct {
		placed       bool
		acknowledged uint32
		options      []byte
		stays        bool
	}{
		"new data came the usual way":   {acknowledged: 52, options: timestamp, stays: true},
		"a move has reordered the data": {acknowledged: 40, options: slices.Concat(timestamp, sack)},
		"the flow has data of its own":  {placed: true, acknowledged: 52, options: timestamp},
	} {
		c := newConnection(t, false)
		if !test.placed {
			c.move(t, nil, c.flow)
		}
		c.hear(segment(c.flow.Reverse(), 50, 0, 1))
		silence()
		if c.takesPath(segment(c.flow, 0, test.acknowledged, 0, test.options...)) {
			t.Errorf("%s: the answer took the path", name)
		}
		// Only the way back may be dead, so data goes on arriving.
		c.hear(segment(c.flow.Reverse(), 52, 0, 1))
		if c.takesPath(segment(c.flow, 0, 53, 0, timestamp...)) == test.stays {
			t.Errorf("%s: staying on the primary is not %v", name, test.stays)
		}
		c.lease(1, time.Now().Add(2*time.Hour))
		c.hear(segment(c.flow.Reverse(), 53, 0, 1))
		if !c.takesPath(segment(c.flow, 0, 54, 0, timestamp...)) {
			t.Errorf("%s: the replies have not come back with the new lease", name)
		}
	}
}

func TestOnlyTheNewPartOfASegmentCounts(t *testing.T) {
	c := newConnection(t, true)
	c.takesPath(segment(c.flow, 110, 0, 1))
	before, _ := c.Sample(c.flow)
	partlyNew := segment(c.flow, 0, 0, 1)
	binary.BigEndian.PutUint32(partlyNew[38:], 110_300)
	c.takesPath(partlyNew)
	c.takesPath(partlyNew)
	after, _ := c.Sample(c.flow)
	if after.NewBytes()-before.NewBytes() != 300 || after.MovedBytes-before.MovedBytes != 300 {
		t.Errorf("300 new bytes took %+v to %+v", before, after)
	}
}
