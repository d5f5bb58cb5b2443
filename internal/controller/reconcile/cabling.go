package reconcile

import (
	"fmt"
	"strings"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

var nobody fabric.HostPort

// port is a switch port that the controller may use.
type port struct {
	Plug
	sw     *switchState
	number int
	// end is what circuits are ordered by: what the config says, or else what is believed.
	end fabric.HostPort
	// believed starts as what the config or the store says, and follows the trials.
	believed fabric.HostPort
	guess    bool
	saved    record.Cable

	// queued gets the port when circuit has gone.
	circuit, queued *circuit
	foreign         bool
	booked          *record.Booking
	// host and place are its numbers for the scheduler.
	host, place int
}

func (p *port) written() bool { return p.Written != nobody }

func (p *port) cable() record.Cable {
	return record.Cable{Switch: p.sw.Name, Port: p.number, End: p.believed, Guess: p.guess}
}

// cabling finds ports by their ends.
type cabling struct {
	byEnd  map[fabric.HostPort]*port
	byHost map[string][]*port
}

func (f *Fabric) indexCabling() {
	f.cabling = cabling{map[fabric.HostPort]*port{}, map[string][]*port{}}
	for _, written := range []bool{true, false} {
		for p := range f.ports {
			if p.written() != written {
				continue
			} else if p.end = p.believed; written {
				p.end = p.Written
			}
			if p.end == nobody || f.cabling.byEnd[p.end] != nil {
				p.end = nobody
				continue
			}
			if p.host = len(f.cabling.byHost); len(f.cabling.byHost[p.end.Host]) > 0 {
				p.host = f.cabling.byHost[p.end.Host][0].host
			}
			f.cabling.byEnd[p.end], f.cabling.byHost[p.end.Host] = p, append(f.cabling.byHost[p.end.Host], p)
		}
	}
}

func (f *Fabric) ports(yield func(*port) bool) {
	for _, sw := range f.switches {
		for _, p := range sw.ports {
			if !yield(p) {
				return
			}
		}
	}
}

func (f *Fabric) portAt(name string, number int) *port {
	if sw := f.switchNamed(name); sw != nil {
		return sw.byNumber[number]
	}
	return nil
}

func (f *Fabric) recall(cable record.Cable) {
	if p := f.portAt(cable.Switch, cable.Port); p != nil && !p.written() {
		p.believed, p.guess = cable.End, cable.Guess
	}
}

// believe puts a host's port on a switch port, and so on no other. Whoever was believed there is lost.
func (f *Fabric) believe(p *port, end fabric.HostPort, guess bool, reason string) {
	delete(f.search.lost, end)
	if p.guess = guess; p.believed == end {
		return
	} else if p.believed != nobody {
		f.search.lost[p.believed] = true
	}
	for other := range f.ports {
		if other.believed == end {
			other.believed, other.guess = nobody, false
		}
	}
	p.believed = end
	f.work.Events = append(f.work.Events, Event{Kind: "cabling", What: "found", Switch: p.sw.Name, Ports: []int{p.number}, Ends: []string{end.String()}, Reason: reason})
}

// confirmCabling takes the proof of a circuit, which does not say which end is on which port.
func (f *Fabric) confirmCabling(c *circuit) {
	a, b := c.ports[0], c.ports[1]
	if (a.believed != a.end || b.believed != b.end) && (a.believed != b.end || b.believed != a.end) {
		f.believe(a, a.end, false, "a circuit was proven")
		f.believe(b, b.end, false, "a circuit was proven")
		f.indexCabling()
	}
	delete(f.search.lost, a.end)
	delete(f.search.lost, b.end)
}

func (f *Fabric) cablingChange() (change record.Change) {
	for p := range f.ports {
		switch {
		case p.written() || (p.saved.End == p.believed && p.saved.Guess == p.guess):
		case p.believed == nobody:
			change.Drop = append(change.Drop, p.cable())
		default:
			change.Put = append(change.Put, p.cable())
		}
	}
	return change
}

func (f *Fabric) cablingWarnings() (warnings []health.Warning) {
	for _, sw := range f.switches {
		var right []string
		for _, p := range sw.ports {
			if other := f.cabling.byEnd[p.believed]; p.believed != nobody && other != p && (p.written() || other != nil) {
				right = append(right, fmt.Sprintf("%s: %v", p.Label, p.believed))
			}
		}
		if len(right) > 0 {
			warnings = append(warnings, health.Miswired.Warn(health.About{
				Detail: fmt.Sprintf("the config is wrong about %s, where trials found {%s}", sw.Name, strings.Join(right, ", ")),
			}))
		}
	}
	return warnings
}

// CableStatus says what is on a switch port.
type CableStatus struct {
	Switch string `json:"switch"`
	Port   int    `json:"port"`
	Label  string `json:"label" doc:"The port as the config writes it."`
	End    string `json:"end"`
	Source string `json:"source" enum:"written,found,guessed,unknown"`
	// Found is what trials showed instead of what is written.
	Found   string     `json:"found,omitempty"`
	NoAgent bool       `json:"no_agent"`
	Fault   CableFault `json:"fault,omitempty" enum:"suspect,bad" doc:"A suspect cable is one of two that may be bad."`
	Remedy  string     `json:"remedy,omitempty" doc:"What to do about the fault."`
}

// Cabling lists the ports of all switches.
func (f *Fabric) Cabling() []CableStatus {
	list := []CableStatus{}
	for p := range f.ports {
		status := CableStatus{Switch: p.sw.Name, Port: p.number, Label: p.Label, End: p.end.String(), Source: "found", NoAgent: p.NoAgent}
		status.Fault, status.Remedy = f.cableFault(p.end)
		if p.believed != p.end {
			status.Found = p.believed.String()
		}
		switch {
		case p.written():
			status.Source = "written"
		case p.end == nobody:
			status.Source = "unknown"
		case p.guess:
			status.Source = "guessed"
		}
		list = append(list, status)
	}
	return list
}
