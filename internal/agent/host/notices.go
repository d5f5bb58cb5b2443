package host

import (
	"encoding/binary"
	"math"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// guestFilter reads the kernel's notices of links, addresses, routes and qdiscs, and tells those that are only about
// guests. A host may start and stop dozens a second, and a survey for each would take a core.
type guestFilter struct {
	// up holds the guests' interfaces that notices have named.
	up map[int]bool
	// left lists those that have gone down since it was last emptied.
	left []int
}

// aboutGuest takes a notice. An interface that the agent works with is never a guest's.
func (f *guestFilter) aboutGuest(notice syscall.NetlinkMessage, inUse map[string]bool) bool {
	data := notice.Data
	var index []byte
	switch notice.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		return f.noteLink(notice, inUse)
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		// An address with a subnet could make the interface a primary.
		address := nl.DeserializeIfAddrmsg(data)
		isSingle := address.Prefixlen == 128 || (address.Family == unix.AF_INET && address.Prefixlen == 32)
		if !isSingle && address.Scope < unix.RT_SCOPE_LINK {
			return false
		}
		index = data[4:8]
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		index = attribute(data[unix.SizeofRtMsg:], unix.RTA_OIF)
	case unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_NEWTCLASS, unix.RTM_DELTCLASS, unix.RTM_NEWTFILTER,
		unix.RTM_DELTFILTER, unix.RTM_NEWCHAIN, unix.RTM_DELCHAIN:
		index = data[4:8]
	}
	if len(index) != 4 {
		return false
	}
	_, isGuest := f.up[int(binary.NativeEndian.Uint32(index))]
	return isGuest
}

func (f *guestFilter) noteLink(notice syscall.NetlinkMessage, inUse map[string]bool) (aboutGuest bool) {
	header := nl.DeserializeIfInfomsg(notice.Data)
	attributes := notice.Data[unix.SizeofIfInfomsg:]
	index := int(header.Index)
	name := cString(attribute(attributes, unix.IFLA_IFNAME))
	wasUp, known := f.up[index]
	// A bridge's own notices of a member do not say its kind.
	if header.Family != unix.AF_UNSPEC {
		return !inUse[name]
	}
	kind := cString(attribute(attributes, unix.IFLA_LINKINFO, unix.IFLA_INFO_KIND))
	if inUse[name] || !isOfGuest(name, kind) {
		delete(f.up, index)
		return false
	}
	deleted := notice.Header.Type == unix.RTM_DELLINK
	isUp := !deleted && header.Flags&unix.IFF_LOWER_UP != 0
	isNew := !deleted && header.Change == math.MaxUint32
	if !isUp && !isNew && (wasUp || !known || deleted) {
		f.left = append(f.left, index)
	}
	f.up[index] = isUp
	if deleted {
		delete(f.up, index)
	}
	return true
}

func isOfGuest(name, kind string) bool {
	kinds := []string{"veth", "netkit", "tun", "macvlan", "macvtap", "ipvlan", "ipvtap"}
	return guestFirewallName.MatchString(name) || (slices.Contains(kinds, kind) && !cardName.MatchString(name))
}

// mayHookInterface reports whether a notice of nftables could be about a chain on a bond's member.
// Those of each container's rules are not.
func mayHookInterface(notice syscall.NetlinkMessage) bool {
	const kindMask = 0xff
	kinds := []uint16{unix.NFT_MSG_NEWTABLE, unix.NFT_MSG_DELTABLE, unix.NFT_MSG_NEWCHAIN, unix.NFT_MSG_DELCHAIN}
	family := notice.Data[0]
	hooksInterfaces := family == unix.NFPROTO_NETDEV || family == unix.NFPROTO_INET
	return hooksInterfaces && slices.Contains(kinds, notice.Header.Type&kindMask)
}
