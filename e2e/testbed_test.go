package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/agent"
	"lightpath/internal/agent/core"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/lab/stock"
	"lightpath/internal/testenv"
)

// testRate is slow enough for several labs to share two cores.
const testRate = 200 * fabric.Mbit

var labCount atomic.Int64

func uniqueName() string { return fmt.Sprintf("test-%d-%d", os.Getpid(), labCount.Add(1)) }

// testbed is a lab whose methods fail the test.
type testbed struct {
	*lab.Lab
	t *testing.T
}

type option func(*lab.Options)

func cable(o *lab.Options)        { o.Hosts, o.Wiring = 2, lab.Cables }
func secondSwitch(o *lab.Options) { o.Wiring = lab.SecondSwitch }
func twoPorts(o *lab.Options)     { o.Ports = append(o.Ports, o.Ports[0]) }

func idle(nodes ...string) option { return func(o *lab.Options) { o.Idle = nodes } }

func agentArgs(args ...string) option {
	return func(o *lab.Options) { o.AgentArgs = append(o.AgentArgs, args...) }
}

func controllerConfig(text string) option {
	return func(o *lab.Options) { o.ControllerConfig += text + "\n" }
}

// rates sets the primary and the first port. A twoPorts that comes later copies the port's rate.
func rates(primary, port fabric.Rate) option {
	return func(o *lab.Options) { o.Primary.Rate, o.Ports[0].Rate = primary, port }
}

// up builds a lab for a test that may run beside others.
func up(t *testing.T, options ...option) *testbed {
	t.Helper()
	t.Parallel()
	return upAlone(t, options...)
}

func upAlone(t *testing.T, options ...option) *testbed {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "ip", "tc", "ping")
	o := lab.DefaultOptions()
	o.Name, o.Binary, o.Primary.Rate, o.Ports[0].Rate = uniqueName(), program, testRate, testRate
	// Short back-offs keep the waits for recovery short.
	o.AgentArgs, o.ControllerConfig = []string{"--max-backoff", "2s"}, "max_backoff: 2s\n"
	for _, apply := range options {
		apply(&o)
	}
	l, err := lab.Up(bounded(t), o)
	must(t, err)
	t.Cleanup(func() {
		for _, node := range slices.Concat(l.HostNames(), l.Controllers(), []string{lab.Switch}) {
			log := l.Log(node)
			if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic: ") {
				t.Errorf("the daemon of %s crashed", node)
			}
			if t.Failed() && l.Daemon(node) != nil && node != lab.Switch {
				flows, _ := l.Run(bounded(t), node, "lightpath", "flows")
				log += flows
			}
			if t.Failed() && log != "" {
				t.Logf("--- %s\n%s", node, log[max(0, len(log)-3000):])
			}
		}
		must(t, l.Close())
	})
	return &testbed{l, t}
}

func (b *testbed) await(condition func() error) {
	b.t.Helper()
	must(b.t, lab.Await(bounded(b.t), condition))
}

// sh runs a shell command on a node.
func (b *testbed) sh(node, format string, args ...any) string {
	b.t.Helper()
	output, err := b.Run(bounded(b.t), node, "sh", "-ec", fmt.Sprintf(format, args...))
	must(b.t, err)
	return output
}

// startAgentAs starts an agent with the lab's key and only these flags.
func (b *testbed) startAgentAs(host string, flags ...string) {
	b.t.Helper()
	command := []string{"lightpath", "agent", "--key-file", b.Path("fabric.key")}
	must(b.t, b.StartDaemonAs(bounded(b.t), host, append(command, flags...)))
}

// try runs a program on a node, and lets it fail.
func (b *testbed) try(node string, args ...string) outcome {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	process, err := b.Start(node, &stdout, &stderr, args...)
	must(b.t, err)
	defer context.AfterFunc(bounded(b.t), func() { process.Signal(syscall.SIGKILL) })()
	return outcomeOf(b.t, process.Wait(), &stdout, &stderr)
}

