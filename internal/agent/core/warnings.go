package core

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

const (
	// SettleTime is how long after the start a missing peer or controller is no news.
	SettleTime = 2 * time.Second
	// wrongKeyTime is how long frames with a wrong key are shown as a warning. Agents greet every second.
	wrongKeyTime = 3 * time.Second
)

// aboutMoves mean nothing to an agent that has no port.
var aboutMoves = []health.Code{
	health.EgressFilters, health.TrafficClasses, health.MemberRules, health.XDPProgram, health.EncryptedUplink,
	health.NotTCPOrUDP, health.NoAddress, health.TooManyAddresses,
}

// wrongKey is a recent sender, on a port, of a frame with a wrong key.
type wrongKey struct {
	mac          fabric.MAC
	named, heard time.Time
}

func (w wrongKey) isRecent(now time.Time) bool { return now.Sub(w.heard) < wrongKeyTime }

// Warnings lists all that is wrong, in no order.
func (c *Core) Warnings(now time.Time) []health.Warning {
	warnings := slices.Concat(
		c.host.Warnings, c.paths.Warnings(), c.mesh.Warnings(now), c.elephants.Warnings(),
		c.flowWarnings(), c.routeWarnings(), c.meters.unmovable.warnings(now, c.config.Detection))
	anyHeard := slices.ContainsFunc(c.host.Ports, func(port host.Port) bool { return c.paths.Hears(port.Name) })
	for _, port := range c.host.Ports {
		// A NIC that was taken in case it had a cable need not have one, as long as another has.
		if !port.Found || !anyHeard || c.wrongKeys[port.Name].isRecent(now) || c.paths.Hears(port.Name) {
			warnings = append(warnings, c.portWarnings(now, port)...)
		}
	}
	if len(c.host.Ports) == 0 {
		warnings = slices.DeleteFunc(warnings, func(w health.Warning) bool { return slices.Contains(aboutMoves, w.Code) })
	}
	if c.paused {
		warnings = append(warnings, health.Paused.Warn(health.About{}))
	}
	if c.config.Observe {
		warnings = append(warnings, health.Observing.Warn(health.About{}))
	}
	if c.mesh.StationsFull() {
		warnings = append(warnings, health.TooManyGuests.Warn(health.About{Detail: strconv.Itoa(fabric.MaxStations)}))
	}
	if c.elephants.Full() {
		about := health.About{Detail: strconv.Itoa(placement.MaxElephants)}
		warnings = append(warnings, health.TooManyElephants.Warn(about))
	}
	return warnings
}

// Unchecked lists what may be wrong although there is no warning of it.
func (c *Core) Unchecked(now time.Time) (unchecked []string) {
	if now.Sub(c.started) <= SettleTime && len(c.host.Ports) > 0 {
		return []string{"the cables, peers and controller, since the agent has only just started"}
	}
	for _, port := range c.host.Ports {
		problem, _ := c.portProblem(port)
		dark := problem == health.NoCarrier || (problem == "" && !c.paths.Hears(port.Name))
		if c.controller.Configured && dark {
			unchecked = append(unchecked, "the cable of "+port.Name+", until it has a circuit")
		}
	}
	for _, path := range c.Paths() {
		if path.State == peer.Probing {
			unchecked = append(unchecked, fmt.Sprintf("the path to %v, which is still being probed", path.PeerPort))
		}
	}
	return unchecked
}

// flowWarnings names one flow for each peer and kind of trouble. `flows` lists the others.
func (c *Core) flowWarnings() (warnings []health.Warning) {
	codes := []health.Code{health.BehindRouter, health.StatefulFirewall, health.FlowBlocked, health.FlowStalled}
	for _, code := range codes {
		named := map[string]bool{}
		for _, e := range c.elephants.Because(placement.Reason(code)) {
			// One stall can happen on any link, and more on one that is full.
			starved := code == health.FlowStalled && (!c.checks.KeepsStalling(e.Flow) || c.fills(e.Peer.Instance))
			if named[e.Peer.Name] || starved {
				continue
			}
			named[e.Peer.Name] = true
			about := health.About{Interface: c.uplinkName(e.Header.Interface), Peer: e.Peer.Name, Detail: e.Flow.String()}
			warnings = append(warnings, code.Warn(about))
		}
	}
	return warnings
}

// routeWarnings names the routes that fail although each of their paths works.
func (c *Core) routeWarnings() (warnings []health.Warning) {
	failures := []health.Code{health.NoAnswer, health.Silent, health.FullSizeLost, health.DataLost}
	for _, route := range c.routes {
		if route.Hops() > 1 && slices.Contains(failures, health.Code(route.State)) {
			about := health.About{Peer: route.Far().Host, Detail: c.routeName(route)}
			warnings = append(warnings, health.RouteFailed.Warn(about))
		}
	}
	return warnings
}

// portProblem is why a port carries nothing, whoever is at its other end.
func (c *Core) portProblem(port host.Port) (problem health.Code, detail string) {
	if port.Present() && !c.host.Attached[port.Index] {
		return health.AttachFailed, ""
	}
	return c.host.Trouble(port)
}

func (c *Core) portWarnings(now time.Time, port host.Port) (warnings []health.Warning) {
	warn := func(code health.Code, peer, detail string) {
		warnings = append(warnings, code.Warn(health.About{Interface: port.Name, Peer: peer, Detail: detail}))
	}
	// With a controller, a port is dark and alone for as long as it has no circuit.
	expectsPeers := !c.controller.Configured && now.Sub(c.started) > SettleTime
	problem, detail := c.portProblem(port)
	if problem != "" && problem != health.AttachFailed && (problem != health.NoCarrier || expectsPeers) {
		warn(problem, "", detail)
	}
	if c.checks.ArriveOn(port.Index) {
		warn(health.ARPFlux, "", "")
	}
	sender := c.wrongKeys[port.Name]
	heardWrongKey := sender.isRecent(now)
	if heardWrongKey {
		warn(health.WrongKey, sender.mac.String(), "")
	}
	for _, path := range c.Paths() {
		if path.Port.Name != port.Name || problem != "" || path.State != peer.Up {
			continue
		}
		code, detail := c.unfit(path)
		if code != "" {
			warn(code, path.PeerPort.Host, detail)
		}
	}
	if expectsPeers && problem == "" && !heardWrongKey && !c.paths.Hears(port.Name) {
		warn(health.NoPeer, "", "")
	}
	return warnings
}

// unfit is why a sound path is worse than the LAN, between any of our primaries and any of the peer's.
func (c *Core) unfit(path peer.Path) (problem health.Code, detail string) {
	peers := c.paths.Peers()
	far := peers[slices.IndexFunc(peers, func(p peer.Peer) bool { return p.Instance == path.Peer })]
	for _, theirs := range far.Primaries {
		for _, ours := range c.host.Primaries {
			switch c.elephants.Unfit(path.MTU, path.Speed(), ours, theirs) {
			case placement.PortMTU:
				problem = health.PortMTU
				detail = fmt.Sprintf("the path to %s has an MTU of %d, less than the primary's %d",
					far.Name, path.MTU, min(ours.MTU, theirs.MTU))
			case placement.PortSlower:
				problem = health.PortSlower
				detail = fmt.Sprintf("the path to %s runs at %v, slower than the primary", far.Name, path.Speed())
			default:
				return "", ""
			}
		}
	}
	return problem, detail
}
