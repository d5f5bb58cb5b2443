package softswitch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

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
	return &table{optics: optics, ports: ports, delay: delay, linkUp: linkUp, connections: map[fabric.Circuit]*connection{}}
}

// connect holds the ports at once, and returns when the mirrors have moved.
func (t *table) connect(ctx context.Context, circuit fabric.Circuit) error {
	made, err := t.reserve(circuit)
	if err != nil {
		return err
	}
	if t.delay > 0 {
		select {
		case <-time.After(t.delay):
		case <-ctx.Done():
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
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
	if err := t.optics.join(circuit); err != nil {
		t.lightLocked(circuit, made)
		delete(t.connections, circuit)
		return err
	}
	return nil
}

func (t *table) reserve(circuit fabric.Circuit) (*connection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if circuit.A == circuit.B {
		return nil, fmt.Errorf("port %d cannot be connected to itself", circuit.A)
	}
	for _, port := range []int{circuit.A, circuit.B} {
		if !slices.Contains(t.ports, port) {
			return nil, fmt.Errorf("there is no port %d", port)
		}
		for other := range t.connections {
			if other.A == port || other.B == port {
				return nil, fmt.Errorf("port %d is in use; `no connection %d %d` frees it", port, other.A, other.B)
			}
		}
	}
	t.connections[circuit] = &connection{}
	return t.connections[circuit], nil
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
	return t.disconnectLocked(circuit)
}

func (t *table) disconnectLocked(circuit fabric.Circuit) error {
	if err := t.optics.part(circuit); err != nil {
		return err
	}
	t.lightLocked(circuit, t.connections[circuit])
	delete(t.connections, circuit)
	return nil
}

func (t *table) clear() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for circuit := range t.connections {
		if err := t.disconnectLocked(circuit); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) list() []fabric.Circuit {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Keys(t.connections), func(x, y fabric.Circuit) int { return x.A - y.A })
}

// close gives dark ports their carrier back.
func (t *table) close() { _ = t.clear() }
