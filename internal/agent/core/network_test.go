package core_test

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sort"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/datapath/fake"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// The network here joins whole agents, each a core on a fake data path. Their frames are signed, sent and opened
// one by one. Data is a fluid, which flows share as TCP would if it were perfectly fair.

const (
	wireDelay     = 100 * time.Microsecond
	tickTime      = 10 * time.Millisecond
	countInterval = 500 * time.Millisecond
	uplinkIndex   = 2
	mtu           = 1500
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type failer interface {
	Fatalf(format string, args ...any)
}

type network struct {
	t      failer
	now    time.Time
	random *rand.Rand
	keys   *wire.Keys
	nodes  []*node
	flows  []*transfer
	// started counts all transfers so far.
	started uint16
	// cut names the segments that pass nothing, and denied the ports that the LAN's ACL drops.
	cut    map[string]bool
	denied map[uint16]bool
	// guests is where the LAN's switch has last seen each.
	guests map[fabric.MAC]*node

	// weather is the share of frames that is lost, that comes late, and that comes again much later.
	weather float64

	inFlight []delivery
	nextTick time.Time
	// observe is called after each thing that happens.
	observe func()
}

type delivery struct {
	at     time.Time
	to     *node
	arrive func()
}

type node struct {
	name     string
	alias    string
	number   byte
	uplink   *nic
	ports    []*nic
	guests   []netip.Prefix
	instance wire.Instance
	// versions, if set, are what its greetings are made to say.
	versions *wire.Versions

	// core is nil on a host without an agent.
	core    *core.Core
	kernel  *fake.Datapath
	leases  map[fabric.PathID]time.Time
	next    time.Time
	frozen  bool
	noRelay bool
}

// nic is plugged into a segment: a cable, or a switch.
type nic struct {
	node    *node
	name    string
	index   int
	segment string
	out, in queue
}

// queue is one direction of a NIC.
type queue struct {
	speed fabric.Rate
	bytes float64
}

func newNetwork(t failer) *network {
	keys, err := wire.ParseKeys("key", []byte(wire.NewKey()))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return &network{
		t: t, now: epoch, nextTick: epoch, random: rand.New(rand.NewPCG(1, 2)), keys: keys,
		cut: map[string]bool{}, denied: map[uint16]bool{}, guests: map[fabric.MAC]*node{},
		observe: func() {},
	}
}

func (n *network) addNode(name string, speed fabric.Rate) *node {
	h := &node{name: name, number: byte(len(n.nodes) + 1), kernel: fake.New(fabric.DefaultDetection)}
	h.uplink = &nic{node: h, name: "eth0", index: uplinkIndex, out: queue{speed: speed}, in: queue{speed: speed}}
	n.nodes = append(n.nodes, h)
	return h
}

func (h *node) addPort(speed fabric.Rate, segment string) *nic {
	port := &nic{node: h, segment: segment, out: queue{speed: speed}, in: queue{speed: speed}}
	h.ports = append(h.ports, port)
	port.name = "eth" + string(rune('0'+len(h.ports)))
	port.index = uplinkIndex + len(h.ports)
	return port
}

func (c *nic) mac() fabric.MAC { return fabric.MAC{2, 0, 0, 0, c.node.number, byte(c.index)} }

func (c *nic) relayedMAC() fabric.MAC { return wire.RelayedMAC(c.node.instance, c.name) }

func (h *node) addr() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, h.number}) }

func (h *node) port(name string) *nic {
	return h.ports[slices.IndexFunc(h.ports, func(port *nic) bool { return port.name == name })]
}

func (n *network) startAgent(h *node, mode placement.Mode) {
	h.instance = wire.Instance(n.random.Uint64() | 1)
	h.leases = map[fabric.PathID]time.Time{}
	h.kernel = fake.New(fabric.DefaultDetection)
	h.core = core.New(n.now, core.Config{
		Settings:   placement.Settings{Detection: fabric.DefaultDetection, Mode: mode},
		Instance:   h.instance,
		Name:       cmp.Or(h.alias, h.name),
		NoRelay:    h.noRelay,
		MaxBackoff: 4 * time.Second,
		Nonce:      func() uint64 { return n.random.Uint64() | 1 },
		Kernel:     h.kernel,
	})
	n.survey(h)
}

// survey tells an agent of its interfaces, as its shell would.
func (n *network) survey(h *node) {
	describe := func(c *nic) host.Interface {
		return host.Interface{
			Name: c.name, Index: c.index, MAC: c.mac(), Speed: c.out.speed,
			Kind: "device", Ethernet: true, MTU: mtu, Up: true, Carrier: true,
		}
	}
	all := host.Interfaces{describe(h.uplink)}
	all[0].Addresses = []netip.Addr{h.addr()}
	choices := host.Choices{Advertised: h.guests}
	attached := map[int]bool{uplinkIndex: true}
	for _, port := range h.ports {
		all = append(all, describe(port))
		choices.Ports = append(choices.Ports, port.name)
		attached[port.index] = true
	}
	h.core.SetHost(n.now, core.Host{Host: all.Assign(choices), Attached: attached})
	h.next = n.now
}

func (h *node) portWith(index int) *nic { return h.ports[index-uplinkIndex-1] }

// kill ends an agent, and with it all that it has put into the kernel.
func (h *node) kill() {
	h.core = nil
	h.kernel = fake.New(fabric.DefaultDetection)
}

func (h *node) running() bool { return h.core != nil && !h.frozen }

