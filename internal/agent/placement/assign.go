package placement

import (
	"slices"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
)

var onPrimary = []fabric.PathID{fabric.OnPrimary}

// assign gives every elephant its links. A flow keeps a path that may still carry it, because each
// move reorders a few packets. Any other goes to the port with the most room.
func (t *Table) assign() {
	type choice struct {
		elephant *Elephant
		paths    []peer.Path
	}
	var open []choice
	flows := map[int]int{}
	for _, e := range t.ordered {
		paths, reason := t.candidates(e)
		if len(paths) == 0 || !e.retired.IsZero() {
			e.Links, e.Wanted, e.Reason = onPrimary, nil, reason
		} else if i := slices.IndexFunc(paths, func(p peer.Path) bool { return slices.Contains(e.Wanted, p.ID) }); i >= 0 {
			flows[paths[i].Port.Index]++
		} else {
			open = append(open, choice{e, paths})
		}
	}
	share := func(p peer.Path) float64 { return float64(max(p.Speed, 1)) / float64(flows[p.Port.Index]+1) }
	for _, c := range open {
		best := c.paths[0]
		for _, path := range c.paths {
			if share(path) > share(best) {
				best = path
			}
		}
		flows[best.Port.Index]++
		t.move(c.elephant, []fabric.PathID{best.ID})
	}
}

func (t *Table) move(e *Elephant, links []fabric.PathID) {
	e.Links, e.Wanted, e.Reason = links, links, Moved
	if t.settings.Observe {
		e.Links, e.Reason = onPrimary, WouldMove
	} else if t.verdict(e) == fabric.MoveAlways {
		e.Reason = MovedByRule
	}
}
