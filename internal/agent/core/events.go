package core

import (
	"net/netip"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Host is a survey of the interfaces, and what the shell has made of them.
type Host struct {
	host.Host
	// Attached says which ports and uplinks have their programs and sockets, by index.
	Attached map[int]bool
	// RoutedOverPorts are peers' prefixes that a route already sends out of a port.
	RoutedOverPorts []netip.Prefix
}

// SetHost takes a new survey.
func (c *Core) SetHost(now time.Time, current Host) {
	c.host = current
	var ports []peer.Port
	for _, port := range current.Ports {
		if port.Problem != "" || !current.Attached[port.Index] {
			continue
		}
		ports = append(ports, peer.Port{
			Name:   port.Name,
			Index:  port.Index,
			MAC:    port.MAC,
			MTU:    port.MTU,
			Speed:  port.Speed,
			Tunnel: port.Tunnel.Overhead > 0,
			Paced:  port.Queueing.Pacing.Covers(current.Pacing()),
		})
	}
	c.paths.SetHost(now, current.Primaries, ports)
	c.mesh.SetPrimaries(current.Primaries)
	c.mesh.SetEndpoints(mesh.Addresses, current.Addresses)
	c.mesh.SetEndpoints(mesh.Advertised, current.Advertised)
	c.reviewStations(now)
	c.due.topology = true
}

// Hear takes a frame from a port, whose signature has been checked.
func (c *Core) Hear(now time.Time, port string, frame wire.Frame) {
	switch {
	case frame.Answers != nil:
		c.checks.Answered(now, *frame.Answers)
	case frame.Update != nil:
		c.mesh.Updated(now, *frame.Update)
	case frame.Receipt != nil:
		c.mesh.Receipted(*frame.Receipt)
	case frame.Setup != nil:
		c.relays.Receive(now, port, *frame.Setup)
		// The far end's first probe follows right behind the setup that it sends back.
		if frame.Relayed {
			c.paths.SetRoutes(now, c.relays.Ending())
		}
	default:
		c.paths.Receive(now, port, frame)
	}
}

// HearWrongKey takes the sender of a frame that another key has signed.
func (c *Core) HearWrongKey(now time.Time, port string, mac fabric.MAC) {
	// A flood has many senders, and each new name is a new line in the log.
	const nameTime = time.Minute
	known := c.wrongKeys[port]
	if now.Sub(known.named) > nameTime {
		known.mac = mac
		known.named = now
	}
	known.heard = now
	c.wrongKeys[port] = known
}

// Sent takes the size of a frame that has gone, so that it does not count as other traffic.
func (c *Core) Sent(port string, size int) { c.meters.port(port).ownBytes += uint64(size) }

// Unsent takes back a frame that this host had no room to send.
func (c *Core) Unsent(frame peer.Frame) { c.paths.Unsent(frame) }

// Detected takes a flow that the kernel has announced.
func (c *Core) Detected(now time.Time, sample fabric.Sample) {
	c.elephants.Detected(now, sample)
	c.tally.Detected(now, sample)
	c.due.placement = true
}

// Checked takes a check that has come the usual way, and whose token has been verified.
// A switch floods some frames to every host, so that one arrives here does not prove that it is for this host.
func (c *Core) Checked(now time.Time, check wire.Check) {
	if c.livesHere(check.Header.Receiver()) {
		c.checks.Checked(now, check)
	}
}

// DatagramSeen takes the news that an awaited datagram has come the usual way.
func (c *Core) DatagramSeen(flow fabric.Flow) { c.checks.DatagramSeen(flow) }

// SetRules takes the user's, once the kernel has them.
func (c *Core) SetRules(rules []fabric.Rule) {
	c.elephants.SetRules(rules)
	c.due.placement = true
}

// SetPaused takes everything off the ports, or lets it back.
func (c *Core) SetPaused(paused bool) {
	c.paused = paused
	c.due.placement = true
}

// Stop takes everything off the ports for good. Drained says when that is done.
func (c *Core) Stop() { c.stopping = true }

// SetController takes the state of the connection to the controller.
func (c *Core) SetController(controller Controller) { c.controller = controller }

// Expect says that a circuit has just been made on a port.
func (c *Core) Expect(now time.Time, port string) { c.paths.Expect(now, port) }

// Leave takes data off a port whose circuit is about to go.
func (c *Core) Leave(now time.Time, port string) { c.paths.Leave(now, port) }
