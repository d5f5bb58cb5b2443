package fabric

import (
	"cmp"
	"net/netip"
)

// Guest is one end of a flow that is not the host itself.
type Guest struct {
	// Interface is its end on this host, and Name is such as "VM 100", "web1" or "pod default/db-0".
	Interface string `json:"interface,omitempty"`
	Name      string `json:"name,omitempty"`
	// MAC is zero for one that the host routes for.
	MAC MAC `json:"mac,omitzero"`

	// Index is that of the interface that its packets came in by, and Addr is its address. Either may be unknown.
	Index int        `json:"-"`
	Addr  netip.Addr `json:"-"`
}

// IsZero says that nothing is known of a guest, so that there is probably none.
func (g Guest) IsZero() bool { return g.Interface == "" && g.Name == "" && g.MAC == MAC{} }

func (g Guest) String() string {
	switch {
	case g.IsZero():
		return ""
	case g.Name != "" && g.Interface != "":
		return g.Name + " (" + g.Interface + ")"
	}
	return cmp.Or(g.Name, g.Interface, g.MAC.String())
}
