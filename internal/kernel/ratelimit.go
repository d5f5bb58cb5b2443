package kernel

import (
	"encoding/binary"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// RateLimit is the rate to which one interface's qdiscs hold all its traffic, or zero.
// The others are the qdiscs that are no such limit.
func RateLimit(qdiscs []netlink.Qdisc) (limit fabric.Rate, others []netlink.Qdisc) {
	// whole is the parent of a qdisc that sees all the traffic.
	whole := []uint32{netlink.HANDLE_ROOT}
	for _, qdisc := range qdiscs {
		rate, inside, plain := limitOf(qdisc)
		if plain && slices.Contains(whole, qdisc.Attrs().Parent) {
			limit = fabric.Slower(limit, rate)
			whole = append(whole, inside)
		} else {
			others = append(others, qdisc)
		}
	}
	return limit, others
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
	link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: attrs.LinkIndex}}
	classes, err := Dump(func() ([]netlink.Class, error) {
		return netlink.ClassList(link, attrs.Handle)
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
		rate := Attribute(message[header.Len():], nl.TCA_OPTIONS, baseRate64)
		if len(rate) == 8 {
			return 8 * fabric.Rate(binary.NativeEndian.Uint64(rate))
		}
	}
	return 0
}
