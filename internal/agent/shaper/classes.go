package shaper

import (
	"fmt"
	"time"

	"lightpath/internal/fabric"
)

const (
	// Handle is that of the qdisc.
	Handle = 0x4c50 << 16
	// BulkPriority is the class of elephants, and ScavengerPriority that of what yields.
	BulkPriority      = Handle | 1
	ScavengerPriority = Handle | 2
	// normalClass takes all other packets. Where it does not exist, they skip the shaper and go first.
	normalClass      = Handle | 3
	linkClass        = Handle | 0xffff
	firstReservation = Handle | 0x100

	// segment is the most that TCP hands down at once.
	segment = 1 << 16
)

// PriorityOf is the class of the packets that match the rule with some index, or zero.
func PriorityOf(rule fabric.Rule, index int) uint32 {
	return map[fabric.Class]uint32{fabric.Scavenge: ScavengerPriority, fabric.Reserve: firstReservation + uint32(index)}[rule.Class]
}

// Policy is how each primary is shared out.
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
	if speed > 0 && sum > speed {
		return fmt.Errorf("the reservations add up to %v, and it has only %v; lower them, or correct its --speed", sum, speed)
	}
	return nil
}

// class is one of HTB's. Each gets its rate before any gets more, and what is left goes to the lowest rank that wants it.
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

// classes lists parents before their children.
func (p Policy) classes(speed fabric.Rate) []class {
	bulk := part(speed, 1-p.Headroom)
	if !p.Shape {
		return []class{{id: BulkPriority, parent: Handle, rate: bulk, ceil: bulk}}
	}
	queue := func(rate fabric.Rate) uint32 { return max(4*segment, bytesIn(rate, 20*time.Millisecond)) }
	// Normal traffic lives by its rank. A rate of its own could starve the floor on a card that is a little slower than it says.
	token, floor := part(speed, 0.001), part(speed, p.Floor)
	classes := []class{
		{id: linkClass, parent: Handle, rate: speed, ceil: speed},
		{normalClass, linkClass, token, speed, 0, queue(speed)},
		// This queue must be short at the floor too.
		{ScavengerPriority, linkClass, floor, speed, 3, max(2*segment+segment/4, bytesIn(speed, 2*time.Millisecond))},
	}
	if p.Headroom > 0 {
		classes = append(classes, class{BulkPriority, linkClass, token, bulk, 1, queue(speed)})
	}
	for i, rule := range p.Rules {
		if rule.Class == fabric.Reserve {
			classes = append(classes, class{PriorityOf(rule, i), linkClass, rule.Rate, fabric.Slower(rule.Ceil, speed), 2, queue(rule.Rate)})
		}
	}
	return classes
}
