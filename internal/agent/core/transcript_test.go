package core_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// TestTranscripts plays the files in testdata. After a change, run it with -rewrite and read the diff.
//
// Each block is `do`, then lines of these commands, then what they print:
//
//	host NAME SPEED [SPEED@SEGMENT]...   a host with an uplink, and ports from eth1 on
//	ring COUNT SPEED PORT-SPEED [mode=MODE]  hosts from a on, with agents; the cable ab leaves a by eth1
//	agent HOST [mode=MODE] [speaks=VERSION] [relay=no] [name=NAME]
//	guests HOST COUNT                    it advertises that many addresses, from 10.0.0.0 on
//	guest HOST MAC                       a guest there sends a broadcast, and gets the transfers to its MAC
//	tcp|udp NAME FROM TO [limit=RATE] [port=N] [address=IP] [mac=MAC]
//	                                     a transfer between hosts, or between ports such as a/eth1
//	rate NAME RATE, end NAME             the transfer gets a new limit, or stops
//	cut|mend SEGMENT, deny|allow PORT, freeze|thaw|kill|pause|resume HOST
//	run TIME                             prints each change of a transfer's links, with the time into the run
//	flows, paths, peers, warnings        print what is so now
//	mesh|demand HOST                     print a host's view, or what it asks a controller for
//	watch HOST, tell                     someone looks at a host's page; all hosts tell their warnings and transfers
//	view|history HOST                    print what its page shows, or what it has recorded since the last time
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		p := &player{network: newNetwork(t)}
		datadriven.RunTest(t, path, func(_ *testing.T, block *datadriven.TestData) string {
			p.printed.Reset()
			for line := range strings.Lines(block.Input) {
				p.do(strings.Fields(line))
			}
			return p.printed.String()
		})
	})
}

type player struct {
	*network
	printed strings.Builder
}

func (p *player) printf(format string, args ...any) { fmt.Fprintf(&p.printed, format+"\n", args...) }

func parse[T any](p *player, parser func(string) (T, error), text string) T {
	value, err := parser(text)
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	return value
}

func (p *player) do(words []string) {
	command, args := words[0], words[1:]
	options := map[string]string{"mode": "offload", "port": "5201"}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		options[key] = value
	}
	switch command {
	case "host":
		h := p.addNode(args[0], parse(p, fabric.ParseRate, args[1]))
		for _, port := range args[2:] {
			speed, segment, _ := strings.Cut(port, "@")
			h.addPort(parse(p, fabric.ParseRate, speed), segment)
		}
	case "agent":
		if options["speaks"] != "" {
			version := uint8(parse(p, strconv.Atoi, options["speaks"]))
			p.node(args[0]).versions = &wire.Versions{Min: version, Max: version}
		}
		p.node(args[0]).alias = options["name"]
		p.node(args[0]).noRelay = options["relay"] == "no"
		p.startAgent(p.node(args[0]), placement.Mode(options["mode"]))
	case "ring":
		p.addRing(parse(p, strconv.Atoi, args[0]), args[1], args[2], options["mode"])
	case "kill":
		p.node(args[0]).kill()
	case "pause", "resume":
		p.node(args[0]).core.SetPaused(command == "pause")
		p.node(args[0]).next = p.now
	case "mesh":
		p.printMesh(p.node(args[0]))
	case "watch":
		p.node(args[0]).core.Watch(p.now)
		p.node(args[0]).next = p.now
	case "tell":
		p.tell()
	case "view":
		p.printView(p.node(args[0]))
	case "history":
		p.printHistory(p.node(args[0]))
	case "demand":
		p.printf("%s asks for %d circuits", args[0], len(p.node(args[0]).core.Report(p.now).Demand))
	case "services":
		for _, service := range p.node(args[0]).core.Status(p.now).Services {
			p.printf("%v: %s", service.FlowName, service.Why)
		}
	case "guests":
		p.setGuests(p.node(args[0]), parse(p, strconv.Atoi, args[1]))
	case "guest":
		p.announce(p.node(args[0]), parse(p, parseMAC, args[1]))
	case "tcp":
		p.send(fabric.TCP, args, options)
	case "udp":
		p.send(fabric.UDP, args, options)
	case "rate":
		i := slices.IndexFunc(p.flows, func(f *transfer) bool { return f.name == args[0] })
		p.flows[i].limit = 1
		if args[1] != "0" {
			p.flows[i].limit = parse(p, fabric.ParseRate, args[1])
		}
	case "end":
		p.flows = slices.DeleteFunc(p.flows, func(f *transfer) bool { return f.name == args[0] })
	case "cut", "mend":
		p.cut[args[0]] = command == "cut"
	case "deny", "allow":
		p.denied[uint16(parse(p, strconv.Atoi, args[0]))] = command == "deny"
	case "freeze", "thaw":
		p.node(args[0]).frozen = command == "freeze"
	case "run":
		p.runAloud(parse(p, time.ParseDuration, args[0]))
	case "flows":
		p.printFlows()
	case "paths", "peers", "warnings":
		p.printAgents(command)
	default:
		p.t.Fatalf("%q is no command", command)
	}
}

