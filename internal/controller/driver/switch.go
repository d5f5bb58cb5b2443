package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"lightpath/internal/fabric"
)

// Layout describes the part of a switch that the controller is given.
type Layout struct {
	Ports []int
	// Fibres holds the ports that lack the usual cabling.
	Fibres map[int]Pair
	// MaxBatch is the number of circuits in one order.
	MaxBatch int
}

// Switch drives a Device, from one goroutine. Many devices take over a busy port without a word, and say yes
// to mean only that they have understood. So it lists before it changes anything, and believes only the table after.
type Switch struct {
	// MayWrite, unless nil, is asked before each order, which its error stops.
	MayWrite func(context.Context) error

	device Device
	layout Layout

	// identity is nil until the device has answered, and after an error, since another may answer next.
	identity *Identity
	pairing  pairing
	table    []Entry
	states   portStates
}

// New returns a switch that has not been reached yet.
func New(device Device, layout Layout) *Switch {
	layout.MaxBatch = max(1, layout.MaxBatch)
	return &Switch{device: device, layout: layout}
}

// Close logs out.
func (s *Switch) Close() { s.device.Close() }

// List reads all of the switch's connections, whoever made them.
func (s *Switch) List(ctx context.Context) ([]Connection, error) {
	err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	return s.pairing.connections(s.table), nil
}

// Describe names the switch's model, and the ports of the layout that it lacks. It follows a List that succeeded.
func (s *Switch) Describe() (model string, missing []int) {
	for _, port := range s.layout.Ports {
		if s.lacks(port) {
			missing = append(missing, port)
		}
	}
	return s.identity.Model, missing
}

func (s *Switch) lacks(port int) bool {
	return s.identity != nil && s.identity.Has != nil && !s.identity.Has(s.pairing.fibre(port, port))
}

func (s *Switch) refresh(ctx context.Context) error {
	err := s.read(ctx)
	if errors.Is(err, ErrStale) {
		return s.read(ctx)
	}
	return err
}

func (s *Switch) read(ctx context.Context) (err error) {
	if s.identity == nil {
		err = s.identify(ctx)
		if err != nil {
			return err
		}
	}
	s.table, err = s.device.List(ctx)
	if err != nil {
		s.identity = nil
	}
	return err
}

func (s *Switch) identify(ctx context.Context) error {
	identity, err := s.device.Identify(ctx)
	if err != nil {
		return err
	}
	pairs, err := newPairing(s.layout.Ports, s.layout.Fibres, identity.EgressOffset)
	if err != nil {
		return err
	}
	s.identity = &identity
	s.pairing = pairs
	return nil
}

// Apply carries out a batch, removals first, and returns the table as it is afterwards.
// After an error, circuits without a result may or may not have changed.
func (s *Switch) Apply(ctx context.Context, batch Batch) (results []Result, table []Connection, err error) {
	if slices.ContainsFunc(batch.Add, func(c fabric.Circuit) bool { return s.lacks(c.A) || s.lacks(c.B) }) {
		s.identity = nil // The port may have been added since.
	}
	err = s.survey(ctx)
	if err == nil {
		results, err = s.remove(ctx, batch.Remove)
	}
	if err != nil {
		// No order went out, so a circuit that turns up later is not ours.
		for _, circuit := range batch.Add {
			results = append(results, Result{circuit, Refused, "it was out of reach"})
		}
		return results, nil, err
	}
	added, err := inBatches(ctx, batch.Add, s.layout.MaxBatch, s.tryAdding)
	results = append(results, added...)
	if err != nil {
		return results, nil, err
	}
	return results, s.pairing.connections(s.table), nil
}

// held returns the fibres of a circuit that the table has, and whether they carry both directions.
func (s *Switch) held(circuit fabric.Circuit) (fibres []Fibre, whole bool) {
	active := 0
	for _, fibre := range s.pairing.fibres(circuit) {
		i := slices.IndexFunc(s.table, func(e Entry) bool { return e.Fibre == fibre && !e.Foreign })
		if i < 0 {
			continue
		}
		fibres = append(fibres, fibre)
		// An OpenFlow switch may have a fibre in several tables.
		works := func(e Entry) bool { return e.Fibre == fibre && !e.Foreign && !e.Inactive }
		if slices.ContainsFunc(s.table[i:], works) {
			active++
		}
	}
	return fibres, active == 2
}

func (s *Switch) heldFibres(circuit fabric.Circuit) []Fibre {
	fibres, _ := s.held(circuit)
	return fibres
}

// verdict is what a device said to the order that a circuit was in.
type verdict struct {
	refusal string
	// shared says that the refusal may be another circuit's fault.
	shared bool
}

// order sends some circuits in one batch, and reads the table back.
func (s *Switch) order(ctx context.Context, circuits []fabric.Circuit,
	fibresOf func(fabric.Circuit) []Fibre, change func(context.Context, []Fibre) (string, error),
) (verdict, error) {
	var fibres []Fibre
	for _, circuit := range circuits {
		fibres = append(fibres, fibresOf(circuit)...)
	}
	if len(fibres) == 0 {
		return verdict{}, nil
	}
	if s.MayWrite != nil {
		err := s.MayWrite(ctx)
		if err != nil {
			return verdict{}, err
		}
	}
	refusal, err := change(ctx, fibres)
	if err != nil {
		return verdict{}, err
	}
	return verdict{refusal, refusal != "" && len(circuits) > 1}, s.refresh(ctx)
}

