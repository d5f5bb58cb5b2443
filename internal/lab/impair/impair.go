// Package impair damages a lab's cables, on a kernel that need not have netem.
package impair

import (
	"errors"
	"math"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"lightpath/internal/kernel"
)

//go:generate go tool bpf2go -target bpfel -tags linux bpf bpf/impair.c

// Damage is what is wrong with a cable. The zero value is nothing.
type Damage struct {
	// DropFromHost and DropToHost lose all in one direction.
	DropFromHost, DropToHost bool
	// Loss is the share of packets that is lost in each direction. A TCP packet that the
	// kernel has not segmented yet is lost as a whole.
	Loss, LossFromHost float64
	MaxFrame           int
	// Flap makes the cable dead and sound in turn, for this long each.
	Flap time.Duration
	// Line, if any, delays what comes from the host, but for the share Reorder.
	Line    *DelayLine
	Reorder float64
}

// Cables holds the programs for all of a lab's cables, which must have distinct interface indexes.
type Cables struct {
	objects bpfObjects
	hooks   map[int][]link.Link
}

// Load puts the programs into the kernel, attached to nothing.
func Load() (*Cables, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	c := &Cables{hooks: map[int][]link.Link{}}
	return c, kernel.LoadPrograms(spec, &c.objects)
}

// Set damages the cable that ends at an interface of the calling thread's namespace.
// A sound cable runs no program, and so costs a benchmark nothing.
func (c *Cables) Set(index int, damage Damage) error {
	if damage == (Damage{}) {
		return c.detach(index)
	}
	entry := bpfDamage{
		FlapNs:       uint64(damage.Flap),
		MaxFrame:     uint32(damage.MaxFrame),
		FromHost:     damage.DropFromHost,
		ToHost:       damage.DropToHost,
		LossToHost:   uint32(damage.Loss * math.MaxUint32),
		LossFromHost: uint32(max(damage.Loss, damage.LossFromHost) * math.MaxUint32),
	}
	if damage.Line != nil {
		entry.Detour = uint32(damage.Line.index)
		entry.Reorder = uint32(damage.Reorder * math.MaxUint32)
	}

	err := c.objects.Cables.Put(uint32(index), &entry)
	if err != nil || c.hooks[index] != nil {
		return err
	}
	for direction, program := range map[ebpf.AttachType]*ebpf.Program{
		ebpf.AttachTCXIngress: c.objects.LabFromHost, ebpf.AttachTCXEgress: c.objects.LabToHost,
	} {
		hook, err := link.AttachTCX(link.TCXOptions{
			Program: program, Interface: index, Attach: direction, Anchor: link.Head(),
		})
		if err != nil {
			return errors.Join(err, c.detach(index))
		}
		c.hooks[index] = append(c.hooks[index], hook)
	}
	return nil
}

func (c *Cables) detach(index int) error {
	if c.hooks[index] == nil {
		return nil
	}
	errs := []error{c.objects.Cables.Delete(uint32(index))}
	for _, hook := range c.hooks[index] {
		errs = append(errs, hook.Close())
	}
	delete(c.hooks, index)
	return errors.Join(errs...)
}

// Close mends every cable.
func (c *Cables) Close() error {
	var errs []error
	for index := range c.hooks {
		errs = append(errs, c.detach(index))
	}
	return errors.Join(append(errs, c.objects.Close())...)
}
