package iperf3

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"

	"lightpath/internal/measure/stamp"
)

// ListenAndServe answers tests until the context ends, and STAMP on reflectPort unless that is zero.
// It calls ready once both listen.
func ListenAndServe(
	ctx context.Context, address string, reflectPort uint16, options ServerOptions, log *slog.Logger, ready func(),
) error {
	var reflector *stamp.Socket
	if reflectPort != 0 {
		host, _, _ := net.SplitHostPort(address)
		var err error
		reflector, err = stamp.Listen(net.JoinHostPort(host, strconv.Itoa(int(reflectPort))))
		if err != nil {
			return fmt.Errorf("--reflect: %w", err)
		}
		defer reflector.Close()
	}

	server, err := Listen(address, options, log)
	if err != nil {
		return err
	}
	log.Info("serving", "address", server.Address())
	var reflecting sync.WaitGroup
	if reflector != nil {
		log.Info("reflecting", "port", reflectPort)
		reflecting.Go(func() { stamp.Reflect(ctx, reflector, options.Allow) })
	}
	ready()
	server.Serve(ctx)
	reflecting.Wait()
	return nil
}
