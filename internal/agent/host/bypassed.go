package host

import (
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/shaper"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
)

// findBypassed looks for the filters and rules that moved packets would not pass.
func (h *Host) findBypassed(primary Interface, lower Interfaces) {
	if hasFilters(primary, false) {
		h.Filtered = true
		h.warnIf(true, health.EgressFilters, health.About{Interface: primary.Name})
	}
	if kind := shaperOf(primary); kind != "" {
		h.warnIf(true, health.ShapingBypassed, health.About{Interface: primary.Name, Detail: kind})
	}
	for _, i := range lower {
		h.warnIf(hasFilters(i, true), health.BridgeRules, health.About{Interface: primary.Name, Detail: "the tc filters on " + i.Name})
	}
	if len(lower) == 0 {
		return
	}
	for _, table := range tablesBelowIP(primary.Kind == "bridge") {
		h.warnIf(true, health.BridgeRules, health.About{Interface: primary.Name, Detail: table})
	}
}

// hasFilters reports whether an interface has classic tc filters on its way out, or with both, on either way.
// An interface that has just gone has none.
func hasFilters(i Interface, both bool) bool {
	link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: i.Index}}
	qdiscs, _ := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(link) })
	var parents []uint32
	for _, qdisc := range qdiscs {
		switch kind := qdisc.Type(); {
		case kind == "clsact" && both:
			parents = append(parents, netlink.HANDLE_MIN_EGRESS, netlink.HANDLE_MIN_INGRESS)
		case kind == "clsact":
			parents = append(parents, netlink.HANDLE_MIN_EGRESS)
		case qdisc.Attrs().Handle != 0 && (kind != "ingress" || both):
			parents = append(parents, qdisc.Attrs().Handle)
		}
	}
	return slices.ContainsFunc(parents, func(parent uint32) bool {
		filters, _ := kernel.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(link, parent) })
		return len(filters) > 0
	})
}

// shaperOf names a qdisc that shares an interface out by the administrator's policy. A plain rate limit only stands for the link's speed.
func shaperOf(i Interface) string {
	qdiscs, _ := kernel.Dump(func() ([]netlink.Qdisc, error) {
		return netlink.QdiscList(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: i.Index}})
	})
	for _, qdisc := range qdiscs {
		if slices.Contains([]string{"htb", "hfsc", "cake"}, qdisc.Type()) && qdisc.Attrs().Handle != shaper.Handle {
			return qdisc.Type()
		}
	}
	return ""
}

// tablesBelowIP describes the nftables tables that hook into a bridge or into single devices.
// A kernel without nftables has none.
func tablesBelowIP(bridged bool) []string {
	var tables []string
	chains, _ := (&nftables.Conn{}).ListChains()
	for _, chain := range chains {
		switch family := chain.Table.Family; {
		case chain.Hooknum == nil:
		case family == nftables.TableFamilyBridge && bridged:
			tables = append(tables, "the nftables table `bridge "+chain.Table.Name+"`")
		case family == nftables.TableFamilyNetdev:
			tables = append(tables, "any chain of the nftables table `netdev "+chain.Table.Name+"` that hooks into a member")
		}
	}
	return tables
}
