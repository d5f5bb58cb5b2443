package route

import (
	"time"

	"lightpath/internal/measure/echo"
)

// MTU is the largest packet that reaches the host and comes back, from its IP header on.
type MTU struct {
	Bytes int `json:"size_bytes"`
	// Interface is this host's own MTU.
	Interface int `json:"interface_bytes"`
	// Hop is the first that larger packets do not reach. It is nil if only this host's interface limits them.
	Hop *int `json:"hop"`
	// BlackHole says that larger packets vanish without the error that TCP relies on.
	BlackHole bool `json:"black_hole"`
}

// tries keeps a lossy path from passing for a narrow one: at 30% loss, all fail once in 200,000 times.
const tries = 10

func (t *tracer) findMTU(own int) *MTU {
	mtu := &MTU{Bytes: payload + t.socket.Headers(), Interface: own}
	var told *echo.Answer
	// The usual sizes are tried first, and each is confirmed by one byte more.
	for tooLarge, hints := own+1, []int{own, 1500, 1501}; tooLarge-mtu.Bytes > 1 && t.ctx.Err() == nil; {
		size := (mtu.Bytes + tooLarge) / 2
		for ; len(hints) > 0; hints = hints[1:] {
			if mtu.Bytes < hints[0] && hints[0] < tooLarge {
				size = hints[0]
				break
			}
		}
		answer := t.firstAnswer(probe{0, size - t.socket.Headers()}, tries, 10*time.Millisecond)
		switch {
		case answer != nil && answer.Kind == echo.Reply:
			mtu.Bytes = size
		case answer != nil && answer.Kind == echo.TooBig:
			tooLarge = size
			told = answer
			hints = append([]int{answer.MTU, answer.MTU + 1}, hints...)
		default:
			tooLarge = size
		}
	}
	if t.ctx.Err() != nil {
		return nil
	}
	if mtu.Bytes < own {
		// A link may pass a few bytes more than the router before it says.
		mtu.BlackHole = told == nil || told.MTU > mtu.Bytes
		mtu.Hop = new(t.firstUnreached(mtu.Bytes + 1 - t.socket.Headers()))
	}
	return mtu
}

// firstUnreached relies on routers looking at the TTL before they look at the size.
func (t *tracer) firstUnreached(payload int) int {
	for _, hop := range t.hops[:len(t.hops)-1] {
		if hop.silent() {
			continue
		}
		answer := t.firstAnswer(probe{hop.Number, payload}, tries/2, politeInterval/2)
		if answer == nil || answer.Kind != echo.Expired {
			return hop.Number
		}
	}
	return len(t.hops)
}
