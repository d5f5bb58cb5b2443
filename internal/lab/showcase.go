package lab

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"sync"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

// OpenPage leads a free port on this machine's loopback to the controller's page, until the context ends.
// The address that it returns signs in.
func (l *Lab) OpenPage(ctx context.Context, running *sync.WaitGroup) (string, error) {
	if l.Wiring != Circuits {
		return "", errors.New("only a controller has a page; give --wiring circuits")
	}
	token, err := config.ReadSecret(l.Path(Controller, "token"))
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	running.Go(func() {
		daemon.Accept(ctx, listener, 256, func(ctx context.Context, browser net.Conn) {
			controller, err := l.Dial(ctx, Controller, "tcp", "127.0.0.1:7401")
			if err != nil {
				return
			}
			running.Go(func() { _, _ = io.Copy(controller, browser); _ = controller.Close() })
			_, _ = io.Copy(browser, controller)
		})
	})
	return "http://" + listener.Addr().String() + "/#token=" + url.QueryEscape(token), nil
}

// ShiftTraffic has half of the hosts each send to one host after another, until the context ends.
func (l *Lab) ShiftTraffic(ctx context.Context, running *sync.WaitGroup) {
	hosts := l.HostNames()
	for range min(len(hosts)/2, 6) {
		running.Go(func() {
			// Trials need idle ports, and so get a head start.
			for daemon.Sleep(ctx, 4*time.Second); ctx.Err() == nil; daemon.Sleep(ctx, time.Second) {
				order := rand.Perm(len(hosts))
				// A transfer that a user's fault breaks is simply followed by the next.
				if transfer, err := l.StartTransfer(ctx, Route{From: hosts[order[0]], To: hosts[order[1]]}); err == nil {
					daemon.Sleep(ctx, 8*time.Second+rand.N(30*time.Second))
					transfer.Abort()
				}
			}
		})
	}
}
