package rig

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Fault is what a Relay does to a conversation.
type Fault int

// The faults. Hang and Drop let the next order reach the switch, and keep its reply from the driver.
const (
	None Fault = iota
	// Split passes replies on a byte at a time.
	Split
	// Chatter puts a message that nobody asked for before each reply.
	Chatter
	Hang
	Drop
)

// Relay stands between a driver and its switch.
type Relay struct {
	// order is what a request that changes the table has in it, and chatter a message that nobody asked for.
	order, chatter string
	// cannotDrop is for a serial line, where a drop is a hang.
	cannotDrop bool

	mu      sync.Mutex
	fault   Fault
	tripped bool
	orders  int
	// mark is when the switch last got a request, or answered some more of it.
	mark time.Time
	busy time.Duration
}

// Set replaces the fault, and starts the counts anew.
func (r *Relay) Set(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
	r.tripped = false
	r.orders = 0
	r.busy = 0
}

// Counts returns the number of orders, and how long the switch has taken over all requests.
func (r *Relay) Counts() (orders int, busy time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.orders, r.busy
}

func (r *Relay) join(front, back io.ReadWriteCloser) {
	var directions sync.WaitGroup
	pump := func(from io.Reader, pass func([]byte) error) {
		defer back.Close()
		defer front.Close()
		for buffer := make([]byte, 1<<16); ; {
			n, err := from.Read(buffer)
			if err != nil || pass(buffer[:n]) != nil {
				return
			}
		}
	}
	directions.Go(func() { pump(front, func(data []byte) error { return r.request(data, front, back) }) })
	directions.Go(func() { pump(back, func(data []byte) error { return r.reply(data, front) }) })
	directions.Wait()
}

func (r *Relay) request(data []byte, front, back io.Writer) error {
	r.mu.Lock()
	orders := bytes.Count(data, []byte(r.order))
	fault := r.fault
	r.orders += orders
	r.tripped = r.tripped || (orders > 0 && fault >= Hang)
	r.mark = time.Now()
	r.mu.Unlock()
	if fault == Chatter {
		_, _ = io.WriteString(front, r.chatter)
	}
	_, err := back.Write(data)
	return err
}

func (r *Relay) reply(data []byte, front io.Writer) error {
	r.mu.Lock()
	fault := r.fault
	tripped := r.tripped
	now := time.Now()
	r.busy += now.Sub(r.mark)
	r.mark = now
	r.mu.Unlock()
	piece := max(1, len(data))
	switch {
	case tripped && fault == Drop && !r.cannotDrop:
		return io.EOF
	case tripped:
		return nil
	case fault == Split:
		piece = 1
	}

	for part := range slices.Chunk(data, piece) {
		_, err := front.Write(part)
		if err != nil {
			return err
		}
		if fault == Split {
			runtime.Gosched()
		}
	}
	return nil
}
