// Package datapath is the agent's part in the kernel: three eBPF programs, and a typed view of their maps.
// Nothing is pinned, so all of it goes away with the process. Methods that change the maps are for
// one goroutine; the others are safe anywhere.
package datapath

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/wire"
)

//go:generate go tool bpf2go -target bpfel -tags linux -type link_header -type template bpf bpf/datapath.c

// OwnMark is the mark of Lightpath's own frames, on their way in and out.
const OwnMark = 0x4c500001

// gateShare is the part of the threshold that a flow sends before it is counted exactly.
const gateShare = 16

// Datapath is the loaded programs and their maps.
type Datapath struct {
	objects     bpfObjects
	reports     *ring[bpfReport]
	sightings   *ring[bpfSighting]
	stationNews *ring[bpfStationNews]
	clock       clock
	window      time.Duration
	threshold   uint64
	epoch       uint32
	firstRule   uint32
	fullUplinks uint64

	pathMemory []byte
	paths      []bpfPath
	installed  installed
	// lanes numbers the ports and uplinks that are in use.
	lanes map[int]uint32
	// services are those that have an arrival.
	services map[fabric.Flow]bool
}

// Settings are fixed when the programs are loaded.
type Settings struct {
	// Instance tells the checks that are meant for this agent from those that only pass through its host.
	Instance  wire.Instance
	Detection fabric.Detection
	// Striping must be set for a flow to use more than the first of its links.
	Striping bool
	// BulkPriority, unless zero, is given to the packets of elephants that stay on a primary.
	BulkPriority uint32
}

// Load puts the programs into the kernel, attached to nothing.
func Load(settings Settings) (*Datapath, error) {
	detection := settings.Detection
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	err = spec.Variables["settings"].Set(bpfSettings{
		ThresholdBytes: uint64(detection.Bytes),
		WindowNs:       uint64(detection.Window),
		SliceNs:        uint64(detection.Window) / uint64(len(bpfFlow{}.Window.Slices)),
		MemberBytes:    uint64(detection.MemberBytes()),
		ServiceNs:      uint64(detection.ServiceMemory()),
		BorrowNs:       uint64(fabric.BorrowTime),
		BorrowJiffies:  jiffies(fabric.BorrowTime),
		WindowJiffies:  jiffies(detection.Window),
		HoldJiffies:    jiffies(detection.Lifetime()),
		FollowJiffies:  jiffies(fabric.FollowTime),
		FollowNs:       uint64(fabric.FollowTime),
		PromptNs:       uint64(promptTime()),
		GateBytes:      uint32(detection.Bytes / gateShare),
		OwnMark:        OwnMark,
		TokenStart:     tokenStart(settings.Instance),
		BulkPriority:   settings.BulkPriority,
		Striping:       settings.Striping,
	})
	if err != nil {
		return nil, err
	}
	d := &Datapath{
		clock:     newClock(),
		window:    detection.Window,
		threshold: uint64(detection.Bytes),
		epoch:     1,
		lanes:     map[int]uint32{},
		services:  map[fabric.Flow]bool{},
		installed: installed{
			uplinks:  map[uint32]bpfPace{},
			senders:  map[bpfSender]bpfSource{},
			peerMACs: map[fabric.MAC]bool{},
		},
	}
	err = kernel.LoadPrograms(spec, &d.objects)
	if err != nil {
		return nil, err
	}
	d.reports, err = openRing[bpfReport](d.objects.Reports)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.sightings, err = openRing[bpfSighting](d.objects.Sightings)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.stationNews, err = openRing[bpfStationNews](d.objects.StationReports)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.pathMemory, err = unix.Mmap(d.objects.Paths.FD(), 0, fabric.MaxPaths*int(unsafe.Sizeof(bpfPath{})),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map the table of paths: %w", err), d.Close())
	}
	d.paths = unsafe.Slice((*bpfPath)(unsafe.Pointer(&d.pathMemory[0])), fabric.MaxPaths)
	return d, nil
}

// Apply makes the kernel match a wanted state.
func (d *Datapath) Apply(wanted forwarding.State) error {
	if wanted.Topology != nil {
		err := d.install(*wanted.Topology)
		if err != nil {
			return err
		}
	}
	for id, until := range wanted.Leases {
		d.lease(id, until)
	}
	return errors.Join(
		d.steer(wanted.Steering),
		d.setPermits(wanted.Permits),
		d.setArrivals(wanted.Arrivals, wanted.Awaiting),
		d.setFullUplinks(wanted.FullUplinks),
	)
}

func (d *Datapath) setFullUplinks(indexes []int) error {
	var bits uint64
	for _, index := range indexes {
		bits |= 1 << (index % 64)
	}
	if bits == d.fullUplinks {
		return nil
	}
	d.fullUplinks = bits
	return d.objects.FullUplinks.Set(bits)
}

// Close releases everything but the hooks.
func (d *Datapath) Close() error {
	var errs []error
	d.reports.close()
	d.sightings.close()
	d.stationNews.close()
	if d.pathMemory != nil {
		errs = append(errs, unix.Munmap(d.pathMemory))
		d.pathMemory, d.paths = nil, nil
	}
	return errors.Join(append(errs, d.objects.Close())...)
}

// tick is the step of the kernel's coarse clock.
func tick() time.Duration {
	var step unix.Timespec
	_ = unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &step) // It cannot fail for this clock.
	return time.Duration(step.Nano())
}

// jiffies rounds a time up to ticks.
func jiffies(duration time.Duration) uint32 { return uint32(duration/tick() + 1) }

// promptTime ends between two ticks. Linux waits 2 ms, in whole ticks and one more, before a tail-loss probe.
func promptTime() time.Duration {
	const leastProbeTimeout = 2 * time.Millisecond
	return (leastProbeTimeout + tick() - 1).Truncate(tick()) + tick()/2
}

// clock converts between Go's times and the kernel's. Both run on CLOCK_MONOTONIC.
type clock struct{ boot time.Time }

func newClock() clock {
	// The tightest of a few readings, since the thread may be preempted between the two clocks.
	var best clock
	spread := time.Hour
	for range 5 {
		var monotonic unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic) // It cannot fail for this clock.
		took := time.Since(before)
		if took < spread {
			best = clock{before.Add(-time.Duration(monotonic.Nano()))}
			spread = took
		}
	}
	return best
}

func (c clock) time(ns uint64) time.Time {
	if ns == 0 {
		return time.Time{}
	}
	return c.boot.Add(time.Duration(ns))
}

func (c clock) nanoseconds(t time.Time) uint64 { return uint64(max(0, t.Sub(c.boot))) }
