package core

import (
	"slices"
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
)

// StationSeen takes the kernel's news of a MAC address behind an uplink.
func (c *Core) StationSeen(now time.Time, news forwarding.StationNews) {
	if news.Gone {
		c.mesh.Forget(func(l mesh.Local) bool { return l.Station == news.Station && l.Uplink == news.Uplink })
		return
	}
	primary, known := c.host.PrimaryOn(news.Uplink, news.VLAN)
	// What this host only bridges from one uplink to another lives elsewhere.
	passesThrough := news.CameInBy != news.Uplink && c.host.IsUplink(news.CameInBy)
	if !known || passesThrough || c.host.HasMAC(news.MAC) {
		return
	}
	c.mesh.Learn(now, mesh.Local{
		Station:  news.Station,
		Uplink:   news.Uplink,
		CameInBy: news.CameInBy,
		Primary:  uint8(primary),
	})
}

// GuestsLeft takes guests' interfaces that have gone, or gone down.
func (c *Core) GuestsLeft(indexes []int) {
	c.mesh.Forget(func(l mesh.Local) bool { return slices.Contains(indexes, l.CameInBy) })
}

// Stations lists those of this host.
func (c *Core) Stations() (stations []fabric.Station) {
	for _, local := range c.mesh.Locals() {
		stations = append(stations, local.Station)
	}
	return stations
}

// livesHere reports whether a MAC address is this host's, or a guest's behind one of its uplinks.
func (c *Core) livesHere(station fabric.Station) bool {
	_, isGuest := c.mesh.Local(station)
	return isGuest || c.host.HasMAC(station.MAC)
}
