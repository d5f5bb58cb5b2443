package agent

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
	// settleTime is how long after the start a missing peer or controller is no news.
	settleTime = 2 * time.Second
	// strangerTime is how long frames with a wrong key are shown as a warning. Agents greet every second.
	strangerTime = 3 * time.Second
)

// stranger is the last sender, on a port, of a frame with a wrong key.
type stranger struct {
	mac   fabric.MAC
	heard time.Time
}

// portProblem is why a port carries nothing, whoever is at its other end.
func (a *agent) portProblem(port host.Port) (problem health.Code, detail string) {
	if port.Present() && a.host.sockets[port.Index] == nil {
		return health.AttachFailed, ""
	}
	return a.host.Trouble(port)
}

// unfit is why a sound path is worse than the packet network, between any of our primaries and any of the peer's.
func (a *agent) unfit(path peer.Path) (problem health.Code, detail string) {
	for _, owner := range a.peers.Owners() {
		if owner.Peer != path.Peer {
			continue
		}
		for _, ours := range a.host.Primaries {
			switch a.elephants.Unfit(path, ours, owner.Primary) {
			case placement.PortMTU:
				problem = health.PortMTU
				detail = fmt.Sprintf("the path to %s has an MTU of %d, less than the primary's", owner.Name, path.MTU)
			case placement.PortSlower:
				problem = health.PortSlower
				detail = fmt.Sprintf("the path to %s runs at %v, slower than the primary", owner.Name, path.Speed)
			default:
				return "", ""
			}
		}
	}
	return problem, detail
}

func (a *agent) warnings(now time.Time) []health.Warning {
	warnings := slices.Concat(a.peers.Warnings(), a.host.Warnings, a.portWarnings(now), a.elephants.Warnings(now),
		a.flowWarnings(), a.unmovable.warnings(now, a.config.detection()))
	if len(a.config.Ports) == 0 {
		aboutMoves := []health.Code{
			health.EgressFilters, health.TrafficClasses, health.MemberRules, health.XDPProgram, health.EncryptedUplink,
			health.NotTCPOrUDP, health.NoAddress, health.TooManyAddresses,
		}
		warnings = slices.DeleteFunc(warnings, func(w health.Warning) bool { return slices.Contains(aboutMoves, w.Code) })
	}
	add := func(condition bool, code health.Code, about health.About) {
		if condition {
			warnings = append(warnings, code.Warn(about))
		}
	}
	if a.reloadFailure != nil {
		add(true, health.ReloadFailed, health.About{Detail: a.reloadFailure.Error()})
	}
	for _, primary := range a.host.Primaries {
		add(a.reservesInVain(), health.NotShaped, health.About{Interface: primary.Name, Detail: "reservations hold only with `shape: true`"})
	}
	for i, rule := range a.rules {
		if first := slices.IndexFunc(a.rules[:i], func(r fabric.Rule) bool { return r.Match.Includes(rule.Match) }); first >= 0 {
			add(true, health.RuleHidden, health.About{Detail: fmt.Sprintf("rule %d never applies, since rule %d matches all of its packets", i+1, first+1)})
		}
	}
	add(a.paused, health.Paused, health.About{})
	add(a.config.Observe, health.Observing, health.About{})
	add(a.elephants.Full(), health.TooManyElephants, health.About{Detail: strconv.Itoa(placement.MaxElephants)})
	if a.controller.failure != nil && now.Sub(a.started) > settleTime {
		add(true, health.ControllerUnreachable, health.About{Detail: describeFailure(a.controller)})
	}
	return health.Tidy(warnings)
}

// flowWarnings names one flow for each peer and kind of trouble. `flows` lists the others.
func (a *agent) flowWarnings() (warnings []health.Warning) {
	for _, code := range []health.Code{health.BehindRouter, health.FlowBlocked, health.FlowStalled} {
		named := map[string]bool{}
		for _, e := range a.elephants.Because(placement.Reason(code)) {
			// One timeout can happen on any link.
			if named[e.Peer] || (code == health.FlowStalled && !a.reach.KeepsStalling(e.Flow)) {
				continue
			}
			named[e.Peer] = true
			about := health.About{Interface: a.uplinkName(e.Header.Interface), Peer: e.Peer, Detail: e.Flow.String()}
			warnings = append(warnings, code.Warn(about))
		}
	}
	return warnings
}

func (a *agent) portWarnings(now time.Time) []health.Warning {
	var warnings []health.Warning
	// With a controller, a port is dark and alone for as long as it has no circuit.
	expectsPeers := len(a.config.Controllers) == 0 && now.Sub(a.started) > settleTime
	for _, port := range a.host.Ports {
		warn := func(code health.Code, peer, detail string) {
			warnings = append(warnings, code.Warn(health.About{Interface: port.Name, Peer: peer, Detail: detail}))
		}
		problem, detail := a.portProblem(port)
		if problem != "" && problem != health.AttachFailed && (problem != health.NoCarrier || expectsPeers) {
			warn(problem, "", detail)
		}
		if a.reach.ArriveOn(port.Index) {
			warn(health.ARPFlux, "", "")
		}
		heard := false
		if stranger := a.strangers[port.Name]; now.Sub(stranger.heard) < strangerTime {
			heard = true
			warn(health.WrongKey, stranger.mac.String(), "")
		}
		for _, path := range a.paths {
			if path.Port.Name != port.Name {
				continue
			}
			heard = true
			if code, detail := a.unfit(path); code != "" && problem == "" && path.State == peer.Up {
				warn(code, path.PeerPort.Host, detail)
			}
		}
		if expectsPeers && problem == "" && !heard {
			warn(health.NoPeer, "", "")
		}
	}
	return warnings
}

func (a *agent) logPathChanges(paths []peer.Path) {
	states := map[fabric.PathID]peer.Path{}
	for _, old := range a.paths {
		states[old.ID] = old
	}
	for _, path := range paths {
		if old := states[path.ID]; path.State != old.State && (old.ID != 0 || path.State != peer.Probing) {
			a.log.Info("path", "port", path.Port.Name, "peer", path.PeerPort, "state", path.State, "by_peer", path.ByPeer)
		}
		delete(states, path.ID)
	}
	for _, path := range states {
		a.log.Info("path", "port", path.Port.Name, "peer", path.PeerPort, "state", "gone")
	}
}
