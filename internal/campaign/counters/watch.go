package counters

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

const maxPorts = 256

// Settings are the `counters` of a campaign's file.
type Settings struct {
	Every      time.Duration `yaml:"every"`
	Interfaces []string      `yaml:"interfaces"`
	Switches   []Switch      `yaml:"snmp"`
}

// Complete checks the settings, and fills in their defaults.
func (s *Settings) Complete(file *config.File) error {
	s.Interfaces = slices.Compact(slices.Sorted(slices.Values(s.Interfaces)))
	ports := len(s.Interfaces)
	named := map[string]bool{}
	for i := range s.Switches {
		sw := &s.Switches[i]
		key := fmt.Sprintf("counters.snmp[%d]", i)
		err := sw.complete(file, key)
		if err != nil {
			return err
		}
		if named[sw.Name] {
			return file.Errorf(key, "two switches are named %q; list all of a switch's ports in one entry", sw.Name)
		}
		named[sw.Name] = true
		ports += len(sw.Ports)
	}
	if ports > maxPorts {
		return file.Errorf("counters", "the counters of %d ports can be read, and %d are listed; list fewer", maxPorts, ports)
	}
	if s.Every < time.Second || s.Every > time.Minute {
		return file.Errorf("counters.every", "counters.every is out of range; give 1s to 1m")
	}
	return nil
}

// Device is something with ports.
type Device struct {
	name  string
	ports []string
	// read gives one for each port.
	read func(context.Context) []Reading
}

// Devices reads the secrets that it takes to ask them.
func (s Settings) Devices() (devices []Device, _ error) {
	if len(s.Interfaces) > 0 {
		name, _ := os.Hostname()
		devices = append(devices, Device{name, s.Interfaces, func(context.Context) (readings []Reading) {
			for _, name := range s.Interfaces {
				readings = append(readings, ReadInterface(name))
			}
			return readings
		}})
	}
	for _, sw := range s.Switches {
		poller, err := sw.poller()
		if err != nil {
			return nil, err
		}
		devices = append(devices, Device{sw.Name, sw.Ports, poller.read})
	}
	return devices, nil
}

// ReadInterface reads one of this host's. If that has been made anew, it has another index.
func ReadInterface(name string) Reading {
	link, err := netlink.LinkByName(name)
	if err != nil || link.Attrs().Statistics == nil {
		return Reading{At: time.Now(), Err: fmt.Errorf("this host has no interface %s; `ip link` lists them", name)}
	}
	return Reading{
		At:    time.Now(),
		In:    link.Attrs().Statistics.RxBytes,
		Out:   link.Attrs().Statistics.TxBytes,
		Epoch: uint64(link.Attrs().Index),
	}
}

// Watcher samples devices while anyone holds it. It is safe for concurrent use.
type Watcher struct {
	Devices []Device
	Every   time.Duration
	Keep    func([]Sample)

	running sync.WaitGroup
	mu      sync.Mutex
	holders int
	// watched marks the devices that have a goroutine.
	watched map[int]bool
}

// Hold has the devices read from now until the first reading after release, or the context's end.
func (w *Watcher) Hold(ctx context.Context) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holders++
	if w.watched == nil {
		w.watched = map[int]bool{}
	}
	for i := range w.Devices {
		if !w.watched[i] {
			w.watched[i] = true
			w.running.Go(func() { w.watch(ctx, i) })
		}
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.holders--
	}
}

// Wait returns once no device is being read.
func (w *Watcher) Wait() { w.running.Wait() }

func (w *Watcher) watch(ctx context.Context, i int) {
	device := w.Devices[i]
	meters := make([]meter, len(device.ports))
	for first := true; ; first = false {
		started := time.Now()
		last := !first && w.letGo(i)
		var samples []Sample
		for port, reading := range device.read(ctx) {
			sample, has := meters[port].take(reading)
			if has {
				sample.Device = device.name
				sample.Port = device.ports[port]
				samples = append(samples, sample)
			}
		}
		if ctx.Err() != nil {
			return
		}
		w.Keep(samples)
		if last {
			return
		}
		daemon.Sleep(ctx, w.Every-time.Since(started))
	}
}

func (w *Watcher) letGo(device int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watched[device] = w.holders > 0
	return w.holders == 0
}
