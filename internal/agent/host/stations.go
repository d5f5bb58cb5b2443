package host

import (
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// Stations knows which MAC addresses live behind this host's uplinks: its own, and those of bridged and macvlan
// guests. A switch floods some frames to every host, so that a frame arrives here proves nothing.
// The zero value is ready for use, by one goroutine.
type Stations struct {
	own     map[fabric.MAC]bool
	ownRead time.Time
	// guests holds the interfaces behind which bridges have learnt each address.
	guests     map[fabric.MAC][]station
	guestsRead time.Time
}

type station struct {
	index int
	// self says that the interface itself takes the address, as it does for a macvlan on it.
	self bool
}

// Behind reports whether the destination of a frame lives behind the interface that it arrived on.
func (s *Stations) Behind(now time.Time, header fabric.LinkHeader) bool {
	// The host's own addresses hardly change, while a guest may have left a moment ago.
	const ownTime, guestTime = time.Minute, 100 * time.Millisecond
	if s.own[header.Dst] && now.Sub(s.ownRead) < ownTime {
		return true
	}
	if now.Sub(s.guestsRead) >= guestTime {
		s.read(now)
	}
	for _, found := range s.guests[header.Dst] {
		if found.self || found.index != header.Interface {
			return true
		}
	}
	return s.own[header.Dst]
}

// read leaves out what it cannot list. That only keeps flows where they are.
func (s *Stations) read(now time.Time) {
	*s = Stations{own: map[fabric.MAC]bool{}, ownRead: now, guests: map[fabric.MAC][]station{}, guestsRead: now}
	links, _ := kernel.Dump(netlink.LinkList)
	for _, link := range links {
		s.own[interfaceOf(link).MAC] = true
	}
	entries, _ := kernel.Dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(0, unix.AF_BRIDGE) })
	for _, entry := range entries {
		// A VXLAN's entries name the far hosts.
		if len(entry.HardwareAddr) == len(fabric.MAC{}) && entry.IP == nil {
			mac := fabric.MAC(entry.HardwareAddr)
			s.guests[mac] = append(s.guests[mac], station{entry.LinkIndex, entry.Flags&unix.NTF_SELF != 0})
		}
	}
}
