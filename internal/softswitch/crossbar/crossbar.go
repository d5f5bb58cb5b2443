// Package crossbar joins Linux interfaces in pairs, in the kernel.
// Nothing is pinned, so it forwards only while the process lives.
package crossbar

import (
	"errors"

	"github.com/cilium/ebpf"

	"lightpath/internal/kernel"
)

//go:generate go tool bpf2go -target bpfel -tags linux bpf bpf/crossbar.c

// MaxPorts is the size of the kernel's table.
const MaxPorts = 4096

// Crossbar is the loaded program. Interfaces are named by their index.
type Crossbar struct {
	objects bpfObjects
	hooks   map[int]*kernel.Hook
}

// Load puts the program into the kernel, attached to nothing.
func Load() (*Crossbar, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	c := &Crossbar{hooks: map[int]*kernel.Hook{}}
	return c, kernel.LoadPrograms(spec, &c.objects)
}

// Add takes over an interface, unless it has already. Until it is joined, all that it receives is dropped.
func (c *Crossbar) Add(index int) error {
	if c.hooks[index] != nil {
		return nil
	}
	hook, err := kernel.AttachIngress(c.objects.LightpathCross, index)
	if err == nil {
		c.hooks[index] = hook
	}
	return err
}

// Remove gives an interface back.
func (c *Crossbar) Remove(index int) error {
	hook := c.hooks[index]
	delete(c.hooks, index)
	if hook == nil {
		return nil
	}
	return errors.Join(c.Part(index), hook.Close())
}

// Join sends each interface's frames out of the other.
func (c *Crossbar) Join(a, b int) error {
	err := errors.Join(c.objects.Mirrors.Put(uint32(a), uint32(b)), c.objects.Mirrors.Put(uint32(b), uint32(a)))
	if err != nil {
		return errors.Join(err, c.Part(a, b))
	}
	return nil
}

// Part drops what the interfaces receive.
func (c *Crossbar) Part(indexes ...int) error {
	var errs []error
	for _, index := range indexes {
		err := c.objects.Mirrors.Delete(uint32(index))
		if !errors.Is(err, ebpf.ErrKeyNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Close gives all interfaces back.
func (c *Crossbar) Close() error {
	var errs []error
	for _, hook := range c.hooks {
		errs = append(errs, hook.Close())
	}
	return errors.Join(append(errs, c.objects.Close())...)
}
