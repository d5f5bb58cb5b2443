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

// Auto stands among the ports for every NIC that has no other use.
const Auto = "auto"

// Skipped is a NIC that Auto has not taken.
type Skipped struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// advertised is the use of a NIC that is on a LAN with IPv6, and that nobody may have meant.
const advertised = "a router has given it an address or a route"

// UseOf reports whether a former port has a use now, and whether that comes only from a router's advertisement.
func (all Interfaces) UseOf(port Interface) (used, byRouter bool) {
	qdiscs, _ := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(nil) })
	why, err := all.useOf(port, Choices{}, qdiscs)
	return why != "" || err != nil, why == advertised
}

// nics lists the NICs. A container has none, and there the veths that it was given stand in.
func (all Interfaces) nics() Interfaces {
	if all.hasHardware() {
		return all.where(func(i Interface) bool { return i.Ethernet && i.isKind("device", "dsa") })
	}
	// A guest's veth has its name from the start, before it gets a master or a route.
	return all.where(func(i Interface) bool { return i.Ethernet && i.leadsElsewhere() && !hasGuestsName(i.Name) })
}

// findSpares puts the spare NICs in the place of Auto.
func (all Interfaces) findSpares(
	choices Choices, qdiscs []netlink.Qdisc,
) (ports []string, skipped []Skipped, err error) {
	ports = slices.DeleteFunc(slices.Clone(choices.Ports), func(name string) bool { return name == Auto })
	for _, nic := range all.nics() {
		if slices.Contains(ports, nic.Name) {
			continue
		}
		why, err := all.useOf(nic, choices, qdiscs)
		if err != nil {
			return nil, nil, err
		}
		if why == "" && len(ports) == fabric.MaxPorts {
			why = "the host has " + strconv.Itoa(fabric.MaxPorts) + " ports already"
		}
		if why == "" {
			ports = append(ports, nic.Name)
		} else {
			skipped = append(skipped, Skipped{nic.Name, why})
		}
	}
	return ports, skipped, nil
}

// useOf says what a NIC is used for, if anything.
func (all Interfaces) useOf(nic Interface, choices Choices, qdiscs []netlink.Qdisc) (string, error) {
	why := all.plainUseOf(nic, choices)
	if why == "" {
		why = hiddenUseOf(nic, qdiscs)
	}
	if why != "" {
		return why, nil
	}
	return addressingOf(nic)
}

// plainUseOf goes by the list of interfaces.
func (all Interfaces) plainUseOf(nic Interface, choices Choices) string {
	master, isMember := all.numbered(nic.Master)
	upper, isBeneath := all.find(func(i Interface) bool { return i.Parent == nic.Index })
	switch {
	case slices.Contains(choices.Primaries, nic.Name):
		return "it is a primary"
	case nic.Master != 0 && isMember:
		return "it is a member of " + master.Name
	case nic.Master != 0:
		return "it is a member of another interface"
	case isBeneath:
		return "it carries " + upper.Name
	case nic.XDP:
		return "it has an XDP program"
	case choices.Declined[nic.Index] && !nic.Up:
		return "a router gave it an address or a route when it came up, so it was set down again"
	}
	return ""
}

// hiddenUseOf asks the kernel.
func hiddenUseOf(nic Interface, qdiscs []netlink.Qdisc) string {
	sessions, _ := os.ReadFile("/proc/thread-self/net/pppoe") // It is there only while PPPoE is loaded.
	switch {
	case isWireless(nic):
		return "it is wireless"
	case hasInSysfs(nic, "device/physfn"):
		return "it is a virtual function, which may be meant for a VM"
	case slices.Contains(strings.Fields(string(sessions)), nic.Name):
		return "it carries PPPoE"
	case hasFilters(nic, qdiscs, true):
		return "it has tc filters"
	case carriesMacvlan(nic):
		return "it carries a guest's macvlan"
	}
	return ""
}

// addressingOf leaves out the addresses and routes that the kernel gives any interface that is up.
func addressingOf(nic Interface) (why string, err error) {
	// The attribute that says where an address is from, and its values.
	const origin, fromRouter, ownLinkLocal = 11, "\x02", "\x03"
	addresses, err := dumpFor(unix.RTM_GETADDR, &nl.IfAddrmsg{IfAddrmsg: unix.IfAddrmsg{Index: uint32(nic.Index)}})
	if err != nil {
		return "", err
	}
	for _, address := range addresses {
		header := nl.DeserializeIfAddrmsg(address)
		from := string(kernel.Attribute(address[unix.SizeofIfAddrmsg:], origin))
		switch {
		case from == fromRouter || (header.Family == unix.AF_INET6 && header.Flags&unix.IFA_F_TEMPORARY != 0):
			why = advertised
		case from != ownLinkLocal:
			return "it has an address", nil
		}
	}
	routes, err := dumpFor(unix.RTM_GETROUTE, &nl.RtMsg{}, nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(uint32(nic.Index))))
	for _, route := range routes {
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

// carriesMacvlan finds one in any namespace, by the further address that the NIC is told to receive for.
func carriesMacvlan(nic Interface) bool {
	entries, _ := kernel.Dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(nic.Index, unix.AF_BRIDGE) })
	return slices.ContainsFunc(entries, func(entry netlink.Neigh) bool {
		if len(entry.HardwareAddr) != len(nic.MAC) {
			return false
		}
		mac := fabric.MAC(entry.HardwareAddr)
		return mac[0]&1 == 0 && mac != nic.MAC && !mac.IsRelayed()
	})
}

// dumpFor has the kernel pick what concerns one interface. The library would read a router's full table.
func dumpFor(kind int, filter ...nl.NetlinkRequestData) ([][]byte, error) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	err = unix.SetsockoptInt(socket.GetFd(), unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
	if err != nil {
		return nil, err
	}
	found, err := kernel.Dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(kind, unix.NLM_F_DUMP)
		request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}
		request.Data = filter
		return request.Execute(unix.NETLINK_ROUTE, 0)
	})
	if errors.Is(err, unix.ENODEV) {
		return nil, nil
	}
	return found, err
}
