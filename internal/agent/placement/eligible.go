package placement

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

const muchLonger = 5 * time.Millisecond

// Reason says why an elephant runs where it does: one of those below, or the state of its path.
type Reason string

// The reasons that placement itself gives.
const (
	Moved           Reason = "moved"
	MovedByRule     Reason = "moved_by_rule"
	Balanced        Reason = "balanced"
	Striped         Reason = "striped"
	PathLonger      Reason = "path_longer"
	Comparing       Reason = "comparing"
	PathWorse              = Reason(health.PathWorse)
	WouldMove       Reason = "would_move"
	ForbiddenByRule Reason = "forbidden_by_rule"
	ForeignSource   Reason = "foreign_source"
	Multicast       Reason = "multicast"
	NoPath          Reason = "no_path"
	SourceRefused   Reason = "source_refused"
	Contested              = Reason(health.AddressConflict)
	BehindRouter           = Reason(health.BehindRouter)
	PortMTU                = Reason(health.PortMTU)
	PortSlower             = Reason(health.PortSlower)
)

// Host is what placement must know of this host and its peers.
type Host struct {
	// Primaries are keyed by interface index.
	Primaries map[int]fabric.Primary
	Paths     []peer.Path
	Owners    map[netip.Prefix]peer.Owner
}

type view struct {
	primaries map[int]fabric.Primary
	paths     map[wire.Instance][]peer.Path
	fastest   fabric.Rate
	owners    *bart.Table[claim]
}

// claim is whose a prefix is: a peer's, ours, or if it is contested, nobody's.
type claim struct {
	peer.Owner
	ours bool
}

// SetHost replaces the view of the host. Place acts on it.
func (t *Table) SetHost(host Host) {
	t.view = view{primaries: host.Primaries, paths: map[wire.Instance][]peer.Path{}, owners: &bart.Table[claim]{}}
	for _, path := range host.Paths {
		t.view.paths[path.Peer] = append(t.view.paths[path.Peer], path)
		t.view.fastest = max(t.view.fastest, path.Speed)
	}
	for _, primary := range host.Primaries {
		t.view.fastest = max(t.view.fastest, primary.Speed)
		for _, prefix := range primary.Prefixes {
			t.view.owners.Insert(prefix, claim{ours: true})
		}
	}
	for prefix, owner := range host.Owners {
		t.view.owners.Insert(prefix, claim{Owner: owner})
	}
}

// Speed takes a link that does not know its speed to be like the host's others.
func (t *Table) Speed(known fabric.Rate) fabric.Rate {
	return cmp.Or(known, t.view.fastest, fabric.Gbit)
}

// SetRules replaces the rules that samples name. It finds each flow's anew, since the old numbers mean nothing now.
func (t *Table) SetRules(rules []fabric.Rule) {
	t.rules = rules
	for _, e := range t.ordered {
		e.Rule = 1 + slices.IndexFunc(rules, func(r fabric.Rule) bool { return r.Match.Covers(e.Flow) })
	}
}

// RuleOf returns the first rule that matches a flow, or the zero rule.
func (t *Table) RuleOf(e *Elephant) fabric.Rule {
	if e.Rule < 1 || e.Rule > len(t.rules) {
		return fabric.Rule{}
	}
	return t.rules[e.Rule-1]
}

func (t *Table) verdict(e *Elephant) fabric.Move { return t.RuleOf(e).Verdict() }

// obstacle is what keeps a flow on the primary whatever paths there are, if anything does.
func (t *Table) obstacle(e *Elephant) Reason {
	switch {
	case t.verdict(e) == fabric.MoveNever:
		return ForbiddenByRule
	case e.NextHop[0]&1 != 0:
		return Multicast
	// Replies are handed to the primary that owns their address. If that is not the one the flow
	// leaves by, a reverse-path filter would drop them.
	case !fabric.Covers(t.view.primaries[e.Primary].Prefixes, e.Flow.Src.Addr()):
		return ForeignSource
	}
	return ""
}

// candidates lists the paths that may carry a flow. With none, it gives the reason.
func (t *Table) candidates(e *Elephant) (paths []peer.Path, reason Reason) {
	owner, owned := t.view.owners.Lookup(e.Flow.Dst.Addr())
	e.Peer, e.peerSpeed = owner.Name, owner.Primary.Speed
	switch obstacle := t.obstacle(e); {
	case obstacle != "":
		return nil, obstacle
	case !owned || owner.ours:
		return nil, NoPath
	case owner.Peer == 0:
		return nil, Contested
	case !t.settings.Routed && e.NextHop != owner.Primary.MAC:
		return nil, BehindRouter
	}
	reason = NoPath
	for _, path := range t.view.paths[owner.Peer] {
		if refusal := t.refusal(e, path, owner.Owner); refusal != "" {
			reason = refusal
		} else {
			paths = append(paths, path)
		}
	}
	return paths, reason
}

func (t *Table) refusal(e *Elephant, path peer.Path, owner peer.Owner) Reason {
	switch {
	case path.State == peer.State(health.Observing) && t.settings.Observe:
	case path.State != peer.Up && path.ByPeer:
		return Reason(health.PeerObjects)
	case path.State != peer.Up:
		return Reason(path.State)
	}
	// The peer, too, goes by the longest prefix.
	if source, _ := t.view.owners.Lookup(e.Flow.Src.Addr()); !source.ours || !fabric.Covers(path.Accepted, e.Flow.Src.Addr()) {
		return SourceRefused
	}
	ours := t.view.primaries[e.Primary]
	// A connection whose buffers just suit the packet network would slow down on a much longer path.
	if t.settings.Mode == Offload && t.verdict(e) != fabric.MoveAlways && e.RoundTrip != 0 && path.Delay > 2*e.RoundTrip+muchLonger &&
		path.Speed <= fabric.Slower(ours.Speed, owner.Primary.Speed) {
		return PathLonger
	}
	return t.Unfit(path, ours, owner.Primary)
}

// Unfit says why a path is worse than the packet network between two primaries, if it is.
func (t *Table) Unfit(path peer.Path, ours, theirs fabric.Primary) Reason {
	switch {
	case path.MTU < min(ours.MTU, theirs.MTU):
		return PortMTU
	case t.settings.Mode == Offload && path.Speed != 0 && path.Speed < fabric.Slower(ours.Speed, theirs.Speed):
		return PortSlower
	}
	return ""
}
