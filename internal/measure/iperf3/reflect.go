package iperf3

import (
	"context"
	"sync"
	"time"

	"lightpath/internal/measure/stamp"
	"lightpath/internal/measure/stream"
)

// reflect answers STAMP on the one UDP stream, until the client hangs up.
func (s *session) reflect(ctx context.Context) error {
	if s.refused != nil {
		return s.refused
	}
	_, err := s.server.admit(s, &s.test)
	if err != nil {
		return err
	}

	err = s.control.notify(noticeMessage{Reflecting: true})
	if err != nil {
		return err
	}
	var socket *stamp.Socket
	err = s.gather(ctx, func(fd int, _ stream.Role) (err error) {
		socket, err = stamp.Adopt(fd)
		return err
	})
	if socket != nil {
		defer socket.Close()
	}
	if err == nil {
		err = s.start()
	}
	if err != nil {
		return err
	}

	// The client's probes and its wait for late replies come on top.
	const overrun = 2 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, s.test.Duration+overrun)
	defer cancel()
	var reflecting sync.WaitGroup
	reflecting.Go(func() {
		stamp.Reflect(ctx, socket, nil)
		_ = s.control.SetReadDeadline(time.Now())
	})
	_, _ = s.control.await()
	cancel()
	reflecting.Wait()
	if !s.test.Alone {
		s.server.log.Info("one-way test done", "client", s.client)
	}
	return nil
}
