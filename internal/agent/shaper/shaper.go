// Package shaper keeps elephants from filling a primary, with an HTB qdisc of one class. The egress program puts
// packets into that class by their priority. All others skip it and go first, so one that a crash has left slows nothing.
package shaper

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

const (
	// Handle is that of the qdisc.
	Handle = 0x4c50 << 16
	// BulkPriority is the class of elephants.
	BulkPriority = Handle | 1
	// segment is the most that TCP hands down at once.
	segment = 1 << 16
)

// place is where the shaper goes on an interface: in place of the kernel's default, or beneath a plain rate limit.
type place struct {
	index   int
	parent  uint32
	present bool
	// limit is the administrator's rate limit, if there is one.
	limit *netlink.Tbf
	// occupant is a qdisc of the administrator's that is in the way.
	occupant string
}

func findPlace(index int) (place, error) {
	qdiscs, err := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(linkOf(index)) })
	p := place{index: index, parent: netlink.HANDLE_ROOT}
	for {
		// The kernel's defaults have no handle.
		i := slices.IndexFunc(qdiscs, func(q netlink.Qdisc) bool { return q.Attrs().Parent == p.parent && q.Attrs().Handle != 0 })
		if i < 0 {
			return p, err
		}
		found := qdiscs[i]
		if limit, isLimit := found.(*netlink.Tbf); isLimit && p.limit == nil {
			p.limit, p.parent = limit, limit.Handle|1
			continue
		}
		if p.present = found.Attrs().Handle == Handle; !p.present && (p.limit == nil || found.Type() != "bfifo") {
			p.occupant = found.Type()
		}
		return p, nil
	}
}

func linkOf(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func (p place) attrs(handle uint32) netlink.QdiscAttrs {
	return netlink.QdiscAttrs{LinkIndex: p.index, Handle: handle, Parent: p.parent}
}

func (p place) obstacle(speed fabric.Rate) error {
	if p.occupant != "" {
		return fmt.Errorf("its %s qdisc was set up by someone else; remove that, or do without headroom", p.occupant)
	} else if speed == 0 {
		return errors.New("its speed is unknown; give it with --speed")
	}
	return nil
}

// Check says why Keep would fail, and changes nothing.
func Check(index int, speed fabric.Rate, headroom fabric.Share) error {
	if headroom == 0 {
		return nil
	}
	p, err := findPlace(index)
	if err != nil {
		return err
	}
	return p.obstacle(speed)
}

// Keep makes an interface keep the given part of its speed free of elephants. It writes nothing if that is so already.
func Keep(index int, speed fabric.Rate, headroom fabric.Share) error {
	if headroom == 0 {
		return Remove(index)
	}
	p, err := findPlace(index)
	if err != nil {
		return err
	} else if err := p.obstacle(speed); err != nil {
		return err
	}
	if !p.present {
		if err := netlink.QdiscReplace(netlink.NewHtb(p.attrs(Handle))); err != nil {
			return fmt.Errorf("add an HTB qdisc: %w", err)
		}
	}
	rate := uint64(float64(speed) * float64(1-headroom))
	burst := uint32(max(segment, rate/8/10_000))
	if p.limit != nil {
		// What the limit lets through at once makes no queue, and the ports of such a host have the same.
		burst = max(burst, netlink.Xmitsize(rate/8, p.limit.Buffer))
	}
	class := netlink.NewHtbClass(netlink.ClassAttrs{LinkIndex: index, Handle: BulkPriority, Parent: Handle},
		netlink.HtbClassAttrs{Rate: rate, Buffer: burst, Cbuffer: burst, Quantum: segment})
	classes, err := kernel.Dump(func() ([]netlink.Class, error) { return netlink.ClassList(linkOf(index), Handle) })
	if err != nil || slices.ContainsFunc(classes, func(c netlink.Class) bool {
		existing, isHTB := c.(*netlink.HtbClass)
		return isHTB && existing.Rate == class.Rate
	}) {
		return err
	}
	return netlink.ClassReplace(class)
}

// Remove takes the shaper off an interface, if it is there.
func Remove(index int) error {
	p, err := findPlace(index)
	switch {
	case err != nil || !p.present:
		return err
	case p.limit == nil:
		return netlink.QdiscDel(netlink.NewHtb(p.attrs(Handle)))
	}
	// A rate limit whose child is deleted drops everything. A bfifo is what it had, unseen, before.
	if err := netlink.QdiscReplace(&netlink.GenericQdisc{QdiscAttrs: p.attrs(0), QdiscType: "bfifo"}); err != nil {
		return err
	}
	return netlink.QdiscChange(p.limit) // This gives the bfifo its length.
}