func (p *player) addRing(count int, uplink, port, mode string) {
	name := func(i int) string { return string(rune('a' + (i+count)%count)) }
	for i := range count {
		p.do([]string{"host", name(i), uplink, port + "@" + name(i) + name(i+1), port + "@" + name(i-1) + name(i)})
		p.do([]string{"agent", name(i), "mode=" + mode})
	}
}

func (p *player) printMesh(h *node) {
	mesh := h.core.Mesh()()
	for _, path := range mesh.Paths {
		p.printf("%v to %v: %s, %v there and %v back", path.From, path.To, path.State, path.SendRate, path.ReceiveRate)
	}
	for _, route := range mesh.Routes {
		p.printf("%s: %s at %v, with %d", strings.Join(route.Hosts, " > "), route.State, route.Speed, route.Elephants)
	}
	if mesh.NewCable != nil {
		p.printf("new cable: %+v", *mesh.NewCable)
	}
}

func (p *player) node(name string) *node {
	return p.nodes[slices.IndexFunc(p.nodes, func(h *node) bool { return h.name == name })]
}

func (p *player) nic(text string) *nic {
	name, port, isPort := strings.Cut(text, "/")
	if isPort {
		return p.node(name).port(port)
	}
	return p.node(name).uplink
}

func (p *player) setGuests(h *node, count int) {
	h.guests = nil
	for i := range count {
		h.guests = append(h.guests, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 32))
	}
	p.survey(h)
}

func (p *player) send(protocol fabric.Protocol, args []string, options map[string]string) {
	port := uint16(parse(p, strconv.Atoi, options["port"]))
	f := p.start(args[0], protocol, p.nic(args[1]), p.nic(args[2]), port)
	if options["limit"] != "" {
		f.limit = parse(p, fabric.ParseRate, options["limit"])
	}
	if options["address"] != "" {
		f.packet.Flow.Dst = netip.AddrPortFrom(parse(p, netip.ParseAddr, options["address"]), port)
	}
	if options["as"] == "service" {
		f.packet.Flow = f.packet.Flow.Service(fabric.Client)
	}
	if options["mac"] != "" {
		f.packet.Header.Dst = parse(p, parseMAC, options["mac"])
	}
}

func parseMAC(text string) (mac fabric.MAC, err error) {
	err = mac.UnmarshalText([]byte(text))
	return mac, err
}

func (p *player) runAloud(duration time.Duration) {
	start := p.now
	moves := map[*transfer]int{}
	for _, f := range p.flows {
		moves[f] = f.moves
	}
	p.observe = func() {
		for _, f := range p.flows {
			if f.moves != moves[f] {
				p.printf("%5.2fs %s takes %s", p.now.Sub(start).Seconds(), f.name, strings.Join(f.links, "+"))
			}
			moves[f] = f.moves
		}
	}
	p.run(duration)
}

// printFlows takes the links and rates from the network, and only the reason from the agent.
func (p *player) printFlows() {
	for _, f := range p.flows {
		reason := "no elephant"
		if f.from.node.core != nil {
			status := f.from.node.core.Status(p.now)
			for _, e := range append(status.Elephants, status.Services...) {
				if e.Src == f.packet.Flow.Src {
					reason = string(e.Reason)
				}
			}
		}
		p.printf("%s: %v over %s (%s)", f.name, f.arrived, strings.Join(f.links, "+"), reason)
	}
	p.printf("total: %v", p.total())
}

func (p *player) printAgents(what string) {
	for _, h := range p.nodes {
		switch {
		case h.core == nil:
		case what == "paths":
			p.printPaths(h)
		case what == "peers":
			for _, peer := range h.core.Status(p.now).Peers {
				p.printf("%s knows %d prefixes of %s", h.name, len(peer.Prefixes), peer.Name)
			}
		default:
			for _, warning := range h.core.Warnings(p.now) {
				p.printf("%s warns %s: %s; %s", h.name, warning.Code, warning.Cause, warning.Remedy)
			}
		}
	}
}

func (p *player) printPaths(h *node) {
	for _, path := range h.core.Paths() {
		lease := "no lease"
		if h.leases[path.ID].After(p.now) {
			lease = "leased"
		}
		p.printf("%s/%s to %v: %s, %s", h.name, path.Port.Name, path.PeerPort, path.State, lease)
	}
}
