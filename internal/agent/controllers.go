package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	firstRedial = 50 * time.Millisecond
	lastRedial  = time.Second
	// termTime is how long older terms are refused after the last contact with a leader. A former leader has long
	// noticed its fall by then, so a lower term means that the controllers' store was made anew.
	termTime = 15 * time.Second
)

// controllerLink is the agent's connection to a controller, as the main loop sees it.
type controllerLink struct {
	address config.Address
	// outbox is nil while there is no connection, and failure says why.
	outbox  chan wire.Message
	failure error
	term    int64
	standby bool
	hangUp  func()
}

// controllerLinks are the connections to all controllers. The agent follows one of them.
type controllerLinks struct {
	all      []controllerLink
	followed controllerLink
	// reported is the last report that the followed one was sent.
	reported *wire.Report
	// stationsDue says that it lacks the present stations, which it was last sent at stationsSent.
	stationsDue  bool
	stationsSent time.Time
	// term is the highest that has led, and heard when its leader was last connected.
	term  int64
	heard time.Time
}

var (
	errStandby   = errors.New("it is a standby, and no leader can be reached")
	errOlderTerm = errors.New("it is a former leader")
)

func (u *controllerLink) leads() bool { return u.outbox != nil && !u.standby }

// post never waits. A report that finds no room is sent anew, and the controller does not wait long for anything else.
func (u *controllerLink) post(message wire.Message) bool {
	select {
	case u.outbox <- message:
		return true
	default:
		return false
	}
}

func (a *agent) dial(ctx context.Context, address config.Address) (*wire.Conn, error) {
	return wire.Dial(
		ctx,
		string(address),
		a.keys.Load(),
		wire.Hello{Versions: wire.Spoken, Name: a.config.Name, Instance: a.instance},
	)
}

// checkControllers stops the start if a controller is there but has another key. One that is away may come later.
// It returns the connection to the first controller, if it got one.
func (a *agent) checkControllers(ctx context.Context) (*wire.Conn, error) {
	if len(a.config.Controllers) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := a.dial(ctx, a.config.Controllers[0])
	if errors.Is(err, wire.ErrWrongKey) {
		return nil, fmt.Errorf(
			"the controller at %s has another key than %s; copy its key file to this host",
			a.config.Controllers[0],
			a.config.KeyFile,
		)
	}
	return conn, nil
}

// keepConnected stays connected to one of the controllers. It starts with conn, unless that is nil.
func (a *agent) keepConnected(ctx context.Context, index int, conn *wire.Conn) {
	address := a.config.Controllers[index]
	for failures := 1; ctx.Err() == nil; conn, failures = nil, failures+1 {
		var err error
		if conn == nil {
			conn, err = a.dial(ctx, address)
		}
		if err == nil {
			connected := time.Now()
			err = a.converse(ctx, index, conn)
			if time.Since(connected) > lastRedial {
				failures = 1
			}
		}
		a.calls.Post(ctx, func() { a.setController(index, controllerLink{address: address, failure: err}) })
		daemon.Sleep(ctx, fabric.Backoff(failures, firstRedial, lastRedial))
	}
}

func (a *agent) converse(ctx context.Context, index int, conn *wire.Conn) error {
	talking, end := context.WithCancelCause(ctx)
	defer end(nil)
	link := controllerLink{
		address: a.config.Controllers[index],
		outbox:  make(chan wire.Message, 32),
		term:    conn.Peer.Term,
		standby: conn.Peer.Standby,
		hangUp:  func() { end(errOlderTerm) },
	}
	a.calls.Post(ctx, func() { a.setController(index, link) })
	err := conn.Exchange(talking, link.outbox, func(message wire.Message) {
		if message.Expect != nil || message.Leave != nil {
			a.calls.Post(ctx, func() {
				if a.controllers.followed.outbox == link.outbox {
					a.obey(message)
				}
			})
		}
	})
	return cmp.Or(context.Cause(talking), err)
}

func (a *agent) setController(index int, link controllerLink) {
	before := a.controllers.followed
	followed := a.controllers.follow(time.Now(), index, link, before)
	a.controllers.followed = followed
	a.core.SetController(core.Controller{Configured: true, Connected: followed.outbox != nil})
	if followed.outbox != nil && followed.outbox != before.outbox {
		a.log.Info("connected to the controller", "address", followed.address)
		a.controllers.reported = nil
		a.controllers.stationsDue = true
	}
}

// report tells the controller what has changed, if anything has.
func (a *agent) report(now time.Time) {
	followed := &a.controllers.followed
	if followed.outbox == nil {
		return
	}
	report := a.core.Report(now)
	if !reflect.DeepEqual(report, a.controllers.reported) && followed.post(wire.Message{Report: report}) {
		a.controllers.reported = report
	}
}

// reportStations sends the whole list, and so does it seldom.
func (a *agent) reportStations(now time.Time) {
	const interval = 500 * time.Millisecond
	links := &a.controllers
	if links.followed.outbox == nil || !links.stationsDue || now.Sub(links.stationsSent) < interval {
		return
	}
	links.stationsSent = now
	links.stationsDue = !links.followed.post(wire.Message{Stations: &wire.Stations{List: a.core.Stations()}})
}

// follow takes news of one connection, and returns the one to follow, or a failure that stands for all.
// Among equals it keeps to the present one. It hangs up on former leaders.
func (u *controllerLinks) follow(now time.Time, index int, link, present controllerLink) controllerLink {
	if present.leads() {
		u.heard = now
	} else if now.Sub(u.heard) > termTime {
		u.term = 0
	}
	u.all[index] = link
	if link.leads() {
		u.term = max(u.term, link.term)
	}
	for i, other := range u.all {
		if other.leads() && other.term < u.term {
			other.hangUp()
			u.all[i] = controllerLink{address: other.address, failure: errOlderTerm}
		}
	}
	var best controllerLink
	for _, other := range slices.Backward(u.all) {
		switch {
		case other.leads() && (!best.leads() || best.outbox != present.outbox):
			best = other
		case !best.leads() && other.standby:
			best = controllerLink{address: other.address, failure: errStandby}
		case !best.leads() && !errors.Is(best.failure, errStandby):
			best = other
		}
	}
	return best
}

func (a *agent) obey(message wire.Message) {
	if message.Leave != nil {
		a.core.Leave(time.Now(), message.Leave.Port)
	} else {
		a.core.Expect(time.Now(), message.Expect.Port)
	}
}

// describeFailure leaves out the local port, which differs at each attempt.
func describeFailure(link controllerLink) string {
	cause := link.failure
	network, ofNetwork := errors.AsType[*net.OpError](cause)
	if ofNetwork {
		cause = network.Err
	} else if errors.Is(cause, io.EOF) {
		cause = errors.New("it closed the connection")
	}
	return fmt.Sprintf("%s: %v", link.address, cause)
}

// describe says what each controller does, when none that answers leads.
func (u *controllerLinks) describe() string {
	var states []string
	for _, link := range u.all {
		switch {
		case link.standby:
			states = append(states, fmt.Sprintf("%s does not lead", link.address))
		case link.failure != nil:
			states = append(states, describeFailure(link))
		}
	}
	return strings.Join(states, ", and ")
}
