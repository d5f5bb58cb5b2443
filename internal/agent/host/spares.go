package host

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// Auto stands among the ports for every card that has no other use.
const Auto = "auto"

// Passed is a card that Auto has not taken.
type Passed struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// advertised is the use of a card that is on a LAN with IPv6, and that nobody may have meant.
const advertised = "a router has given it an address or a route"

// HasOwnUse reports whether someone has given a former port a use.
func (all Interfaces) HasOwnUse(port Interface) bool {
	why := all.useOf(port, Choices{})
	if why == "" || why == advertised {
		qdiscs, _ := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(nil) })
		why, _ = hiddenUseOf(port, qdiscs)
	}
	return why != "" && why != advertised
}

// cards lists the NICs. A container has none, and there the veths that it was given stand in.
func (all Interfaces) cards() Interfaces {
	if all.hasHardware() {
		return all.where(func(i Interface) bool { return i.Ethernet && i.isKind("device", "dsa") })
	}
	// A guest's veth has its name from the start, before it gets a master or a route.
	return all.where(func(i Interface) bool { return i.Ethernet && i.leadsElsewhere() && !hasGuestsName(i.Name) })
}

// findSpares puts the spare cards in the place of Auto.
func (all Interfaces) findSpares(choices Choices, qdiscs []netlink.Qdisc) (ports []string, passed []Passed, err error) {
	ports = slices.DeleteFunc(slices.Clone(choices.Ports), func(name string) bool { return name == Auto })
	for _, card := range all.cards() {
		if slices.Contains(ports, card.Name) {
			continue
		}
		why := all.useOf(card, choices)
		if why == "" {
			why, err = hiddenUseOf(card, qdiscs)
		}
		if err != nil {
			return nil, nil, err
		}
		if why == "" && len(ports) == fabric.MaxPorts {
			why = "the host has " + strconv.Itoa(fabric.MaxPorts) + " ports already"
		}
		if why == "" {
			ports = append(ports, card.Name)
		} else {
			passed = append(passed, Passed{card.Name, why})
		}
	}
	return ports, passed, nil
}

// useOf says what a card is used for, as far as the list of interfaces shows.
func (all Interfaces) useOf(card Interface, choices Choices) string {
	master, isMember := all.numbered(card.Master)
	upper, isBeneath := all.find(func(i Interface) bool { return i.Parent == card.Index })
	switch {
	case slices.Contains(choices.Primaries, card.Name):
		return "it is a primary"
	case card.Master != 0 && isMember:
		return "it is a member of " + master.Name
	case card.Master != 0:
		return "it is a member of another interface"
	case isBeneath:
		return "it carries " + upper.Name
	case card.Configured:
		return "it has an address"
	case card.XDP:
		return "it has an XDP program"
	case choices.Declined[card.Index] && !card.Up:
		return "a router gave it an address or a route when it came up, so it was set down again"
	case len(card.Addresses) > 0:
		return advertised
	}
	return ""
}

// hiddenUseOf asks the kernel for the other uses.
func hiddenUseOf(card Interface, qdiscs []netlink.Qdisc) (string, error) {
	sessions, _ := os.ReadFile("/proc/thread-self/net/pppoe") // It is there only while PPPoE is loaded.
	_, notVirtual := os.Stat("/sys/class/net/" + card.Name + "/device/physfn")
	switch {
	case isWireless(card):
		return "it is wireless", nil
	case notVirtual == nil:
		return "it is a virtual function, which a guest may be given", nil
	case slices.Contains(strings.Fields(string(sessions)), card.Name):
		return "it carries PPPoE", nil
	case hasFilters(card, qdiscs, true):
		return "it has tc filters", nil
	case carriesMacvlan(card):
		return "it carries a guest's macvlan", nil
	}
	routes, err := routesBy(card)
	why := ""
	for _, route := range routes {
		// The kernel gives any interface that is up some routes of its own.
		switch nl.DeserializeRtMsg(route).Protocol {
		case unix.RTPROT_KERNEL:
		case unix.RTPROT_RA:
			why = advertised
		default:
			return "a route uses it", nil
		}
	}
	return why, err
}

// carriesMacvlan finds one in any namespace, by the further address that the card is told to receive for.
func carriesMacvlan(card Interface) bool {
	entries, _ := kernel.Dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(card.Index, unix.AF_BRIDGE) })
	return slices.ContainsFunc(entries, func(entry netlink.Neigh) bool {
		isUnicast := len(entry.HardwareAddr) == len(card.MAC) && entry.HardwareAddr[0]&1 == 0
		return isUnicast && fabric.MAC(entry.HardwareAddr) != card.MAC
	})
}

// routesBy lists those of all tables. The kernel filters them, where the library would read a router's full table.
func routesBy(card Interface) ([][]byte, error) {
	if !card.Up {
		return nil, nil
	}
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	err = unix.SetsockoptInt(socket.GetFd(), unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
	if err != nil {
		return nil, err
	}
	sockets := map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}
	routes, err := kernel.Dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.RTM_GETROUTE, unix.NLM_F_DUMP)
		request.Sockets = sockets
		request.AddData(&nl.RtMsg{})
		request.AddData(nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(uint32(card.Index))))
		return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWROUTE)
	})
	if errors.Is(err, unix.ENODEV) {
		return nil, nil
	}
	return routes, err
}
