package driver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

const size = 8

// careless is the worst device that the protocols allow: it takes over busy ports, and fails at any fibre of a batch.
type careless struct {
	t interface{ Fatal(...any) }
	// dice, unless nil, makes requests fail at random.
	dice   *rapid.T
	table  map[int]int
	broken int
	atomic bool
	// unsure says that the table has not been read since the last order or error.
	unsure bool
}

func (d *careless) Identify(context.Context) (Identity, error) {
	return Identity{EgressOffset: size}, nil
}
func (d *careless) Close() {}

func (d *careless) List(context.Context) (entries []Entry, _ error) {
	d.unsure = d.fails()
	if d.unsure {
		return nil, errors.New("timeout")
	}
	for _, from := range slices.Sorted(maps.Keys(d.table)) {
		entries = append(entries, Entry{Fibre: Fibre{from, d.table[from]}})
	}
	return entries, nil
}

func (d *careless) fails() bool {
	return d.dice != nil && rapid.IntRange(0, 9).Draw(d.dice, "fails") == 9
}

func (d *careless) change(fibres []Fibre, apply func(Fibre)) (string, error) {
	if d.unsure {
		d.t.Fatal("an order follows another, or an error, without a listing between")
	}
	for _, fibre := range fibres {
		d.unsure = d.fails()
		if d.unsure {
			return "", errors.New("timeout")
		}
		apply(fibre)
	}
	d.unsure = true
	return "", nil
}

func (d *careless) Connect(_ context.Context, fibres []Fibre) (string, error) {
	bad := slices.IndexFunc(fibres, func(f Fibre) bool { return f.To == d.broken })
	if bad >= 0 && d.atomic {
		fibres = nil
	} else if bad >= 0 {
		fibres = fibres[:bad]
	}
	_, err := d.change(fibres, func(f Fibre) {
		maps.DeleteFunc(d.table, func(_, to int) bool { return to == f.To })
		d.table[f.From] = f.To
	})
	if bad >= 0 {
		return "broken", err
	}
	return "", err
}

func (d *careless) Disconnect(_ context.Context, fibres []Fibre) (string, error) {
	return d.change(fibres, func(f Fibre) { delete(d.table, f.From) })
}

func TestOnlyWhatWasAskedForChanges(t *testing.T) {
	port := rapid.IntRange(1, size)
	circuits := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) fabric.Circuit {
		return fabric.Join(port.Draw(t, "a"), port.Draw(t, "b"))
	}), 0, 5, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		layout := Layout{Ports: []int{1, 2, 3, 4, 5, 6, 7, 8}, Fibres: map[int]Pair{}}
		layout.MaxBatch = port.Draw(t, "batch")
		for i, egress := range rapid.Permutation(layout.Ports).Draw(t, "cabling") {
			layout.Fibres[i+1] = Pair{i + 1, size + egress}
		}
		device := &careless{
			t:      t,
			table:  map[int]int{port.Draw(t, "from"): size + port.Draw(t, "to")},
			broken: size + port.Draw(t, "broken"),
			atomic: rapid.Bool().Draw(t, "atomic"),
		}
		if rapid.Bool().Draw(t, "trouble") {
			device.dice = t
		}
		directions := func(c fabric.Circuit) (count int) {
			for _, way := range []Fibre{{c.A, c.B}, {c.B, c.A}} {
				if device.table[way.From] == layout.Fibres[way.To].Egress {
					count++
				}
			}
			return count
		}
		sw := New(device, layout)
		for range 5 {
			batch := Batch{Remove: circuits.Draw(t, "remove"), Add: circuits.Draw(t, "add")}
			before := maps.Clone(device.table)
			results, _, err := sw.Apply(t.Context(), batch)
			for from, to := range before {
				asked := slices.ContainsFunc(batch.Remove, func(c fabric.Circuit) bool {
					return (c.A == from || c.B == from) && layout.Fibres[c.A+c.B-from].Egress == to
				})
				if device.table[from] != to && !asked {
					t.Fatalf("%d > %d was broken by %v", from, to, batch)
				}
			}
			if err != nil {
				continue
			}
			if len(results) != len(batch.Remove)+len(batch.Add) {
				t.Fatalf("%v gave %v", batch, results)
			}
			for _, result := range results[len(batch.Remove):] {
				sound := layout.Fibres[result.A].Egress != device.broken &&
					layout.Fibres[result.B].Egress != device.broken
				blamed := result.Detail == "broken"
				made := directions(result.Circuit)
				if (result.Outcome == Done && made != 2) || (blamed && (sound || made != 0)) {
					t.Fatalf("the result is %v, and the table %v", result, device.table)
				}
			}
		}
	})
}

func TestPortsMustNotShareAFibre(t *testing.T) {
	_, err := newPairing([]int{1, 2}, map[int]Pair{1: {1, 34}}, 32)
	if err == nil {
		t.Error("port 1 was given the usual egress of port 2")
	}
}
