package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"lightpath/internal/agent"
	"lightpath/internal/agent/core"
	"lightpath/internal/agent/history"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/peer"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

const startTime = time.Minute

func (l *Lab) startDaemons(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	// The switch comes first and the agents last, so that each finds the one before.
	nodes := l.addressedNodes()
	for _, node := range slices.Concat(nodes[l.Hosts:], nodes[:l.Hosts]) {
		if !slices.Contains(l.Idle, node) {
			err := l.StartDaemon(ctx, node)
			if err != nil {
				return err
			}
		}
	}
	return l.AwaitFabric(ctx)
}

// DaemonArgs is the command line of a node's daemon.
func (l *Lab) DaemonArgs(node string) []string {
	if slices.Contains(l.EtcdMembers(), node) {
		return l.etcdArgs(node)
	}
	switch node {
	case Controller, Standby:
		return []string{"lightpath", "controller", "--config", l.Path(node + ".yaml")}
	case Switch:
		args := []string{
			"lightpath", "softswitch", "--password-file", l.Path("switch.password"), "--listen", l.ConsoleAddress(),
			"--delay", l.SwitchDelay.String(), "--link-up", l.LinkUp.String(),
		}
		for _, end := range l.portEnds() {
			args = append(args, "--port", fmt.Sprintf("%d=%s", end.number, l.cables[end.HostPort].farName()))
		}
		return args
	}

	args := []string{"lightpath", "agent", "--key-file", l.Path("fabric.key")}
	primary := l.cables[fabric.HostPort{Host: node, Port: Primary}].Link
	for i, port := range append([]Port{{Name: Primary, Link: primary}}, l.PortsOf(node)...) {
		if i > 0 {
			args = append(args, "--port", port.Name)
		}
		if port.Rate != 0 {
			args = append(args, "--speed", fmt.Sprintf("%s=%dbit", port.Name, port.Rate))
		}
	}
	for _, controller := range l.Controllers() {
		args = append(args, "--controller", l.addressForAgents(controller))
	}
	return append(args, l.AgentArgs...)
}

// StartDaemon starts a node's daemon, with more arguments if any are given, and returns once it answers.
func (l *Lab) StartDaemon(ctx context.Context, node string, more ...string) error {
	return l.StartDaemonAs(ctx, node, append(l.DaemonArgs(node), more...))
}

