// Package shaper shares an uplink out, with an HTB qdisc.
// The egress program puts packets into its classes by their priority.
// Packets without a class skip the shaper, so a shaper that a crash has left limits nothing.
package shaper

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// place is where a qdisc of ours goes on an interface: in place of the kernel's default, or beneath a plain rate limit.
type place struct {
	index   int
	parent  uint32
	present bool
	// limit is the administrator's rate limit, if there is one.
	limit *netlink.Tbf
	// occupant is a qdisc of the administrator's that is in the way.
	occupant string
	// queues counts those beneath an mq in this place.
	queues int
}

func findPlace(index int, handle uint32) (place, error) {
	qdiscs, err := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(linkOf(index)) })
	p := place{index: index, parent: netlink.HANDLE_ROOT}
	for {
		i := slices.IndexFunc(qdiscs, func(q netlink.Qdisc) bool { return q.Attrs().Parent == p.parent })
		if i < 0 {
			return p, err
		}
		found := qdiscs[i]
		limit, isLimit := found.(*netlink.Tbf)
		if isLimit && p.limit == nil {
			p.limit = limit
			p.parent = limit.Handle | 1
			continue
		}
		// The kernel's defaults have no handle.
		has := found.Attrs().Handle
		p.present = has == handle
		if !p.present && has != 0 && has != restoredHandle {
			p.occupant = found.Type()
		}
		for _, q := range qdiscs {
			if found.Type() == "mq" && q.Attrs().Parent&0xffff0000 == has {
				p.queues++
			}
		}
		return p, err
	}
}

func linkOf(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func (p place) attrs(handle uint32) netlink.QdiscAttrs {
	return netlink.QdiscAttrs{LinkIndex: p.index, Handle: handle, Parent: p.parent}
}

// speed is the NIC's, or the administrator's limit.
func (p place) speed(nic fabric.Rate) fabric.Rate {
	if p.limit == nil {
		return nic
	}
	return fabric.Slower(nic, fabric.Rate(8*p.limit.Rate))
}

func (p place) obstacle(speed fabric.Rate, policy Policy) error {
	switch {
	case policy.needsShaper() && p.occupant != "":
		return fmt.Errorf(
			"its %s qdisc was set up by someone else; turn off shape and headroom, or remove the qdisc if it is not needed",
			p.occupant,
		)
	case policy.needsShaper() && p.speed(speed) == 0:
		return errors.New("its speed is unknown; give it with --speed")
	}
	return policy.checkReservations(p.speed(speed))
}

// Check says why Keep would fail, and changes nothing.
func Check(index int, speed fabric.Rate, policy Policy) error {
	p, err := findPlace(index, Handle)
	if err != nil {
		return err
	}
	return p.obstacle(speed, policy)
}

// Keep makes an interface follow a policy. It writes nothing if that is so already.
func Keep(index int, speed fabric.Rate, policy Policy) error {
	if !policy.needsShaper() {
		return Remove(index)
	}
	p, err := findPlace(index, Handle)
	if err != nil {
		return err
	}
	err = p.obstacle(speed, policy)
	if err != nil {
		return err
	}
	if !p.present {
		err := netlink.QdiscReplace(netlink.NewHtb(p.attrs(Handle)))
		if err != nil {
			return fmt.Errorf("add an HTB qdisc: %w", err)
		}
	}
	return p.keepClasses(policy.classes(p.speed(speed)))
}

func listClasses(index int) (classes []*netlink.HtbClass, err error) {
	all, err := kernel.Dump(func() ([]netlink.Class, error) { return netlink.ClassList(linkOf(index), Handle) })
	for _, c := range all {
		htb, isHTB := c.(*netlink.HtbClass)
		if isHTB {
			classes = append(classes, htb)
		}
	}
	// The link's class is the last, and can only be deleted after its children.
	slices.SortFunc(classes, func(a, b *netlink.HtbClass) int { return cmp.Compare(a.Handle, b.Handle) })
	return classes, err
}

func (p place) keepClasses(wanted []class) error {
	existing, err := listClasses(p.index)
	for _, have := range existing {
		i := slices.IndexFunc(wanted, func(c class) bool {
			return c.id == have.Handle && (c.parent == linkClass) == (have.Parent == linkClass)
		})
		if i < 0 {
			err = cmp.Or(err, netlink.ClassDel(have))
		} else if have.Rate == uint64(wanted[i].rate/8) && have.Ceil == uint64(wanted[i].ceil/8) {
			wanted = slices.Delete(wanted, i, i+1)
		}
	}
	for _, c := range wanted {
		if err == nil {
			err = p.setClass(c)
		}
	}
	return err
}

func (p place) setClass(c class) error {
	// A late timer must not cost a class its tokens. What is sent at once is also how far a constant rate is from smooth.
	burst := func(rate fabric.Rate) uint32 { return max(4096, bytesIn(rate, 2*time.Millisecond)) }
	attrs := netlink.HtbClassAttrs{
		Rate:    uint64(c.rate),
		Ceil:    uint64(c.ceil),
		Buffer:  burst(c.rate),
		Cbuffer: burst(c.ceil),
		Prio:    c.rank,
		Quantum: segment,
	}
	if c.id == BulkPriority {
		// Headroom is there for latency, so only what makes no queue may go at once: a segment, or
		// what a rate limit lets through.
		attrs.Cbuffer = max(segment, bytesIn(c.ceil, 100*time.Microsecond))
		if p.limit != nil {
			attrs.Cbuffer = max(attrs.Cbuffer, netlink.Xmitsize(uint64(c.ceil/8), p.limit.Buffer))
		}
		attrs.Buffer = min(attrs.Cbuffer, max(segment, attrs.Buffer))
	}
	err := netlink.ClassReplace(
		netlink.NewHtbClass(netlink.ClassAttrs{LinkIndex: p.index, Handle: c.id, Parent: c.parent}, attrs),
	)
	if err != nil || c.queue == 0 {
		return err
	}
	// The kernel's own queue counts packets, of which each may be a whole segment.
	return p.setQueue(c.id, 0, c.queue)
}

// setQueue adds a bfifo, which the library cannot give a limit.
func (p place) setQueue(parent, handle, limit uint32) error {
	request := nl.NewNetlinkRequest(unix.RTM_NEWQDISC, unix.NLM_F_CREATE|unix.NLM_F_REPLACE|unix.NLM_F_ACK)
	request.AddData(&nl.TcMsg{Ifindex: int32(p.index), Parent: parent, Handle: handle})
	request.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated("bfifo")))
	request.AddData(nl.NewRtAttr(nl.TCA_OPTIONS, binary.NativeEndian.AppendUint32(nil, limit)))
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

// Remove takes the shaper off an interface, if it is there.
func Remove(index int) error { return remove(index, Handle) }

func remove(index int, handle uint32) error {
	p, err := findPlace(index, handle)
	switch {
	case err != nil || !p.present:
		return err
	case p.limit == nil:
		return netlink.QdiscDel(&netlink.GenericQdisc{QdiscAttrs: p.attrs(handle)})
	}
	// A rate limit whose child is deleted drops everything. A bfifo is what it had, unseen, before.
	return p.setQueue(p.parent, restoredHandle, p.limit.Limit)
}
