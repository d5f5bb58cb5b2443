package route

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/measure/echo"
)

// Sketch lists the hops to a host within about a second, with * for one that says nothing. It is empty if none answers.
func Sketch(ctx context.Context, to netip.Addr) (hops []string) {
	socket, err := echo.Open(to, echo.Options{})
	if err != nil {
		return nil
	}
	defer socket.Close()
	t := &tracer{ctx: ctx, socket: socket, wait: 500 * time.Millisecond}
	first := t.firstAnswer(probe{0, payload}, 1, 0)
	if first != nil && first.Kind == echo.Reply {
		t.wait = 50*time.Millisecond + 2*first.RoundTrip
	}

	var probes []probe
	for ttl := range maxHops {
		probes = append(probes, probe{ttl + 1, payload})
	}
	answers := t.exchange(probes, 2*time.Millisecond, nil)
	for _, answer := range answers {
		switch {
		case answer == nil || answer.Kind > echo.Expired:
			hops = append(hops, "*")
		case answer.Kind == echo.Reply:
			return append(hops, to.String())
		default:
			hops = append(hops, answer.From.String())
		}
	}
	for len(hops) > 0 && hops[len(hops)-1] == "*" {
		hops = hops[:len(hops)-1]
	}
	return slices.Clip(hops)
}
