package shaper

import (
	"fmt"
	"time"

	"lightpath/internal/fabric"
)

// A packet's priority names its class. VLANs and DCB read its low four bits as an 802.1p priority, so those are zero.
const (
	// Handle is that of the qdisc.
	Handle = 0x4c50 << 16
	// BulkPriority is the class of elephants.
	BulkPriority = Handle | 0x10
	// ScavengerPriority is the class of what yields.
	ScavengerPriority = Handle | 0x20
	// NormalPriority is the class of all else.
	NormalPriority   = Handle | 0x30
	linkClass        = Handle | 0xffff
	firstReservation = Handle | 0x100
	classStep        = 0x10
	// restoredHandle is that of the queue which a rate limit is left with.
	restoredHandle = Handle + 1<<16

	// segment is the most that TCP hands down at once.
	segment = 1 << 16
)

// PriorityOf is the class of the packets that match the rule with some index, or zero.
func PriorityOf(rule fabric.Rule, index int) uint32 {
	switch rule.Class {
	case fabric.Scavenge:
		return ScavengerPriority
	case fabric.Reserve:
		return firstReservation + classStep*uint32(index)
	}
	return 0
}

// Policy is how each uplink is shared out.
type Policy struct {
	Headroom fabric.Share
	// Shape enforces the Rules' classes. Floor is the part that scavengers keep.
	Shape bool
	Floor fabric.Share
	Rules []fabric.Rule
}

func (p Policy) needsShaper() bool { return p.Shape || p.Headroom > 0 }

func (p Policy) checkReservations(speed fabric.Rate) error {
	var sum fabric.Rate
	for _, rule := range p.Rules {
		sum += rule.Rate
	}
	// ssh and the controller's connection are normal traffic.
	const normalFloor = 0.01
	room := part(speed, 1-p.Floor-normalFloor)
	if speed > 0 && sum > room {
		return fmt.Errorf(
			"the reservations add up to %v, and its %v has room for %v "+
				"after the minimum for scavenger and normal traffic; lower them, or correct its --speed",
			sum,
			speed,
			room,
		)
	}
	return nil
}

// class is one of HTB's.
// Each gets its rate before any gets more, and what is left goes to the lowest rank that wants it.
type class struct {
	id, parent uint32
	rate, ceil fabric.Rate
	rank       uint32
	// queue is how many bytes may wait. Zero leaves that to the kernel.
	queue uint32
}

func part(speed fabric.Rate, share fabric.Share) fabric.Rate {
	const least = 8 * fabric.Kbit
	return max(least, fabric.Rate(float64(speed)*float64(share)))
}

func bytesIn(rate fabric.Rate, duration time.Duration) uint32 {
	return uint32(min(float64(rate)/8*duration.Seconds(), 1<<30))
}

// queueFor is 20 ms at a class's rate. A slow class gets some segments if they pass within 50 ms, and one in any case.
func queueFor(rate, ceil fabric.Rate) uint32 {
	return max(bytesIn(rate, 20*time.Millisecond), min(4*segment, bytesIn(ceil, 50*time.Millisecond)), segment+segment/8)
}

// classes lists parents before their children.
func (p Policy) classes(speed fabric.Rate) []class {
	bulk := part(speed, 1-p.Headroom)
	if !p.Shape {
		return []class{{id: BulkPriority, parent: Handle, rate: bulk, ceil: bulk}}
	}
	// Normal traffic lives by its rank.
	// A rate of its own could starve the floor on a NIC that is a little slower than it says.
	token, floor := part(speed, 0.001), part(speed, p.Floor)
	classes := []class{
		{id: linkClass, parent: Handle, rate: speed, ceil: speed},
		{NormalPriority, linkClass, token, speed, 0, queueFor(speed, speed)},
		// This queue must be short at the floor too.
		{ScavengerPriority, linkClass, floor, speed, 3, max(2*segment+segment/4, bytesIn(speed, 2*time.Millisecond))},
	}
	if p.Headroom > 0 {
		classes = append(classes, class{BulkPriority, linkClass, token, bulk, 1, queueFor(speed, speed)})
	}
	for i, rule := range p.Rules {
		if rule.Class == fabric.Reserve {
			ceil := fabric.Slower(rule.Ceil, speed)
			classes = append(classes, class{PriorityOf(rule, i), linkClass, rule.Rate, ceil, 2, queueFor(rule.Rate, ceil)})
		}
	}
	return classes
}
