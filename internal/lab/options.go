package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
)

// The nodes that are not hosts.
const (
	// Controller runs the controller, at 198.18.0.254.
	Controller = "controller"
	// Switch holds the far ends of all ports, and runs the software switch at 198.18.0.253.
	Switch = "switch"
	// Standby runs a second controller, at 198.18.0.252, and Etcd the store of both, at 198.18.0.251.
	Standby = "standby"
	Etcd    = "etcd"
	// Network holds the packet switch, and has no address.
	Network = "network"
)

const (
	maxHosts = 200
	maxPorts = 4
	// Primary is the name of each node's interface on the LAN. Ports are eth1, eth2 and so on.
	Primary = "eth0"
)

// Link describes one cable of each host.
type Link struct {
	// Rate is what the host can send. Zero leaves the cable unshaped.
	Rate fabric.Rate
	// Delay is what the link adds to the round trip between two hosts.
	Delay time.Duration
	// Loss is the share of packets that is lost on the way from one host to another.
	Loss fabric.Share
	// Reorder is the share of packets that skips the delay, and so overtakes others.
	Reorder fabric.Share
}

// Options describe a lab.
type Options struct {
	Name string
	// Binary is the lightpath program that runs the daemons.
	Binary string
	// Hosts is their number. They are named a, b, c and so on.
	Hosts   int
	Wiring  Wiring
	Primary Link
	Ports   []Link
	// Guests is the number that each host has, all of one kind.
	Guests    int
	GuestKind GuestKind
	// Primaries gives some hosts another link than Primary.
	Primaries map[string]Link
	// SwitchDelay and LinkUp are those of the software switch.
	SwitchDelay, LinkUp time.Duration
	// LinkUpTimeout is how much longer than that the controller waits for a path.
	LinkUpTimeout time.Duration
	// FindCabling lists the switch's ports without their hosts. Standby adds the nodes Standby and Etcd.
	FindCabling, Standby bool
	// EtcdSize, unless zero, is the number of its members. The further ones are etcd2 at 198.18.0.250, and so on down.
	EtcdSize int
	// Lease, unless zero, is how long a leader may be silent.
	Lease time.Duration
	// AgentArgs are added to each agent's command line, and ControllerConfig to the controller's file.
	AgentArgs        []string
	ControllerConfig string
	// Idle names daemons, by node, that are left for StartDaemon.
	Idle []string
}

// DefaultOptions describe three hosts, each with two links of 1 Gb/s, on a circuit switch.
func DefaultOptions() Options {
	return Options{
		Name: DefaultName, Hosts: 3, Wiring: Circuits, Primary: Link{Rate: fabric.Gbit}, Ports: []Link{{Rate: fabric.Gbit}},
		LinkUpTimeout: 10 * time.Second, GuestKind: Bridged,
	}
}

// Check says what is wrong with the options, if anything is.
func (o Options) Check() error {
	switch {
	case o.Hosts < 2 || o.Hosts > maxHosts:
		return fmt.Errorf("a lab cannot have %d hosts; give 2 to %d", o.Hosts, maxHosts)
	case o.Wiring == Cables && o.Hosts%2 == 1:
		return fmt.Errorf("cables join hosts in pairs, and %d is odd; give --hosts 2", o.Hosts)
	case len(o.Ports) < 1 || len(o.Ports) > maxPorts:
		return fmt.Errorf("a host cannot have %d ports; give 1 to %d", len(o.Ports), maxPorts)
	case o.Guests < 0 || o.Guests > maxGuests:
		return fmt.Errorf("a host cannot have %d guests; give 0 to %d", o.Guests, maxGuests)
	case o.Wiring != Circuits && (o.FindCabling || o.Standby):
		return errors.New("only a circuit switch has controllers; give --wiring circuits")
	case o.EtcdSize < 0 || o.EtcdSize > maxEtcd || (o.EtcdSize > 1 && !o.Standby):
		return fmt.Errorf("etcd cannot have %d members here; give 1 to %d, and --standby", o.EtcdSize, maxEtcd)
	case o.SwitchDelay < 0 || o.LinkUp < 0:
		return errors.New("the delays of a switch cannot be negative; give one like 25ms")
	}

	err := o.checkWiring()
	if err != nil {
		return err
	}
	links := append([]Link{o.Primary}, o.Ports...)
	for _, c := range o.DirectCables() {
		links = append(links, c.Link)
	}
	for _, link := range links {
		if link.Rate != 0 && link.Rate < fabric.Mbit {
			return fmt.Errorf("a link of %v is too slow for a lab; give at least 1mbit, or 0 for no limit", link.Rate)
		}
		if link.Delay < 0 || link.Delay > time.Second {
			return fmt.Errorf("a link cannot have a delay of %v; give up to 1s", link.Delay)
		}
	}
	return checkName(o.Name)
}

// HostNames lists the hosts: a to z, then aa, ab and so on.
func (o Options) HostNames() []string {
	var names []string
	for i := range o.Hosts {
		name := string(rune('a' + i%26))
		if i >= 26 {
			name = string(rune('a'+i/26-1)) + name
		}
		names = append(names, name)
	}
	return names
}

func (o Options) hostNumber(node string) byte {
	switch node {
	case Controller:
		return 254
	case Switch:
		return 253
	case Standby:
		return 252
	}
	member := slices.Index(etcdNodes[:], node)
	if member >= 0 {
		return byte(251 - member)
	}
	return byte(slices.Index(o.HostNames(), node) + 1)
}

// Addr is a node's IPv4 address, from the range set aside for benchmarks.
func (o Options) Addr(node string) netip.Addr {
	host, guest := splitGuest(node)
	if guest > 0 {
		return netip.AddrFrom4([4]byte{198, 18, o.hostNumber(host), guest})
	}
	return netip.AddrFrom4([4]byte{198, 18, 0, o.hostNumber(node)})
}

// Addr6 is a node's IPv6 address, from the range set aside for benchmarks.
func (o Options) Addr6(node string) netip.Addr {
	host, guest := splitGuest(node)
	if guest > 0 {
		return netip.MustParseAddr(fmt.Sprintf("2001:2::%d:%d", o.hostNumber(host), guest))
	}
	return netip.MustParseAddr(fmt.Sprintf("2001:2::%d", o.hostNumber(node)))
}

// SwitchPort is the number, on the circuit switch, of a host's port: 1 for a/eth1, 2 for b/eth1, and then on with eth2.
func (o Options) SwitchPort(host string, port int) int {
	return (port-1)*o.Hosts + int(o.hostNumber(host))
}

func portName(port int) string { return fmt.Sprintf("eth%d", port) }
