package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"lightpath/internal/health"
	"lightpath/internal/kernel"
)

// findPolicies looks for all that comes after an uplink's TCX hook on the way out, or before it on the way in.
// Moved packets would skip it, so that uplink's traffic stays. Everything above the hook holds by itself.
func (h *Host) findPolicies(all Interfaces, qdiscs []netlink.Qdisc, bypass bool) error {
	encrypting, err := ipsecOffloaders()
	if err != nil {
		return fmt.Errorf("list the IPsec policies: %w", err)
	}
	for n := range h.Uplinks {
		uplink := &h.Uplinks[n]
		i, _ := all.numbered(uplink.Index)
		found := func(code health.Code, detail string) {
			if detail == "" {
				return
			}
			h.Warnings = append(h.Warnings, code.Warn(health.About{Interface: uplink.Name, Detail: detail}))
			if uplink.Policy == "" {
				uplink.Policy = code
			}
		}
		found(health.EncryptedUplink, all.encryption(append(Interfaces{i}, uplink.Members...), encrypting))
		if bypass {
			continue
		}
		if hasFilters(i, qdiscs, false) {
			found(health.EgressFilters, i.Name)
		}
		if i.XDP {
			found(health.XDPProgram, i.Name)
		}
		if isWireless(i) {
			found(health.EncryptedUplink, "Wi-Fi")
		}
		if uplink.Pacing.FlowLimit != h.Pacing().FlowLimit {
			found(health.TrafficClasses, "fq")
		}
		found(health.TrafficClasses, i.Queueing.Classes)
		for _, member := range uplink.Members {
			found(health.MemberRules, memberRules(member, qdiscs))
		}
	}
	return nil
}

// encryption names what may encrypt beneath the hook. A NIC that offloads it is given the frames in clear.
func (all Interfaces) encryption(nics Interfaces, ipsecOffloaders []int) string {
	for _, nic := range nics {
		if slices.Contains(ipsecOffloaders, nic.Index) {
			return "IPsec that is offloaded to " + nic.Name
		}
		for _, i := range all.where(func(i Interface) bool { return i.Kind == "macsec" }) {
			_, carries := all.beneath(i).numbered(nic.Index)
			if carries {
				return "the MACsec interface " + i.Name
			}
		}
	}
	return ""
}

func isWireless(i Interface) bool { return hasInSysfs(i, "phy80211") }

func hasInSysfs(i Interface, file string) bool {
	_, err := os.Stat("/sys/class/net/" + i.Name + "/" + file)
	return err == nil
}

func memberRules(member Interface, qdiscs []netlink.Qdisc) string {
	switch {
	case member.XDP:
		return "an XDP program on " + member.Name
	case len(kernel.Programs(member.Index)) > 0:
		return "a TCX program on " + member.Name
	case hasFilters(member, qdiscs, true):
		return "tc filters on " + member.Name
	case member.Queueing.Classes != "":
		return fmt.Sprintf("the %s qdisc on %s", member.Queueing.Classes, member.Name)
	case hasNetdevChain(member.Name):
		return "an nftables chain on " + member.Name
	}
	return ""
}

// hasFilters reports whether an interface has classic tc filters on its way out, or with both, on either way.
// An interface that has just gone has none.
func hasFilters(i Interface, qdiscs []netlink.Qdisc, both bool) bool {
	var parents []uint32
	for _, qdisc := range qdiscs {
		kind := qdisc.Type()
		switch {
		case qdisc.Attrs().LinkIndex != i.Index:
		case kind == "clsact" && both:
			parents = append(parents, netlink.HANDLE_MIN_EGRESS, netlink.HANDLE_MIN_INGRESS)
		case kind == "clsact":
			parents = append(parents, netlink.HANDLE_MIN_EGRESS)
		case qdisc.Attrs().Handle != 0 && (kind != "ingress" || both):
			parents = append(parents, qdisc.Attrs().Handle)
		}
	}
	return slices.ContainsFunc(parents, func(parent uint32) bool {
		// The library leaves out the kinds of filter that it does not know.
		request := nl.NewNetlinkRequest(unix.RTM_GETTFILTER, unix.NLM_F_DUMP)
		request.AddData(&nl.TcMsg{Ifindex: int32(i.Index), Parent: parent})
		filters, _ := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWTFILTER)
		return len(filters) > 0
	})
}

// hasNetdevChain reports whether an nftables chain hooks into an interface. A kernel without nftables has none.
func hasNetdevChain(name string) bool {
	const hookDevices, devicePrefix = 4, 2
	chains, _ := kernel.Dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP)
		request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.NFPROTO_UNSPEC})
		return request.Execute(unix.NETLINK_NETFILTER, 0)
	})
	for _, chain := range chains {
		hook := kernel.Attribute(chain[nl.SizeofNfgenmsg:], unix.NFTA_CHAIN_HOOK)
		if cString(kernel.Attribute(hook, unix.NFTA_HOOK_DEV)) == name {
			return true
		}
		devices, _ := nl.ParseRouteAttr(kernel.Attribute(hook, hookDevices))
		for _, device := range devices {
			listed := cString(device.Value)
			if listed == name || (device.Attr.Type == devicePrefix && strings.HasPrefix(name, listed)) {
				return true
			}
		}
	}
	return false
}

// ipsecOffloaders lists the interfaces that IPsec policies are offloaded to. Such a NIC gets plain packets,
// and picks by itself which to encrypt. Crypto offload is no danger: the kernel takes over on another NIC.
func ipsecOffloaders() ([]int, error) {
	policies, err := kernel.Dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(nl.XFRM_MSG_GETPOLICY, unix.NLM_F_DUMP)
		return request.Execute(unix.NETLINK_XFRM, nl.XFRM_MSG_NEWPOLICY)
	})
	// A kernel without IPsec has no policies, and a user who may not list them runs no agent.
	if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EPERM) {
		return nil, nil
	}
	return offloadersOf(policies), err
}

func offloadersOf(policies [][]byte) (indexes []int) {
	for _, policy := range policies {
		// It is a struct xfrm_user_offload, which begins with the index.
		offload := kernel.Attribute(policy[nl.SizeofXfrmUserpolicyInfo:], nl.XFRMA_OFFLOAD_DEV)
		if len(offload) >= 4 {
			indexes = append(indexes, int(binary.NativeEndian.Uint32(offload)))
		}
	}
	return indexes
}

// Unannounced sums up the policies whose coming and going the kernel does not announce, so that they can be polled.
func Unannounced(uplinks []Uplink) (summary string) {
	hasXDP := func(index int) bool {
		link, err := netlink.LinkByIndex(index)
		return err == nil && link.Attrs().Xdp != nil && link.Attrs().Xdp.Attached
	}
	for _, uplink := range uplinks {
		summary += fmt.Sprint(hasXDP(uplink.Index))
		for _, member := range uplink.Members {
			summary += fmt.Sprint(hasXDP(member.Index), kernel.Programs(member.Index))
		}
	}
	return summary
}
