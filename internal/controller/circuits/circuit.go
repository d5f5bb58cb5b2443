package circuits

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Circuit is one that the controller has ordered, or is about to.
type Circuit struct {
	fabric.Circuit
	Switch *Switch
	// Ports are in order of number.
	Ports   [2]*Port
	Purpose Purpose
	Load

	state State
	// Since is when it entered that state. Proven is when it was first Up.
	Since, Ordered, Proven time.Time
	// why is the reason for it, and Dismissed that for its end, once there is one.
	why       string
	Dismissed string
	// LastBooking is the number of the last that held it, if any has.
	LastBooking int

	// Timed says that the first proof will measure the switch's set-up time.
	Timed bool
	// Excused says that an agent, and not a cable, may be why it has lost its path.
	Excused bool
	// remade says that agents still reported a path between its ends when it was ordered. That was its forerunner's.
	remade bool
	// inherited says that an earlier run of the controller ordered it.
	inherited bool
	// Light is what the switch measured since the path was last up.
	Light []driver.Light

	// Met are the hosts' ports that a trial may have joined.
	Met []fabric.HostPort
	// draining holds the ends that have yet to say that they have left. They were last told to at asked.
	draining map[fabric.HostPort]bool
	asked    time.Time
}

func newCircuit(a, b *Port, state State, why string) *Circuit {
	if a.Number > b.Number {
		a, b = b, a
	}
	return &Circuit{
		Circuit: fabric.Join(a.Number, b.Number),
		Switch:  a.Switch,
		Ports:   [2]*Port{a, b},
		state:   state,
		why:     why,
	}
}

// State is where it is in its life.
func (c *Circuit) State() State { return c.state }

// Ends are the hosts' ports that it joins.
func (c *Circuit) Ends() [2]fabric.HostPort {
	return [2]fabric.HostPort{c.Ports[0].End, c.Ports[1].End}
}

// EndsKnown says that it is known who is on both ports.
func (c *Circuit) EndsKnown() bool { return c.Ports[0].End != Nobody && c.Ports[1].End != Nobody }

// IsTrial says that it only serves to find the cabling.
func (c *Circuit) IsTrial() bool { return c.Purpose == Trial }

// Standing says that it is still wanted.
func (c *Circuit) Standing() bool { return c.Dismissed == "" }

// Dismiss has it removed, once its agents have left it. The first reason stays.
func (c *Circuit) Dismiss(reason string) { c.Dismissed = cmp.Or(c.Dismissed, reason) }

// Blind says that no probes can pass, since an end has no agent.
func (c *Circuit) Blind() bool { return c.Ports[0].NoAgent || c.Ports[1].NoAgent }

// Lost says that it was proven, and is not now.
func (c *Circuit) Lost() bool { return c.state == Proving && !c.Proven.IsZero() }

// Booking returns the one that holds it, or nil.
func (c *Circuit) Booking() *record.Booking {
	if c.Ports[0].Booked == c.Ports[1].Booked && !c.IsTrial() {
		return c.Ports[0].Booked
	}
	return nil
}

// Why is the reason that it stands.
func (c *Circuit) Why() string {
	b := c.Booking()
	switch {
	case b != nil:
		return fmt.Sprintf("booking %d, by %s", b.ID, b.Author)
	case c.LastBooking != 0:
		return fmt.Sprintf("it is left from booking %d, until it is idle", c.LastBooking)
	}
	return c.why
}

// DescribeLight is empty, or starts with a semicolon.
func (c *Circuit) DescribeLight() (text string) {
	for _, light := range c.Light {
		from := c.Switch.Port(light.From).End
		to := c.Switch.Port(light.To).End
		text += fmt.Sprintf("; from %v to %v the switch measures %v", from, to, light.Power)
	}
	return text
}

// parties are the agents' ports that should hear of the circuit's coming and going.
func (c *Circuit) parties() []fabric.HostPort {
	if c.IsTrial() || c.Blind() {
		return c.Met
	}
	ends := c.Ends()
	return slices.DeleteFunc(ends[:], func(end fabric.HostPort) bool { return end == Nobody })
}

// About ties a warning to a circuit's ports, so that it mutes, and is muted by, only what bears on those.
func About(warning health.Warning, a, b *Port) health.Warning {
	return warning.Of(a.End.String(), b.End.String()).Within(a.Switch.Subject(), a.End.Host, b.End.Host)
}

// DescribeUnfit names the first of some ports that the switch has disabled or found to have failed, if there is one.
func DescribeUnfit(ports ...*Port) string {
	for _, p := range ports {
		switch p.Unfit {
		case "":
		case "failed":
			return fmt.Sprintf("port %s of %s has failed", p.Label, p.Switch.Name)
		default:
			return fmt.Sprintf("port %s of %s is %s", p.Label, p.Switch.Name, p.Unfit)
		}
	}
	return ""
}
