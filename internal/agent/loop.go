package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
	"lightpath/internal/wire"
)

const (
	// stopTime bounds the wait for packets that are on their way when the agent stops.
	stopTime = 500 * time.Millisecond
	// placeTimePerElephant spaces placements out, each of which looks at every elephant.
	placeTimePerElephant = 10 * time.Microsecond
)

type receivedFrame struct {
	port     string
	frame    wire.Frame
	wrongKey bool
}

// receive runs on a port's goroutine. Like a link, it drops what the loop has no room for.
func (a *agent) receive(port string, data []byte) {
	frame, err := a.keys.Load().Open(data)
	if err != nil && !errors.Is(err, wire.ErrWrongKey) {
		return
	}
	select {
	case a.frames <- receivedFrame{port, frame, err != nil}:
	default:
	}
}

// loop owns all of the agent's state. An error ends it, which leaves every flow on the packet network.
func (a *agent) loop(ctx context.Context) error {
	timer, err := kernel.NewTimer()
	if err != nil {
		return err
	}
	defer timer.Close()
	timer.Reset(time.Now())
	stop := ctx.Done()
	var stopBy time.Time
	for {
		select {
		case <-stop:
			stop, stopBy, a.stopping = nil, time.Now().Add(stopTime), true
		case received := <-a.frames:
			a.hear(received)
		case sample := <-a.detected:
			a.detect(sample)
		case sighting := <-a.sightings:
			a.see(sighting)
		case current := <-a.snapshots:
			a.setHost(time.Now(), current)
		case call := <-a.calls:
			call()
		case <-timer.C:
		}
		// Answers that are already here must count before any path is judged.
		for range len(a.frames) {
			a.hear(<-a.frames)
		}
		for range len(a.detected) {
			a.detect(<-a.detected)
		}
		for range len(a.sightings) {
			a.see(<-a.sightings)
		}

		now := time.Now()
		next, err := a.step(now)
		if err != nil {
			return err
		}
		if a.stopping && (a.peers.Drained(now) || now.After(stopBy)) {
			a.log.Info("agent stopped")
			return nil
		}
		timer.Reset(fabric.Earliest(next, stopBy))
	}
}

func (a *agent) hear(received receivedFrame) {
	switch {
	case received.wrongKey:
		a.strangers[received.port] = stranger{received.frame.Src, time.Now()}
	case received.frame.Answers != nil:
		a.reach.Answered(time.Now(), *received.frame.Answers)
	default:
		a.peers.Receive(time.Now(), received.port, received.frame)
	}
}

func (a *agent) detect(sample fabric.Sample) {
	a.elephants.Detected(time.Now(), sample)
	a.placeDue, a.reportDue = true, true
}

func (a *agent) setHost(now time.Time, current snapshot) {
	a.host = current
	var ports []peer.Port
	for _, port := range current.Ports {
		if port.Problem == "" && current.sockets[port.Index] != nil {
			ports = append(ports, peer.Port{
				Name: port.Name, Index: port.Index, MAC: port.MAC, MTU: port.MTU, Speed: port.Speed,
				Tunnel: port.Tunnel.Overhead > 0, Paced: port.Queueing.Pacing.Covers(current.Pacing()),
			})
		}
	}
	a.peers.SetHost(now, a.primaries(), ports)
	a.hostChanged = true
}

// primaries is never nil, so that JSON shows a list.
func (a *agent) primaries() []fabric.Primary { return append([]fabric.Primary{}, a.host.Primaries...) }

func (a *agent) primaryNames() []string {
	var names []string
	for _, primary := range a.host.Primaries {
		names = append(names, primary.Name)
	}
	return names
}

// objection is the reason, if there is one, why this host moves nothing at all.
func (a *agent) objection() peer.State {
	switch {
	case a.stopping:
		return peer.Stopping
	case a.paused:
		return peer.State(health.Paused)
	case a.host.Policy() != "":
		return peer.State(a.host.Policy())
	case a.config.Observe:
		return peer.State(health.Observing)
	}
	return peer.Up
}

