package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/lab/impair"
)

// Target is the kind of thing that a fault affects.
type Target string

// The targets. A port is written a/eth1, or just a.
const (
	APort     Target = "PORT"
	ANode     Target = "NODE"
	AMember   Target = "MEMBER"
	TheSwitch Target = ""
)

// FaultKind is one way to break a lab.
type FaultKind struct {
	Name   string
	Target Target
	// Default is the fault's value unless another is given. It is empty for a fault that takes none.
	Default string
	Help    string
	// inject returns the function that undoes it, or nil if nothing is left to undo.
	inject func(l *Lab, ctx context.Context, f fault) (undo func() error, err error)
}

// fault is the arguments of a FaultKind.
type fault struct {
	cable *cable
	node  string
	value string
}

// FaultKinds lists the faults.
func FaultKinds() []FaultKind {
	return []FaultKind{
		{"cut", APort, "", "cut the cable; only this port loses its carrier", (*Lab).cut},
		{
			"silent", APort, "", "drop all frames, but keep the carrier",
			damage(impair.Damage{DropFromHost: true, DropToHost: true}),
		},
		{"mute", APort, "", "drop what the port sends", damage(impair.Damage{DropFromHost: true})},
		{"deaf", APort, "", "drop what the port would receive", damage(impair.Damage{DropToHost: true})},
		{"small-only", APort, "", "drop frames of more than 1,000 bytes", damage(impair.Damage{MaxFrame: 1000})},
		{"loss", APort, "5%", "drop a share of the packets, in both directions", (*Lab).lose},
		{"flap", APort, "100ms", "drop all frames for this long, pass them as long, and repeat", (*Lab).flap},
		{"unplug", APort, "", "remove the NIC; it returns as a new interface", (*Lab).unplug},
		{"connect-nothing", TheSwitch, "", "drop all circuits, and pass nothing through new ones", (*Lab).connectNothing},
		{"connect-wrong", TheSwitch, "", "drop all circuits, and swap b's port with c's in new ones", (*Lab).connectWrong},
		{"slow-link-up", TheSwitch, "6s", "drop all circuits, and keep the carrier of new ones down", (*Lab).slowLinkUp},
		{"remove-circuits", TheSwitch, "", "remove all circuits at the console", (*Lab).removeCircuits},
		{"kill", ANode, "", "kill the daemon of a host, `controller` or `switch`", (*Lab).kill},
		{"stop", ANode, "", "stop it cleanly", (*Lab).stop},
		{"freeze", ANode, "", "freeze it; on `switch`, this hangs the console", (*Lab).freeze},
		{"restart", ANode, "", "kill it and start it again; `switch` comes back empty", (*Lab).restart},
		{"isolate", ANode, "", "cut a host or `switch` off from the controller, or `controller` from all", (*Lab).isolate},
		{"partition", AMember, "", "cut an etcd member off from the other members only", (*Lab).partition},
	}
}

// Fault breaks the lab until Repair. The arguments are the kind, its target if it has one, and optionally a value.
func (l *Lab) Fault(ctx context.Context, args ...string) error {
	l.faults.Lock()
	defer l.faults.Unlock()
	i := slices.IndexFunc(FaultKinds(), func(kind FaultKind) bool { return len(args) > 0 && kind.Name == args[0] })
	if i < 0 {
		return fmt.Errorf("there is no fault %q; `lightpath lab fault --help` lists them", strings.Join(args, " "))
	}
	kind := FaultKinds()[i]
	f, err := l.parseFault(kind, args[1:])
	if err != nil {
		return err
	}
	undo, err := kind.inject(l, ctx, f)
	if err == nil && undo != nil {
		l.undos = append(l.undos, undo)
	}
	return err
}

// Repair ends all faults, the latest first.
func (l *Lab) Repair() error {
	l.faults.Lock()
	defer l.faults.Unlock()
	var errs []error
	for _, undo := range slices.Backward(l.undos) {
		errs = append(errs, undo())
	}
	l.undos = nil
	return errors.Join(errs...)
}

