// Package softswitch is a circuit switch made of Linux interfaces, with the console of BigBangwidth's Lightpath Accelerator.
package softswitch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/softswitch/crossbar"
)

const maxConsoles = 64

// Config is a software switch's settings.
type Config struct {
	Ports        Ports
	PasswordFile string
	Listen       config.Address
	// Delay is how long a connection takes to make. LinkUp is how long its ports have no carrier after that.
	Delay, LinkUp time.Duration
	Version       string
}

// Ports names the interface behind each port number.
type Ports map[int]string

// Set adds one, in the form 1=eth1.
func (p *Ports) Set(text string) error {
	numberText, name, _ := strings.Cut(text, "=")
	number, err := strconv.Atoi(numberText)
	switch {
	case err != nil || number < 1 || number > fabric.MaxSwitchPort || fabric.CheckInterfaceName(name) != nil:
		return fmt.Errorf("%q is not NUMBER=IFACE; write it like 1=eth1", text)
	case (*p)[number] != "" || slices.Contains(slices.Collect(maps.Values(*p)), name):
		return fmt.Errorf("port %d or %s is given twice; remove one", number, name)
	case len(*p) == crossbar.MaxPorts:
		return fmt.Errorf("more than %d ports; give fewer", crossbar.MaxPorts)
	case *p == nil:
		*p = Ports{}
	}
	(*p)[number] = name
	return nil
}

func (Ports) String() string { return "" }

// Type names the value in help texts.
func (*Ports) Type() string { return "number=iface" }

// Run switches until the context ends, and then leaves the interfaces as it found them.
func Run(ctx context.Context, settings Config, log *slog.Logger) error {
	password, err := config.ReadSecret(settings.PasswordFile)
	if err != nil {
		return fmt.Errorf("password file: %w", err)
	}
	if err := kernel.Require("the software switch", kernel.BPF, kernel.NetAdmin); err != nil {
		return err
	}
	listener, err := settings.Listen.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	optics, err := takeInterfaces(settings.Ports, log)
	if err != nil {
		return err
	}
	defer optics.release()
	table := newTable(optics, slices.Sorted(maps.Keys(settings.Ports)), settings.Delay, settings.LinkUp)
	defer table.close()

	log.Info("software switch started", "console", listener.Addr().String(), "ports", len(settings.Ports))
	daemon.Accept(ctx, listener, maxConsoles, func(ctx context.Context, conn net.Conn) {
		console := console{table: table, password: password, version: settings.Version, log: log.With("from", conn.RemoteAddr().String())}
		console.serve(ctx, conn)
	})
	log.Info("software switch stopped")
	return nil
}
