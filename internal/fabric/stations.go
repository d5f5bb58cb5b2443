package fabric

import (
	"bytes"
	"cmp"
	"slices"
)

// MaxStations is the number that a host can have.
const MaxStations = 4096

// Station is a MAC address that lives behind a host's uplink: that of a guest, or of a virtual router.
type Station struct {
	VLAN uint16 `json:"vlan,omitempty"`
	MAC  MAC    `json:"mac"`
}

// Compare orders stations by their VLANs first.
func (s Station) Compare(other Station) int {
	return cmp.Or(cmp.Compare(s.VLAN, other.VLAN), bytes.Compare(s.MAC[:], other.MAC[:]))
}

// Sender is the station that a frame comes from.
func (h LinkHeader) Sender() Station { return Station{h.VLAN(), h.Src} }

// Receiver is the station that a frame is for.
func (h LinkHeader) Receiver() Station { return Station{h.VLAN(), h.Dst} }

// StationTable says who claims each station. As in a switch, the latest claim wins.
type StationTable[Owner comparable] map[MAC][]stationClaim[Owner]

type stationClaim[Owner comparable] struct {
	vlan  uint16
	owner Owner
}

// Add takes a claim.
func (t StationTable[Owner]) Add(station Station, owner Owner) {
	t.Remove(station, owner)
	t[station.MAC] = append(t[station.MAC], stationClaim[Owner]{station.VLAN, owner})
}

// Remove withdraws one. An earlier claim then holds again.
func (t StationTable[Owner]) Remove(station Station, owner Owner) {
	gone := stationClaim[Owner]{station.VLAN, owner}
	t[station.MAC] = slices.DeleteFunc(t[station.MAC], func(c stationClaim[Owner]) bool { return c == gone })
	if len(t[station.MAC]) == 0 {
		delete(t, station.MAC)
	}
}

// Find returns the owner of a station. A VLAN may be tagged at one host and untagged at another, but two tags are
// two segments: virtual routers use the same MAC addresses in each.
func (t StationTable[Owner]) Find(station Station) (owner Owner, found bool) {
	for _, c := range slices.Backward(t[station.MAC]) {
		if c.vlan == station.VLAN {
			return c.owner, true
		}
		if !found && (c.vlan == 0 || station.VLAN == 0) {
			owner = c.owner
			found = true
		}
	}
	return owner, found
}
