package agent

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

const (
	// repairInterval is how long another program can stay behind ours, since the kernel announces no attachment.
	repairInterval = 250 * time.Millisecond
	// counterInterval is how soon other traffic on a port is noticed.
	counterInterval = 500 * time.Millisecond
	// pollInterval is for the other things that it does not announce: XDP, programs on a bond's members, and counters.
	pollInterval = time.Second
	// surveyInterval catches all else, such as a change of speed.
	surveyInterval = 5 * time.Second
	// displacedTime is how long a repair is shown as a warning.
	displacedTime = time.Minute
)

// hostWatcher follows the host's interfaces, and keeps programs, sockets and qdiscs on them. It has its own
// goroutine because all of that waits for the kernel's RTNL lock, which probes must never do.
type hostWatcher struct {
	instance wire.Instance
	choices  host.Choices
	relays   bool
	datapath *datapath.Datapath
	changes  *host.Watcher
	receive  func(port string, frame []byte)
	log      *slog.Logger

	policy atomic.Pointer[shaper.Policy]
	// peerPrefixes are checked against the host's routes.
	peerPrefixes atomic.Pointer[[]netip.Prefix]

	attached    map[target]*attachment
	found       host.Host
	unannounced string
}

// snapshot is the host as the watcher last left it.
type snapshot struct {
	core.Host
	// The sockets of those that are attached: ports by name, and uplinks by index.
	ports   map[string]*frameSocket
	uplinks map[int]*frameSocket
}

func (s *snapshot) primaryNames() (names []string) {
	for _, primary := range s.Primaries {
		names = append(names, primary.Name)
	}
	return names
}

func (s *snapshot) portNames() (names []string) {
	for _, port := range s.Ports {
		names = append(names, port.Name)
	}
	return names
}

func (s *snapshot) warn(code health.Code, name, detail string) {
	s.Warnings = append(s.Warnings, code.Warn(health.About{Interface: name, Detail: detail}))
}

// run sends a snapshot after each change, until the context ends.
func (w *hostWatcher) run(ctx context.Context, snapshots chan<- snapshot, readCounters func(host.Host)) {
	// One ticker wakes the process less often than several would.
	ticker := time.NewTicker(repairInterval)
	defer ticker.Stop()
	var elapsed time.Duration
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			elapsed += repairInterval
			w.repairHooks()
			if elapsed%counterInterval == 0 {
				readCounters(w.found)
			}
			if elapsed%pollInterval == 0 {
				w.poll()
			}
			if elapsed%surveyInterval == 0 {
				w.changes.Notify()
			}
		case <-w.changes.Changed:
			started := time.Now()
			current, err := w.reconcile()
			if err != nil {
				w.log.Warn("cannot read the interfaces", "error", err)
			} else {
				send(ctx, snapshots, current)
			}
			// A host whose routes or containers churn must not keep us surveying.
			daemon.Sleep(ctx, min(20*time.Since(started), repairInterval))
		}
	}
}

func (w *hostWatcher) poll() {
	unannounced := host.Unannounced(w.found.Uplinks)
	changed := w.findHiddenHooks()
	if changed || unannounced != w.unannounced {
		w.unannounced = unannounced
		w.changes.Notify()
	}
}

func (w *hostWatcher) reconcile() (snapshot, error) {
	found, all, err := host.Survey(w.choices)
	if err != nil {
		return snapshot{}, err
	}
	w.choices.InUse = found.InUse
	w.changes.SetInUse(found.InUse)
	err = errors.Join(w.datapath.SetTunnels(found.TunnelPorts()), w.datapath.SetOverlays(found.Overlays))
	if err != nil {
		return snapshot{}, err
	}
	w.found = found
	wanted := wantedAttachments(found)
	for target := range w.attached {
		if !slices.Contains(wanted, target) {
			w.release(target, all)
		}
	}
	current := snapshot{
		Host:    core.Host{Host: found, Attached: map[int]bool{}},
		ports:   map[string]*frameSocket{},
		uplinks: map[int]*frameSocket{},
	}
	for _, target := range wanted {
		known := w.attached[target] != nil
		a, err := w.attach(target, found)
		if err != nil {
			current.warn(health.AttachFailed, target.name, err.Error())
			continue
		}
		if a.raised && !known {
			return w.reconcile() // The survey is of a port that was still down.
		}
		if time.Since(a.displaced) < displacedTime {
			current.warn(health.ProgramDisplaced, target.name, "")
		}
		if a.hiddenBy != "" {
			current.warn(health.ProgramInTheWay, target.name, a.hiddenBy)
		}
		current.Attached[target.index] = true
		if target.isPort {
			current.ports[target.name] = a.socket
		} else {
			current.uplinks[target.index] = a.socket
		}
	}
	w.findRoutesOverPorts(&current)
	w.keepShapers(&current)
	w.keepPacers(&current)
	w.keepPacketSizes(found)
	w.keepLROOff(&current)
	w.noteCarriers(found)
	return current, nil
}