func (n *network) run(duration time.Duration) {
	end := n.now.Add(duration)
	for {
		next := n.nextTick
		if len(n.inFlight) > 0 {
			next = fabric.Earliest(next, n.inFlight[0].at)
		}
		for _, h := range n.nodes {
			if h.running() {
				next = fabric.Earliest(next, h.next)
			}
		}
		if next.After(end) {
			n.now = end
			return
		}
		// Nothing takes no time at all.
		n.now = slices.MaxFunc([]time.Time{next, n.now.Add(time.Microsecond)}, time.Time.Compare)
		n.step()
		n.observe()
	}
}

func (n *network) step() {
	if !n.now.Before(n.nextTick) {
		n.pour()
		if n.nextTick.Sub(epoch)%countInterval == 0 {
			n.countPorts()
		}
		n.nextTick = n.nextTick.Add(tickTime)
	}
	for len(n.inFlight) > 0 && !n.inFlight[0].at.After(n.now) {
		arrived := n.inFlight[0]
		n.inFlight = n.inFlight[1:]
		if arrived.to.running() {
			arrived.arrive()
			arrived.to.next = n.now
		}
	}
	for _, h := range n.nodes {
		woken := len(h.kernel.Elephants)+len(h.kernel.Seen)+len(h.kernel.Stations) > 0
		if h.running() && (woken || !h.next.After(n.now)) {
			n.advance(h)
		}
	}
}

func (n *network) countPorts() {
	for _, h := range n.nodes {
		for _, port := range h.ports {
			if h.running() {
				h.core.PortCounted(n.now, port.name, uint64(port.out.bytes), uint64(port.in.bytes))
				h.next = n.now
			}
		}
	}
}

// advance does what the agent's loop does.
func (n *network) advance(h *node) {
	for _, sample := range h.kernel.Elephants {
		h.core.Detected(n.now, sample)
	}
	for _, flow := range h.kernel.Seen {
		h.core.DatagramSeen(flow)
	}
	for _, news := range h.kernel.Stations {
		h.core.StationSeen(n.now, news)
	}
	h.kernel.Stations = nil
	h.kernel.Elephants = nil
	h.kernel.Seen = nil

	out := h.core.Advance(n.now)
	h.next = out.Next
	err := h.kernel.Apply(out.Kernel)
	if err != nil {
		n.t.Fatalf("%v", err)
	}
	for id, until := range out.Kernel.Leases {
		h.leases[id] = until
	}
	for _, frame := range out.Frames {
		n.sendFrame(h.port(frame.Port), frame.Frame)
	}
	for _, check := range out.Checks {
		n.sendCheck(check)
	}
}

func (n *network) deliver(to *node, delay time.Duration, arrive func()) {
	at := n.now.Add(delay)
	position := sort.Search(len(n.inFlight), func(i int) bool { return n.inFlight[i].at.After(at) })
	n.inFlight = slices.Insert(n.inFlight, position, delivery{at, to, arrive})
}

// delays says when a frame arrives: once, never or twice.
func (n *network) delays() []time.Duration {
	chance := n.random.Float64()
	switch {
	case chance < n.weather:
		return nil
	case chance < 2*n.weather:
		return []time.Duration{time.Duration(n.random.Int64N(int64(100 * time.Millisecond)))}
	case chance < 3*n.weather:
		return []time.Duration{wireDelay, time.Duration(n.random.Int64N(int64(8 * time.Second)))}
	}
	return []time.Duration{wireDelay}
}

// neighbours lists the ports that a frame from one port reaches.
func (n *network) neighbours(from *nic, dst fabric.MAC) (ports []*nic) {
	for _, h := range n.nodes {
		for _, port := range h.ports {
			if port != from && port.segment == from.segment && (dst[0]&1 != 0 || dst == port.mac() || dst == port.relayedMAC()) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func (n *network) sendFrame(from *nic, frame wire.Frame) {
	if frame.Greeting != nil {
		greeting := *frame.Greeting
		greeting.Versions = *cmp.Or(from.node.versions, &greeting.Versions)
		frame.Greeting = &greeting
	}
	data, err := n.keys.Seal(frame)
	if err != nil {
		n.t.Fatalf("%v", err)
	}
	from.node.core.Sent(from.name, len(data))
	n.transmit(from, data)
}

func (n *network) transmit(from *nic, data []byte) {
	from.out.bytes += float64(len(data))
	if n.cut[from.segment] {
		return
	}
	for _, port := range n.neighbours(from, fabric.MAC(data)) {
		port.in.bytes += float64(len(data))
		next, relayed := port.node.kernel.Relay(port.index, fabric.MAC(data[6:]), fake.Packet{})
		if relayed {
			n.transmit(port.node.portWith(next.Port), slices.Concat(next.Dst[:], next.Src[:], data[12:]))
			continue
		}
		opened, err := n.keys.Open(data)
		if err != nil {
			n.t.Fatalf("%v", err)
		}
		for _, delay := range n.delays() {
			n.deliver(port.node, delay, func() { port.node.core.Hear(n.now, port.name, opened) })
		}
	}
}

func (n *network) sendCheck(check wire.Check) {
	for _, h := range n.nodes {
		reached := h.uplink.mac() == check.Header.Dst || n.guests[check.Header.Dst] == h
		if reached && h.instance == check.To && !n.denied[check.Flow.Dst.Port()] {
			n.deliver(h, wireDelay, func() { h.core.Checked(n.now, check) })
		}
	}
}

// announce sends a guest's broadcast over the LAN.
func (n *network) announce(from *node, mac fabric.MAC) {
	header := fabric.LinkHeader{Interface: uplinkIndex, Src: mac, Dst: fabric.Broadcast}
	n.guests[mac] = from
	from.kernel.Learn(n.now, header)
	for _, h := range n.nodes {
		if h != from {
			h.kernel.ArriveBroadcast(header)
		}
	}
	for _, f := range n.flows {
		if f.packet.Header.Dst == mac {
			f.to = from.uplink
		}
	}
}
