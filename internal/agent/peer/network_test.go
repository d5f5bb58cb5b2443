package peer

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// network is some tables on one simulated link, with a simulated clock.
type network struct {
	now    time.Time
	random *rand.Rand
	hosts  []*simulatedHost
	flight []delivery
	// speed is that of the ports of hosts that boot.
	speed fabric.Rate
	weather
}

// weather is what the link does to frames.
type weather struct {
	loss, repeat  float64
	delay, jitter time.Duration
	// mute is a host, from 1, whose frames are all lost.
	mute      int
	smallOnly bool
}

type simulatedHost struct {
	*Table
	number  int
	next    time.Time
	leases  map[fabric.PathID]time.Time
	counted fabric.Counters
	frames  int
	left    []string
	// sending makes the host put data on its paths while they have a lease.
	sending bool
	// paused is a host whose elephant is on the path, but sends nothing.
	paused    bool
	heldUntil time.Time
	// unsent is the share of its own probes that find no room in the NIC.
	unsent float64
}

type delivery struct {
	at    time.Time
	to    int
	frame wire.Frame
}

func newNetwork(seed uint64, hosts int) *network {
	n := &network{now: time.Unix(1e9, 0), random: rand.New(rand.NewPCG(seed, 0)), hosts: make([]*simulatedHost, hosts)}
	n.delay = 100 * time.Microsecond
	for i := range hosts {
		n.boot(i, fmt.Sprint("host", i), addressOf(i))
	}
	return n
}

func addressOf(i int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf("192.0.2.%d/32", i+1)) }

func (n *network) boot(i int, name string, prefixes ...netip.Prefix) {
	h := &simulatedHost{number: i, next: n.now, leases: map[fabric.PathID]time.Time{}}
	h.Table = NewTable(Config{
		Instance:   wire.Instance(n.random.Uint64() | 1),
		Name:       name,
		MaxBackoff: 8 * time.Second,
		Nonce:      func() uint64 { return n.random.Uint64() | 1 },
		Counters:   h.counters,
	})
	h.SetHost(
		n.now,
		[]fabric.Primary{{Name: "eth0", MTU: 1500, Prefixes: prefixes}},
		[]Port{{Name: "eth1", Index: 3, MAC: fabric.MAC{2, byte(i)}, MTU: 1500, Speed: n.speed}},
	)
	n.hosts[i] = h
}

// run lets time pass, in steps of a millisecond, and calls check after each.
func (n *network) run(duration time.Duration, check func()) {
	for _, h := range n.hosts {
		h.next = n.now
	}
	for end := n.now.Add(duration); n.now.Before(end); n.now = n.now.Add(time.Millisecond) {
		n.flight = slices.DeleteFunc(n.flight, func(d delivery) bool {
			if d.at.After(n.now) || n.hosts[d.to].heldUntil.After(n.now) {
				return false
			}
			n.hosts[d.to].Receive(n.now, "eth1", d.frame)
			n.hosts[d.to].next = n.now
			return true
		})
		for _, h := range n.hosts {
			if !n.now.Before(h.next) && !n.now.Before(h.heldUntil) {
				n.advance(h)
			}
			if h.sending && h.leased(n.now) {
				h.counted.SentPackets++
				if n.passes(h, 1500) {
					n.hosts[1-h.number].counted.ReceivedPackets++
					n.hosts[1-h.number].counted.ReceivedBytes += 1500
				}
			}
		}
		if check != nil {
			check()
		}
	}
}

func (n *network) passes(from *simulatedHost, size int) bool {
	return n.mute != from.number+1 && n.random.Float64() >= n.loss && (!n.smallOnly || size < 1000)
}

func (n *network) advance(h *simulatedHost) {
	loaded := map[fabric.PathID]bool{}
	for _, path := range h.Paths() {
		loaded[path.ID] = (h.sending || h.paused) && path.State == Up && path.PeerMAC[1] < 2
	}
	h.SetLoaded(loaded)
	out := h.Advance(n.now)
	h.next, h.frames, h.left = out.Next, h.frames+len(out.Frames), append(h.left, out.Left...)
	if out.Changed {
		h.next = n.now
	}
	for _, lease := range out.Leases {
		h.leases[lease.Path] = lease.Until
	}
	for _, frame := range out.Frames {
		if h.unsent > 0 && frame.Probe != nil && frame.Probe.Echo == 0 && n.random.Float64() < h.unsent {
			h.Unsent(frame)
			continue
		}
		for to := range n.hosts {
			for again := to != h.number && n.passes(h, frame.PadTo); again; again = n.random.Float64() < n.repeat {
				n.flight = append(
					n.flight,
					delivery{n.now.Add(n.delay + time.Duration(n.random.Int64N(int64(n.jitter)+1))), to, frame.Frame},
				)
			}
		}
	}
}

func (h *simulatedHost) leased(now time.Time) bool {
	for _, until := range h.leases {
		if until.After(now) {
			return true
		}
	}
	return false
}

func (h *simulatedHost) states() (states []State) {
	for _, path := range h.Paths() {
		states = append(states, path.State)
	}
	return states
}

// counters are those of a path. Only the first two hosts exchange data.
func (h *simulatedHost) counters(id fabric.PathID) fabric.Counters {
	if slices.ContainsFunc(h.paths, func(p *path) bool { return p.id == id && p.mac[1] >= 2 }) {
		return fabric.Counters{}
	}
	return h.counted
}
