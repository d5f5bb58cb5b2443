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
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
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
	timer := time.NewTimer(0)
	defer timer.Stop()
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

		now := time.Now()
		next, err := a.step(now)
		if err != nil {
			return err
		}
		if a.stopping && (a.peers.Drained(now) || now.After(stopBy)) {
			a.log.Info("agent stopped")
			return nil
		}
		timer.Reset(time.Until(fabric.Earliest(next, stopBy)))
	}
}

func (a *agent) hear(received receivedFrame) {
	if received.wrongKey {
		a.strangers[received.port] = stranger{received.frame.Src, time.Now()}
	} else {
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
		if port.Problem == "" && current.sockets[port.Name] != nil {
			ports = append(ports, peer.Port{Name: port.Name, Index: port.Index, MAC: port.MAC, MTU: port.MTU, Speed: port.Speed, Tunnel: port.Tunnel.Port != 0})
		}
	}
	a.peers.SetHost(now, a.primaries(), ports)
	a.peers.Shun(current.routedOverPorts)
	a.hostChanged = true
}

func (a *agent) primaries() []fabric.Primary {
	primaries := []fabric.Primary{}
	for _, primary := range a.host.Primaries {
		primaries = append(primaries, primary.Primary)
	}
	return primaries
}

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
	case a.host.Filtered && !a.config.BypassFilters:
		return peer.State(health.EgressFilters)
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
	if next, err = a.advancePeers(now); err != nil {
		return next, err
	}
	if a.placeDue && !now.Before(a.placeAfter) {
		if err := a.place(now); err != nil {
			return next, err
		}
		// A path that has just been loaded needs a probe, and so a lease, at once.
		if next, err = a.advancePeers(now); err != nil {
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

func (a *agent) advancePeers(now time.Time) (next time.Time, err error) {
	work := a.peers.Advance(now)
	if work.Changed || a.hostChanged {
		if err := a.installTopology(); err != nil {
			return next, fmt.Errorf("update the kernel's paths: %w", err)
		}
	}
	for _, lease := range work.Leases {
		a.datapath.Lease(lease.Path, lease.Until)
	}
	keys := a.keys.Load()
	for _, out := range work.Frames {
		data, err := keys.Seal(out.Frame)
		if err != nil {
			return next, err
		}
		a.host.sockets[out.Port].send(data)
		a.portMeters[out.Port].own += 2 * uint64(len(data)) // About as much comes back.
	}
	for _, port := range work.Left {
		a.uplink.post(wire.Message{Left: &wire.PortNotice{Port: port}})
	}
	return work.Next, nil
}

func (a *agent) installTopology() error {
	paths, owners := a.peers.Paths(), a.peers.Owners()
	a.logPathChanges(paths)
	a.paths = paths

	view := placement.Host{Primaries: map[int]fabric.Primary{}, Paths: paths, Owners: owners}
	for _, primary := range a.host.Primaries {
		view.Primaries[primary.Index] = primary.Primary
	}
	a.elephants.SetHost(view)

	topology := datapath.Topology{
		Paths: map[fabric.PathID]datapath.Path{}, Primaries: map[int]fabric.Rate{},
		PeerPrefixes: map[netip.Prefix]datapath.Owner{}, OwnPrefixes: map[netip.Prefix]datapath.Owner{},
	}
	for _, path := range paths {
		topology.Paths[path.ID] = datapath.Path{
			Peer: uint64(path.Peer), Port: path.Port.Index, PortMAC: path.Port.MAC, PeerMAC: path.PeerMAC,
			MTU: path.MTU, Speed: a.elephants.Speed(path.Speed),
		}
	}
	for prefix, owner := range owners {
		topology.PeerPrefixes[prefix] = datapath.Owner{Peer: uint64(owner.Peer), MAC: owner.Primary.MAC}
	}
	for _, primary := range a.host.Primaries {
		topology.Primaries[primary.Index] = a.elephants.Speed(primary.Speed)
		for _, prefix := range primary.Prefixes {
			topology.OwnPrefixes[prefix] = datapath.Owner{Index: primary.Index, MAC: primary.MAC}
		}
	}
	a.hostChanged, a.placeDue, a.reportDue = false, true, true

	prefixes := slices.SortedFunc(maps.Keys(owners), netip.Prefix.Compare)
	if old := a.keeper.peerPrefixes.Swap(&prefixes); len(prefixes) > 0 && (old == nil || !slices.Equal(*old, prefixes)) {
		a.keeper.watcher.Notify()
	}
	return a.datapath.Install(topology)
}

func (a *agent) place(now time.Time) error {
	changes := a.elephants.Place(now)
	a.peers.SetLoaded(a.elephants.Loaded())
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
