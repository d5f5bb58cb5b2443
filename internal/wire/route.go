package wire

import (
	"hash/fnv"
	"slices"
	"strconv"

	"lightpath/internal/fabric"
)

// Stop is a host on a route, with the ports that frames arrive and leave by. Each end lacks one of them.
type Stop struct {
	_       struct{} `cbor:",toarray"`
	Host    Instance
	In, Out string
}

// Stops is a route through relays, from one end to the other.
type Stops []Stop

// Setup opens a route, or keeps it open. It goes from agent to agent, and the last sends it back over the route.
type Setup struct {
	// Serial rises with each setup of the first host.
	Serial uint64 `cbor:"1,keyasint"`
	Stops  Stops  `cbor:"2,keyasint"`
	// MTU is the least of its ports'.
	MTU uint16 `cbor:"6,keyasint"`
	// Loaded says that the first host has flows on the route.
	Loaded bool `cbor:"3,keyasint,omitempty"`
	// Uses is for the ports of the relays that are still ahead, two each. Each relay takes its own off,
	// and adds to Others what else those two ports carry.
	Uses   []Use    `cbor:"4,keyasint,omitempty"`
	Others []Others `cbor:"5,keyasint,omitempty"`
}

// RelayedMAC is the address that a port receives relayed frames under. It is not the port's own, so the host's
// stack takes none of them, not even when the agent has been killed.
func RelayedMAC(host Instance, port string) fabric.MAC {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(strconv.FormatUint(uint64(host), 16) + "/" + port))
	return fabric.RelayedMAC(hash.Sum32())
}

// Last is the far end.
func (s Stops) Last() Stop { return s[len(s)-1] }

// Hops is the number of paths.
func (s Stops) Hops() int { return len(s) - 1 }

// Reverse is the same route from its other end.
func (s Stops) Reverse() Stops {
	reverse := make(Stops, 0, len(s))
	for _, stop := range slices.Backward(s) {
		reverse = append(reverse, Stop{Host: stop.Host, In: stop.Out, Out: stop.In})
	}
	return reverse
}

// Backward says that it starts at the end with the higher instance.
func (s Stops) Backward() bool { return s[0].Host > s.Last().Host }

// Label is the same from both ends, so that they share a route that both open.
func (s Stops) Label() fabric.Label {
	if s.Backward() {
		s = s.Reverse()
	}
	hash := fnv.New64a()
	for _, stop := range s {
		_, _ = hash.Write([]byte(stop.In + "/" + strconv.FormatUint(uint64(stop.Host), 16) + "/" + stop.Out + "/"))
	}
	return fabric.LabelOf(hash.Sum64())
}

// valid accepts a route with at least one relay, and no host twice.
func (s Stops) valid() bool {
	if s.Hops() < 2 || s.Hops() > fabric.MaxHops || s[0].In != "" || s.Last().Out != "" {
		return false
	}
	for i, stop := range s[1:] {
		again := slices.ContainsFunc(s[:i+1], func(earlier Stop) bool { return earlier.Host == stop.Host })
		if again || !validPorts(s[i].Out, stop.In) {
			return false
		}
	}
	return true
}

func (s *Setup) valid() bool {
	return s.Stops.valid() && s.MTU > 0 && len(s.Uses)+len(s.Others) == 2*(s.Stops.Hops()-1) && len(s.Uses)%2 == 0 &&
		!slices.ContainsFunc(s.Uses, func(use Use) bool { return !use.valid() }) &&
		!slices.ContainsFunc(s.Others, func(others Others) bool { return !others.valid() })
}
