package booking

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// option is two ports that a booking could have.
type option struct {
	ends     [2]fabric.HostPort
	onSwitch string
	// harm counts the circuits that it would break, and is negative if its own stands already.
	harm int
}

// options lists the ports that the other bookings leave, the least harmful first. If there are none, it says why.
func (b Book) options(
	now time.Time, between [2]string, booking record.Booking, others []record.Booking,
) (options []option, _ error) {
	ours, oursErr := b.portsOf(between[0])
	theirs, theirsErr := b.portsOf(between[1])
	err := cmp.Or(oursErr, theirsErr)
	if err != nil {
		return nil, err
	}
	if ours[0].End.Host == theirs[0].End.Host {
		return nil, Refuse(Invalid, "both ends are on %s; name two hosts", ours[0].End.Host)
	}
	refusal := Refuse(Invalid,
		"no switch has a port of both %s and %s; choose two hosts that the cabling has on one switch", between[0], between[1])
	for _, x := range ours {
		for _, y := range theirs {
			booking.Ends = [2]fabric.HostPort{x.End, y.End}
			if x.Switch != y.Switch {
				continue
			}
			other := inTheWay(booking, others)
			switch {
			case other != nil:
				refusal = clash(*other)
			case (!x.Foreign && !y.Foreign) || booking.Start.After(now):
				options = append(options, option{booking.Ends, x.Switch, harm(x, y)})
			case refusal.InTheWay == nil:
				refusal = Refuse(Clash, "someone else has connected %v or %v on %s; remove that connection at the switch",
					x.End, y.End, x.Switch)
			}
		}
	}
	if len(options) == 0 {
		return nil, refusal
	}
	slices.SortStableFunc(options, func(x, y option) int { return x.harm - y.harm })
	return options, nil
}

func harm(x, y Port) (circuits int) {
	if x.Peer == y.End {
		return -1
	}
	for _, port := range []Port{x, y} {
		if port.Peer != (fabric.HostPort{}) || port.Foreign {
			circuits++
		}
	}
	return circuits
}

// Uncabled is the refusal for a host or a port that no switch is known to have.
func Uncabled(name string) error {
	const text = "%q is not known to be on any switch; choose a host or port from `lightpath circuit cabling`"
	return Refuse(NotFound, text, name)
}

func (b Book) portsOf(name string) ([]Port, error) {
	host, _, _ := strings.Cut(name, "/")
	ports := slices.DeleteFunc(slices.Clone(b.Ports[host]), func(port Port) bool { return !isOf(port.End, name) })
	if len(ports) == 0 {
		return nil, Uncabled(name)
	}
	return ports, nil
}