// Usage is how the fault is written.
func (k FaultKind) Usage() string {
	usage := strings.TrimSpace(k.Name + " " + string(k.Target))
	if k.Default != "" {
		usage += " [" + k.Default + "]"
	}
	return usage
}

func (l *Lab) parseFault(kind FaultKind, args []string) (f fault, err error) {
	target := Switch
	if kind.Target != TheSwitch && len(args) > 0 {
		target = args[0]
		args = args[1:]
	} else if kind.Target != TheSwitch {
		return f, fmt.Errorf("this fault needs a target; write `%s`, as in `%s a`", kind.Usage(), kind.Name)
	}
	f.value = kind.Default
	if len(args) == 1 && kind.Default != "" {
		f.value = args[0]
	} else if len(args) > 0 {
		return f, fmt.Errorf("too many arguments; write `%s`", kind.Usage())
	}
	if kind.Target != APort {
		f.node = target
		if !slices.Contains(l.addressedNodes(), target) {
			return f, fmt.Errorf("this lab has no daemon on %q; it has them on %s",
				target, strings.Join(l.addressedNodes(), ", "))
		}
		return f, nil
	}

	host, port, _ := strings.Cut(target, "/")
	f.cable = l.cables[fabric.HostPort{Host: host, Port: cmp.Or(port, portName(1))}]
	if f.cable == nil || f.cable.farNode != Switch {
		return f, fmt.Errorf("this lab has no port %q; write it like a/eth1, or just a", target)
	}
	if f.cable.index == 0 {
		return f, fmt.Errorf("%v is unplugged; `%s fault clear` plugs it in", f.cable.near, Command(l.Name))
	}
	return f, nil
}

func damage(harm impair.Damage) func(*Lab, context.Context, fault) (func() error, error) {
	return func(l *Lab, _ context.Context, f fault) (func() error, error) {
		return func() error { return l.setDamage(f.cable, impair.Damage{}) }, l.setDamage(f.cable, harm)
	}
}

func (l *Lab) lose(ctx context.Context, f fault) (func() error, error) {
	var share fabric.Share
	err := share.Set(f.value)
	if err != nil {
		return nil, err
	}
	return damage(impair.Damage{Loss: float64(share)})(l, ctx, f)
}

func (l *Lab) flap(ctx context.Context, f fault) (func() error, error) {
	period, err := fabric.ParseDuration(f.value)
	if err != nil {
		return nil, err
	}
	return damage(impair.Damage{Flap: period})(l, ctx, f)
}

func (l *Lab) onFarEnd(c *cable, change func(netlink.Link) error) error {
	return l.Do(c.farNode, func() error { return change(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: c.index}}) })
}

func (l *Lab) cut(_ context.Context, f fault) (func() error, error) {
	// The damage keeps the cable cut if the switch sets its end up again.
	dropAll := impair.Damage{DropFromHost: true, DropToHost: true}
	undo := func() error {
		return cmp.Or(l.setDamage(f.cable, impair.Damage{}), l.onFarEnd(f.cable, netlink.LinkSetUp))
	}
	return undo, cmp.Or(l.onFarEnd(f.cable, netlink.LinkSetDown), l.setDamage(f.cable, dropAll))
}

func (l *Lab) unplug(_ context.Context, f fault) (func() error, error) {
	err := l.onFarEnd(f.cable, netlink.LinkDel)
	if err != nil {
		return nil, err
	}
	f.cable.index = 0
	return func() error { return cmp.Or(l.plug(f.cable), l.patchCables()) }, f.cable.closeDelayLine()
}

func (l *Lab) connectNothing(ctx context.Context, f fault) (func() error, error) {
	setAll := func(harm impair.Damage) (err error) {
		for _, end := range l.portEnds() {
			c := l.cables[end.HostPort]
			if c.index != 0 {
				err = cmp.Or(err, l.setDamage(c, harm))
			}
		}
		return err
	}
	_, err := l.removeCircuits(ctx, f)
	if err != nil {
		return nil, err
	}
	return func() error { return setAll(impair.Damage{}) }, setAll(impair.Damage{DropFromHost: true, DropToHost: true})
}

