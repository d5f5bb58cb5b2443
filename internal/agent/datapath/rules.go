package datapath

import (
	"errors"
	"net"
	"net/netip"

	"lightpath/internal/agent/shaper"
	"lightpath/internal/fabric"
)

// The values of enum move.
var moveCodes = map[fabric.Move]uint8{fabric.MoveNever: 1, fabric.MoveAlways: 2}

// SetRules replaces the user's rules, all at one moment. Samples then name the first that matches.
// With shaped, packets are also given their classes in the shaper.
func (d *Datapath) SetRules(rules []fabric.Rule, shaped bool) error {
	first := fabric.MaxRules - d.firstRule // The half of the map that is not in use.
	everyPacket := shaped
	scavenger := uint32(0)
	normal := uint32(0)
	if shaped {
		scavenger = shaper.ScavengerPriority
		normal = shaper.NormalPriority
	}
	for i, rule := range rules {
		entry := entryOf(rule.Match)
		entry.Verdict.Rule = uint16(i + 1)
		entry.Verdict.Move = moveCodes[rule.Verdict()]
		entry.Verdict.Dscp, entry.Verdict.Marks = rule.Marks()
		if shaped {
			entry.Verdict.Priority = shaper.PriorityOf(rule, i)
		}
		everyPacket = everyPacket || rule.Move == fabric.MoveAlways || (entry.Verdict.Marks && !rule.Match.Elephant)
		err := d.objects.Rules.Put(first+uint32(i), &entry)
		if err != nil {
			return err
		}
	}
	d.firstRule = first
	return errors.Join(d.objects.RuleSpan.Set(first<<16|uint32(len(rules))), d.objects.ScavengerPriority.Set(scavenger),
		d.objects.NormalPriority.Set(normal), d.objects.EveryPacket.Set(everyPacket), d.refreshFlows())
}

func entryOf(match fabric.Match) bpfRule {
	entry := bpfRule{
		Protocol:      uint8(match.Protocol),
		OnlyIpv6:      match.Src.Addr().Is6() || match.Dst.Addr().Is6(),
		OnlyElephants: match.Elephant,
	}
	entry.Src, entry.SrcMask = maskOf(match.Src.Prefix)
	entry.Dst, entry.DstMask = maskOf(match.Dst.Prefix)
	entry.SrcPortMin, entry.SrcPortMax = match.SrcPort.Bounds()
	entry.DstPortMin, entry.DstPortMax = match.DstPort.Bounds()
	if match.DSCP != nil {
		entry.Dscp, entry.DscpMask = uint8(*match.DSCP), 0xff
	}
	return entry
}

func maskOf(prefix netip.Prefix) (addr, mask [4]uint32) {
	if !prefix.IsValid() {
		return addr, mask
	}
	mappedBits := prefix.Bits() + 128 - prefix.Addr().BitLen()
	return wordsOf(prefix.Addr().As16()), wordsOf([16]byte(net.CIDRMask(mappedBits, 128)))
}

// SetTunnels names the UDP ports of the tunnels that serve as ports.
// Their own packets are never flows, or they could be moved into themselves.
func (d *Datapath) SetTunnels(ports []uint16) error {
	var swapped [2 * fabric.MaxPorts]uint16
	for i, port := range ports {
		swapped[i] = swapPort(port)
	}
	return d.objects.TunnelPorts.Set(swapped)
}

// SetOverlays names the UDP ports whose packets have a flow inside that rules are to see.
func (d *Datapath) SetOverlays(overlays []fabric.Overlay) error {
	var entries [fabric.MaxOverlays]bpfOverlay
	for i, overlay := range overlays {
		entries[i] = bpfOverlay{Port: swapPort(overlay.Port), Geneve: overlay.Geneve}
	}
	return d.objects.Overlays.Set(entries)
}
