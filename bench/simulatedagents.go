package main

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"syscall"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/datapath/fake"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	cableDelay  = 100 * time.Microsecond
	uplinkIndex = 2
)

// simulatedAgents are real cores on fake data paths, in simulated time. Each frame is sealed and opened.
type simulatedAgents struct {
	ctx    context.Context
	shape  chordedRing
	keys   *wire.Keys
	agents []*simulatedAgent
	now    time.Time
	events eventQueue
	// serial counts events, and sent bytes.
	serial, sent uint64
	// emptyHeap is what the process held before there were agents, and collecting what usage has spent so far.
	emptyHeap  float64
	collecting time.Duration
}

type simulatedAgent struct {
	name       string
	core       *core.Core
	kernel     *fake.Datapath
	interfaces host.Interfaces
	// cables gives the far end of each port.
	cables map[string]simulatedPort
	// wake is the serial of the one event that is to advance it, at wakeAt. Those that it has replaced do nothing.
	wake   uint64
	wakeAt time.Time
}

type simulatedPort struct {
	agent *simulatedAgent
	name  string
}

func (b *bench) startSimulatedAgents(shape chordedRing) (agents, error) {
	keys, err := wire.ParseKeys("key", []byte(wire.NewKey()))
	if err != nil {
		return nil, err
	}
	s := &simulatedAgents{ctx: b.ctx, shape: shape, keys: keys, now: time.Now().Round(0), emptyHeap: liveHeap()}
	for number := range shape.hosts {
		a := &simulatedAgent{name: fmt.Sprintf("h%d", number), cables: map[string]simulatedPort{}}
		a.addInterface(number)
		a.interfaces[0].Addresses = []netip.Addr{netip.AddrFrom4([4]byte{198, 18, byte(number >> 8), byte(number)})}
		s.agents = append(s.agents, a)
	}

	for _, cable := range shape.cables {
		one := s.agents[cable[0]].addInterface(cable[0])
		other := s.agents[cable[1]].addInterface(cable[1])
		one.agent.cables[one.name] = other
		other.agent.cables[other.name] = one
	}

	random := rand.New(rand.NewPCG(1, 2))
	for _, a := range s.agents {
		a.start(s.now, random)
		// Real agents do not keep in step.
		s.wake(a, s.now.Add(time.Duration(random.Int64N(int64(100*time.Millisecond)))))
	}
	return s, nil
}

// addInterface makes the uplink first, and then ports.
func (a *simulatedAgent) addInterface(hostNumber int) simulatedPort {
	count := len(a.interfaces)
	name := fmt.Sprintf("eth%d", count)
	a.interfaces = append(a.interfaces, host.Interface{
		Name:  name,
		Index: uplinkIndex + count,
		MAC:   fabric.MAC{2, 0, 0, byte(hostNumber >> 8), byte(hostNumber), byte(count)},
		Speed: fabric.Gbit,
		Kind:  "device", Ethernet: true, MTU: 1500, Up: true, Carrier: true,
	})
	return simulatedPort{a, name}
}

func (a *simulatedAgent) start(now time.Time, random *rand.Rand) {
	a.kernel = fake.New(fabric.DefaultDetection)
	a.core = core.New(now, core.Config{
		Settings:   placement.Settings{Detection: fabric.DefaultDetection, Mode: placement.Offload},
		Instance:   wire.Instance(random.Uint64() | 1),
		Name:       a.name,
		MaxBackoff: time.Minute,
		Nonce:      func() uint64 { return random.Uint64() | 1 },
		Kernel:     a.kernel,
	})
	var choices host.Choices
	attached := map[int]bool{uplinkIndex: true}
	for _, port := range a.interfaces[1:] {
		choices.Ports = append(choices.Ports, port.Name)
		attached[port.Index] = true
	}
	a.core.SetHost(now, core.Host{Host: a.interfaces.Assign(choices), Attached: attached})
}

func (s *simulatedAgents) schedule(e event) {
	s.serial++
	e.serial = s.serial
	heap.Push(&s.events, e)
}

// wake has an agent advanced at a time, unless it will be sooner.
func (s *simulatedAgents) wake(a *simulatedAgent, at time.Time) {
	if a.wake != 0 && !at.Before(a.wakeAt) {
		return
	}
	s.schedule(event{at: at, to: simulatedPort{agent: a}})
	a.wake = s.serial
	a.wakeAt = at
}

func (s *simulatedAgents) idle(duration time.Duration) error {
	end := s.now.Add(duration)
	for len(s.events) > 0 && !s.events[0].at.After(end) {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		var err error
		if e.frame != nil {
			err = s.hear(e.to, e.frame)
		} else if e.serial == e.to.agent.wake {
			err = s.advance(e.to.agent)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.to.agent.name, err)
		}
	}
	s.now = end
	return s.ctx.Err()
}

func (s *simulatedAgents) hear(port simulatedPort, sealed []byte) error {
	frame, err := s.keys.Open(sealed)
	if err != nil {
		return err
	}
	port.agent.core.Hear(s.now, port.name, frame)
	s.wake(port.agent, s.now)
	return nil
}

// advance does what the agent's loop does.
func (s *simulatedAgents) advance(a *simulatedAgent) error {
	out := a.core.Advance(s.now)
	for _, frame := range out.Frames {
		sealed, err := s.keys.Seal(frame.Frame)
		if err != nil {
			return err
		}
		a.core.Sent(frame.Port, len(sealed))
		s.sent += uint64(len(sealed))
		s.schedule(event{at: s.now.Add(cableDelay), to: a.cables[frame.Port], frame: sealed})
	}
	a.wake = 0
	// Nothing takes no time at all.
	s.wake(a, s.now.Add(max(out.Next.Sub(s.now), time.Microsecond)))
	return a.kernel.Apply(out.Kernel)
}

func (s *simulatedAgents) agree() (time.Duration, error) {
	started := s.now
	for {
		disagreement := s.check()
		took := s.now.Sub(started)
		if disagreement == nil || took > waitTimeout {
			return took, disagreement
		}
		err := s.idle(10 * time.Millisecond)
		if err != nil {
			return 0, err
		}
	}
}

func (s *simulatedAgents) check() error {
	for _, a := range s.agents {
		hosts, pathsUp := a.core.MeshSize()
		err := s.shape.checkView(a.name, hosts, pathsUp)
		if err != nil {
			return err
		}
	}
	return nil
}

// usage is the whole process's, without the collections that it forces itself.
func (s *simulatedAgents) usage() (meshUsage, error) {
	before, firstErr := ownCPUTime()
	sum := meshUsage{cpu: before - s.collecting, sent: float64(s.sent), memory: liveHeap() - s.emptyHeap}
	after, err := ownCPUTime()
	s.collecting += after - before
	return sum, cmp.Or(firstErr, err)
}

func ownCPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
