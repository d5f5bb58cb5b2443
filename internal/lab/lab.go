// Package lab builds a fabric in network namespaces, and runs the real daemons in it. The demo,
// the tests and the benchmarks all use it. No lab has an interface outside itself, or a route out.
//
//	a/eth0 --+                          +-- a/eth1
//	b/eth0 --+-- network       switch --+-- b/eth1
//	c/eth0 --+    |   |          |      +-- c/eth1
//	       controller +----------+
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab/impair"
	"lightpath/internal/lab/stock"
	"lightpath/internal/softswitch/crossbar"
	"lightpath/internal/wire"
)

// Lab is a running lab. Faults may be injected from any goroutine; the rest is for one.
type Lab struct {
	Options
	site site
	lock *os.File

	cables map[fabric.HostPort]*cable
	// lastIndex gives each cable's far end its own index, unlike any at a host. The kernel
	// announces a change of carrier up to a second late if both ends have the same.
	lastIndex int
	damage    *impair.Cables
	patches   *crossbar.Crossbar

	daemons map[string]*Process

	faults sync.Mutex
	undos  []func() error
}

// Up builds a lab, and returns once its daemons have found each other. It first removes what crashed labs have left.
func Up(ctx context.Context, options Options) (_ *Lab, err error) {
	err = cmp.Or(options.Check(), Privileges())
	if err != nil {
		return nil, err
	}
	l := &Lab{
		Options:   options,
		site:      site(options.Name),
		cables:    map[fabric.HostPort]*cable{},
		lastIndex: 1000,
		daemons:   map[string]*Process{},
	}

	l.damage, err = impair.Load()
	if err != nil {
		return nil, err
	}
	l.lock, err = l.site.claim()
	if err != nil {
		return nil, errors.Join(err, l.damage.Close())
	}
	for _, step := range []func() error{l.writeFiles, l.buildNetwork, func() error { return l.startDaemons(ctx) }} {
		err := cmp.Or(ctx.Err(), step())
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// Close ends all that runs in the lab, and removes it.
func (l *Lab) Close() error {
	l.faults.Lock()
	defer l.faults.Unlock()
	l.site.killInhabitants()
	for _, process := range l.daemons {
		_ = process.Wait()
	}
	errs := []error{l.damage.Close()}
	for _, c := range l.cables {
		errs = append(errs, c.closeDelayLine())
	}
	if l.patches != nil {
		errs = append(errs, l.patches.Close())
	}
	return errors.Join(append(errs, l.site.remove(), l.lock.Close())...)
}

// Path names a file in the lab's directory, which holds fabric.key, controller.yaml and a log for each daemon.
func (l *Lab) Path(parts ...string) string { return l.site.path(parts...) }

// Namespace is a node's name in `ip netns`.
func (l *Lab) Namespace(node string) string { return l.site.namespace(node) }

func (l *Lab) addressedNodes() []string {
	if l.Wiring != Circuits {
		return l.HostNames()
	}
	if l.Standby {
		return slices.Concat(l.HostNames(), []string{Switch}, l.EtcdMembers(), []string{Controller, Standby})
	}
	return append(l.HostNames(), Switch, Controller)
}

// Controllers names the nodes that run one.
func (l *Lab) Controllers() []string {
	return slices.DeleteFunc(l.addressedNodes(), func(node string) bool { return node != Controller && node != Standby })
}

func (l *Lab) writeFiles() error {
	hosts := "127.0.0.1 localhost\n::1 localhost\n"
	for _, node := range l.addressedNodes() {
		hosts += fmt.Sprintf("%v %s\n%v %[2]s6\n", l.Addr(node), node, l.Addr6(node))
	}
	for _, guest := range l.GuestNames() {
		hosts += fmt.Sprintf("%v %s\n", l.Addr(guest), guest)
	}
	for _, node := range l.Controllers() {
		err := os.WriteFile(l.Path(node+".yaml"), []byte(l.controllerConfig(node)), 0o600)
		if err != nil {
			return err
		}
	}
	return cmp.Or(
		os.WriteFile(l.Path("hosts"), []byte(hosts), 0o644),
		wire.WriteKeyFile(l.Path("fabric.key")),
		wire.WriteKeyFile(l.Path("switch.password")),
		os.Mkdir(l.Path("bin"), 0o700),
		os.Symlink(l.Binary, l.Path("bin", "lightpath")))
}

func (l *Lab) controllerConfig(node string) string {
	var cables []string
	for _, end := range l.portEnds() {
		cables = append(cables, fmt.Sprintf("%d: %v", end.number, end.HostPort))
	}
	ports := "{" + strings.Join(cables, ", ") + "}"
	more := l.ControllerConfig
	if l.FindCabling {
		ports = fmt.Sprintf("[1-%d]", len(cables))
	}
	if l.Standby {
		more += l.etcdConfig()
	}
	return fmt.Sprintf(`listen: %s
key_file: fabric.key
state_dir: %s
switches:
  - name: ocs1
    driver: accelerator
    address: %s
    password_file: switch.password
    ports: %s
    timeout: %v
    link_up_timeout: %v
%s`, l.addressForAgents(node), node, l.ConsoleAddress(),
		ports, 5*time.Second+l.SwitchDelay, l.LinkUp+l.LinkUpTimeout, more)
}

func (l *Lab) addressForAgents(node string) string { return l.Addr(node).String() + ":7400" }

// ControllerAddress is where agents connect.
func (l *Lab) ControllerAddress() string { return l.addressForAgents(Controller) }

// ConsoleAddress is that of the software switch.
func (l *Lab) ConsoleAddress() string { return l.Addr(Switch).String() + ":7423" }

type portEnd struct {
	fabric.HostPort
	link Link
	// number is the port's on the circuit switch.
	number int
}

// portEnds lists all hosts' ports, in the order of their numbers.
func (l *Lab) portEnds() []portEnd {
	var ends []portEnd
	for _, host := range l.HostNames() {
		for i, port := range l.PortsOf(host) {
			ends = append(ends, portEnd{hostPort(host, i+1), port.Link, l.SwitchPort(host, i+1)})
		}
	}
	slices.SortFunc(ends, func(a, b portEnd) int { return cmp.Compare(a.number, b.number) })
	return ends
}

func (l *Lab) isHost(node string) bool { return slices.Contains(l.HostNames(), node) }

// Await polls a condition until it holds or the context ends. It then returns the condition's last error.
func Await(ctx context.Context, condition func() error) error {
	longest := 20 * time.Millisecond
	if stock.InGuest() {
		longest *= 10 // Under emulation, looking costs more than what is waited for.
	}
	for wait := longest / 20; ; wait = min(2*wait, longest) {
		err := condition()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", err, context.Cause(ctx))
		}
	}
}
