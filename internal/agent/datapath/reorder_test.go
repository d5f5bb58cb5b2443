package datapath

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
)

var overBoth = append(slices.Clone(overPath), fabric.Link{Interface: 2, Speed: fabric.Mbit})

func newConnectionInStripeMode(t *testing.T, links []fabric.Link) connection {
	c := connection{load(t, Settings{Striping: true}), t, flowTo(fabric.TCP, 9)}
	c.paths[1].DelayUs = 1000
	c.move(t, links, c.flow)
	c.takesPath(segment(c.flow, 109, 0, 1))
	return c
}

// sackFrom acknowledges one segment. It counts in thousands of bytes, as segment does.
func sackFrom(start uint32) []byte {
	option := slices.Clone(sack)
	binary.BigEndian.PutUint32(option[4:], 1000*start)
	binary.BigEndian.PutUint32(option[8:], 1000*(start+1))
	return option
}

func (c connection) receives(packet []byte) bool {
	verdict, err := c.objects.LightpathWatch.Run(&ebpf.RunOptions{Data: packet})
	check(c.t, err)
	return int32(verdict) == -1
}

func TestOnlyTheFirstNewsOfAGapInAStripedFlowIsDropped(t *testing.T) {
	const flags, echoCongestion = 47, 0x40
	gap := slices.Concat(timestamp, sackFrom(102))
	for name, test := range map[string]struct {
		links   []fabric.Link
		options []byte
		payload int
		flag    byte
		dropped bool
	}{
		"a gap":                   {links: overBoth, options: gap, dropped: true},
		"a gap, but no timestamp": {links: overBoth, options: sackFrom(102), dropped: true},
		"the last that was sent":  {links: overBoth, options: sackFrom(109)},
		"no gap":                  {links: overBoth, options: timestamp},
		"a duplicate":             {links: overBoth, options: slices.Concat(timestamp, sackFrom(99))},
		"a gap, and data":         {links: overBoth, options: gap, payload: 1},
		"a gap, and congestion":   {links: overBoth, options: gap, flag: echoCongestion},
		"a gap on a single link":  {links: overPath, options: gap},
	} {
		c := newConnectionInStripeMode(t, test.links)
		reply := segment(c.flow.Reverse(), 0, 100, 0, test.options...)
		reply = append(reply, make([]byte, test.payload)...)
		reply[flags] = 0x10 | test.flag
		inOrder := segment(c.flow.Reverse(), 0, 100, 0, timestamp...)
		// A busy machine may let too much time pass between two packets, so there are many tries.
		dropped := false
		for try := 0; try < 100 && !dropped; try++ {
			if !c.receives(inOrder) {
				t.Fatalf("%s: the news that a gap is filled is dropped", name)
			}
			dropped = !c.receives(reply)
		}
		if dropped != test.dropped {
			t.Errorf("%s: dropped is %v", name, dropped)
		}
		silence()
		if !c.receives(reply) {
			t.Errorf("%s: it is still dropped later", name)
		}
		c.receives(inOrder)
		silence()
		if !c.receives(reply) {
			t.Errorf("%s: it is dropped after a silence, where it may answer a tail-loss probe", name)
		}
	}
}

func TestAFlowThatOneLinkCanCarryKeepsToTheShorter(t *testing.T) {
	for _, shorter := range []fabric.PathID{1, 2} {
		d := load(t, Settings{Striping: true})
		paths := map[fabric.PathID]forwarding.Path{}
		for _, id := range []fabric.PathID{1, 2} {
			path := forwarding.Path{Peer: 7, Port: int(id), MTU: 1500, Speed: fabric.Gbit, Delay: time.Second}
			if id == shorter {
				path.Delay = time.Millisecond
			}
			paths[id] = path
		}
		check(t, d.install(forwarding.Topology{Paths: paths}))
		d.lease(1, time.Now().Add(time.Hour))
		d.lease(2, time.Now().Add(time.Hour))
		flow := flowTo(fabric.UDP, 9)
		d.move(t, []fabric.Link{{Path: 1}, {Path: 2}}, flow)
		d.send(t, flow, 1400, 20)
		carried := d.Carried(shorter).SentPackets
		if carried != 20 {
			t.Errorf("the shorter path %d carried %d of 20 packets", shorter, carried)
		}
		d.lease(shorter, time.Time{})
		if d.send(t, flow, 1400, 20) != 20 {
			t.Error("the longer path does not take over")
		}
	}
}
