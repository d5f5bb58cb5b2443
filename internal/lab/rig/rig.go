// Package rig puts a switch of each protocol into a lab, for the tests and benchmarks of the drivers. The software
// switch, Open vSwitch and netconfd are real. The others are stand-ins, written from the same facts as their drivers.
package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"

	"lightpath/internal/controller/driver"
	"lightpath/internal/daemon"
	"lightpath/internal/lab"
)

const (
	// Ports is the number of ports that work, on a switch that has batches or is a stand-in.
	Ports = 320
	// Broken is a port that no switch will connect.
	Broken = 321
	// size is the number of ingress fibres of a Polatis.
	size = 384
)

// Rig is a switch that a driver on the controller's node reaches through a Relay.
type Rig struct {
	*Relay
	// Config is the switch's keys but for name and ports, as the inside of a YAML flow mapping.
	Config string
	// Batches says that the protocol has them, and OneWay that it has single fibres.
	Batches, OneWay bool
	// Port and Label give the number of the nth port, and how a config writes it.
	Port  func(n int) int
	Label func(n int) string
	// Table lists the fibres by the numbers of their ports, apart from the connection under test.
	Table func() ([]driver.Fibre, error)
	// Meddle connects a fibre as another user would, or both directions unless OneWay. Clear removes all.
	Meddle func(driver.Fibre) error
	Clear  func() error
	// SetState, unless nil, makes one fibre of a port "enabled", "disabled" or "failed".
	SetState func(port int, side Side, state string) error
	// OpenVSwitch is the switch of the kind openflow.
	OpenVSwitch OpenVSwitch

	lab     *lab.Lab
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Side is one of a port's two fibres.
type Side int

// The sides, by what a Polatis adds to the port's number.
const (
	Ingress Side = 0
	Egress  Side = size
)

// Kind is a way to build a Rig.
type Kind struct {
	Name string
	// Network says that it is the usual way of a driver that uses TCP.
	Network bool
	build   func(*Rig) error
}

// Kinds has one for each driver and transport.
var Kinds = []Kind{
	{"accelerator", true, (*Rig).accelerator},
	{"accelerator-serial", false, (*Rig).acceleratorSerial},
	{"polatis-scpi", true, func(r *Rig) error { return r.Polatis(NewOptics()) }},
	{"polatis-netconf", true, func(r *Rig) error { return r.netconf("2018-03-22", "pair", true) }},
	{"polatis-netconf-1.0-2017", false, func(r *Rig) error { return r.netconf("2017-05-25", "pairs", false) }},
	{"calient", true, func(r *Rig) error { return r.Calient(NewOptics()) }},
	{"calient-diamondwave", false, func(r *Rig) error { return r.calient(NewOptics(), diamondWave) }},
	{"openflow", true, (*Rig).openFlow},
	{"exec", false, (*Rig).exec},
}

// Options makes a lab that can take any Kind: eight ports, and no daemons.
func Options(o *lab.Options) {
	o.Hosts = 4
	o.Ports = []lab.Link{{}, {}}
	o.Idle = append(o.HostNames(), lab.Controller, lab.Switch)
}

// New returns a rig that has no switch yet.
func New(l *lab.Lab) *Rig {
	r := &Rig{Relay: &Relay{}, lab: l, Port: func(n int) int { return n }, Label: strconv.Itoa}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Build gives a new rig its switch.
func (r *Rig) Build(kind Kind) error { return kind.build(r) }

// Close ends the rig's goroutines. Its processes end with the lab.
func (r *Rig) Close() {
	r.cancel()
	r.running.Wait()
}

// WriteConfig writes the lab's controller.yaml, with the given ports and more keys of the switch.
func (r *Rig) WriteConfig(ports map[int]string, more string) error {
	list := ""
	for n, end := range ports {
		list += fmt.Sprintf("%s: %s, ", r.Label(n), end)
	}
	text := fmt.Sprintf(
		"listen: %s\nkey_file: fabric.key\nstate_dir: %s\nswitches:\n  - {name: ocs1, ports: {%s}, %s, %s}\n",
		r.lab.ControllerAddress(), lab.Controller, list, r.Config, more)
	return os.WriteFile(r.lab.Path("controller.yaml"), []byte(text), 0o600)
}

// listen serves a free port on the loopback of the controller's node.
func (r *Rig) listen(serve func(net.Conn)) (address *net.TCPAddr, _ error) {
	var listener net.Listener
	err := r.lab.Do(lab.Controller, func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	})
	if err != nil {
		return nil, err
	}
	r.running.Go(func() { daemon.Accept(r.ctx, listener, 64, func(_ context.Context, conn net.Conn) { serve(conn) }) })
	return listener.Addr().(*net.TCPAddr), nil
}

// relayTo listens, and joins each connection to a new one to the switch.
func (r *Rig) relayTo(dial func() (io.ReadWriteCloser, error)) (*net.TCPAddr, error) {
	return r.listen(func(front net.Conn) {
		back, err := dial()
		if err == nil {
			r.join(front, back)
		}
	})
}

// relayToStandIn does so for a switch that is a function.
func (r *Rig) relayToStandIn(optics *Optics, serve func(io.ReadWriter)) (*net.TCPAddr, error) {
	r.Table = optics.table
	r.Meddle = optics.meddle
	r.Clear = optics.clear
	return r.relayTo(func() (io.ReadWriteCloser, error) {
		ours, theirs := net.Pipe()
		r.running.Go(func() {
			serve(theirs)
			_ = theirs.Close()
		})
		return ours, nil
	})
}
