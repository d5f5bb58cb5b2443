package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// fullSoak is set by `make soak`. The other runs are short ones of the same.
var fullSoak = os.Getenv("LIGHTPATH_SOAK") == "full"

func soakSize[T any](short, full T) T {
	if fullSoak {
		return full
	}
	return short
}

var pathChange = regexp.MustCompile(`msg=path .*`)

func TestSoakBusyCoresCauseNoFallback(t *testing.T) {
	rate := soakSize(testRate, fabric.Gbit)
	b := upAlone(t, rates(rate, rate))
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
	b.awaitMoved("a")
	for range runtime.NumCPU() {
		b.background("c", "sh", "-c", "while :; do :; done")
	}
	changes := func() []string { return pathChange.FindAllString(b.Log("a")+b.Log("b"), -1) }
	before := changes()
	primary := b.capture(lab.Network, "a-eth0", 64)
	time.Sleep(soakSize(5*time.Second, 10*time.Minute))
	strays := primary.count(toTCPPort(transfer.Port()))
	t.Logf("%v, with %d packets on the primary", transfer.Rate(), strays)
	// A lease that runs out while this whole machine stands still sends a few packets back. Only the full run judges that.
	after := changes()
	if !slices.Equal(before, after) || (fullSoak && strays > 0) {
		t.Errorf("%d packets fell back, and the paths did this: %q", strays, after)
	}
}

func openFiles(t *testing.T, pid int) int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	must(t, err)
	return len(entries)
}

func randomFault(random *rand.Rand, spared string) []string {
	for {
		kind := lab.FaultKinds()[random.IntN(len(lab.FaultKinds()))]
		var targets []string
		switch kind.Target {
		case lab.APort:
			targets = []string{"a", "b"}
		case lab.ANode:
			targets = []string{"a", "b", lab.Controller, lab.Switch}
		}
		if kind.Target == lab.AMember {
			continue
		}
		if len(targets) == 0 {
			return []string{kind.Name}
		}
		target := targets[random.IntN(len(targets))]
		if target != spared || !slices.Contains([]string{"kill", "stop", "restart"}, kind.Name) {
			return []string{kind.Name, target}
		}
	}
}

// In each round one daemon is never ended, so that a leak in it has time to show.
func TestSoakRandomFaults(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("LIGHTPATH_SEED"), 10, 64)
	random, perRound := rand.New(rand.NewPCG(seed, 0)), soakSize(5, 250)
	b := upAlone(t, agentArgs("--max-backoff", "1s"), func(o *lab.Options) {
		o.ControllerConfig, o.LinkUpTimeout = "max_backoff: 1s\n", 2*time.Second
	})
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
	b.transfer(lab.Route{From: "b", To: "a", Addr: b.Addr6("a"), Congestion: "cubic"})
	b.awaitMoved("a")
	namespaces := remains(b.Name)

	for _, spared := range []string{"a", lab.Controller} {
		pid := b.Daemon(spared).PID()
		files, goroutines := openFiles(t, pid), b.goroutines(spared)
		for i := range perRound {
			fault := randomFault(random, spared)
			b.fault(fault...)
			time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
			must(t, b.Repair())
			// Half of the faults strike while the fabric still recovers from the last.
			if random.IntN(2) == 0 {
				b.awaitMoved("a")
			}
			t.Logf("%d %s: longest gap %v", i, strings.Join(fault, " "), transfer.LongestGap().Round(time.Millisecond))
		}
		b.awaitMoved("a")
		b.await(func() error {
			nowFiles, nowGoroutines := openFiles(t, pid), b.goroutines(spared)
			return errorIf(nowFiles > files || nowGoroutines > goroutines,
				"%s had %d descriptors and %d goroutines, and now has %d and %d",
				spared, files, goroutines, nowFiles, nowGoroutines)
		})
	}
	now := remains(b.Name)
	if !slices.Equal(now, namespaces) {
		t.Errorf("the namespaces were %v, and now are %v", namespaces, now)
	}
}

var goroutineCount = regexp.MustCompile(`goroutines: (\d+)`)

// goroutines asks a daemon, through the signal that only the test build listens for.
func (b *testbed) goroutines(node string) int {
	b.t.Helper()
	answers := func() [][]string { return goroutineCount.FindAllStringSubmatch(b.Log(node), -1) }
	asked := len(answers())
	b.Daemon(node).Signal(syscall.SIGUSR2)
	b.await(func() error { return errorIf(len(answers()) == asked, "%s does not answer", node) })
	count, _ := strconv.Atoi(answers()[asked][1])
	return count
}
