package lab

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"lightpath/internal/fabric"
)

// Wiring is what the hosts' ports are plugged into: one of the constants, or a list of cables such as
// "a-b,b-c@100mbit". A list gives each host its ports in the order in which it names the host.
type Wiring string

// In these wirings, every host has the ports of Options.Ports.
const (
	// Circuits is a circuit switch. Only this wiring has a controller.
	Circuits Wiring = "circuits"
	// Cables joins a with b, c with d, and so on.
	Cables Wiring = "cables"
	// SecondSwitch is a packet switch.
	SecondSwitch Wiring = "switch"
)

// In these, as in a list, a host has a port for each of its cables, and the cables are like Options.Ports[0].
const (
	// Ring leads each host's eth1 to the next host, and its eth2 to the one before.
	Ring Wiring = "ring"
	// Chain is the list a-b,b-c and so on.
	Chain Wiring = "chain"
	// Mesh has a cable between every two hosts: a-b,a-c,b-c and so on.
	Mesh Wiring = "mesh"
)

// Set parses a flag.
func (w *Wiring) Set(text string) error {
	*w = Wiring(text)
	if !w.isList() {
		return nil
	}
	_, err := w.parseList(Link{})
	return err
}

func (w Wiring) String() string { return string(w) }

// Type names the value in help texts.
func (*Wiring) Type() string { return "wiring" }

func (w Wiring) hasEqualPorts() bool { return w == Circuits || w == Cables || w == SecondSwitch }

func (w Wiring) isList() bool { return !w.hasEqualPorts() && w != Ring && w != Chain && w != Mesh }

// DefaultHosts is the number of hosts that suits the wiring. For a list, that is up to the last host that it names.
func (w Wiring) DefaultHosts() int {
	switch {
	case w == Cables:
		return 2
	case w == Ring:
		return 4
	case !w.isList():
		return 3
	}
	// Check reports a list that does not parse.
	cables, _ := w.parseList(Link{})
	all := Options{Hosts: maxHosts}
	hosts := 2
	for _, c := range cables {
		hosts = max(hosts, int(all.hostNumber(c.A.Host)), int(all.hostNumber(c.B.Host)))
	}
	return hosts
}

// Cable joins two hosts' ports directly.
type Cable struct {
	A, B fabric.HostPort
	Link
}

// cableList gives each new cable the next free port of both its hosts.
type cableList struct {
	cables []Cable
	used   map[string]int
}

func (list *cableList) add(a, b string, link Link) {
	list.cables = append(list.cables, Cable{list.nextPort(a), list.nextPort(b), link})
}

func (list *cableList) nextPort(host string) fabric.HostPort {
	list.used[host]++
	return hostPort(host, list.used[host])
}

func hostPort(host string, port int) fabric.HostPort {
	return fabric.HostPort{Host: host, Port: portName(port)}
}

func (w Wiring) parseList(usual Link) ([]Cable, error) {
	if !strings.Contains(string(w), "-") {
		return nil, fmt.Errorf("%q is not a wiring; choose circuits, cables, switch, ring, chain or mesh, "+
			"or list cables as in a-b,b-c", w)
	}
	names := Options{Hosts: maxHosts}.HostNames()
	list := cableList{used: map[string]int{}}
	for text := range strings.SplitSeq(string(w), ",") {
		ends, rate, hasRate := strings.Cut(strings.TrimSpace(text), "@")
		a, b, _ := strings.Cut(ends, "-")
		if !slices.Contains(names, a) || !slices.Contains(names, b) {
			return nil, fmt.Errorf("%q is not a cable; name two of the hosts a, b, c and so on, "+
				"as in a-b or a-b@100mbit", text)
		}
		if a == b {
			return nil, fmt.Errorf("the cable %s leads back to its own host; name two hosts, as in a-b", text)
		}
		link := usual
		if hasRate {
			err := link.Rate.Set(rate)
			if err != nil {
				return nil, fmt.Errorf("the cable %s: %w", text, err)
			}
		}
		list.add(a, b, link)
	}
	return list.cables, nil
}

// DirectCables lists the cables between hosts. A lab whose ports plug into a switch has none.
func (o Options) DirectCables() []Cable {
	hosts := o.HostNames()
	list := cableList{used: map[string]int{}}
	switch o.Wiring {
	case Circuits, SecondSwitch:
	case Cables:
		for _, link := range o.Ports {
			for i := 0; i+1 < len(hosts); i += 2 {
				list.add(hosts[i], hosts[i+1], link)
			}
		}
	case Ring:
		for i, host := range hosts {
			next := hosts[(i+1)%len(hosts)]
			list.cables = append(list.cables, Cable{hostPort(host, 1), hostPort(next, 2), o.Ports[0]})
		}
	case Chain:
		for i := 1; i < len(hosts); i++ {
			list.add(hosts[i-1], hosts[i], o.Ports[0])
		}
	case Mesh:
		for i, host := range hosts {
			for _, other := range hosts[i+1:] {
				list.add(host, other, o.Ports[0])
			}
		}
	default:
		// Check reports a list that does not parse.
		list.cables, _ = o.Wiring.parseList(o.Ports[0])
	}
	return list.cables
}

// Port is one of a host's spare interfaces.
type Port struct {
	Name string
	Link
	// To is the other end of its cable, unless that is a switch.
	To fabric.HostPort
}

// PortsOf lists a host's ports, from eth1 on.
func (o Options) PortsOf(host string) []Port {
	byName := map[string]Port{}
	if o.Wiring.hasEqualPorts() {
		for i, link := range o.Ports {
			byName[portName(i+1)] = Port{Name: portName(i + 1), Link: link}
		}
	}
	for _, c := range o.DirectCables() {
		if c.A.Host == host {
			byName[c.A.Port] = Port{c.A.Port, c.Link, c.B}
		}
		if c.B.Host == host {
			byName[c.B.Port] = Port{c.B.Port, c.Link, c.A}
		}
	}
	ports := make([]Port, len(byName))
	for i := range ports {
		ports[i] = byName[portName(i+1)]
	}
	return ports
}

// PortTo names the first port of a host whose cable leads to a neighbour, such as eth2. It is empty if none does.
func (o Options) PortTo(host, neighbour string) string {
	for _, port := range o.PortsOf(host) {
		if port.To.Host == neighbour {
			return port.Name
		}
	}
	return ""
}

func (o Options) checkWiring() error {
	if o.Wiring.hasEqualPorts() {
		return nil
	}
	if o.Wiring.isList() {
		_, err := o.Wiring.parseList(o.Ports[0])
		if err != nil {
			return err
		}
		named := o.Wiring.DefaultHosts()
		if o.Hosts != named {
			return fmt.Errorf("the cables join %d hosts, not %d; leave out --hosts", named, o.Hosts)
		}
	}
	if len(o.Ports) > 1 {
		return errors.New("this wiring gives a host one port for each cable; " +
			"leave out --ports, and list parallel cables as in --wiring a-b,a-b")
	}
	if o.Wiring == Mesh && o.Hosts > fabric.MaxPorts+1 {
		return fmt.Errorf("a full mesh of %d needs more than %d ports on a host; give up to --hosts %d",
			o.Hosts, fabric.MaxPorts, fabric.MaxPorts+1)
	}

	for _, host := range o.HostNames() {
		count := len(o.PortsOf(host))
		if count == 0 {
			return fmt.Errorf("%s has no cable; give it one, or name the hosts from a on without a gap", host)
		}
		if count > fabric.MaxPorts {
			return fmt.Errorf("%s has %d cables; give a host up to %d", host, count, fabric.MaxPorts)
		}
	}
	return nil
}
