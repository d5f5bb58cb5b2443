package peer

import (
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Peer is an agent that at least one path or route has proven.
type Peer struct {
	Instance wire.Instance
	// Name and Primaries are from its newest greeting, which has the given revision.
	Name      string
	Primaries []fabric.Primary
	revision  uint32
	// Answering says that not all of its paths are silent.
	Answering bool
	// neighbour says that one that answers has no relay.
	neighbour bool
}

// Peers lists them, as of the last Advance.
func (t *Table) Peers() []Peer { return t.peers }

// collectPeers also finds the names that several hosts have. A peer that has gone silent contests none.
func (t *Table) collectPeers() {
	t.peers = nil
	for _, p := range t.paths {
		if !p.proven() {
			continue
		}
		i := slices.IndexFunc(t.peers, func(known Peer) bool { return known.Instance == p.greeting.From })
		if i < 0 {
			i = len(t.peers)
			t.peers = append(t.peers, Peer{Instance: p.greeting.From})
		}
		peer := &t.peers[i]
		peer.Answering = peer.Answering || p.answering()
		peer.neighbour = peer.neighbour || (p.answering() && !p.relayed())
		if p.greeting.Revision > peer.revision {
			peer.Name = p.greeting.Name
			peer.Primaries = p.greeting.Primaries
			peer.revision = p.greeting.Revision
		}
	}
	t.hostsNamed = map[string]int{t.config.Name: 1}
	t.neighboursNamed = map[string]int{t.config.Name: 1}
	t.revisions = map[wire.Instance]uint32{}
	for _, peer := range t.peers {
		t.revisions[peer.Instance] = peer.revision
		if peer.Answering {
			t.hostsNamed[peer.Name]++
		}
		if peer.neighbour {
			t.neighboursNamed[peer.Name]++
		}
	}
}

// nameContested lets no distant namesake take a neighbour's path down.
func (t *Table) nameContested(p *path) bool {
	if p.relayed() {
		return t.hostsNamed[p.greeting.Name] > 1
	}
	return t.neighboursNamed[p.greeting.Name] > 1
}
