package controller

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"lightpath/internal/controller/reconcile"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

const (
	maxAgents = 16384
	// Rejected agents are shown for rejectionTime, up to maxRejections of them. They try again every second.
	rejectionTime = 5 * time.Second
	maxRejections = 32
	// settleTime is how long after the start a host that has not connected is no news.
	settleTime = 2 * time.Second
)

var lastSession atomic.Uint64

type rejection struct {
	reason string
	at     time.Time
}

func (c *controller) serveAgent(ctx context.Context, raw net.Conn) {
	address, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
	conn, err := wire.Accept(ctx, raw, c.keys.Load())
	if err != nil {
		if errors.Is(err, wire.ErrWrongKey) || errors.Is(err, wire.ErrNoSharedVersion) {
			c.calls.Post(ctx, func() { c.reject(address, err) })
		}
		return
	}
	id, outbox := reconcile.SessionID(lastSession.Add(1)), make(chan wire.Message, 64)
	c.calls.Post(ctx, func() {
		c.outboxes[id] = outbox
		c.fabric.Connected(id, conn.Peer, address)
	})
	c.log.Info("agent connected", "name", conn.Peer.Name, "address", address)
	err = conn.Exchange(ctx, outbox, func(message wire.Message) {
		if message.Report != nil || message.Left != nil {
			c.calls.Post(ctx, func() { c.fabric.Heard(id, message) })
		}
	})
	c.calls.Post(ctx, func() {
		delete(c.outboxes, id)
		c.fabric.Disconnected(id)
	})
	if ctx.Err() == nil {
		c.log.Info("agent disconnected", "name", conn.Peer.Name, "cause", err)
	}
}

func (c *controller) reject(address string, reason error) {
	if _, known := c.rejected[address]; known || len(c.rejected) < maxRejections {
		c.rejected[address] = rejection{reason.Error(), time.Now()}
	}
}

func (c *controller) currentWarnings(now time.Time) []health.Warning {
	warnings := slices.DeleteFunc(c.fabric.Warnings(), func(w health.Warning) bool {
		return w.Code == health.HostAbsent && now.Sub(c.started) < settleTime
	})
	maps.DeleteFunc(c.rejected, func(_ string, r rejection) bool { return now.Sub(r.at) > rejectionTime })
	for address, r := range c.rejected {
		warnings = append(warnings, health.AgentRejected.Warn(health.About{Peer: address, Detail: r.reason}))
	}
	return health.Tidy(warnings)
}
