package host

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"lightpath/internal/fabric"
)

// Hardware, bonds and VLANs are only seen in these made-up hosts.
func TestRoles(t *testing.T) {
	addressed := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	card := Interface{Name: "eno1", Index: 1, Kind: "device", Speed: fabric.Gbit}
	with := func(i Interface, change func(*Interface)) Interface { change(&i); return i }
	plain, member := with(card, func(i *Interface) { i.Addresses = addressed }), with(card, func(i *Interface) { i.Master = 5 })
	spare := Interface{Name: "eno2", Index: 2, Kind: "device"}
	bridge := Interface{Name: "vmbr0", Index: 5, Kind: "bridge", Addresses: addressed, Speed: 10 * fabric.Gbit}
	tap := Interface{Name: "tap0", Index: 6, Kind: "tuntap", Master: 5, Speed: 10 * fabric.Gbit}
	vlan := Interface{Name: "eno1.7", Index: 7, Kind: "vlan", Parent: 1, Addresses: addressed}
	docker := Interface{Name: "docker0", Index: 8, Kind: "bridge", Addresses: addressed}
	bond := with(bridge, func(i *Interface) { i.Name, i.Kind, i.Speed = "bond0", "bond", 2*fabric.Gbit })

	for want, all := range map[string]Interfaces{
		"eno1 1 Gb/s; ":             {plain, spare, docker},
		"vmbr0 1 Gb/s; ":            {member, spare, bridge, tap},
		"eno1.7 1 Gb/s; ":           {card, spare, vlan},
		"eno1 1 Gb/s; port_missing": {plain},
		"bond0 2 Gb/s; port_unfit it carries the primary bond0":                       {member, with(spare, func(i *Interface) { i.Master = 5 }), bond},
		"eno1 1 Gb/s; port_unfit it is the primary, since it holds the default route": {plain, with(spare, func(i *Interface) { i.DefaultRoute = true })},
	} {
		for i := range all {
			all[i].Ethernet, all[i].Up, all[i].Carrier = true, true, true
		}
		host, got := all.Assign(Choices{Ports: []string{"eno2"}}), ""
		for _, primary := range host.Primaries {
			got += fmt.Sprintf("%s %v; ", primary.Name, primary.Speed)
		}
		if got += strings.TrimSpace(fmt.Sprint(host.Ports[0].Problem, " ", host.Ports[0].Detail)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
