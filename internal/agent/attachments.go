package agent

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/kernel"
	"lightpath/internal/wire"
)

// target is a port or an uplink.
type target struct {
	name   string
	index  int
	isPort bool
}

// attachment is all that the agent has put on a target.
type attachment struct {
	claim io.Closer
	// The first of the hooks is the one that comes last in its chain: on a port's way in, or an uplink's way out.
	hooks     []*kernel.Hook
	socket    *frameSocket
	raised    bool
	displaced time.Time
	// carrierSince is zero while a port has none.
	carrierSince time.Time
	// sizesBefore are those that a port had, if the agent has changed them.
	sizesBefore *host.PacketSizes
	hadLRO      bool

	// passed and seen are what the interface and the first hook had counted at the last poll, if counted is set.
	counted      bool
	passed, seen host.Count
	// hiddenBy names the programs that keep packets from that hook.
	hiddenBy string
}

func wantedAttachments(found host.Host) []target {
	var targets []target
	for _, port := range found.Ports {
		if port.Present() {
			targets = append(targets, target{port.Name, port.Index, true})
		}
	}
	for _, uplink := range found.Uplinks {
		targets = append(targets, target{uplink.Name, uplink.Index, false})
	}
	return targets
}

func (w *hostWatcher) attach(target target, found host.Host) (*attachment, error) {
	if w.attached[target] != nil {
		return w.attached[target], nil
	}
	claim, err := kernel.ClaimInterface(target.name, target.index)
	if err != nil {
		return nil, err
	}
	a := &attachment{claim: claim}
	w.attached[target] = a
	if target.isPort {
		isDown := slices.ContainsFunc(found.Ports, func(p host.Port) bool { return p.Index == target.index && !p.Up })
		err = w.attachPort(a, target, isDown)
	} else {
		err = w.attachUplink(a, target)
	}
	if err != nil {
		w.detach(target)
	}
	return a, err
}

// A port is brought up when it appears. If someone sets it down later, they mean it.
func (w *hostWatcher) attachPort(a *attachment, port target, isDown bool) error {
	hook, err := w.datapath.AttachPort(port.index)
	if err != nil {
		return err
	}
	a.hooks = []*kernel.Hook{hook}
	a.socket, err = openFrameSocket(port.name, port.index, func(frame []byte) { w.receive(port.name, frame) })
	if err != nil {
		return err
	}
	// Some NICs stop receiving for a moment when their filter changes, so this does not wait for the first route.
	err = a.socket.accept(port.index, wire.RelayedMAC(w.instance, port.name))
	if err != nil {
		w.log.Warn("the port cannot receive relayed frames", "port", port.name, "error", err)
	}
	if !isDown {
		return nil
	}
	err = netlink.LinkSetUp(linkOf(port))
	a.raised = err == nil
	return err
}

func (w *hostWatcher) attachUplink(a *attachment, uplink target) error {
	egress, ingress, err := w.datapath.AttachUplink(uplink.index)
	if err != nil {
		return err
	}
	a.hooks = []*kernel.Hook{egress, ingress}
	a.socket, err = openFrameSocket(uplink.name, uplink.index, nil)
	return err
}

func (w *hostWatcher) repairHooks() {
	for target, a := range w.attached {
		for _, hook := range a.hooks {
			repaired, err := hook.Repair()
			if err != nil {
				w.detach(target)
				w.changes.Notify()
				break
			}
			if repaired {
				a.displaced = time.Now()
				w.changes.Notify()
			}
		}
	}
}

// findHiddenHooks compares what passes each interface with what our program sees there, wherever another runs first.
// It reports whether a finding has changed. Going ahead of that program would get round its policy.
func (w *hostWatcher) findHiddenHooks() (changed bool) {
	counting := false
	for target, a := range w.attached {
		before := a.hiddenBy
		if len(a.hooks[0].Ahead()) > 0 {
			counting = true
			w.compareCounts(target, a)
		} else {
			a.counted = false
			a.hiddenBy = ""
		}
		changed = changed || a.hiddenBy != before
	}
	err := w.datapath.SetCounting(counting)
	if err != nil {
		w.log.Warn("cannot count the packets that reach the programs", "error", err)
	}
	return changed
}

func (w *hostWatcher) compareCounts(target target, a *attachment) {
	const somePackets, bulkBytes = 4, 1 << 20
	passedNow, received := host.Counts(target.index)
	if target.isPort {
		passedNow = received
	}
	var seenNow host.Count
	seenNow.Packets, seenNow.Bytes = w.datapath.Seen(target.index, !target.isPort)
	passed := passedNow.Since(a.passed)
	seen := seenNow.Since(a.seen)
	switch {
	case !a.counted:
	case seen.Packets > 0 && seen.Bytes >= passed.Bytes/2:
		a.hiddenBy = ""
	case passed.Bytes >= bulkBytes || (seen.Packets == 0 && passed.Packets >= somePackets):
		var names []string
		for _, id := range a.hooks[0].Ahead() {
			names = append(names, kernel.ProgramName(id))
		}
		a.hiddenBy = strings.Join(names, " or ")
	case seen.Packets == 0:
		return // Too little has passed to tell, so the counts go on adding up.
	}
	a.counted = true
	a.passed, a.seen = passedNow, seenNow
}

func (w *hostWatcher) detach(target target) {
	a := w.attached[target]
	delete(w.attached, target)
	// These only fail for an interface that has gone, and taken everything with it.
	if a.socket != nil {
		_ = a.socket.Close()
	}
	for _, hook := range a.hooks {
		_ = hook.Close()
	}
	if a.sizesBefore != nil {
		_ = host.SetSizes(target.index, *a.sizesBefore)
	}
	if a.hadLRO {
		_ = host.SetLRO(target.name, true)
	}
	removeQdisc := shaper.Remove
	if target.isPort {
		removeQdisc = shaper.RemovePacer
	}
	err := removeQdisc(target.index)
	if err != nil {
		w.log.Warn("cannot remove Lightpath's qdisc", "interface", target.name, "error", err)
	}
	_ = a.claim.Close()
}

// restore leaves the interfaces as they were found.
func (w *hostWatcher) restore() {
	_, all, _ := host.Survey(w.choices)
	for target := range w.attached {
		w.release(target, all)
	}
}

// release detaches, and sets a port down again if the agent has brought it up. One that has since been given a use
// stays up. A router's advertisement at once after the carrier is none: it came only because the port was up.
func (w *hostWatcher) release(target target, all host.Interfaces) {
	const solicitationTime = 15 * time.Second
	a := w.attached[target]
	w.detach(target)
	now, present := all.Named(target.name)
	if !a.raised || !present || now.Index != target.index {
		return
	}
	used, byRouter := all.UseOf(now)
	unasked := byRouter && (a.carrierSince.IsZero() || time.Since(a.carrierSince) < solicitationTime)
	if used && !unasked {
		return
	}
	w.choices.Declined[now.Index] = unasked
	err := netlink.LinkSetDown(linkOf(target))
	if err != nil {
		w.log.Warn("cannot set the port down again", "port", target.name, "error", err)
	}
}

func (w *hostWatcher) noteCarriers(found host.Host) {
	for _, port := range found.Ports {
		a := w.attached[target{port.Name, port.Index, true}]
		switch {
		case a == nil:
		case !port.Carrier:
			a.carrierSince = time.Time{}
		case a.carrierSince.IsZero():
			a.carrierSince = time.Now()
		}
	}
}

func linkOf(target target) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: target.index}}
}
