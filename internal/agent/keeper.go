package agent

import (
	"context"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
)

const (
	// repairInterval is how long another program can stay behind ours, since the kernel announces no attachment.
	repairInterval = 250 * time.Millisecond
	// surveyInterval catches what the kernel does not announce either, such as new nftables rules.
	surveyInterval = 5 * time.Second
	// displacedTime is how long a repair is shown as a warning.
	displacedTime = time.Minute
)

// keeper follows the host's interfaces, and keeps programs and sockets on them. It has its own goroutine
// because all of that waits for the kernel's RTNL lock, which probes must never do.
type keeper struct {
	choices  host.Choices
	datapath *datapath.Datapath
	watcher  *host.Watcher
	receive  func(port string, frame []byte)
	log      *slog.Logger

	policy atomic.Pointer[shaper.Policy]
	// peerPrefixes are checked against the host's routes.
	peerPrefixes atomic.Pointer[[]netip.Prefix]
	attached     map[target]*attachment
}

// snapshot is the host as the keeper last left it.
type snapshot struct {
	host.Host
	sockets map[string]*portSocket
	// routedOverPorts are peers' prefixes that a route already sends out of a port.
	routedOverPorts []netip.Prefix
}

type target struct {
	name   string
	index  int
	isPort bool
}

type attachment struct {
	claim     io.Closer
	hook      *kernel.Hook
	socket    *portSocket
	raised    bool
	displaced time.Time
}

func wantedAttachments(found host.Host) []target {
	var targets []target
	for _, port := range found.Ports {
		if port.Problem != health.PortMissing && port.Problem != health.PortUnfit {
			targets = append(targets, target{port.Name, port.Index, true})
		}
	}
	for _, primary := range found.Primaries {
		targets = append(targets, target{primary.Name, primary.Index, false})
	}
	return targets
}

// run sends a snapshot after each change, until the context ends.
func (k *keeper) run(ctx context.Context, snapshots chan<- snapshot) {
	repair, survey := time.NewTicker(repairInterval), time.NewTicker(surveyInterval)
	defer repair.Stop()
	defer survey.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-repair.C:
			k.repairHooks()
		case <-survey.C:
			k.watcher.Notify()
		case <-k.watcher.Changed:
			started := time.Now()
			if current, err := k.reconcile(); err != nil {
				k.log.Warn("cannot read the interfaces", "error", err)
			} else {
				send(ctx, snapshots, current)
			}
			// A host whose routes or containers churn must not keep us surveying.
			daemon.Sleep(ctx, min(20*time.Since(started), repairInterval))
		}
	}
}

func (k *keeper) reconcile() (snapshot, error) {
	found, _, err := host.Survey(k.choices)
	if err != nil {
		return snapshot{}, err
	}
	if err := k.datapath.SetTunnels(found.TunnelPorts()); err != nil {
		return snapshot{}, err
	}
	wanted := wantedAttachments(found)
	for target := range k.attached {
		if !slices.Contains(wanted, target) {
			k.detach(target)
		}
	}
	current := snapshot{Host: found, sockets: map[string]*portSocket{}}
	for _, target := range wanted {
		known := k.attached[target] != nil
		a, err := k.attach(target, found)
		switch {
		case err == nil && a.raised && !known:
			return k.reconcile() // The survey is of a port that was still down.
		case err != nil:
			current.Warnings = append(current.Warnings, health.AttachFailed.Warn(health.About{Interface: target.name, Detail: err.Error()}))
		case time.Since(a.displaced) < displacedTime:
			current.Warnings = append(current.Warnings, health.ProgramDisplaced.Warn(health.About{Interface: target.name}))
		}
		if err == nil && target.isPort {
			current.sockets[target.name] = a.socket
		}
	}
	k.findRoutesOverPorts(&current)
	k.keepShapers(&current)
	return current, nil
}

// With nothing to shape, this removes the shaper of an agent that crashed.
func (k *keeper) keepShapers(current *snapshot) {
	for _, primary := range current.Primaries {
		if k.attached[target{primary.Name, primary.Index, false}] == nil {
			continue
		}
		if err := shaper.Keep(primary.Index, primary.Speed, *k.policy.Load()); err != nil {
			current.Warnings = append(current.Warnings, health.NotShaped.Warn(health.About{Interface: primary.Name, Detail: err.Error()}))
		}
	}
}

// Traffic that a route sends over a port must not be handed to the primary, where a reverse-path filter would drop it.
func (k *keeper) findRoutesOverPorts(current *snapshot) {
	prefixes := k.peerPrefixes.Load()
	if prefixes == nil {
		return
	}
	for _, prefix := range *prefixes {
		out := host.RouteOut(prefix.Addr())
		if i := slices.IndexFunc(current.Ports, func(p host.Port) bool { return out != 0 && p.Index == out }); i >= 0 {
			current.routedOverPorts = append(current.routedOverPorts, prefix)
			about := health.About{Interface: current.Ports[i].Name, Detail: prefix.Addr().String()}
			current.Warnings = append(current.Warnings, health.RoutedOverPort.Warn(about))
		}
	}
}

func (k *keeper) attach(target target, found host.Host) (a *attachment, err error) {
	if a = k.attached[target]; a != nil {
		return a, nil
	}
	a = &attachment{}
	if a.claim, err = kernel.ClaimInterface(target.name, target.index); err != nil {
		return nil, err
	}
	k.attached[target] = a
	if !target.isPort {
		a.hook, err = k.datapath.AttachPrimary(target.index)
	} else if a.hook, err = k.datapath.AttachPort(target.index); err == nil {
		a.socket, err = openPort(target.name, target.index, func(frame []byte) { k.receive(target.name, frame) })
	}
	// A port is brought up when it appears. If someone sets it down later, they mean it.
	if err == nil && slices.ContainsFunc(found.Ports, func(p host.Port) bool { return p.Index == target.index && !p.Up }) {
		err = netlink.LinkSetUp(linkOf(target))
		a.raised = err == nil
	}
	if err != nil {
		k.detach(target)
	}
	return a, err
}

func (k *keeper) repairHooks() {
	for target, a := range k.attached {
		repaired, err := a.hook.Repair()
		if repaired {
			a.displaced = time.Now()
		} else if err != nil {
			k.detach(target)
		}
		if repaired || err != nil {
			k.watcher.Notify()
		}
	}
}

func (k *keeper) detach(target target) {
	a := k.attached[target]
	delete(k.attached, target)
	// These only fail for an interface that has gone, and taken everything with it.
	if a.socket != nil {
		_ = a.socket.Close()
	}
	if a.hook != nil {
		_ = a.hook.Close()
	}
	if !target.isPort {
		if err := shaper.Remove(target.index); err != nil {
			k.log.Warn("cannot remove the shaper", "primary", target.name, "error", err)
		}
	}
	_ = a.claim.Close()
}

// restore leaves the interfaces as they were found. A port that has since been given a use of its own stays up.
func (k *keeper) restore() {
	_, all, _ := host.Survey(k.choices)
	for target, a := range k.attached {
		k.detach(target)
		if now, present := all.Named(target.name); a.raised && present && len(now.Addresses) == 0 && now.Master == 0 {
			if err := netlink.LinkSetDown(linkOf(target)); err != nil {
				k.log.Warn("cannot set the port down again", "port", target.name, "error", err)
			}
		}
	}
}

func linkOf(target target) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: target.index}}
}

func send[T any](ctx context.Context, channel chan<- T, value T) {
	select {
	case channel <- value:
	case <-ctx.Done():
	}
}
