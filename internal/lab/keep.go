package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

const (
	faultRoute = "/fault"
	// ClearFaults is the argument of SendFault that mends the lab.
	ClearFaults = "clear"
)

// Description tells a user what a lab holds.
type Description struct {
	Name   string            `json:"name"`
	Wiring Wiring            `json:"wiring"`
	Dir    string            `json:"dir"`
	Nodes  []NodeDescription `json:"nodes"`
	// Iperf3 says that each host runs an iperf3 server.
	Iperf3 bool `json:"iperf3"`
	// Page, if asked for, is an address on this machine that opens the web page and signs in.
	Page string `json:"page,omitempty"`
}

// Extras are what a lab that is kept runs besides its daemons.
type Extras struct{ Iperf3, Traffic, Page bool }

// NodeDescription describes a host, the controller or the switch.
type NodeDescription struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	Ports     []string     `json:"ports"`
	// LeadsTo gives the other end of each port that has a direct cable.
	LeadsTo map[string]fabric.HostPort `json:"leads_to,omitempty"`
}

// Keep builds a lab and serves it to other processes until the context ends. It calls ready once it does.
func Keep(ctx context.Context, options Options, extras Extras, ready func(Description)) error {
	l, err := Up(ctx, options)
	if err != nil {
		return err
	}
	description := l.describe()
	_, missing := exec.LookPath("iperf3")
	if extras.Iperf3 && missing == nil {
		description.Iperf3 = true
		err = l.ServeIperf3(ctx, l.HostNames()...)
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	if err == nil && extras.Page {
		description.Page, err = l.OpenPage(ctx, &running)
	}
	if err == nil && extras.Traffic {
		l.ShiftTraffic(ctx, &running)
	}
	if err == nil {
		err = l.serve(ctx, description, ready)
	}
	stop()
	running.Wait()
	return errors.Join(err, l.Close())
}

func (l *Lab) describe() Description {
	description := Description{Name: l.Name, Wiring: l.Wiring, Dir: l.Path()}
	for _, name := range append(l.addressedNodes(), l.GuestNames()...) {
		node := NodeDescription{Name: name, Addresses: []netip.Addr{l.Addr(name)}, Ports: []string{}}
		if l.isHost(name) {
			node.Addresses = append(node.Addresses, l.Addr6(name))
			node.LeadsTo = map[string]fabric.HostPort{}
			for _, port := range l.PortsOf(name) {
				node.Ports = append(node.Ports, port.Name)
				if port.To.Host != "" {
					node.LeadsTo[port.Name] = port.To
				}
			}
		}
		description.Nodes = append(description.Nodes, node)
	}
	return description
}

// ServeIperf3 starts an iperf3 server on each of the hosts.
func (l *Lab) ServeIperf3(ctx context.Context, hosts ...string) error {
	for _, host := range hosts {
		_, err := l.Start(host, nil, nil, "iperf3", "--server")
		if err != nil {
			return err
		}
		err = l.AwaitListener(ctx, host, 5201)
		if err != nil {
			return err
		}
	}
	return nil
}

// AwaitListener waits until a program on a node listens on a TCP port, without connecting to it.
func (l *Lab) AwaitListener(ctx context.Context, node string, port int) error {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	return Await(ctx, func() error {
		return l.Do(node, func() error {
			for _, table := range []string{"tcp", "tcp6"} {
				text, _ := os.ReadFile("/proc/thread-self/net/" + table)
				for line := range strings.Lines(string(text)) {
					const listening = "0A"
					fields := strings.Fields(line)
					if len(fields) > 3 && strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) && fields[3] == listening {
						return nil
					}
				}
			}
			return fmt.Errorf("nothing listens on port %d of %s", port, node)
		})
	})
}

func (l *Lab) serve(ctx context.Context, description Description, ready func(Description)) error {
	listener, err := daemon.Listen(daemon.Lab, l.Path())
	if err != nil {
		return err
	}
	defer listener.Release()
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+faultRoute, func(w http.ResponseWriter, r *http.Request) {
		daemon.Reply(func(ctx context.Context) (args []string, err error) {
			err = json.NewDecoder(io.LimitReader(r.Body, 4096)).Decode(&args)
			if err != nil {
				return nil, err
			}
			if len(args) == 1 && args[0] == ClearFaults {
				return args, l.Repair()
			}
			return args, l.Fault(ctx, args...)
		})(w, r)
	})
	ready(description)
	return daemon.Serve(ctx, listener, mux)
}

// SendFault gives a fault, or ClearFaults, to a lab that another process keeps.
func SendFault(ctx context.Context, name string, args ...string) error {
	s, err := running(name)
	if err != nil {
		return err
	}
	client, err := daemon.Connect(daemon.Lab, s.path())
	if err != nil {
		return fmt.Errorf("the lab %q takes no faults from outside; start one that does with `lightpath lab up`", name)
	}
	return client.Post(ctx, faultRoute, args, &args)
}

// Detach starts a command that calls Keep and prints the Description, and leaves it running in the background.
// If the context ends first, that process is stopped, and cleans up.
func Detach(ctx context.Context, binary string, args []string) (description Description, err error) {
	var stderr bytes.Buffer
	cmd := exec.Command(binary, args...)
	cmd.Dir = "/"
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return description, err
	}
	err = cmd.Start()
	if err != nil {
		return description, err
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })
	err = json.NewDecoder(output).Decode(&description)
	if stopWatching() && err == nil {
		return description, nil
	}
	err = cmd.Wait()
	cause := strings.TrimSpace(strings.TrimPrefix(stderr.String(), "lightpath: "))
	if cause != "" {
		err = errors.New(cause)
	}
	return description, cmp.Or(ctx.Err(), err)
}

// Down ends a lab, whichever process keeps it, and removes what crashed labs have left.
// It reports whether the lab was up.
func Down(ctx context.Context, name string) (wasUp bool, err error) {
	err = cmp.Or(checkName(name), Privileges())
	if err != nil {
		return false, err
	}
	s := site(name)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		owner := s.owner()
		if owner == 0 {
			break
		}
		wasUp = true
		_ = syscall.Kill(owner, signal)
		_ = syscall.Kill(owner, syscall.SIGCONT)
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		_ = Await(bounded, func() error {
			if s.owner() != 0 {
				return s.errRunning()
			}
			return nil
		})
		cancel()
	}
	return wasUp, sweep(ctx.Err)
}
