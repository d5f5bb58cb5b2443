package core

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// A path that fails is soon forgotten, but its cable is still there, and people need to see which it is.

// A fault that comes within sameFaultTime of the last of its kind counts as the same.
const sameFaultTime = time.Minute

// cable is a port and a neighbour's port that have had a path.
type cable struct {
	wire.CableNote
	// saidGoodbye says that the neighbour's agent was stopping when it was last heard, at heard.
	saidGoodbye bool
	heard       time.Time
	// fault is its latest, and untold says that the history has yet to hear of that.
	fault  tally.Fault
	untold bool
}

// cables lists those of this host, oldest first.
type cables struct {
	all []*cable
	// faults are those that later ones have replaced, until the history takes them.
	faults []tally.Fault
}

func (k *cable) carries(path peer.Path) bool {
	return path.Port.Name == k.Port && path.PeerPort == fabric.HostPort{Host: k.Peer, Port: k.PeerPort}
}

// reviewCables follows a change of the paths or the ports.
func (c *Core) reviewCables(now time.Time) {
	c.learnCables()
	var notes []wire.Note
	c.cables.all = slices.DeleteFunc(c.cables.all, func(k *cable) bool {
		keep := c.judgeCable(now, k)
		if !keep {
			k.Trouble = ""
		}
		c.cables.noteFault(now, k)
		if k.Trouble != "" {
			notes = append(notes, wire.Note{Key: k.Port + " " + k.Peer + "/" + k.PeerPort, Cable: new(k.CableNote)})
		}
		if !keep {
			c.cables.retire(k)
		}
		return !keep
	})
	if c.mesh.SetNotes(mesh.Cables, notes) {
		c.mesh.Hurry()
	}
}

// learnCables takes up new paths. One on a port whose other cables are all dead shows that the port was plugged anew.
func (c *Core) learnCables() {
	for _, path := range c.Paths() {
		if path.Silent || slices.ContainsFunc(c.cables.all, func(k *cable) bool { return k.carries(path) }) {
			continue
		}
		onPort := slices.DeleteFunc(slices.Clone(c.cables.all), func(k *cable) bool { return k.Port != path.Port.Name })
		replugged := !slices.ContainsFunc(onPort, func(k *cable) bool { return c.pathOn(k) != nil })
		for _, k := range onPort {
			if replugged {
				k.heard = time.Time{}
			}
		}
		if len(c.cables.all) < fabric.MaxPaths {
			note := wire.CableNote{Port: path.Port.Name, Peer: path.PeerPort.Host, PeerPort: path.PeerPort.Port}
			c.cables.all = append(c.cables.all, &cable{CableNote: note})
		}
	}
}

// pathOn finds a cable's path that answers. After the neighbour's restart there is a silent one too, for a while.
func (c *Core) pathOn(k *cable) *peer.Path {
	paths := c.Paths()
	for i := range paths {
		if !paths[i].Silent && k.carries(paths[i]) {
			return &paths[i]
		}
	}
	return nil
}

// judgeCable works out a cable's trouble, and reports whether it is still to be remembered.
func (c *Core) judgeCable(now time.Time, k *cable) (keep bool) {
	path := c.pathOn(k)
	if path != nil {
		k.heard = now
		k.Speed = path.Speed()
		k.saidGoodbye = path.ByPeer && path.State == peer.Stopping
		k.Repaired = path.Repaired
		k.Trouble = ""
		if !path.ByPeer && health.Code(path.State).OfCable() {
			k.Trouble = string(path.State)
		}
		return true
	}
	if k.Trouble == "" && !k.heard.IsZero() {
		k.heard = now
	}
	i := slices.IndexFunc(c.host.Ports, func(port host.Port) bool { return port.Name == k.Port })
	if i < 0 || now.Sub(k.heard) > mesh.LostMemory {
		return false
	}
	k.Repaired = false
	k.Trouble = string(cmp.Or(c.host.Ports[i].Problem, health.Silent))
	if k.saidGoodbye {
		k.Trouble = string(peer.Stopping)
	}
	// Circuits come and go, and only the controller knows which should be there.
	return !c.controller.Configured || slices.ContainsFunc(c.Paths(), k.carries)
}

func (all *cables) noteFault(now time.Time, k *cable) {
	faulty := k.Trouble != "" && k.Trouble != string(peer.Stopping) && !k.Repaired
	if faulty == k.fault.Lasts {
		return
	}
	k.extendFault(now)
	if faulty && (now.Sub(k.fault.End) > sameFaultTime || k.Trouble != k.fault.Code) {
		all.retire(k)
		k.fault = tally.Fault{Start: now, Port: k.Port, Peer: k.Peer + "/" + k.PeerPort, Code: k.Trouble}
	}
	if faulty {
		k.fault.Times++
	}
	k.fault.End = now
	k.fault.Lasts = faulty
	k.untold = true
}

func (k *cable) extendFault(now time.Time) {
	if k.fault.Lasts {
		k.fault.Down += now.Sub(k.fault.End).Seconds()
		k.fault.End = now
		k.untold = true
	}
}

// troubleTo is that of a cable to a neighbour, if any has one.
func (all *cables) troubleTo(neighbour string) string {
	for _, k := range all.all {
		if k.Peer == neighbour && k.Trouble != "" {
			return k.Trouble
		}
	}
	return ""
}

func (all *cables) retire(k *cable) {
	if k.untold && len(all.faults) < fabric.MaxPaths {
		all.faults = append(all.faults, k.fault)
	}
	k.untold = false
}

// takeFaults returns those that have changed since the last call, and those that last.
func (all *cables) takeFaults(now time.Time) []tally.Fault {
	for _, k := range all.all {
		k.extendFault(now)
		all.retire(k)
	}
	faults := all.faults
	all.faults = nil
	return faults
}