// step does all that is due, and says when more will be.
func (a *agent) step(now time.Time) (next time.Time, err error) {
	a.peers.SetObjection(a.objection())
	if !now.Before(a.nextSample()) {
		a.sample(now)
	}
	next, err = a.advance(now)
	if err != nil {
		return next, err
	}
	if a.placeDue && !now.Before(a.placeAfter) {
		if err := a.place(now); err != nil {
			return next, err
		}
		// A flow that has just got a path needs a check at once, and the path a probe for its lease.
		next, err = a.advance(now)
		if err != nil {
			return next, err
		}
	}
	if a.placeDue {
		next = fabric.Earliest(next, a.placeAfter)
	}
	if a.reportDue {
		a.report(now)
	}
	return fabric.Earliest(next, a.nextSample()), nil
}

func (a *agent) advance(now time.Time) (next time.Time, err error) {
	nextProbe, err := a.advancePeers(now)
	if err != nil {
		return next, err
	}
	nextCheck, err := a.advanceChecks(now)
	return fabric.Earliest(nextProbe, nextCheck), err
}

func (a *agent) sendFrame(frame peer.Frame) error {
	data, err := a.keys.Load().Seal(frame.Frame)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(a.host.Ports, func(port host.Port) bool { return port.Name == frame.Port })
	if !a.host.sockets[a.host.Ports[i].Index].send(data) {
		a.peers.Unsent(frame)
	}
	a.portMeters[frame.Port].own += 2 * uint64(len(data)) // About as much comes back.
	return nil
}

func (a *agent) advancePeers(now time.Time) (next time.Time, err error) {
	work := a.peers.Advance(now)
	if work.Changed || a.hostChanged {
		if err := a.installTopology(now); err != nil {
			return next, fmt.Errorf("update the kernel's paths: %w", err)
		}
	}
	for _, lease := range work.Leases {
		a.datapath.Lease(lease.Path, lease.Until)
	}
	for _, frame := range work.Frames {
		if err := a.sendFrame(frame); err != nil {
			return next, err
		}
	}
	for _, port := range work.Left {
		a.controller.post(wire.Message{Left: &wire.PortNotice{Port: port}})
	}
	return work.Next, nil
}

func (a *agent) installTopology(now time.Time) error {
	paths, owners := a.peers.Paths(), a.peers.Owners()
	a.logPathChanges(paths)
	a.paths = paths

	view := placement.Host{Primaries: a.host.Primaries, Uplinks: map[int]placement.Uplink{}, Paths: paths, Owners: owners}
	for _, uplink := range a.host.Uplinks {
		view.Uplinks[uplink.Index] = placement.Uplink{
			Speed: uplink.Speed, Capacity: uplink.Capacity, Paced: uplink.Pacing.On, Policy: uplink.Policy,
		}
	}
	a.elephants.SetHost(view)
	a.reach.SetHost(now, a.reachHost())

	topology := datapath.Topology{Paths: map[fabric.PathID]datapath.Path{}, Uplinks: map[int]fabric.Rate{}}
	for _, path := range paths {
		topology.Paths[path.ID] = datapath.Path{
			Peer: uint64(path.Peer), Port: path.Port.Index, PortMAC: path.Port.MAC, PeerMAC: path.PeerMAC,
			MTU: path.MTU, Speed: a.elephants.Speed(path.Speed), Delay: path.Delay,
		}
	}
	for _, uplink := range a.host.Uplinks {
		topology.Uplinks[uplink.Index] = a.elephants.Speed(uplink.Speed)
	}
	a.hostChanged, a.placeDue, a.reportDue = false, true, true

	prefixes := slices.SortedFunc(maps.Keys(owners), netip.Prefix.Compare)
	if old := a.hostWatcher.peerPrefixes.Swap(&prefixes); len(prefixes) > 0 && (old == nil || !slices.Equal(*old, prefixes)) {
		a.hostWatcher.changes.Notify()
	}
	return a.datapath.Install(topology)
}

func (a *agent) place(now time.Time) error {
	changes := a.elephants.Place(now)
	a.peers.SetLoaded(a.elephants.Loaded())
	a.reach.SetWanted(now, a.elephants.Requests())
	if len(changes) > 0 && len(a.elephants.Because(placement.NoPath)) > 0 {
		a.peers.Seek(now) // A circuit may have been made by hand since the last greeting.
	}
	a.placeDue = false
	if a.elephants.Len() == 0 && len(changes) == 0 {
		return nil
	}
	if err := a.datapath.Steer(changes); err != nil {
		return fmt.Errorf("steer flows: %w", err)
	}
	a.placeAfter = now.Add(time.Duration(a.elephants.Len()) * placeTimePerElephant)
	return nil
}
