package peer

import (
	"maps"
	"net/netip"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Owner is the peer that a prefix belongs to. The zero Owner marks a prefix that is contested.
type Owner struct {
	Peer wire.Instance
	Name string
	// Primary is the peer's interface that carries the prefix.
	Primary fabric.Primary
}

// claims is what the proven peers say of themselves, and where that clashes.
type claims struct {
	// greetings holds the newest of each peer.
	greetings         map[wire.Instance]wire.Greeting
	owners            map[netip.Prefix]Owner
	contestedNames    map[string]bool
	contestedPrefixes map[netip.Prefix][]string
}

// Owners says whose each of the peers' prefixes is, as of the last Advance.
func (t *Table) Owners() map[netip.Prefix]Owner { return t.claims.owners }

// settleClaims gives each prefix to its only claimant. A peer that has gone silent keeps its
// prefixes but contests nothing, so that an address can fail over.
func (t *Table) settleClaims() claims {
	c := claims{
		greetings: map[wire.Instance]wire.Greeting{}, owners: map[netip.Prefix]Owner{},
		contestedNames: map[string]bool{}, contestedPrefixes: map[netip.Prefix][]string{},
	}
	answering := map[wire.Instance]bool{t.config.Instance: true}
	for _, p := range t.paths {
		if peer := p.greeting.From; p.proven() {
			answering[peer] = answering[peer] || p.answering()
			if p.greeting.Revision > c.greetings[peer].Revision {
				c.greetings[peer] = p.greeting
			}
		}
	}

	names, claimants := map[string]bool{}, map[netip.Prefix][]Owner{}
	self := wire.Greeting{From: t.config.Instance, Name: t.config.Name, Primaries: t.primaries}
	for _, greeting := range append(slices.Collect(maps.Values(c.greetings)), self) {
		if answering[greeting.From] {
			c.contestedNames[greeting.Name], names[greeting.Name] = names[greeting.Name], true
		}
		for _, primary := range greeting.Primaries {
			for _, prefix := range primary.Prefixes {
				claimants[prefix] = append(claimants[prefix], Owner{greeting.From, greeting.Name, primary})
			}
		}
	}
	for _, prefix := range slices.SortedFunc(maps.Keys(claimants), netip.Prefix.Compare) {
		t.award(&c, prefix, claimants[prefix], answering)
	}
	return c
}

func (t *Table) award(c *claims, prefix netip.Prefix, claimants []Owner, answering map[wire.Instance]bool) {
	live := slices.DeleteFunc(slices.Clone(claimants), func(o Owner) bool { return !answering[o.Peer] })
	var winner Owner
	switch {
	case len(claimants) == 1:
		winner = claimants[0]
	case len(live) == 1:
		winner = live[0]
	default:
		for _, claimant := range live {
			c.contestedPrefixes[prefix] = append(c.contestedPrefixes[prefix], claimant.Name+"/"+claimant.Primary.Name)
		}
		slices.Sort(c.contestedPrefixes[prefix])
	}
	if winner.Peer != t.config.Instance {
		c.owners[prefix] = winner
	}
}
