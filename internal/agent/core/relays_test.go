package core_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

// drawMesh joins hosts by cables, and some also by a switch. It returns the names of those segments.
func drawMesh(t *rapid.T, n *network) (segments []string) {
	hosts := rapid.IntRange(3, 6).Draw(t, "hosts")
	for i := range hosts {
		h := n.addNode(string(rune('a'+i)), 100*fabric.Mbit)
		h.noRelay = rapid.IntRange(0, 7).Draw(t, "opts out") == 7
		if rapid.IntRange(0, 3).Draw(t, "on the switch") == 3 {
			h.addPort(fabric.Gbit, "switch")
		}
	}
	for i := range hosts - 1 + rapid.IntRange(0, 3).Draw(t, "more cables") {
		// The first cables make a tree.
		from := 1 + i%(hosts-1)
		to := rapid.IntRange(max(0, from-2), from-1).Draw(t, "far end")
		if i >= hosts-1 {
			to = (from + rapid.IntRange(1, hosts-1).Draw(t, "chord")) % hosts
		}
		segments = append(segments, fmt.Sprint("cable", i))
		n.nodes[from].addPort(fabric.Gbit, segments[i])
		n.nodes[to].addPort(fabric.Gbit, segments[i])
	}
	return append(segments, "switch")
}

// reach walks the real cabling. It finds the hosts that a host can hear of, or with routed set, send to.
func (n *network) reach(from *node, routed bool) (hosts []*node, paths int) {
	hosts = []*node{from}
	for i := 0; i < len(hosts); i++ {
		for _, port := range hosts[i].ports {
			if n.cut[port.segment] || (routed && i > 0 && hosts[i].noRelay) {
				continue
			}
			for _, far := range n.neighbours(port, fabric.Broadcast) {
				if far.node.core == nil {
					continue
				}
				paths++
				if !slices.Contains(hosts, far.node) {
					hosts = append(hosts, far.node)
				}
			}
		}
	}
	return hosts, paths / 2
}

// The network itself fails the test if a frame ever comes back to a host.
func TestNoLoopNoLastingBlackHoleAndAgreementInTheEnd(t *testing.T) {
	// A route's lease allows for probes that come late.
	const longestLease = 140*time.Millisecond + 200*time.Millisecond
	rapid.Check(t, func(t *rapid.T) {
		n := newNetwork(t)
		n.random = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		segments := drawMesh(t, n)
		for _, h := range n.nodes {
			n.startAgent(h, placement.Offload)
		}
		pick := rapid.IntRange(0, len(n.nodes)-1)
		for i := range rapid.IntRange(1, 3).Draw(t, "transfers") {
			from := pick.Draw(t, "from")
			to := (from + rapid.IntRange(1, len(n.nodes)-1).Draw(t, "to")) % len(n.nodes)
			n.start(fmt.Sprint("f", i), fabric.TCP, n.nodes[from].uplink, n.nodes[to].uplink, 5201)
		}
		// Each fault may strike the route that a flow has just taken.
		fine := map[*transfer]time.Time{}
		var struck time.Time
		n.observe = func() {
			for _, f := range n.flows {
				if f.arrived > 0 || fine[f].Before(struck) {
					fine[f] = n.now
				}
				if n.now.Sub(fine[f]) > longestLease {
					t.Fatalf("nothing of %s has arrived over %v for %v", f.name, f.links, n.now.Sub(fine[f]))
				}
			}
		}

		n.weather = rapid.SampledFrom([]float64{0, 0.002, 0.02, 0.1}).Draw(t, "weather")
		for range rapid.IntRange(1, 5).Draw(t, "faults") {
			n.run(time.Duration(rapid.IntRange(0, 1000).Draw(t, "pause")) * time.Millisecond)
			struck = n.now
			h := n.nodes[pick.Draw(t, "host")]
			switch rapid.IntRange(0, 3).Draw(t, "fault") {
			case 0:
				h.kill()
			case 1:
				n.startAgent(h, placement.Offload)
			default:
				segment := rapid.SampledFrom(segments).Draw(t, "segment")
				n.cut[segment] = !n.cut[segment]
			}
		}
		n.run(time.Second)
		n.weather = 0
		n.run(9 * time.Second)
		wantAgreement(t, n)
	})
}

func wantAgreement(t *rapid.T, n *network) {
	for _, h := range n.nodes {
		if h.core == nil {
			continue
		}
		wantHosts, wantPaths := n.reach(h, false)
		hosts, paths := h.core.MeshSize()
		if hosts != len(wantHosts) || paths != wantPaths {
			t.Fatalf("%s knows %d hosts and %d paths, of %d and %d: %+v",
				h.name, hosts, paths, len(wantHosts), wantPaths, h.core.Mesh()())
		}
	}
	for _, f := range n.flows {
		served, _ := n.reach(f.from.node, true)
		hasRoute := f.from.node.core != nil && slices.Contains(served, f.to.node)
		if f.arrived == 0 || hasRoute == (f.links[0] == "eth0") {
			t.Fatalf("%s gets %v over %v, and having a route is %v", f.name, f.arrived, f.links, hasRoute)
		}
	}
}
