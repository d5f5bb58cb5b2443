package shaper

import (
	"fmt"
	"math"

	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
)

// PacerHandle is that of the fq which a port gets, or of the mq above one for each of its queues.
const PacerHandle = Handle + 2<<16

// AddPacer gives a port fq, so that sockets keep the pacing that they get from fq on an uplink.
// A flowLimit of zero is none. A qdisc of the administrator's stays, and makes it fail.
func AddPacer(index int, flowLimit fabric.Rate) error {
	p, err := findPlace(index, PacerHandle)
	if err != nil {
		return err
	}
	if p.occupant != "" {
		return fmt.Errorf("its %s qdisc was set up by someone else", p.occupant)
	}
	parents := []netlink.QdiscAttrs{p.attrs(PacerHandle)}
	if p.queues > 0 {
		// One fq for all queues would put them behind one lock.
		err := netlink.QdiscReplace(&netlink.GenericQdisc{QdiscAttrs: p.attrs(PacerHandle), QdiscType: "mq"})
		if err != nil && !p.present {
			return fmt.Errorf("add an mq qdisc: %w", err)
		}
		parents = nil
		for queue := range uint32(p.queues) {
			parents = append(parents, netlink.QdiscAttrs{LinkIndex: index, Parent: PacerHandle | (queue + 1)})
		}
	}
	for _, attrs := range parents {
		fq := netlink.NewFq(attrs)
		fq.FlowMaxRate = math.MaxUint32
		if flowLimit > 0 {
			fq.FlowMaxRate = uint32(flowLimit / 8)
		}
		err := netlink.QdiscReplace(fq)
		if err != nil {
			return fmt.Errorf("add an fq qdisc: %w", err)
		}
	}
	return nil
}

// RemovePacer takes that fq off a port, if it is there.
func RemovePacer(index int) error { return remove(index, PacerHandle) }
