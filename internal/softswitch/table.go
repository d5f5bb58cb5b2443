package softswitch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// optics is what carries frames. The table calls it with its lock held.
type optics interface {
	join(fabric.Circuit) error
	part(fabric.Circuit) error
	setCarrier(circuit fabric.Circuit, on bool)
}

// table is the switch's connections. It is safe for concurrent use.
type table struct {
	optics        optics
	ports         []int
	delay, linkUp time.Duration

	mu          sync.Mutex
	connections map[fabric.Circuit]*connection
}

type connection struct {
	// dark runs while the ports are kept without a carrier.
	dark *time.Timer
}

func newTable(optics optics, ports []int, delay, linkUp time.Duration) *table {
	return &table{
		optics: optics, ports: ports, delay: delay, linkUp: linkUp, connections: map[fabric.Circuit]*connection{},
	}
}

// connect holds the ports at once, and returns when the mirrors have moved.
func (t *table) connect(ctx context.Context, circuits ...fabric.Circuit) error {
	made, err := t.reserve(circuits)
	if err != nil {
		return err
	}
	if t.delay > 0 && len(made) > 0 {
		daemon.Sleep(ctx, t.delay)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for circuit, c := range made {
		err = errors.Join(err, t.joinLocked(circuit, c))
	}
	return err
}

func (t *table) joinLocked(circuit fabric.Circuit, made *connection) error {
	if t.connections[circuit] != made {
		return fmt.Errorf("%v was removed while it was being made", circuit)
	}
	if t.linkUp > 0 {
		t.optics.setCarrier(circuit, false)
		made.dark = time.AfterFunc(t.linkUp, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.lightLocked(circuit, made)
		})
	}
	err := t.optics.join(circuit)
	if err != nil {
		t.lightLocked(circuit, made)
		delete(t.connections, circuit)
	}
	return err
}

func (t *table) reserve(circuits []fabric.Circuit) (map[fabric.Circuit]*connection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := checkFree(t.ports, slices.Collect(maps.Keys(t.connections)), circuits)
	if err != nil {
		return nil, err
	}
	made := map[fabric.Circuit]*connection{}
	for _, circuit := range circuits {
		made[circuit] = &connection{}
	}
	maps.Copy(t.connections, made)
	return made, nil
}

// checkFree says why new circuits cannot stand beside the old ones, if they cannot.
func checkFree(ports []int, standing, circuits []fabric.Circuit) error {
	for _, circuit := range circuits {
		if circuit.A == circuit.B {
			return fmt.Errorf("port %d cannot be connected to itself", circuit.A)
		}
		for _, port := range []int{circuit.A, circuit.B} {
			if !slices.Contains(ports, port) {
				return fmt.Errorf("there is no port %d", port)
			}
			i := slices.IndexFunc(standing, func(c fabric.Circuit) bool { return c.A == port || c.B == port })
			if i >= 0 {
				return fmt.Errorf("port %d is in use, between %d and %d", port, standing[i].A, standing[i].B)
			}
		}
		standing = append(standing, circuit)
	}
	return nil
}

func (t *table) lightLocked(circuit fabric.Circuit, c *connection) {
	if c.dark != nil {
		c.dark.Stop()
		c.dark = nil
		t.optics.setCarrier(circuit, true)
	}
}

func (t *table) disconnect(circuit fabric.Circuit) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.connections[circuit] == nil {
		return fmt.Errorf("ports %d and %d are not connected to each other", circuit.A, circuit.B)
	}
	err := t.optics.part(circuit)
	if err != nil {
		return err
	}
	t.lightLocked(circuit, t.connections[circuit])
	delete(t.connections, circuit)
	return nil
}

// replace leaves just the given connections, and does not disturb those that it has already.
// Nothing else may change the table meanwhile.
func (t *table) replace(ctx context.Context, wanted []fabric.Circuit) error {
	standing := t.list()
	for _, circuit := range standing {
		if !slices.Contains(wanted, circuit) {
			err := t.disconnect(circuit)
			if err != nil {
				return err
			}
		}
	}
	missing := slices.DeleteFunc(slices.Clone(wanted), func(c fabric.Circuit) bool { return slices.Contains(standing, c) })
	return t.connect(ctx, missing...)
}

func (t *table) list() []fabric.Circuit {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Keys(t.connections), func(x, y fabric.Circuit) int { return x.A - y.A })
}
