package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	firstRedial = 50 * time.Millisecond
	lastRedial  = time.Second
)

// uplink is the agent's connection to a controller, as the main loop sees it.
type uplink struct {
	address config.Address
	// outbox is nil while there is no connection, and failure says why.
	outbox  chan wire.Message
	failure error
}

// post never waits. A report that finds no room is sent anew, and the controller does not wait long for anything else.
func (u *uplink) post(message wire.Message) bool {
	select {
	case u.outbox <- message:
		return true
	default:
		return false
	}
}

func (a *agent) dial(ctx context.Context, address config.Address) (*wire.Conn, error) {
	return wire.Dial(ctx, string(address), a.keys.Load(), wire.Hello{Versions: wire.Spoken, Name: a.config.Name, Instance: a.instance})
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
		return nil, fmt.Errorf("the controller at %s has another key than %s; copy its key file to this host", a.config.Controllers[0], a.config.KeyFile)
	}
	return conn, nil
}

// keepUplink stays connected to one of the controllers, trying each in turn. It starts with conn, unless that is nil.
func (a *agent) keepUplink(ctx context.Context, conn *wire.Conn) {
	for attempt, failures := 0, 0; ctx.Err() == nil; attempt++ {
		address := a.config.Controllers[attempt%len(a.config.Controllers)]
		var err error
		if attempt > 0 || conn == nil {
			conn, err = a.dial(ctx, address)
		}
		if err == nil {
			connected, outbox := time.Now(), make(chan wire.Message, 32)
			a.calls.Post(ctx, func() { a.setUplink(uplink{address: address, outbox: outbox}) })
			err = conn.Exchange(ctx, outbox, func(message wire.Message) {
				if message.Expect != nil || message.Leave != nil {
					a.calls.Post(ctx, func() { a.obey(message) })
				}
			})
			if time.Since(connected) > lastRedial {
				failures = 0
			}
		}
		a.calls.Post(ctx, func() { a.setUplink(uplink{address: address, failure: err}) })
		failures++
		daemon.Sleep(ctx, fabric.Backoff(failures, firstRedial, lastRedial))
	}
}

func (a *agent) setUplink(link uplink) {
	if link.outbox != nil {
		a.log.Info("connected to the controller", "address", link.address)
	}
	a.uplink, a.reported, a.reportDue = link, nil, true
}

func (a *agent) obey(message wire.Message) {
	if message.Leave != nil {
		a.peers.Leave(time.Now(), message.Leave.Port)
	} else {
		a.peers.Expect(time.Now(), message.Expect.Port)
	}
}

// describeFailure leaves out the local port, which differs at each attempt.
func describeFailure(link uplink) string {
	cause := link.failure
	if network, ok := errors.AsType[*net.OpError](cause); ok {
		cause = network.Err
	} else if errors.Is(cause, io.EOF) {
		cause = errors.New("it closed the connection")
	}
	return fmt.Sprintf("%s: %v", link.address, cause)
}