// With nothing to shape, this removes the shaper of an agent that crashed.
func (w *hostWatcher) keepShapers(current *snapshot) {
	for _, uplink := range current.Uplinks {
		if !current.Attached[uplink.Index] || uplink.GuestsOnly {
			continue
		}
		err := shaper.Keep(uplink.Index, uplink.Capacity, *w.policy.Load())
		if err != nil {
			current.warn(health.NotShaped, uplink.Name, err.Error())
		}
	}
}

// keepPacers gives the ports fq while an uplink has it. The next survey finds it there, and only then do flows move.
func (w *hostWatcher) keepPacers(current *snapshot) {
	needed := current.Pacing()
	for _, port := range current.Ports {
		var err error
		has := port.Queueing.Pacing
		switch {
		case !current.Attached[port.Index] || !port.Up || w.choices.Observe:
		case !needed.On && has.On:
			err = shaper.RemovePacer(port.Index)
		case !has.Covers(needed) || (port.Queueing.OwnPacer && has != needed):
			err = shaper.AddPacer(port.Index, needed.FlowLimit)
		}
		if err != nil {
			current.warn(health.PortUnpaced, port.Name, err.Error())
		}
	}
}

func (w *hostWatcher) keepPacketSizes(found host.Host) {
	for _, port := range found.Ports {
		a := w.attached[target{port.Name, port.Index, true}]
		wanted := found.SizesFor(port)
		if a == nil || wanted == port.Sizes || w.choices.Observe {
			continue
		}
		if a.sizesBefore == nil {
			a.sizesBefore = &port.Sizes
		}
		err := host.SetSizes(port.Index, wanted)
		if err != nil {
			w.log.Warn("cannot copy the primary's BIG TCP sizes to the port", "port", port.Name, "error", err)
		}
	}
}

func (w *hostWatcher) keepLROOff(current *snapshot) {
	for _, port := range current.Ports {
		a := w.attached[target{port.Name, port.Index, true}]
		if a == nil || !current.WantsLROOff(port, w.relays) || w.choices.Observe {
			continue
		}
		err := host.SetLRO(port.Name, false)
		if err != nil {
			w.log.Warn("cannot turn the port's LRO off", "port", port.Name, "error", err)
		}
		a.hadLRO = true
	}
}

// setPeerPrefixes is safe on any goroutine.
func (w *hostWatcher) setPeerPrefixes(prefixes []netip.Prefix) {
	old := w.peerPrefixes.Swap(&prefixes)
	if len(prefixes) > 0 && (old == nil || !slices.Equal(*old, prefixes)) {
		w.changes.Notify()
	}
}

// Traffic that a route sends over a port must not be handed to an uplink, where a reverse-path filter would drop it.
func (w *hostWatcher) findRoutesOverPorts(current *snapshot) {
	prefixes := w.peerPrefixes.Load()
	if prefixes == nil {
		return
	}
	for _, prefix := range *prefixes {
		out := host.RouteOut(prefix.Addr())
		i := slices.IndexFunc(current.Ports, func(p host.Port) bool { return out != 0 && p.Index == out })
		if i >= 0 {
			current.RoutedOverPorts = append(current.RoutedOverPorts, prefix)
			current.warn(health.RoutedOverPort, current.Ports[i].Name, prefix.Addr().String())
		}
	}
}

func send[T any](ctx context.Context, channel chan<- T, value T) {
	select {
	case channel <- value:
	case <-ctx.Done():
	}
}