// background runs a program on a node until it is stopped, or the test ends.
func (b *testbed) background(node string, args ...string) *lab.Process {
	b.t.Helper()
	process, err := b.Start(node, nil, nil, args...)
	must(b.t, err)
	return process
}

// repeat does something at an interval, until the test ends.
func (b *testbed) repeat(interval time.Duration, do func()) {
	var running sync.WaitGroup
	b.t.Cleanup(running.Wait)
	running.Go(func() {
		for ; b.t.Context().Err() == nil; time.Sleep(interval) {
			do()
		}
	})
}

func (b *testbed) write(name, text string) string {
	b.t.Helper()
	must(b.t, os.WriteFile(b.Path(name), []byte(text), 0o600))
	return b.Path(name)
}

func (b *testbed) start(node string, args ...string) {
	b.t.Helper()
	must(b.t, b.StartDaemon(bounded(b.t), node, args...))
}

func (b *testbed) restart(node string, args ...string) {
	b.t.Helper()
	must(b.t, b.StopDaemon(node))
	b.start(node, args...)
}

func (b *testbed) fault(args ...string) {
	b.t.Helper()
	must(b.t, b.Fault(bounded(b.t), args...))
}

// transfer starts a checksummed transfer. It is checked by finish, or when the test ends.
func (b *testbed) transfer(route lab.Route) (transfer *lab.Transfer, finish func()) {
	b.t.Helper()
	transfer, err := b.StartTransfer(bounded(b.t), route)
	must(b.t, err)
	finished := false
	finish = func() {
		if !finished {
			finished = true
			err := transfer.Finish()
			if err != nil {
				b.t.Errorf("%s to %s: %v", route.From, route.To, err)
			}
		}
	}
	b.t.Cleanup(finish)
	return transfer, finish
}

func (b *testbed) send(from, to string) (finish func()) {
	b.t.Helper()
	_, finish = b.transfer(lab.Route{From: from, To: to})
	return finish
}

func (b *testbed) traffic(node, name string) lab.Traffic {
	b.t.Helper()
	traffic, err := b.Traffic(node, name)
	must(b.t, err)
	return traffic
}

// sentBy counts what each of a node's interfaces sends while something happens. A missing one sends nothing.
func (b *testbed) sentBy(node string, names []string, during func()) []uint64 {
	sent := make([]uint64, len(names))
	for i, name := range names {
		before, _ := b.Traffic(node, name)
		sent[i] = before.SentBytes
	}
	during()
	for i, name := range names {
		after, _ := b.Traffic(node, name)
		sent[i] = after.SentBytes - min(sent[i], after.SentBytes)
	}
	return sent
}

// shareOn waits until a node has sent a few megabytes by two interfaces, and returns the first one's share.
func (b *testbed) shareOn(node, name, other string) float64 {
	b.t.Helper()
	var total [2]uint64
	enough, step := uint64(4<<20), 50*time.Millisecond
	if stock.InGuest() {
		enough, step = 1<<20, 200*time.Millisecond
	}
	b.await(func() error {
		sent := b.sentBy(node, []string{name, other}, func() { time.Sleep(step) })
		total[0], total[1] = total[0]+sent[0], total[1]+sent[1]
		if total[0]+total[1] < enough {
			return fmt.Errorf("%s sends next to nothing", node)
		}
		return nil
	})
	return float64(total[0]) / float64(total[0]+total[1])
}

// awaitOn waits until a node's bulk leaves by one interface and not by the other.
func (b *testbed) awaitOn(node, name, other string) {
	b.t.Helper()
	b.await(func() error {
		share := b.shareOn(node, name, other)
		if share < 0.9 {
			return fmt.Errorf("only %.0f%% of what %s sends leaves by %s", 100*share, node, name)
		}
		return nil
	})
}

func (b *testbed) awaitMoved(node string) {
	b.t.Helper()
	b.awaitOn(node, "eth1", "eth0")
}

