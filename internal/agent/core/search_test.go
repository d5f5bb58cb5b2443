package core_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

var (
	speeds = rapid.SampledFrom([]fabric.Rate{fabric.Gbit, 2500 * fabric.Mbit, 10 * fabric.Gbit, 25 * fabric.Gbit})
	limits = rapid.SampledFrom([]fabric.Rate{0, 0, 0, 100 * fabric.Mbit, 600 * fabric.Mbit, 4 * fabric.Gbit})
	modes  = rapid.SampledFrom([]placement.Mode{placement.Offload, placement.Balance})
)

// drawFabric makes a few hosts, whose ports are on two switches.
func drawFabric(t *rapid.T, n *network) (ports []*nic) {
	for i := range rapid.IntRange(2, 4).Draw(t, "hosts") {
		h := n.addNode(string(rune('a'+i)), speeds.Draw(t, "uplink"))
		for range rapid.IntRange(0, 2).Draw(t, "ports") {
			segment := rapid.SampledFrom([]string{"one", "one", "two"}).Draw(t, "switch")
			ports = append(ports, h.addPort(speeds.Draw(t, "port"), segment))
		}
	}
	return ports
}

// drawTransfer starts one between two hosts, or now and then between two ports.
func drawTransfer(t *rapid.T, n *network, ports []*nic, name string) *transfer {
	var ends [][2]*nic
	for _, from := range n.nodes {
		for _, to := range n.nodes {
			if from != to {
				ends = append(ends, [2]*nic{from.uplink, to.uplink})
			}
		}
	}
	var crossing [][2]*nic
	for _, from := range ports {
		for _, to := range ports {
			if from.node != to.node && from.segment == to.segment {
				crossing = append(crossing, [2]*nic{from, to})
			}
		}
	}
	if len(crossing) > 0 && rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
		ends = crossing
	}
	pair := ends[rapid.IntRange(0, len(ends)-1).Draw(t, "ends")]
	f := n.start(name, fabric.TCP, pair[0], pair[1], 5201)
	f.limit = limits.Draw(t, "limit")
	return f
}

// withoutAgents is what the same transfers would get together if none moved.
func (n *network) withoutAgents() (sum fabric.Rate) {
	var strands []*strand
	for _, f := range n.flows {
		strands = append(strands, f.unmoved())
	}
	shareFairly(strands)
	for _, s := range strands {
		sum += fabric.Rate(s.rate)
	}
	return sum
}

func (n *network) moves() (sum int) {
	for _, f := range n.flows {
		sum += f.moves
	}
	return sum
}

func TestTheHostsTogetherAreNeverSlower(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &player{network: newNetwork(t)}
		ports := drawFabric(t, p.network)
		for _, h := range p.nodes {
			p.startAgent(h, modes.Draw(t, "mode"))
		}
		p.printFabric()
		run := func(duration time.Duration) {
			p.printf("run %v", duration)
			p.runAloud(duration)
		}
		for i := range rapid.IntRange(1, 7).Draw(t, "transfers") {
			f := drawTransfer(t, p.network, ports, fmt.Sprint("f", i))
			p.printf("tcp %s %v %v limit=%dmbit", f.name, f.from, f.to, f.limit/fabric.Mbit)
			run(time.Duration(rapid.IntRange(0, 2).Draw(t, "pause")) * 300 * time.Millisecond)
		}
		run(5 * time.Second)

		moves := p.moves()
		var mean fabric.Rate
		const readings = 30
		for range readings {
			p.runAloud(100 * time.Millisecond)
			mean += p.total() / readings
		}
		// A late flow may still find its place, but none goes to and fro.
		if float64(mean) < 0.97*float64(p.withoutAgents()) || p.moves() > moves+1 {
			p.printFlows()
			t.Fatalf("%v with agents and %v without:\n%s", mean, p.withoutAgents(), &p.printed)
		}
	})
}

// printFabric writes the start of a transcript.
func (p *player) printFabric() {
	for _, h := range p.nodes {
		line := fmt.Sprintf("host %s %dmbit", h.name, h.uplink.out.speed/fabric.Mbit)
		for _, port := range h.ports {
			line += fmt.Sprintf(" %dmbit@%s", port.out.speed/fabric.Mbit, port.segment)
		}
		p.printf("%s\nagent %s mode=%s", line, h.name, h.core.Status(p.now).Mode)
	}
}

func (c *nic) String() string {
	if c.index == uplinkIndex {
		return c.node.name
	}
	return c.node.name + "/" + c.name
}
