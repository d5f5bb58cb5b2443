package overview

import (
	"cmp"
	"fmt"
	"slices"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// CableState says whether a cable carries data.
type CableState string

// The states of a cable.
const (
	Up  CableState = "up"
	Bad CableState = "bad"
	// Recovering works again, and is kept off for a while since it failed under traffic.
	Recovering CableState = "recovering"
	// Unused is sound as far as is known, but a host keeps data off it.
	Unused CableState = "unused"
)

// Unknown is the code of a cable that is only out of sight, behind a bad one.
const Unknown = "unknown"

// Cable joins two ports, or one port and a switch. Ports that have paths to several others must share a switch.
type Cable struct {
	ID     string            `json:"id"`
	Ends   []fabric.HostPort `json:"ends"`
	Switch string            `json:"switch,omitempty"`
	State  CableState        `json:"state"`
	// Code says why it is bad or unused.
	Code  string      `json:"code,omitempty"`
	Speed fabric.Rate `json:"speed_bps"`
	// SendRate leaves the first end, and ReceiveRate arrives there.
	SendRate    fabric.Rate `json:"send_bps"`
	ReceiveRate fabric.Rate `json:"receive_bps"`

	// noticed is the port that Code is from, and other the far end of that path.
	noticed, other fabric.HostPort
}

// Title names it in a sentence.
func (c Cable) Title() string {
	if c.Switch != "" {
		return fmt.Sprintf("the cable from %v to %s", c.Ends[0], c.Switch)
	}
	return fmt.Sprintf("the cable between %v and %v", c.Ends[0], c.Ends[1])
}

// cablesOf takes pairs in order.
func cablesOf(pairs []*pair) []Cable {
	at := map[fabric.HostPort][]*pair{}
	for _, p := range pairs {
		for _, end := range p.ends {
			at[end] = append(at[end], p)
		}
	}
	cables := []Cable{}
	done := map[fabric.HostPort]bool{}
	switches := 0
	for _, p := range pairs {
		ports := joined(p.ends[0], at, done)
		switch len(ports) {
		case 0:
		case 2:
			cables = append(cables, direct(p))
		default:
			switches++
			cables = append(cables, legs(fmt.Sprint("switch ", switches), ports, at)...)
		}
	}
	return cables
}

// joined lists the ports that pairs lead to from one, unless that has been done.
func joined(first fabric.HostPort, at map[fabric.HostPort][]*pair, done map[fabric.HostPort]bool) []fabric.HostPort {
	if done[first] {
		return nil
	}
	done[first] = true
	ports := []fabric.HostPort{first}
	for i := 0; i < len(ports); i++ {
		for _, p := range at[ports[i]] {
			for _, end := range p.ends {
				if !done[end] {
					done[end] = true
					ports = append(ports, end)
				}
			}
		}
	}
	slices.SortFunc(ports, comparePorts)
	return ports
}

func direct(p *pair) Cable {
	cable := Cable{
		ID:          p.ends[0].String() + " " + p.ends[1].String(),
		Ends:        p.ends[:],
		Speed:       fabric.Slower(p.speeds[0], p.speeds[1]),
		SendRate:    p.loads[0],
		ReceiveRate: p.loads[1],
	}
	cable.judgeBy(p)
	return cable
}

func (c *Cable) judgeBy(p *pair) {
	switch {
	case p.bad():
		side := 0
		if telling(p.troubles[1]) > telling(p.troubles[0]) {
			side = 1
		}
		c.State = Bad
		c.Code = string(p.troubles[side])
		c.noticed = p.ends[side]
		c.other = p.ends[1-side]
	case p.stopped:
		c.State = Unused
		c.Code = string(peer.Stopping)
	case p.repaired:
		c.State = Recovering
	case p.objection != "":
		c.State = Unused
		c.Code = p.objection
	default:
		c.State = Up
	}
}

// telling ranks what the two ends say. A port that was set down explains the other's missing carrier.
func telling(code health.Code) int {
	switch {
	case code == "":
		return 0
	case code == health.Silent:
		return 1
	case code.OfCable():
		return 2
	}
	return 3
}

// legs gives each port on a switch its cable. A bad path is blamed on the end that has the larger share of bad paths,
// or else more of them: a host whose own cable is out has lost all others, and knows of only one path to each.
func legs(name string, ports []fabric.HostPort, at map[fabric.HostPort][]*pair) (cables []Cable) {
	blame := map[fabric.HostPort][]float64{}
	for _, port := range ports {
		bad := slices.DeleteFunc(slices.Clone(at[port]), func(p *pair) bool { return !p.bad() })
		blame[port] = []float64{float64(len(bad)) / float64(len(at[port])), float64(len(bad))}
	}
	// The leg takes the state of its most telling path: a bad one that is its fault, or else its best.
	rank := map[CableState]int{Bad: 4, Up: 3, Recovering: 2, Unused: 1}
	for _, port := range ports {
		leg := Cable{ID: port.String(), Ends: []fabric.HostPort{port}, Switch: name}
		var speed, sent, received fabric.Rate
		for _, p := range at[port] {
			side := slices.Index(p.ends[:], port)
			speed = cmp.Or(speed, p.speeds[side])
			sent += p.loads[side]
			received += p.loads[1-side]
			judged := leg
			judged.Code = ""
			judged.judgeBy(p)
			othersFault := p.bad() && slices.Compare(blame[p.ends[1-side]], blame[port]) > 0
			if !othersFault && rank[judged.State] > rank[leg.State] {
				leg = judged
			}
		}
		if leg.State == "" {
			leg.State = Unused
			leg.Code = Unknown
		}
		leg.Speed = speed
		leg.SendRate = min(sent, cmp.Or(speed, sent))
		leg.ReceiveRate = min(received, cmp.Or(speed, received))
		cables = append(cables, leg)
	}
	return cables
}
