package host

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"syscall"

	"lightpath/internal/kernel"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// guestFilter reads the kernel's notices of links, addresses, routes and qdiscs, and tells those that are only about
// guests. A host may start and stop dozens a second, and a survey for each would take a core.
type guestFilter struct {
	// links holds what the notices have last said of each.
	links map[int]linkState
	// left lists the interfaces that have gone down since it was last emptied.
	left []int
}

type linkState struct {
	isGuest, isUp bool
	// outline is all that a survey takes from a bridge.
	outline string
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
		index = kernel.Attribute(data[unix.SizeofRtMsg:], unix.RTA_OIF)
	case unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_NEWTCLASS, unix.RTM_DELTCLASS, unix.RTM_NEWTFILTER,
		unix.RTM_DELTFILTER, unix.RTM_NEWCHAIN, unix.RTM_DELCHAIN:
		index = data[4:8]
	}
	if len(index) != 4 {
		return false
	}
	return f.links[int(binary.NativeEndian.Uint32(index))].isGuest
}

func (f *guestFilter) noteLink(notice syscall.NetlinkMessage, inUse map[string]bool) (aboutGuest bool) {
	header := nl.DeserializeIfInfomsg(notice.Data)
	index := int(header.Index)
	name, kind := nameAndKind(notice.Data)
	// A bridge sends notices of its own about its members, which the usual ones repeat.
	if header.Family != unix.AF_UNSPEC {
		return true
	}
	before, known := f.links[index]
	deleted := notice.Header.Type == unix.RTM_DELLINK
	state := linkState{
		isGuest: !inUse[name] && isOfGuest(name, kind),
		isUp:    !deleted && header.Flags&unix.IFF_LOWER_UP != 0,
	}
	isNew := !deleted && header.Change == math.MaxUint32
	if deleted || (!state.isUp && !isNew && (before.isUp || !known)) {
		f.left = append(f.left, index)
	}
	if deleted {
		delete(f.links, index)
		return state.isGuest
	}
	// A bridge is announced anew for each member that comes or goes.
	if kind == "bridge" {
		state.outline = fmt.Sprint(name, header.Flags)
		for _, part := range []uint16{unix.IFLA_MTU, unix.IFLA_ADDRESS, unix.IFLA_MASTER} {
			state.outline += string(kernel.Attribute(notice.Data[unix.SizeofIfInfomsg:], part))
		}
	}
	f.links[index] = state
	return state.isGuest || (kind == "bridge" && state == before)
}

func isOfGuest(name, kind string) bool {
	kinds := []string{"veth", "netkit", "tun", "macvlan", "macvtap", "ipvlan", "ipvtap"}
	return guestFirewallName.MatchString(name) || (slices.Contains(kinds, kind) && hasGuestsName(name))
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
