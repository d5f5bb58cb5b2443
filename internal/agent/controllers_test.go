package agent

import (
	"testing"
	"time"

	"lightpath/internal/wire"
)

func TestTheAgentFollowsTheNewestLeader(t *testing.T) {
	u, now, hungUp := controllerLinks{all: make([]controllerLink, 2)}, time.Unix(1e9, 0), 0
	var present controllerLink
	const gone, standby = -1, -2
	for i, step := range []struct {
		after       time.Duration
		index       int
		term        int64
		want, hangs int
	}{
		{0, 0, standby, -1, 0}, {0, 1, 5, 1, 0}, {0, 0, 5, 1, 0}, {time.Hour, 0, 7, 0, 1}, {0, 1, 5, 0, 2},
		{time.Hour, 0, gone, -1, 2}, {time.Second, 1, 5, -1, 3}, {termTime, 1, 5, 1, 3},
	} {
		link := controllerLink{term: step.term, standby: step.term == standby, hangUp: func() { hungUp++ }}
		now = now.Add(step.after)
		if step.term != gone {
			link.outbox = make(chan wire.Message)
		}
		present = u.follow(now, step.index, link, present)
		if hungUp != step.hangs || (step.want < 0) != (present.outbox == nil) ||
			(step.want >= 0 && present.outbox != u.all[step.want].outbox) {
			t.Fatalf("step %d: it follows %+v, and has hung up %d times", i, present, hungUp)
		}
	}
}