func (b *testbed) awaitUnmoved(node string) {
	b.t.Helper()
	b.awaitOn(node, "eth0", "eth1")
}

// wantUnmoved fails unless the next 16 MiB or so all leave by the primary.
func (b *testbed) wantUnmoved(node string) {
	b.t.Helper()
	for range 4 {
		share := b.shareOn(node, "eth0", "eth1")
		if share < 0.9 {
			b.t.Fatalf("%.0f%% of what %s sends leaves by the port", 100*(1-share), node)
		}
	}
}

func (b *testbed) status(host string) agent.Status {
	b.t.Helper()
	status, err := b.AgentStatus(bounded(b.t), host)
	must(b.t, err)
	return status
}

// awaitWarning waits until `lightpath doctor` on a node fails with one of the codes, and `status` shows it too.
func (b *testbed) awaitWarning(node string, codes ...health.Code) {
	b.t.Helper()
	b.await(func() error {
		for _, command := range []string{"doctor", "status"} {
			var report struct{ Warnings []health.Warning }
			result := b.try(node, "lightpath", command, "--json")
			_ = json.Unmarshal([]byte(result.stdout), &report)
			found := slices.ContainsFunc(report.Warnings, func(w health.Warning) bool {
				return slices.Contains(codes, w.Code) && w.Remedy != ""
			})
			if !found || (result.status == 1) != (command == "doctor") {
				return fmt.Errorf("want %v from %s on %s, got %v", codes, command, node, result)
			}
		}
		return nil
	})
}

// awaitPrinted repeats a command of lightpath until it prints all of some texts.
func (b *testbed) awaitPrinted(node, command string, parts ...string) {
	b.t.Helper()
	b.await(func() error {
		result := b.try(node, append([]string{"lightpath"}, strings.Fields(command)...)...)
		return errorIf(result.status != 0 || !containsAll(result.stdout, parts),
			"want %q from %s, got %v", parts, command, result)
	})
}

func (b *testbed) awaitHealthy(node string) {
	b.t.Helper()
	b.await(func() error {
		result := b.try(node, "lightpath", "doctor")
		if result.status != 0 {
			return fmt.Errorf("doctor on %s: %v", node, result)
		}
		return nil
	})
}

func (b *testbed) awaitReason(host string, reason string) {
	b.t.Helper()
	b.await(func() error {
		elephants := b.status(host).Elephants
		hasReason := func(e core.ElephantStatus) bool { return string(e.Reason) == reason && e.Why != "" }
		if !slices.ContainsFunc(elephants, hasReason) {
			return fmt.Errorf("want an elephant with the reason %s, got %+v", reason, elephants)
		}
		return nil
	})
}

func (b *testbed) awaitCircuits(want ...fabric.Circuit) {
	b.t.Helper()
	b.await(func() error {
		got, err := b.Circuits(bounded(b.t))
		if err != nil || !slices.Equal(got, want) {
			return fmt.Errorf("want the circuits %v on the switch, got %v (%w)", want, got, err)
		}
		return nil
	})
}

func (b *testbed) awaitPaths(host string, want int) {
	b.t.Helper()
	b.await(func() error {
		status := b.status(host)
		if status.PathsUp() != want {
			return fmt.Errorf("want %d paths up on %s, got %+v", want, host, status.Paths)
		}
		return nil
	})
}

func (b *testbed) serveIperf3(hosts ...string) {
	b.t.Helper()
	testenv.NeedPrograms(b.t, "iperf3")
	must(b.t, b.ServeIperf3(bounded(b.t), hosts...))
}

func errorIf(holds bool, format string, args ...any) error {
	if holds {
		return fmt.Errorf(format, args...)
	}
	return nil
}

// relay writes a block at one end of a connection, and reads it at the other.
func relay(from, to net.Conn, block []byte) error {
	_ = to.SetDeadline(time.Now().Add(waitTimeout))
	_, err := from.Write(block)
	if err != nil {
		return err
	}
	_, err = io.ReadFull(to, block)
	return err
}
