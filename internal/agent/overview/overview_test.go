package overview_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/overview"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// records are what the hosts of a mesh say.
type records struct {
	paths [][2]mesh.PathEnd
	notes map[string][]*wire.Note
}

func hosts(count int) *records {
	r := &records{notes: map[string][]*wire.Note{}}
	for i := range count {
		r.notes[fmt.Sprint("h", i)] = nil
	}
	return r
}

func (r *records) join(a, b fabric.HostPort, works bool) {
	var path [2]mesh.PathEnd
	for side, ends := range [][2]fabric.HostPort{{a, b}, {b, a}} {
		near, far := ends[0], ends[1]
		path[side] = mesh.PathEnd{Name: near.Host, Link: wire.Link{Port: near.Port, PeerPort: far.Port, Speed: fabric.Gbit}}
		if !works {
			note := &wire.CableNote{Port: near.Port, Peer: far.Host, PeerPort: far.Port, Trouble: string(health.Silent)}
			r.notes[near.Host] = append(r.notes[near.Host], &wire.Note{Cable: note})
		}
	}
	if works {
		r.paths = append(r.paths, path)
	}
}

func (r *records) build() overview.Overview { return overview.Build("h0", r.paths, r.notes) }

func port(host, number int) fabric.HostPort {
	return fabric.HostPort{Host: fmt.Sprint("h", host), Port: fmt.Sprint("eth", number)}
}

// wantBad checks that just the cables at those ports are marked, and that each has one warning.
func wantBad(t *rapid.T, o overview.Overview, bad map[fabric.HostPort]bool) {
	marked := 0
	for _, cable := range o.Cables {
		want := bad[cable.Ends[0]]
		warned := slices.ContainsFunc(o.Warnings, func(w overview.Warning) bool {
			return w.Cable == cable.ID && w.Remedy != ""
		})
		if (cable.State == overview.Bad) != want || warned != want {
			t.Fatalf("%s is %s, with the warnings %+v", cable.Title(), cable.State, o.Warnings)
		}
		if want {
			marked++
		}
	}
	if len(o.Warnings) != marked {
		t.Fatalf("%d bad cables have the warnings %+v", marked, o.Warnings)
	}
}

func TestEachCableIsShownOnceAndJustTheBadOnesAreMarked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(2, 12).Draw(t, "hosts")
		cables := rapid.IntRange(0, 30).Draw(t, "cables")
		r := hosts(count)
		bad := map[fabric.HostPort]bool{}
		for i := range cables {
			from := rapid.IntRange(0, count-1).Draw(t, "from")
			to := (from + rapid.IntRange(1, count-1).Draw(t, "further")) % count
			broken := rapid.Bool().Draw(t, "broken")
			r.join(port(from, i), port(to, i), !broken)
			bad[port(from, i)] = broken
			bad[port(to, i)] = broken
		}
		o := r.build()
		if len(o.Cables) != cables || len(o.Hosts) != count {
			t.Fatalf("got %+v", o)
		}
		wantBad(t, o, bad)
	})
}

func TestOnASwitchOnlyTheBadCablesAreBlamedWhileTwoWork(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(3, 10).Draw(t, "hosts")
		bad := map[fabric.HostPort]bool{}
		for _, host := range rapid.SliceOfN(rapid.IntRange(0, count-1), 0, count-2).Draw(t, "bad") {
			bad[port(host, 1)] = true
		}
		r := hosts(count)
		for a := range count {
			for b := range a {
				r.join(port(a, 1), port(b, 1), !bad[port(a, 1)] && !bad[port(b, 1)])
			}
		}
		o := r.build()
		elsewhere := func(cable overview.Cable) bool { return cable.Switch != "switch 1" }
		if len(o.Cables) != count || slices.ContainsFunc(o.Cables, elsewhere) {
			t.Fatalf("got %+v", o.Cables)
		}
		wantBad(t, o, bad)
	})
}

func TestACableThatWasPluggedElsewhereIsNotMissed(t *testing.T) {
	r := hosts(3)
	r.join(port(0, 1), port(1, 1), false)
	r.notes["h0"] = nil
	r.join(port(0, 1), port(2, 1), true)
	o := r.build()
	if len(o.Cables) != 1 || o.Cables[0].State != overview.Up || len(o.Warnings) != 0 {
		t.Errorf("got %+v", o)
	}
}

func TestAHostWhoseOwnCableIsOutBlamesNoOtherOnItsSwitch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := hosts(1)
		for other := range rapid.IntRange(2, 10).Draw(t, "others") {
			r.join(port(0, 1), port(1+other, 1), false)
		}
		r.notes = map[string][]*wire.Note{"h0": r.notes["h0"]}
		wantBad(t, r.build(), map[fabric.HostPort]bool{port(0, 1): true})
	})
}
