package rig

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"

	"lightpath/internal/config"
	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/wire"
)

// HostsOnSwitch is how many hosts of a Crowd share a switch.
const HostsOnSwitch = 250

// Crowd is a real controller with many scripted agents, on real connections, and stand-ins for Polatis switches.
// Its hosts are numbered from zero, and have a path as soon as their switch has joined them.
type Crowd struct {
	optics []*Optics
	agents []*scriptedAgent
}

type scriptedAgent struct {
	outbox chan wire.Message

	mu sync.Mutex
	// to and peer are -1 for nobody.
	to, peer int
	rate     fabric.Rate
	reports  int
}

// HostName is that of a crowd's host.
func HostName(host int) string { return fmt.Sprintf("node%03d", host+1) }

func hostAddr(host int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 19, byte(host >> 8), byte(host)})
}

// Crowd starts the lab's controller and the agents.
// ordered is told of each host that a switch connects, at that moment.
func (r *Rig) Crowd(hosts int, ordered func(host int)) (*Crowd, error) {
	c := &Crowd{}
	text := fmt.Sprintf("listen: %s\nkey_file: fabric.key\nstate_dir: %s\n%sswitches:\n",
		r.lab.ControllerAddress(), lab.Controller, r.lab.ControllerConfig)
	for first := 0; first < hosts; first += HostsOnSwitch {
		optics := NewOptics()
		optics.made = func(f driver.Fibre) { ordered(first + f.From - 1) }
		c.optics = append(c.optics, optics)
		err := r.Polatis(optics)
		if err != nil {
			return nil, err
		}
		var ports []string
		for host := first; host < min(hosts, first+HostsOnSwitch); host++ {
			ports = append(ports, fmt.Sprintf("%d: %s/eth1", host-first+1, HostName(host)))
		}
		text += fmt.Sprintf("  - {name: ocs%d, %s, ports: {%s}}\n", len(c.optics), r.Config, strings.Join(ports, ", "))
	}

	err := os.WriteFile(r.lab.Path("controller.yaml"), []byte(text), 0o600)
	if err != nil {
		return nil, err
	}
	err = r.lab.StartDaemon(r.ctx, lab.Controller)
	if err != nil {
		return nil, err
	}
	for range hosts {
		c.agents = append(c.agents, &scriptedAgent{outbox: make(chan wire.Message, 256), to: -1, peer: -1})
	}
	return c, r.lab.Do("a", func() error { return r.connectAll(c) })
}

func (r *Rig) connectAll(c *Crowd) error {
	keys, err := config.ReadKeys(r.lab.Path("fabric.key"))
	if err != nil {
		return err
	}
	for host, agent := range c.agents {
		conn, err := wire.Dial(r.ctx, r.lab.ControllerAddress(), keys, wire.Hello{
			Versions: wire.Spoken, Name: HostName(host), Instance: 1,
		})
		if err != nil {
			return err
		}
		r.running.Go(func() { _ = conn.Exchange(r.ctx, agent.outbox, func(message wire.Message) { c.obey(host, message) }) })
		c.Report(host)
	}
	return nil
}

// Mate is the host that another's switch has joined it to, or -1.
func (c *Crowd) Mate(host int) int {
	port := c.optics[host/HostsOnSwitch].mate(host%HostsOnSwitch + 1)
	if port != 0 {
		return host - host%HostsOnSwitch + port - 1
	}
	return -1
}

func (c *Crowd) obey(host int, message wire.Message) {
	if message.Expect == nil && message.Leave == nil {
		return
	}
	agent, peer := c.agents[host], -1
	if message.Expect != nil {
		peer = c.Mate(host)
	} else {
		agent.post(wire.Message{Left: message.Leave})
	}
	agent.mu.Lock()
	agent.peer = peer
	agent.mu.Unlock()
	c.Report(host)
}

func (a *scriptedAgent) post(message wire.Message) {
	select {
	case a.outbox <- message:
	default: // The connection has ended.
	}
}

// Send has a host report an elephant for another from now on. A rate of zero ends it.
func (c *Crowd) Send(from, to int, rate fabric.Rate) {
	agent := c.agents[from]
	agent.mu.Lock()
	agent.to = to
	agent.rate = rate
	agent.mu.Unlock()
	c.Report(from)
}

// Report has a host send its snapshot. Each also lists three slow elephants, whose figures always change.
func (c *Crowd) Report(host int) {
	agent := c.agents[host]
	agent.mu.Lock()
	defer agent.mu.Unlock()
	agent.reports++
	report := &wire.Report{
		Primaries: []fabric.Primary{{
			Name:     lab.Primary,
			MTU:      1500,
			Speed:    10 * fabric.Gbit,
			Prefixes: []netip.Prefix{netip.PrefixFrom(hostAddr(host), 32)},
		}},
		Ports: []wire.PortReport{{Name: "eth1", Speed: 10 * fabric.Gbit}},
	}

	for i := 1; i <= 3; i++ {
		report.Demand = append(report.Demand, wire.Demand{
			Dst:   hostAddr((host + i) % len(c.agents)),
			Rate:  fabric.Mbit + fabric.Rate(agent.reports),
			Bytes: uint64(agent.reports) << 20,
			Age:   float64(agent.reports) / 5,
		})
	}
	if agent.rate > 0 {
		report.Demand = append(report.Demand, wire.Demand{Dst: hostAddr(agent.to), Rate: agent.rate, Streams: 1})
	}
	if agent.peer >= 0 {
		report.Ports[0].Paths = []wire.PathReport{{Peer: fabric.HostPort{Host: HostName(agent.peer), Port: "eth1"}, Up: true}}
		if agent.to == agent.peer {
			report.Ports[0].Paths[0].Rate = agent.rate
		}
	}
	agent.post(wire.Message{Report: report})
}
