package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"lightpath/internal/agent/peer"
	"lightpath/internal/demo"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// remains lists the namespaces and files of the labs whose names match a pattern.
func remains(pattern string) []string {
	namespaces, _ := filepath.Glob("/run/netns/lightpath." + pattern + ".*")
	dirs, _ := filepath.Glob("/run/lightpath-lab/" + pattern)
	return append(namespaces, dirs...)
}

func wantGone(t *testing.T, pid int) {
	t.Helper()
	must(t, lab.Await(bounded(t), func() error {
		// A zombie, which no parent has collected yet, has no command line.
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return errorIf(len(command) > 0, "process %d is still there", pid)
	}))
}

func labUp(t *testing.T, args ...string) (name string, run func(...string) outcome) {
	name = uniqueName()
	run = func(args ...string) outcome { return lightpath(t, append([]string{"lab", "--name", name}, args...)...) }
	t.Cleanup(func() { run("down") })
	run(append([]string{"up"}, args...)...).wantSuccess(t, "is up")
	return name, run
}

// leaveProcess starts a process in a lab that nothing waits for.
func leaveProcess(t *testing.T, run func(...string) outcome) int {
	started := run("exec", "b", "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!")
	pid, err := strconv.Atoi(strings.TrimSpace(started.stdout))
	must(t, err)
	return pid
}

func TestTwoLabsSideBySide(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "iperf3", "ip", "ping")
	t.Parallel()
	before, err := net.Interfaces()
	must(t, err)
	name, first := labUp(t, "--primary-rate", "200mbit", "--port-rate", "200mbit")
	_, second := labUp(t, "--wiring", "a-b", "--", "--observe")
	during, _ := net.Interfaces()
	if !reflect.DeepEqual(before, during) {
		t.Errorf("the machine's interfaces have changed to %v", during)
	}

	first("exec", "a", "--", "iperf3", "-c", "b", "-n", "50M").wantSuccess(t, "receiver")
	counter := first("exec", "a", "--", "cat", "/sys/class/net/eth1/statistics/tx_bytes")
	sent, _ := strconv.Atoi(strings.TrimSpace(counter.stdout))
	if sent < 10<<20 {
		t.Errorf("%d bytes left by the port", sent)
	}
	second("exec", "a", "--", "lightpath", "status").wantSuccess(t, "Agent a", "observing")
	routes := first("exec", "a", "--", "ip", "route", "show", "default")
	if routes.stdout != "" {
		t.Errorf("a lab has a way out: %v", routes)
	}
	result := first("exec", "c", "--", "sh", "-c", "exit 7")
	if result.status != 7 {
		t.Errorf("got %v", result)
	}
	first("up").wantRefusal(t, 1, "already up")
	first("exec", "z", "--", "true").wantRefusal(t, 1, `no node "z"`)
	first("fault", "gremlins").wantRefusal(t, 1, "no fault")
	first("fault", "kill", "a").wantSuccess(t)
	first("exec", "a", "--", "lightpath", "status").wantRefusal(t, 1, "no daemon")
	first("fault", "clear").wantSuccess(t)
	first("exec", "a", "--", "lightpath", "status").wantSuccess(t, "Agent a")

	pid := leaveProcess(t, first)
	first("down").wantSuccess(t)
	wantGone(t, pid)
	left := remains(name)
	if len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	second("exec", "a", "--", "ping", "-c", "1", "b6").wantSuccess(t, "1 received")
}

func TestARingOutlivesUnpluggedNICs(t *testing.T) {
	b := up(t, func(o *lab.Options) { o.Wiring = lab.Ring })
	wantRing := func() error {
		for _, host := range b.HostNames() {
			var ends []string
			for _, path := range b.status(host).Paths {
				if path.State == peer.Up {
					ends = append(ends, path.Port+" "+path.Peer+"/"+path.PeerPort)
				}
			}
			slices.Sort(ends)
			want := map[string]string{
				"a": "[eth1 b/eth2 eth2 c/eth1]", "b": "[eth1 c/eth2 eth2 a/eth1]", "c": "[eth1 a/eth2 eth2 b/eth1]",
			}
			if fmt.Sprint(ends) != want[host] {
				return fmt.Errorf("%s has the paths %v", host, ends)
			}
		}
		return nil
	}
	b.await(wantRing)
	// Both ends of one cable, and one end of another.
	for _, port := range []string{"a/eth1", "b/eth2", "c/eth1"} {
		b.fault("unplug", port)
	}
	b.await(func() error { return errorIf(wantRing() == nil, "the ring is still whole") })
	must(t, b.Repair())
	b.await(wantRing)
}

func TestTheNextStartCleansUpAfterACrash(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	name, run := labUp(t)
	pid := leaveProcess(t, run)
	lock, err := os.ReadFile("/run/lightpath-lab/" + name + "/lock")
	must(t, err)
	owner, err := strconv.Atoi(string(lock))
	must(t, err)
	must(t, syscall.Kill(owner, syscall.SIGKILL))
	must(t, lab.Await(bounded(t), func() error {
		return errorIf(run("exec", "a", "--", "true").status == 0, "still up")
	}))

	labUp(t, "--wiring", "cables")
	wantGone(t, pid)
	left := remains(name)
	if len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestCtrlCCleansUp(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	name := uniqueName()
	interrupt := startOutside(t, program, "lab", "--name", name, "up", "--hosts", "40")
	must(t, lab.Await(bounded(t), func() error { return errorIf(len(remains(name)) < 2, "no namespace yet") }))
	result, left := interrupt(), remains(name)
	if result.status != 1 || len(left) > 0 {
		t.Errorf("left behind %v, with %v", left, result)
	}
}

func TestDemo(t *testing.T) {
	testenv.NeedRoot(t)
	before := remains("demo-*")
	output := lightpath(t, "demo", "--json")
	var result demo.Result
	err := json.Unmarshal([]byte(output.stdout), &result)
	if err != nil || len(result.Rows) != 3 {
		t.Fatalf("%v: %v", err, output)
	}
	for _, row := range result.Rows {
		if row.Measured.Flow1 == 0 || row.Measured.Flow2 == 0 || !strings.Contains(output.stderr, demo.Titles[row.Case]) {
			t.Errorf("%+v was not measured, or showed no progress", row)
		}
	}
	if result.MoveTime <= 0 || result.PingIdle <= 0 || result.PingShared <= 0 || result.PingMoved <= 0 {
		t.Errorf("got %+v", result)
	}
	if result.GuestRate == 0 || result.GuestShare < 0.5 {
		t.Errorf("of the guests' %v, %v moved", result.GuestRate, result.GuestShare)
	}
	left := remains("demo-*")
	if len(left) > len(before) {
		t.Errorf("left behind: %v", left)
	}
}
