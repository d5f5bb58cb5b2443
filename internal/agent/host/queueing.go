package host

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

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
	// whole is the parent of a qdisc that sees all the traffic.
	whole := []uint32{netlink.HANDLE_ROOT}
	qdiscs := slices.DeleteFunc(slices.Clone(all), func(q netlink.Qdisc) bool { return q.Attrs().LinkIndex != index })
	for _, qdisc := range qdiscs {
		attrs := qdisc.Attrs()
		q.OwnPacer = q.OwnPacer || attrs.Handle == shaper.PacerHandle
		fq, paces := qdisc.(*netlink.Fq)
		switch {
		case paces:
			q.Pacing = q.Pacing.and(pacingOf(fq))
		case attrs.Handle == shaper.Handle || slices.Contains(plainQdiscs, qdisc.Type()):
		default:
			limit, inside, plain := limitOf(qdisc)
			if plain && slices.Contains(whole, attrs.Parent) {
				q.Limit = fabric.Slower(q.Limit, limit)
				whole = append(whole, inside)
			} else {
				q.Classes = qdisc.Type()
			}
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

// limitOf reads a qdisc that holds all its traffic to one rate, or to none, and names the class inside it.
func limitOf(qdisc netlink.Qdisc) (limit fabric.Rate, inside uint32, plain bool) {
	attrs := qdisc.Attrs()
	switch qdisc := qdisc.(type) {
	case *netlink.Tbf:
		return 8 * fabric.Rate(qdisc.Rate), attrs.Handle | 1, true
	case *netlink.Netem:
		return 8 * fabric.Rate(qdisc.Rate64), attrs.Handle | 1, true
	case *netlink.Htb:
		inside = attrs.Handle | qdisc.Defcls
		limit, plain = htbLimit(attrs, inside)
		return limit, inside, plain
	}
	if qdisc.Type() == "cake" {
		return cakeBandwidth(attrs), attrs.Handle | 1, true
	}
	return 0, 0, false
}

// htbLimit finds an HTB plain if it has no class but its default one, and those above that.
func htbLimit(attrs *netlink.QdiscAttrs, defaultClass uint32) (limit fabric.Rate, plain bool) {
	classes, err := kernel.Dump(func() ([]netlink.Class, error) {
		return netlink.ClassList(linkOf(attrs.LinkIndex), attrs.Handle)
	})
	byHandle := map[uint32]*netlink.HtbClass{}
	for _, class := range classes {
		htb, isHTB := class.(*netlink.HtbClass)
		if isHTB {
			byHandle[htb.Handle] = htb
		}
	}
	for class := byHandle[defaultClass]; class != nil; class = byHandle[class.Parent] {
		limit = fabric.Slower(limit, 8*fabric.Rate(class.Ceil))
		delete(byHandle, class.Handle)
	}
	return limit, err == nil && len(byHandle) == 0
}

// cakeBandwidth reads an option that the library lacks.
func cakeBandwidth(attrs *netlink.QdiscAttrs) fabric.Rate {
	const baseRate64 = 2
	request := nl.NewNetlinkRequest(unix.RTM_GETQDISC, unix.NLM_F_DUMP)
	request.AddData(&nl.TcMsg{})
	messages, _ := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWQDISC)
	for _, message := range messages {
		header := nl.DeserializeTcMsg(message)
		if int(header.Ifindex) != attrs.LinkIndex || header.Parent != attrs.Parent {
			continue
		}
		rate := attribute(message[header.Len():], nl.TCA_OPTIONS, baseRate64)
		if len(rate) == 8 {
			return 8 * fabric.Rate(binary.NativeEndian.Uint64(rate))
		}
	}
	return 0
}

func linkOf(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}
