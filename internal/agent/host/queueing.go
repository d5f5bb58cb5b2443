package host

import (
	"math"
	"slices"

	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/shaper"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// Queueing is what an interface's qdiscs mean for a packet that would skip them.
type Queueing struct {
	// Limit is a rate for all its traffic, which only describes the link. Zero is none.
	Limit  fabric.Rate
	Pacing Pacing
	// OwnPacer says that the pacing is Lightpath's.
	OwnPacer bool
	// Classes names a qdisc that treats some traffic differently from the rest.
	Classes string
}

// Pacing is what fq does. A socket that has met it stops pacing itself, and relies on it from then on.
type Pacing struct {
	On bool
	// FlowLimit is fq's maxrate. Zero is none.
	FlowLimit fabric.Rate
}

func (p Pacing) and(other Pacing) Pacing {
	return Pacing{On: p.On || other.On, FlowLimit: fabric.Slower(p.FlowLimit, other.FlowLimit)}
}

// Covers reports whether it holds flows back at least as much as another.
func (p Pacing) Covers(other Pacing) bool { return p.and(other) == p }

// These hold no traffic back while the link is free.
var plainQdiscs = []string{
	"noqueue", "noop", "mq", "multiq", "pfifo", "bfifo", "pfifo_fast", "pfifo_head_drop", "prio", "ets", "sfq",
	"codel", "fq_codel", "pie", "fq_pie", "dualpi2", "red", "clsact", "ingress",
}

// readQueueing takes the qdiscs of all interfaces, since the kernel lists no fewer.
func readQueueing(index int, all []netlink.Qdisc) (q Queueing) {
	qdiscs := slices.DeleteFunc(slices.Clone(all), func(qdisc netlink.Qdisc) bool {
		return qdisc.Attrs().LinkIndex != index || qdisc.Attrs().Handle == shaper.Handle
	})
	q.Limit, qdiscs = kernel.RateLimit(qdiscs)
	for _, qdisc := range qdiscs {
		q.OwnPacer = q.OwnPacer || qdisc.Attrs().Handle == shaper.PacerHandle
		fq, paces := qdisc.(*netlink.Fq)
		if paces {
			q.Pacing = q.Pacing.and(pacingOf(fq))
		} else if !slices.Contains(plainQdiscs, qdisc.Type()) {
			q.Classes = qdisc.Type()
		}
	}
	return q
}

func pacingOf(fq *netlink.Fq) Pacing {
	if fq.FlowMaxRate == math.MaxUint32 {
		return Pacing{On: true}
	}
	return Pacing{On: true, FlowLimit: 8 * fabric.Rate(fq.FlowMaxRate)}
}

func linkOf(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}
