package history

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
)

// Advice is the one new cable from this host that would have helped most.
type Advice struct {
	// Peer is a host's name, or the address of one that has no agent.
	Peer string `json:"peer"`
	// It would have taken Stayed off the primary, which was Full meanwhile for so many seconds,
	// and Relayed off other hosts.
	Stayed  fabric.Size `json:"stayed_bytes"`
	Full    float64     `json:"primary_full_s"`
	Relayed fabric.Size `json:"relayed_bytes"`
	// Why says all that in a sentence.
	Why string `json:"why"`
}

// advice weighs bytes that met a full primary ten times as much as others, since only they would have gone faster.
func (r Records) advice() *Advice {
	helped := map[string]tally.Amount{}
	cabled := map[string]bool{}
	for _, row := range r.Rows {
		cabled[row.Peer] = cabled[row.Peer] || row.Moved > row.Relayed
		switch {
		case row.Peer == Others:
		case reasons[placement.Reason(row.Reason)].cable:
			helped[row.Peer] = helped[row.Peer].Plus(row.Amount)
		case row.Relayed > 0:
			helped[row.Peer] = helped[row.Peer].Plus(tally.Amount{Relayed: row.Relayed})
		}
	}
	var peer string
	var best tally.Amount
	worth := func(a tally.Amount) fabric.Size { return 9*a.Waited + a.Stayed + a.Relayed }
	for _, name := range slices.Sorted(maps.Keys(helped)) {
		if helped[name].Stayed+helped[name].Relayed >= tally.LargeTransfer && worth(helped[name]) > worth(best) {
			peer = name
			best = helped[name]
		}
	}
	if peer == "" {
		return nil
	}
	advice := &Advice{Peer: peer, Stayed: best.Stayed, Full: best.Full, Relayed: best.Relayed}
	which := "A new"
	if cabled[peer] {
		which = "One more"
	}
	advice.Why = fmt.Sprintf("%s cable to %s would have helped most. ", which, peer)
	switch {
	case best.Waited*10 > best.Stayed+best.Relayed:
		advice.Why += fmt.Sprintf("It would have taken %v off the LAN, which was full with that for %s.",
			best.Stayed, fabric.FormatSeconds(best.Full))
	case best.Stayed > best.Relayed:
		advice.Why += fmt.Sprintf("It would have taken %v off the LAN, though that was not seen to be full.", best.Stayed)
	default:
		advice.Why += fmt.Sprintf("It would have spared other hosts relaying %v.", best.Relayed)
	}
	_, err := netip.ParseAddr(peer)
	if err == nil && len(helped) > 1 {
		advice.Why += " A host and its guests have addresses of their own, so add up the rows of each host before you decide."
	}
	return advice
}
