package host

import (
	"slices"

	"github.com/safchain/ethtool"
)

const lroFeature = "rx-lro"

// WantsLROOff reports whether a port merges packets in a way that an uplink may not. The kernel turns LRO off
// beneath a bridge and on a router, which would drop such packets when they are handed over.
func (h Host) WantsLROOff(port Port) bool {
	return port.LRO && slices.ContainsFunc(h.Uplinks, func(u Uplink) bool { return !u.LRO })
}

// SetLRO turns that of an interface on or off.
func SetLRO(name string, on bool) error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	return tool.Change(name, map[string]bool{lroFeature: on})
}
