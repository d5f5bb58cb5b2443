package datapath

import (
	"errors"
	"net"
	"net/netip"

	"lightpath/internal/fabric"
)

// The values of enum move.
var moveCodes = map[fabric.Move]uint8{fabric.MoveNever: 1, fabric.MoveAlways: 2}

// SetRules gives the kernel the user's rules. Samples then name the first that matches.
func (d *Datapath) SetRules(rules []fabric.Rule) error {
	var hasAlways uint32
	for i, rule := range rules {
		match := rule.Match
		entry := bpfRule{Protocol: uint8(match.Protocol), Move: moveCodes[rule.Move]}
		entry.OnlyIpv6 = match.Src.Addr().Is6() || match.Dst.Addr().Is6()
		entry.Src, entry.SrcMask = maskOf(match.Src.Prefix)
		entry.Dst, entry.DstMask = maskOf(match.Dst.Prefix)
		entry.SrcPortMin, entry.SrcPortMax = match.SrcPort.Bounds()
		entry.DstPortMin, entry.DstPortMax = match.DstPort.Bounds()
		if match.DSCP != nil {
			entry.Dscp, entry.DscpMask = uint8(*match.DSCP), 0xff
		}
		if rule.Move == fabric.MoveAlways {
			hasAlways = 1
		}
		if err := d.objects.Rules.Put(uint32(i), &entry); err != nil {
			return err
		}
	}
	return errors.Join(d.objects.RuleCount.Set(uint32(len(rules))), d.objects.HasAlwaysRule.Set(hasAlways), d.refreshFlows())
}

func maskOf(prefix netip.Prefix) (addr, mask [4]uint32) {
	if !prefix.IsValid() {
		return addr, mask
	}
	return wordsOf(prefix.Addr().As16()), wordsOf([16]byte(net.CIDRMask(mappedBits(prefix), 128)))
}
