package placement

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/reach"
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
	Checking               = Reason(reach.Checking)
	Blocked                = Reason(reach.Blocked)
	Stalled                = Reason(reach.Stalled)
	SourceRefused          = Reason(reach.SourceRefused)
	PeerFull               = Reason(reach.PeerFull)
	PortUnpaced            = Reason(health.PortUnpaced)
	Contested              = Reason(health.AddressConflict)
	BehindRouter           = Reason(health.BehindRouter)
	PortMTU                = Reason(health.PortMTU)
	PortSlower             = Reason(health.PortSlower)
)

// Host is what placement must know of this host and its peers.
type Host struct {
	Primaries []fabric.Primary
	// Uplinks are keyed by interface index.
	Uplinks map[int]Uplink
	Paths   []peer.Path
	Owners  map[netip.Prefix]peer.Owner
}

// Uplink is an interface that flows leave by.
type Uplink struct {
	// Speed is the most that one flow can get, and Capacity what all can get together.
	Speed, Capacity fabric.Rate
	// Paced says that it has fq, which sockets rely on.
	Paced bool
	// Policy, if any, keeps all its flows from moving.
	Policy health.Code
}

type view struct {
	uplinks map[int]Uplink
	paths   map[wire.Instance][]peer.Path
	fastest fabric.Rate
	owners  *bart.Table[claim]
}

// claim is whose a prefix is: a peer's, ours, or if it is contested, nobody's.
type claim struct {
	peer.Owner
	ours bool
}

// SetHost replaces the view of the host. Place acts on it.
func (t *Table) SetHost(host Host) {
	t.view = view{uplinks: host.Uplinks, paths: map[wire.Instance][]peer.Path{}, owners: &bart.Table[claim]{}}
	for _, path := range host.Paths {
		t.view.paths[path.Peer] = append(t.view.paths[path.Peer], path)
		t.view.fastest = max(t.view.fastest, path.Speed)
	}
	for _, primary := range host.Primaries {
		t.view.fastest = max(t.view.fastest, primary.Speed)
		for _, prefix := range primary.Prefixes {
			t.view.owners.Insert(prefix, claim{Owner: peer.Owner{Primary: primary}, ours: true})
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
		e.Rule = 1 + slices.IndexFunc(rules, func(r fabric.Rule) bool { return r.Match.Covers(e.Flow, e.Template.DSCP) })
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
	source, owned := t.view.owners.Lookup(e.Flow.Src.Addr())
	policy := t.view.uplinks[e.Header.Interface].Policy
	switch {
	case t.verdict(e) == fabric.MoveNever:
		return ForbiddenByRule
	case e.Header.Dst[0]&1 != 0:
		return Multicast
	case policy != "":
		return Reason(policy)
	case owned && !source.ours && source.Peer == 0:
		return Contested
	case !source.ours:
		return ForeignSource
	}
	return ""
}

// candidates lists the paths that may carry a flow once it is confirmed. With none, it gives the reason.
func (t *Table) candidates(e *Elephant) (paths []peer.Path, reason Reason) {
	owner, owned := t.view.owners.Lookup(e.Flow.Dst.Addr())
	e.Peer = owner.Name
	e.far = owner.Primary
	obstacle := t.obstacle(e)
	switch {
	case obstacle != "":
		return nil, obstacle
	case !owned || owner.ours:
		return nil, NoPath
	case owner.Peer == 0:
		return nil, Contested
	}
	reason = NoPath
	for _, path := range t.view.paths[owner.Peer] {
		refusal := t.refusal(e, path)
		if refusal != "" {
			reason = refusal
		} else {
			paths = append(paths, path)
		}
	}
	return paths, reason
}

func (t *Table) refusal(e *Elephant, path peer.Path) Reason {
	switch {
	case path.State == peer.State(health.Observing) && t.settings.Observe:
	case path.State != peer.Up && path.ByPeer:
		return Reason(health.PeerObjects)
	case path.State != peer.Up:
		return Reason(path.State)
	}
	uplink := t.view.uplinks[e.Header.Interface]
	if uplink.Paced && !path.Port.Paced && !t.settings.Observe {
		return PortUnpaced
	}
	// A connection whose buffers just suit the packet network would slow down on a much longer path.
	longer := e.RoundTrip != 0 && path.Delay > 2*e.RoundTrip+muchLonger
	noFaster := path.Speed <= fabric.Slower(uplink.Speed, e.far.Speed)
	if t.settings.Mode == Offload && t.verdict(e) != fabric.MoveAlways && longer && noFaster {
		return PathLonger
	}
	source, _ := t.view.owners.Lookup(e.Flow.Src.Addr())
	return t.Unfit(path, fabric.Primary{MTU: source.Primary.MTU, Speed: uplink.Speed}, e.far)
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
