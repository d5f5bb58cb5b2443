// Package softswitch is a circuit switch made of Linux interfaces, with the console of BigBangwidth's Lightpath
// Accelerator.
package softswitch

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/kernel"
	"lightpath/internal/softswitch/management"
)

const maxConsoles = 64

// Run takes settings that pass Check. It switches until the context ends, and then leaves the ports as it found them.
func Run(ctx context.Context, settings Config, log *slog.Logger) error {
	password, err := config.ReadSecret(settings.PasswordFile)
	if err != nil {
		return fmt.Errorf("password file: %w", err)
	}
	err = kernel.Require("the software switch", kernel.BPF, kernel.NetAdmin)
	if err != nil {
		return err
	}

	stored, release, err := settings.loadState()
	if err != nil {
		return err
	}
	defer release()
	var managed *management.Interface
	if settings.Management != "" {
		managed, err = management.Open(settings.Management, log)
		if err != nil {
			return err
		}
		defer managed.Close()
	}

	optics, err := takeInterfaces(settings.Ports, log)
	if err != nil {
		return err
	}
	defer optics.release()
	a := newAppliance(settings, newTable(optics, settings.portNumbers(), settings.Delay, settings.LinkUp), password, log)
	a.management = managed
	defer func() { _ = a.replace(ctx, nil) }() // This gives dark ports their carrier back.
	return a.run(ctx, stored)
}

func (a *appliance) run(ctx context.Context, stored state) (err error) {
	var serial *os.File
	if a.config.Serial != "" {
		serial, err = kernel.OpenSerial(a.config.Serial, a.config.Baud)
		if err != nil {
			return err
		}
		defer serial.Close()
	}

	// The address to listen on may be a stored one.
	err = a.restore(ctx, stored)
	if err != nil {
		return err
	}
	listener, err := a.config.Listen.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	a.bound = addrOf(listener.Addr())

	a.log.Info("software switch started", "console", listener.Addr().String(), "ports", len(a.config.Ports))
	daemon.Ready()
	var serving sync.WaitGroup
	if serial != nil {
		serving.Go(func() { a.serveSerial(ctx, serial) })
	}
	daemon.Accept(ctx, listener, maxConsoles, a.serveTCP)
	serving.Wait()
	a.log.Info("software switch stopped")
	return nil
}

func addrOf(address net.Addr) netip.Addr { return address.(*net.TCPAddr).AddrPort().Addr().Unmap() }

func (a *appliance) serveTCP(ctx context.Context, conn net.Conn) {
	c := console{
		appliance: a, terminal: newTerminal(conn, false), log: a.log.With("from", conn.RemoteAddr().String()),
		local: addrOf(conn.LocalAddr()), remote: addrOf(conn.RemoteAddr()),
	}
	_ = c.serve(ctx)
	if c.last != nil {
		_ = conn.Close()
		c.last()
	}
}

// serveSerial runs one session after another, and opens the line again if it fails, as when an adapter is unplugged.
func (a *appliance) serveSerial(ctx context.Context, line *os.File) {
	for ; ctx.Err() == nil; line, _ = kernel.OpenSerial(a.config.Serial, a.config.Baud) {
		open := line
		if open != nil {
			stop := context.AfterFunc(ctx, func() { _ = open.Close() })
			var err error
			for terminal := newTerminal(open, true); err == nil; {
				err = (&console{appliance: a, terminal: terminal, log: a.log.With("from", a.config.Serial)}).serve(ctx)
			}
			if stop() {
				_ = open.Close()
				a.log.Warn("the serial line failed, and is tried every second", "error", err)
			}
		}
		daemon.Sleep(ctx, time.Second)
		if ctx.Err() != nil {
			return
		}
	}
}
