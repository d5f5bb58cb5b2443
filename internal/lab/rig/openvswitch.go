package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/lab"
)

var flowPattern = regexp.MustCompile(`in_port=(\d+) actions=output:(\d+)`)

// OpenVSwitch runs on a lab's switch node, with one bridge named ocs.
type OpenVSwitch struct{ lab *lab.Lab }

// Socket is where the bridge speaks OpenFlow.
func (o OpenVSwitch) Socket() string { return o.lab.Path("ovs", "ocs.mgmt") }

func (o OpenVSwitch) command(line string) []string {
	dir := o.lab.Path("ovs")
	return append([]string{"env", "OVS_RUNDIR=" + dir, "OVS_DBDIR=" + dir, "OVS_LOGDIR=" + dir, "OVS_SYSCONFDIR=" + dir},
		strings.Fields(line)...)
}

// Run runs one of its tools.
func (o OpenVSwitch) Run(ctx context.Context, format string, args ...any) (string, error) {
	return o.lab.Run(ctx, lab.Switch, o.command(fmt.Sprintf(format, args...))...)
}

// StartOpenVSwitch gives the bridge the interfaces, as ports 1, 2 and so on. The datapath is netdev, which forwards
// in user space, or dummy, which makes its interfaces up.
func StartOpenVSwitch(ctx context.Context, l *lab.Lab, datapath string, interfaces []string) (OpenVSwitch, error) {
	o := OpenVSwitch{l}
	err := os.Mkdir(l.Path("ovs"), 0o700)
	if err != nil {
		return o, err
	}
	_, err = o.Run(ctx, "ovsdb-tool create")
	if err != nil {
		return o, err
	}

	_, err = l.Start(lab.Switch, nil, nil, o.command("ovsdb-server --remote=punix:db.sock")...)
	if err != nil {
		return o, err
	}
	err = lab.Await(ctx, func() error {
		_, err := o.Run(ctx, "ovs-vsctl --no-wait init")
		return err
	})
	if err != nil {
		return o, err
	}

	daemon := "ovs-vswitchd --disable-system"
	bridge := "add-br ocs -- set bridge ocs fail_mode=secure protocols=OpenFlow13 datapath_type=" + datapath
	for i, name := range interfaces {
		bridge += fmt.Sprintf(" -- add-port ocs %s -- set interface %[1]s ofport_request=%d", name, i+1)
		if datapath == "dummy" {
			bridge += " type=dummy"
		}
	}
	if datapath == "dummy" {
		daemon += " --enable-dummy=override"
	}

	_, err = l.Start(lab.Switch, nil, nil, o.command(daemon)...)
	if err != nil {
		return o, err
	}
	_, err = o.Run(ctx, "ovs-vsctl --timeout=60 %s", bridge)
	return o, err
}

// Fibres lists the flows from one port to another.
func (o OpenVSwitch) Fibres(ctx context.Context) (fibres []driver.Fibre, _ error) {
	flows, err := o.Run(ctx, "ovs-ofctl -O OpenFlow13 --no-names dump-flows ocs")
	for _, match := range flowPattern.FindAllStringSubmatch(flows, -1) {
		fibres = append(fibres, driver.Fibre{From: number(match[1]), To: number(match[2])})
	}
	return fibres, err
}

func (r *Rig) openFlow() error {
	var interfaces []string
	for n := range Ports {
		interfaces = append(interfaces, fmt.Sprint("p", n+1))
	}
	ovs, err := StartOpenVSwitch(r.ctx, r.lab, "dummy", interfaces)
	if err != nil {
		return err
	}

	r.OpenVSwitch = ovs
	const barrier, portStatus = "\x04\x14\x00\x08", "\x04\x0c\x00\x08\x00\x00\x00\x00"
	r.Batches = true
	r.OneWay = true
	r.order = barrier
	r.chatter = portStatus
	r.Table = func() ([]driver.Fibre, error) { return ovs.Fibres(r.ctx) }
	r.Clear = func() error {
		_, err := ovs.Run(r.ctx, "ovs-ofctl -O OpenFlow13 del-flows ocs")
		return err
	}

	r.Meddle = func(f driver.Fibre) error {
		_, err := ovs.Run(r.ctx, "ovs-ofctl -O OpenFlow13 add-flow ocs priority=100,in_port=%d,actions=output:%d",
			f.From, f.To)
		return err
	}
	address, err := r.relayTo(func() (io.ReadWriteCloser, error) { return net.Dial("unix", ovs.Socket()) })
	r.Config = fmt.Sprintf("driver: openflow, address: '%v'", address)
	return err
}
