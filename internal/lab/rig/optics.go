package rig

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
)

// Optics is the mirrors of a stand-in. Its fibres have the numbers 1 to 384 on either side.
type Optics struct {
	// Egress gives the port that an egress fibre is cabled to, where that is not the one of its number.
	Egress map[int]int
	// NoStates makes a Polatis that does not know the query for its ports' states.
	NoStates bool
	// mirror, unless nil, is told of the circuits that have both directions.
	mirror func(circuits []fabric.Circuit)

	// made, unless nil, is told of each fibre as the order for it is carried out.
	made func(driver.Fibre)

	mu    sync.Mutex
	paths map[int]int
	// states holds those that were set, by a Polatis's numbers.
	states map[int]string
}

// NewOptics returns optics that carry nothing.
func NewOptics() *Optics { return &Optics{paths: map[int]int{}, states: map[int]string{}} }

// Fronting returns optics whose circuits the lab's software switch carries.
func (r *Rig) Fronting(egress map[int]int) *Optics {
	optics := NewOptics()
	var made []fabric.Circuit
	without := func(all, some []fabric.Circuit) []fabric.Circuit {
		return slices.DeleteFunc(slices.Clone(all), func(c fabric.Circuit) bool { return slices.Contains(some, c) })
	}
	optics.Egress = egress
	optics.mirror = func(circuits []fabric.Circuit) {
		// A failure shows as a transfer that is not moved.
		_ = r.lab.ByHand(r.ctx, driver.Batch{Remove: without(made, circuits), Add: without(circuits, made)})
		made = circuits
	}
	return optics
}

func (o *Optics) portAt(egress int) int {
	port, recabled := o.Egress[egress]
	if recabled {
		return port
	}
	return egress
}

func (o *Optics) change(edit func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit()
	if o.mirror == nil {
		return
	}
	var circuits []fabric.Circuit
	for from, egress := range o.paths {
		to := o.portAt(egress)
		if from < to && o.portAt(o.paths[to]) == from {
			circuits = append(circuits, fabric.Join(from, to))
		}
	}
	o.mirror(circuits)
}

// connect takes over both ends, as a Polatis may.
func (o *Optics) connect(f driver.Fibre) (made bool) {
	if f.To == Broken || min(f.From, f.To) < 1 || max(f.From, f.To) > size {
		return false
	}
	o.change(func() {
		maps.DeleteFunc(o.paths, func(_, to int) bool { return to == f.To })
		o.paths[f.From] = f.To
	})
	if o.made != nil {
		o.made(f)
	}
	return true
}

// disconnect frees both ends, whether or not they were joined to each other.
func (o *Optics) disconnect(f driver.Fibre) {
	o.change(func() { maps.DeleteFunc(o.paths, func(from, to int) bool { return from == f.From || to == f.To }) })
}

// mate is the port that another's light goes to, or zero.
func (o *Optics) mate(port int) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.paths[port]
}

func (o *Optics) table() (fibres []driver.Fibre, _ error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, from := range slices.Sorted(maps.Keys(o.paths)) {
		fibres = append(fibres, driver.Fibre{From: from, To: o.paths[from]})
	}
	return fibres, nil
}

func (o *Optics) setState(port int, side Side, state string) error {
	o.change(func() { o.states[port+int(side)] = state })
	return nil
}

// stateLetters has E, D or F for each fibre, those of the ingress first.
func (o *Optics) stateLetters() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	letters := slices.Repeat([]string{"E"}, 2*size)
	for fibre, state := range o.states {
		letters[fibre-1] = strings.ToUpper(state[:1])
	}
	return letters
}

func (o *Optics) meddle(f driver.Fibre) error {
	o.connect(f)
	return nil
}

func (o *Optics) clear() error {
	o.change(func() { clear(o.paths) })
	return nil
}

// The readings of the stand-ins' meters, in dBm. No light ever arrives.
const (
	lit  = "-3.10"
	dark = "-47.90"
)

func (r *Rig) passwordFile() string { return r.lab.Path("switch.password") }
