package core

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
)

// overtakeTime is how long after a guest has left the news of its last frames may still come. Both are read in batches.
const overtakeTime = 400 * time.Millisecond

// StationSeen takes the kernel's news of a MAC address behind an uplink.
func (c *Core) StationSeen(now time.Time, news forwarding.StationNews) {
	primary, known := c.host.PrimaryOn(news.Uplink, news.VLAN)
	if !known && len(c.earlyNews) < fabric.MaxStations {
		c.earlyNews = append(c.earlyNews, news)
	}
	if news.Gone {
		c.forget(func(l mesh.Local) bool { return l.Station == news.Station && l.Uplink == news.Uplink })
		return
	}
	// What this host only bridges from one uplink to another lives elsewhere.
	passesThrough := news.CameInBy != news.Uplink && c.host.IsUplink(news.CameInBy)
	overtaken := now.Sub(c.left[news.CameInBy]) < overtakeTime
	if !known || passesThrough || overtaken || c.host.HasMAC(news.MAC) {
		return
	}
	c.mesh.Learn(now, mesh.Local{
		Station:  news.Station,
		Uplink:   news.Uplink,
		CameInBy: news.CameInBy,
		Primary:  uint8(primary),
	})
}

// reviewStations follows a change of the uplinks.
func (c *Core) reviewStations(now time.Time) {
	c.forget(func(l mesh.Local) bool { return !c.host.IsUplink(l.Uplink) })
	for _, news := range slices.Clone(c.earlyNews) {
		c.StationSeen(now, news)
	}
	c.earlyNews = nil
}

// GuestsLeft takes guests' interfaces that have gone, or gone down.
func (c *Core) GuestsLeft(now time.Time, indexes []int) {
	maps.DeleteFunc(c.left, func(_ int, at time.Time) bool { return now.Sub(at) >= overtakeTime })
	for _, index := range indexes {
		put(&c.left, index, now)
	}
	c.forget(func(l mesh.Local) bool { return slices.Contains(indexes, l.CameInBy) })
}

// forget acts at once if a station that has left has flows that are moved.
func (c *Core) forget(gone func(mesh.Local) bool) {
	left := map[fabric.MAC]bool{}
	for _, station := range c.mesh.Forget(gone) {
		left[station.MAC] = true
	}
	if len(left) > 0 && c.checks.Involve(left) {
		c.due.placement = true
		c.mesh.Hurry()
	}
}

// Stations lists those of this host.
func (c *Core) Stations() (stations []fabric.Station) {
	for _, local := range c.mesh.Locals() {
		stations = append(stations, local.Station)
	}
	return stations
}

func (c *Core) ownerOfAddress(addr netip.Addr, vlan uint16) mesh.Owner {
	return c.mesh.Owners().Of(addr, vlan)
}

// livesHere reports whether a MAC address is this host's, or a guest's behind one of its uplinks.
func (c *Core) livesHere(station fabric.Station) bool {
	_, isGuest := c.mesh.Local(station)
	return isGuest || c.host.HasMAC(station.MAC)
}