// StartDaemonAs is StartDaemon with a whole command line.
func (l *Lab) StartDaemonAs(ctx context.Context, node string, args []string) error {
	if l.Daemon(node) != nil {
		return fmt.Errorf("the daemon of %s already runs", node)
	}
	log, err := os.OpenFile(l.Path(node+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	process, err := l.Start(node, log, log, args...)
	if err != nil {
		return err
	}

	l.daemons[node] = process
	err = Await(ctx, func() error {
		if process.Ended() {
			return nil
		}
		if node == Switch {
			_, err := l.Circuits(ctx)
			return err
		}
		if slices.Contains(l.EtcdMembers(), node) {
			return l.checkEtcd(ctx, node)
		}
		return l.ask(ctx, node, daemon.StatusRoute, &struct{}{})
	})
	if process.Ended() {
		lines := strings.Split(strings.TrimSpace(l.Log(node)), "\n")
		return fmt.Errorf("the daemon of %s did not start: %s", node, lines[len(lines)-1])
	}
	return err
}

// SetRules gives a node a config file, and has its agent read it.
// Where none runs, it starts one that has neither port nor key.
func (l *Lab) SetRules(ctx context.Context, node, text string, args ...string) error {
	path, outcomes := l.Path(node+".yaml"), func() int {
		return strings.Count(l.Log(node), "rules reloaded") + strings.Count(l.Log(node), "keeping the old rules")
	}
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		return err
	}
	if l.Daemon(node) == nil {
		return l.StartDaemonAs(ctx, node, append([]string{"lightpath", "agent", "--config", path}, args...))
	}
	before := outcomes()
	l.Daemon(node).Signal(syscall.SIGHUP)
	return Await(ctx, func() error {
		if outcomes() == before {
			return fmt.Errorf("the agent of %s has not reloaded", node)
		}
		return nil
	})
}

// Daemon returns a node's daemon, or nil if none runs.
func (l *Lab) Daemon(node string) *Process {
	process := l.daemons[node]
	if process != nil && !process.Ended() {
		return process
	}
	return nil
}

// StopDaemon ends a node's daemon as a service manager would, and fails if it did not end cleanly.
func (l *Lab) StopDaemon(node string) error {
	process := l.daemons[node]
	delete(l.daemons, node)
	if process == nil {
		return nil
	}
	err := process.Stop()
	if err != nil {
		return fmt.Errorf("the daemon of %s: %w", node, err)
	}
	return nil
}

func (l *Lab) killDaemon(node string) {
	process := l.daemons[node]
	if process != nil {
		process.Signal(syscall.SIGKILL)
		_ = process.Wait()
		delete(l.daemons, node)
	}
}

// Log returns all that a node's daemons have written.
func (l *Lab) Log(node string) string {
	text, _ := os.ReadFile(l.Path(node + ".log"))
	return string(text)
}

func (l *Lab) ask(ctx context.Context, node, route string, result any) error {
	client, err := daemon.Find(l.Path(node))
	if err != nil {
		return err
	}
	return client.Get(ctx, route, result)
}

// AgentStatus asks a host's agent.
func (l *Lab) AgentStatus(ctx context.Context, host string) (status agent.Status, err error) {
	err = l.ask(ctx, host, daemon.StatusRoute, &status)
	return status, err
}

// Mesh asks a host's agent for its view of the mesh.
func (l *Lab) Mesh(ctx context.Context, host string) (mesh core.Mesh, err error) {
	err = l.ask(ctx, host, daemon.MeshRoute, &mesh)
	return mesh, err
}

// Overview asks a host's agent for what its page shows.
func (l *Lab) Overview(ctx context.Context, host string) (view overview.Overview, err error) {
	err = l.ask(ctx, host, daemon.ViewRoute, &view)
	return view, err
}

// History asks a host about its last day.
func (l *Lab) History(ctx context.Context, host string) (history.Answer, error) {
	now := time.Now()
	question := history.Question{From: now.Add(-24 * time.Hour), To: now, By: history.ByPeer, Transfers: 100}
	return history.Ask(ctx, l.Path(host), question)
}

// ControllerStatus asks the controller that leads.
func (l *Lab) ControllerStatus(ctx context.Context) (api.Status, error) {
	_, status, err := l.Leader(ctx)
	return status, err
}

// Leader finds the controller that leads.
func (l *Lab) Leader(ctx context.Context) (node string, status api.Status, err error) {
	for _, node = range l.Controllers() {
		err = l.ask(ctx, node, daemon.StatusRoute, &status)
		if err == nil && status.Leads {
			return node, status, nil
		}
	}
	return "", api.Status{}, cmp.Or(err, errors.New("no controller leads"))
}

// Cabling asks a node's controller what is on the switch's ports.
func (l *Lab) Cabling(ctx context.Context, node string) ([]reconcile.CableStatus, error) {
	var cabling api.Cabling
	err := l.ask(ctx, node, api.CablingRoute, &cabling)
	return cabling.Ports, err
}

// AwaitFabric waits until the running agents have reported to the controller, or without one, have found their peers.
func (l *Lab) AwaitFabric(ctx context.Context) error {
	hosts := slices.DeleteFunc(l.HostNames(), func(host string) bool { return l.Daemon(host) == nil })
	return Await(ctx, func() error {
		if l.Daemon(Controller) != nil {
			return l.checkController(ctx, hosts)
		}
		if l.Wiring == Circuits || len(hosts) < l.Hosts {
			return nil
		}
		for _, host := range hosts {
			want := len(l.PortsOf(host))
			if l.Wiring == SecondSwitch {
				want *= len(l.Ports) * (l.Hosts - 1)
			}
			status, err := l.AgentStatus(ctx, host)
			proven := slices.DeleteFunc(status.Paths, func(path core.PathStatus) bool { return path.State == peer.Probing })
			if err != nil || len(proven) < want {
				return errors.Join(fmt.Errorf("%s has %d of %d paths", host, len(proven), want), err)
			}
		}
		return nil
	})
}

func (l *Lab) checkController(ctx context.Context, hosts []string) error {
	status, err := l.ControllerStatus(ctx)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		reported := func(h reconcile.HostStatus) bool { return h.Name == host && len(h.Ports) > 0 }
		if !slices.ContainsFunc(status.Hosts, reported) {
			return fmt.Errorf("%s has not reported to the controller", host)
		}
	}
	if l.Daemon(Switch) != nil && !status.Switches[0].Reachable {
		return errors.New("the controller has not reached the switch")
	}
	return nil
}

// Dial connects from a node to a literal address.
func (l *Lab) Dial(ctx context.Context, node, network, address string) (conn net.Conn, err error) {
	err = l.Do(node, func() error {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}