func (l *Lab) connectWrong(_ context.Context, _ fault) (func() error, error) {
	if l.Hosts < 3 {
		return nil, errors.New("this fault needs a third host; start the lab with --hosts 3")
	}
	args := l.DaemonArgs(Switch)
	swap := strings.NewReplacer("=b-", "=c-", "=c-", "=b-")
	for i, arg := range args {
		args[i] = swap.Replace(arg)
	}
	return l.replaceSwitch(args)
}

func (l *Lab) slowLinkUp(_ context.Context, f fault) (func() error, error) {
	linkUp, err := fabric.ParseDuration(f.value)
	if err != nil {
		return nil, err
	}
	return l.replaceSwitch(append(l.DaemonArgs(Switch), "--link-up", linkUp.String()))
}

func (l *Lab) replaceSwitch(args []string) (func() error, error) {
	return func() error { return l.replaceDaemon(Switch, l.DaemonArgs(Switch)) }, l.replaceDaemon(Switch, args)
}

func (l *Lab) replaceDaemon(node string, args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTime)
	defer cancel()
	l.killDaemon(node)
	return l.StartDaemonAs(ctx, node, args)
}

func (l *Lab) removeCircuits(ctx context.Context, _ fault) (func() error, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	circuits, err := l.Circuits(ctx)
	if err != nil {
		return nil, err
	}
	return nil, l.ByHand(ctx, driver.Batch{Remove: circuits})
}

// revive returns the function that starts a daemon again, as it was started last.
func (l *Lab) revive(node string) (func() error, error) {
	process := l.Daemon(node)
	if process == nil {
		return nil, fmt.Errorf("no daemon runs on %s; if a fault ended it, run `%s fault clear`", node, Command(l.Name))
	}
	return func() error { return l.replaceDaemon(node, process.cmd.Args) }, nil
}

func (l *Lab) kill(_ context.Context, f fault) (func() error, error) {
	defer l.killDaemon(f.node)
	return l.revive(f.node)
}

func (l *Lab) stop(_ context.Context, f fault) (func() error, error) {
	undo, err := l.revive(f.node)
	return undo, cmp.Or(err, l.StopDaemon(f.node))
}

func (l *Lab) restart(_ context.Context, f fault) (func() error, error) {
	again, err := l.revive(f.node)
	if err != nil {
		return nil, err
	}
	return nil, again()
}

func (l *Lab) freeze(_ context.Context, f fault) (func() error, error) {
	_, err := l.revive(f.node)
	if err != nil {
		return nil, err
	}
	process := l.Daemon(f.node)
	process.Signal(syscall.SIGSTOP)
	return func() error {
		process.Signal(syscall.SIGCONT)
		return nil
	}, nil
}

func (l *Lab) isolate(ctx context.Context, f fault) (func() error, error) {
	if l.Wiring != Circuits {
		return nil, errors.New("this lab has no controller to be cut off from; start it with --wiring circuits")
	}
	if !l.isHost(f.node) {
		f.cable = l.cables[fabric.HostPort{Host: f.node, Port: Primary}]
		return damage(impair.Damage{DropFromHost: true, DropToHost: true})(l, ctx, f)
	}
	return l.blackhole(Controller, f.node)
}

// blackhole keeps a node from reaching some others. With the strict reverse-path filter, it also drops what they send.
func (l *Lab) blackhole(node string, others ...string) (undo func() error, _ error) {
	forAll := func(change func(*netlink.Route) error) error {
		return l.Do(node, func() (err error) {
			for _, other := range others {
				address := &net.IPNet{IP: l.Addr(other).AsSlice(), Mask: net.CIDRMask(32, 32)}
				err = cmp.Or(err, change(&netlink.Route{Type: unix.RTN_BLACKHOLE, Dst: address}))
			}
			return err
		})
	}
	return func() error { return forAll(netlink.RouteDel) }, forAll(netlink.RouteAdd)
}
