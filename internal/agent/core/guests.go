package core

import (
	"cmp"
	"net/netip"
	"slices"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

// The core knows of a guest only what its packets show. The shell looks its names up, in a guests.Directory.

// GuestStatus describes a station behind one of this host's uplinks.
type GuestStatus struct {
	fabric.Guest
	VLAN   uint16 `json:"vlan"`
	Uplink string `json:"uplink"`
}

func (c *Core) guestStatus() []GuestStatus {
	list := []GuestStatus{}
	for _, local := range c.mesh.Locals() {
		// A NIC beneath a bridge sends a few frames under its own address.
		if slices.ContainsFunc(c.host.Uplinks, func(u host.Uplink) bool { return u.MAC == local.MAC }) {
			continue
		}
		list = append(list, GuestStatus{c.guestAt(local.Station, netip.Addr{}), local.VLAN, c.uplinkName(local.Uplink)})
	}
	return list
}

// guestAt describes whoever has a MAC address and an IP address here. That may be the host itself.
func (c *Core) guestAt(station fabric.Station, addr netip.Addr) fabric.Guest {
	local, _ := c.mesh.Local(station)
	guest := fabric.Guest{MAC: local.MAC, Addr: addr}
	if !c.host.IsUplink(local.CameInBy) {
		guest.Index = local.CameInBy
	}
	return guest
}

// senderOf also knows the interface of a guest that the host routes for.
func (c *Core) senderOf(e *placement.Elephant) fabric.Guest {
	guest := c.guestAt(e.Header.Sender(), cmp.Or(e.Inner.Src.Addr(), e.Flow.Src.Addr()))
	if !c.host.IsUplink(e.CameInBy) {
		guest.Index = cmp.Or(e.CameInBy, guest.Index)
	}
	return guest
}