// attempt orders one batch. It settles some circuits, and leaves those that another may have spoiled to go again.
type attempt func(context.Context, []fabric.Circuit) (settled []Result, again []fabric.Circuit, _ error)

// inBatches tries one batch at a time. What goes again does so in smaller batches, which close in on the culprits.
func inBatches(ctx context.Context, circuits []fabric.Circuit, size int, try attempt) (results []Result, _ error) {
	for batch := range slices.Chunk(circuits, size) {
		settled, again, err := try(ctx, batch)
		results = append(results, settled...)
		if err != nil {
			return results, err
		}
		settled, err = inBatches(ctx, again, max(1, len(again)/4), try)
		results = append(results, settled...)
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

func (s *Switch) remove(ctx context.Context, circuits []fabric.Circuit) ([]Result, error) {
	return inBatches(ctx, circuits, s.layout.MaxBatch, s.tryRemoving)
}

func (s *Switch) tryRemoving(ctx context.Context, batch []fabric.Circuit) ([]Result, []fabric.Circuit, error) {
	said, err := s.order(ctx, batch, s.heldFibres, s.device.Disconnect)
	if err != nil {
		return nil, nil, err
	}
	var results []Result
	var again []fabric.Circuit
	for _, circuit := range batch {
		left, whole := s.held(circuit)
		switch {
		case len(left) == 0:
			results = append(results, Result{Circuit: circuit})
		case said.shared:
			again = append(again, circuit)
		case whole:
			results = append(results, Result{circuit, Refused, said.refusal})
		default:
			results = append(results, Result{circuit, HalfDone, said.refusal})
		}
	}
	return results, again, nil
}

func (s *Switch) tryAdding(ctx context.Context, batch []fabric.Circuit) ([]Result, []fabric.Circuit, error) {
	batch, results := s.admit(batch)
	said, err := s.order(ctx, batch, s.pairing.fibres, s.device.Connect)
	if err != nil {
		return results, nil, err
	}
	var halves, again []fabric.Circuit
	for _, circuit := range batch {
		made, whole := s.held(circuit)
		if len(made) > 0 && !whole {
			halves = append(halves, circuit)
		}
	}
	_, err = s.remove(ctx, halves)
	if err != nil {
		return results, nil, err
	}
	for _, circuit := range batch {
		left, whole := s.held(circuit)
		switch {
		case whole:
			results = append(results, Result{Circuit: circuit})
		case len(left) > 0:
			results = append(results, Result{circuit, HalfDone, said.refusal})
		case said.shared:
			again = append(again, circuit)
		case said.refusal != "" || slices.Contains(halves, circuit):
			results = append(results, Result{circuit, Refused, cmp.Or(said.refusal, "it made only one direction")})
		default:
			results = append(results, Result{Circuit: circuit, Outcome: Unlisted})
		}
	}
	return results, again, nil
}

// admit refuses the circuits whose ports are not there to be had.
func (s *Switch) admit(circuits []fabric.Circuit) (admitted []fabric.Circuit, refused []Result) {
	busy := map[int]bool{}
	for _, entry := range s.table {
		ends := s.pairing.ports(entry.Fibre)
		busy[ends.From] = true
		busy[ends.To] = true
	}
	for _, circuit := range circuits {
		reason := cmp.Or(s.obstacle(circuit.A, busy), s.obstacle(circuit.B, busy))
		if reason == "" && circuit.A == circuit.B {
			reason = "a port cannot be joined to itself"
		}
		if reason != "" {
			refused = append(refused, Result{circuit, Refused, reason})
			continue
		}
		busy[circuit.A] = true
		busy[circuit.B] = true
		admitted = append(admitted, circuit)
	}
	return admitted, refused
}

func (s *Switch) obstacle(port int, busy map[int]bool) string {
	switch {
	case s.pairing.byIngress[s.pairing.of(port).Ingress] != port || port == 0:
		return fmt.Sprintf("port %d is not in the config", port)
	case s.lacks(port):
		return fmt.Sprintf("it has no port %d", port)
	case s.stateOf(port) == Disabled:
		return fmt.Sprintf("port %d is disabled", port)
	case s.stateOf(port) == Failed:
		return fmt.Sprintf("port %d has failed", port)
	case busy[port]:
		return fmt.Sprintf("port %d is in use", port)
	}
	return ""
}

// Light measures both directions of a circuit. It follows a List that succeeded, and is empty without a meter.
func (s *Switch) Light(ctx context.Context, circuit fabric.Circuit) (lights []Light, _ error) {
	meter, metered := s.device.(Meter)
	if !metered {
		return nil, nil
	}
	for _, way := range []Fibre{{circuit.A, circuit.B}, {circuit.B, circuit.A}} {
		power, err := meter.Power(ctx, s.pairing.fibre(way.From, way.To))
		if err != nil {
			return nil, err
		}
		if power != (Power{}) {
			lights = append(lights, Light{way.From, way.To, power})
		}
	}
	return lights, nil
}
