package lab

import (
	"context"
	crypto "crypto/rand"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"sync"
	"time"

	"lightpath/internal/agent/page"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

// OpenPage serves the controller's page, or without one that of host a, on a free port of this machine's loopback
// until the context ends. The address that it returns signs in.
func (l *Lab) OpenPage(ctx context.Context, running *sync.WaitGroup) (string, error) {
	if l.Wiring != Circuits {
		return l.OpenPageOf(ctx, "a", running)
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
			running.Go(func() {
				_, _ = io.Copy(controller, browser)
				_ = controller.Close()
			})
			_, _ = io.Copy(browser, controller)
		})
	})
	return "http://" + listener.Addr().String() + "/#token=" + url.QueryEscape(token), nil
}

// OpenPageOf is OpenPage for a host's agent.
func (l *Lab) OpenPageOf(ctx context.Context, host string, running *sync.WaitGroup) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	token := crypto.Text()
	running.Go(func() { _ = daemon.Serve(ctx, listener, page.Handler(l.Path(host), token)) })
	return "http://" + listener.Addr().String() + "/#token=" + token, nil
}

// ShiftTraffic keeps transfers running between changing hosts, or their guests if they have any, until the context
// ends.
func (l *Lab) ShiftTraffic(ctx context.Context, running *sync.WaitGroup) {
	hosts := l.HostNames()
	for stream := range min(len(hosts)/2, 6) {
		running.Go(func() {
			// The page is that of a, so its history gets the first transfer.
			fromA := stream == 0
			// Trials need idle ports, and so get a head start.
			for daemon.Sleep(ctx, 4*time.Second); ctx.Err() == nil; daemon.Sleep(ctx, time.Second) {
				order := rand.Perm(len(hosts))
				if fromA {
					order = []int{0, 1}
					fromA = false
				}
				route := Route{From: hosts[order[0]], To: hosts[order[1]]}
				if l.Guests > 0 {
					route.From += fmt.Sprint("-", 1+rand.N(l.Guests))
					route.To += fmt.Sprint("-", 1+rand.N(l.Guests))
				}
				// A transfer that a user's fault breaks is simply followed by the next.
				transfer, err := l.StartTransfer(ctx, route)
				if err == nil {
					daemon.Sleep(ctx, 8*time.Second+rand.N(30*time.Second))
					transfer.Abort()
				}
			}
		})
	}
}
