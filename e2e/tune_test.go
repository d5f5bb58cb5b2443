package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/testenv"
	"lightpath/internal/tune"
)

func (b *testbed) sysctls() string {
	return b.sh("a",
		"grep . /proc/sys/net/ipv4/tcp_[rw]mem /proc/sys/net/ipv4/tcp_[stm][aiot]* /proc/sys/net/core/[rw]mem_max")
}

func (b *testbed) tune(args string) outcome {
	return b.try("a", append([]string{"lightpath", "tune"}, strings.Fields(args)...)...)
}

func TestTuneAppliesPersistsAndRevertsExactly(t *testing.T) {
	b := up(t, noAgents)
	must(t, b.SetCeilings("a", 131072, 1<<30))
	must(t, b.SetSysctl("a", "net.ipv4.tcp_sack", "0"))
	before := b.sysctls()
	dir := t.TempDir()
	b.tune("--rate 10gbit --rtt 20ms").wantSuccess(t,
		"tcp_wmem: 4096 16384 131072 -> 4096 16384 67108864", "tcp_sack", "Nothing was changed")
	b.tune("--rate 10gbit --rtt 20ms --apply --persist").wantRefusal(t, 1, "--sysctl-dir")
	b.tune("--rate 10gbit --rtt 20ms --apply --persist --sysctl-dir /nowhere").wantRefusal(t, 1, "/nowhere")
	if b.sysctls() != before {
		t.Fatal("something was changed")
	}

	b.tune("--rate 1gbit --rtt 20ms --apply").wantSuccess(t, "applied")
	b.tune("--rate 100gbit --rtt 20ms --apply --persist --sysctl-dir "+dir).wantSuccess(t, "applied", "read-only")
	b.tune("--rate 10mbit --rtt 1ms").wantSuccess(t, "are fine")
	persisted := readFile(t, dir+"/"+tune.PersistName)
	if !containsAll(b.sysctls(), []string{"16384\t536870912", "87380\t1073741824", "tcp_sack:1"}) ||
		!containsAll(persisted, []string{"net.ipv4.tcp_wmem = 4096 16384 536870912\n", "net.ipv4.tcp_sack = 1\n"}) ||
		strings.Contains(persisted, "net.core") {
		t.Errorf("the settings are\n%s\nand the file is\n%s", b.sysctls(), persisted)
	}

	b.try("b", "lightpath", "tune", "--revert", "--state-dir", b.Path("a")).wantRefusal(t, 1, "another network namespace")
	// This is what a crash in the middle of applying, or of reverting, leaves.
	must(t, b.SetSysctl("a", "net.ipv4.tcp_sack", "0"))
	b.tune("--revert").wantSuccess(t, "reverted", "Removed")
	left, _ := os.ReadDir(dir)
	if b.sysctls() != before || len(left) > 0 {
		t.Errorf("the settings were\n%s\nand now are\n%s\nwith the files %v", before, b.sysctls(), left)
	}
	b.tune("--revert").wantSuccess(t, "nothing to revert")
}

func TestRevertLeavesWhatWasOnlyPersisted(t *testing.T) {
	b := up(t, noAgents)
	dir := t.TempDir()
	b.tune("--rate 10gbit --rtt 50ms --persist --sysctl-dir "+dir).wantSuccess(t, "at boot")
	must(t, b.SetCeilings("a", 1<<29, 1<<29))
	before := b.sysctls()
	b.tune("--rate 10gbit --rtt 50ms --persist --sysctl-dir "+dir).wantSuccess(t, "at boot")
	persisted := readFile(t, dir+"/"+tune.PersistName)
	b.tune("--revert").wantSuccess(t, "Removed")
	if b.sysctls() != before || !strings.Contains(persisted, "16384 536870912") {
		t.Errorf("the settings are\n%s\nand the file was\n%s", b.sysctls(), persisted)
	}
}

func TestTuneSkipsWhatAContainerMayNotChange(t *testing.T) {
	b := up(t, noAgents)
	before := b.sysctls()
	output := b.sh("a", "mount -o bind,ro /proc/sys /proc/sys; lightpath tune --rate 100gbit --rtt 20ms --apply")
	if !strings.Contains(output, "read-only") || strings.Contains(output, "applied") || b.sysctls() != before {
		t.Errorf("got %s", output)
	}
}

func TestTuneMeasuresThePath(t *testing.T) {
	b := servedAlone(t, lab.Link{Rate: testRate, Delay: 30 * time.Millisecond})
	must(t, b.SetCeilings("a", 131072, 174760))
	var plan tune.Plan
	must(t, b.RunJSON(bounded(t), "a", &plan, "tune", "b"))
	// The ceilings alone would allow 35 Mb/s.
	if plan.Rate < 40*fabric.Mbit || plan.Rate > testRate || plan.RoundTrip < 0.03 || plan.Interface != "eth0" {
		t.Fatalf("got %+v", plan)
	}
	inFlight := float64(plan.Rate) / 8 * plan.RoundTrip
	if float64(plan.Changes[0].To[2]) < inFlight {
		t.Errorf("%.0f bytes are in flight, and the plan is %+v", inFlight, plan)
	}
}

func TestTheTuningDemo(t *testing.T) {
	testenv.NeedRoot(t)
	result, err := demo.PerformTuning(bounded(t), program, func(string, string) {})
	must(t, err)
	buffers := []diagnose.Cause{diagnose.SendBuffer, diagnose.ReceiveBuffer}
	if !slices.Contains(buffers, result.Before.Limit.Cause) ||
		*result.After.SendBuffer.Granted <= *result.Before.SendBuffer.Granted {
		t.Errorf("got %+v", result)
	}
}
