package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/roster"
	"lightpath/internal/wire"
)

const maxAgents = 16384

var lastSession atomic.Uint64

// serveAgent keeps a connection for as long as the role lasts. A standby only holds it, so that the agent hears at
// once when it leads.
func (c *controller) serveAgent(_ context.Context, raw net.Conn) {
	r := c.role.Load()
	hello := wire.Hello{Versions: wire.Spoken, Standby: r.leader == nil}
	if r.leader != nil {
		hello.Term = r.leader.term
	}
	address, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
	conn, err := wire.Accept(r.ctx, raw, c.keys.Load(), hello)
	switch {
	case err == nil && r.leader == nil:
		_ = conn.Exchange(r.ctx, nil, func(wire.Message) {})
	case err == nil:
		r.leader.hear(r.ctx, conn, address)
	case r.leader != nil && (errors.Is(err, wire.ErrWrongKey) || errors.Is(err, wire.ErrNoSharedVersion)):
		r.leader.calls.Post(r.ctx, func() { r.leader.reject(address, err) })
	}
}

// hear counts an agent from its first report, since it may hold further connections in reserve.
func (l *leader) hear(ctx context.Context, conn *wire.Conn, address string) {
	id := roster.SessionID(lastSession.Add(1))
	toAgent := make(chan wire.Message, 64)
	tell := func(what, reason string) {
		l.journal.Add(outbox.Event{Kind: "agent", What: conn.Peer.Name + " " + what, Reason: reason})
	}
	arrived := false
	err := conn.Exchange(ctx, toAgent, func(message wire.Message) {
		if message == (wire.Message{}) {
			return
		}
		if !arrived {
			arrived = true
			l.calls.Post(ctx, func() {
				l.toAgents[id] = toAgent
				l.fabric.Connected(id, conn.Peer, address)
			})
			tell("connected", "it called from "+address)
		}
		l.calls.Post(ctx, func() { l.due = l.fabric.Heard(id, message) || l.due })
	})
	if !arrived || ctx.Err() != nil {
		return
	}
	l.calls.Post(ctx, func() {
		delete(l.toAgents, id)
		l.fabric.Disconnected(id)
	})
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the connection")
	}
	tell("disconnected", fmt.Sprint(err))
}
