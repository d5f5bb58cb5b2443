package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/agent/history"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

const backupSize = 24 << 20

// backUp sends a transfer of a known size to its end.
func (b *testbed) backUp(from, to string) {
	b.t.Helper()
	transfer, err := b.StartTransfer(bounded(b.t), lab.Route{From: from, To: to, Port: 873, Bytes: backupSize})
	must(b.t, err)
	must(b.t, transfer.Wait())
}

// awaitHistory waits until `lightpath history` has counted so many bytes as sent, less a last packet.
func (b *testbed) awaitHistory(host string, sent fabric.Size, flags ...string) (answer history.Answer) {
	b.t.Helper()
	b.await(func() error {
		answer = history.Answer{}
		result := b.try(host, append([]string{"lightpath", "history", "--json"}, flags...)...)
		err := json.Unmarshal([]byte(result.stdout), &answer)
		return errorIf(err != nil || answer.Moved+answer.Stayed < sent*99/100, "want %v, got %v", sent, result)
	})
	return answer
}

func TestTheHistoryAgreesWithThePortsCounterAndOutlastsTheAgent(t *testing.T) {
	b := up(t, cable, guests(lab.Bridged), rates(testRate/4, testRate))
	b.awaitPaths("a", 1)
	onPort := b.sentBy("a", []string{"eth1"}, func() { b.backUp("a-1", "b") })[0]
	answer := b.awaitHistory("a", backupSize, "--by", "guest")
	// The port also counts headers and probes.
	if uint64(answer.Moved) > onPort || uint64(answer.Moved) < onPort*9/10 ||
		answer.Moved+answer.Stayed > backupSize*101/100 {
		t.Errorf("the port sent %d bytes, but the history has %+v", onPort, answer.Amount)
	}
	if len(answer.Groups) != 1 || answer.Groups[0].Name != "veth-a-1" || len(answer.Transfers) != 1 {
		t.Fatalf("got %+v", answer.Report)
	}
	b.awaitPrinted("a", "history", "Kept off the LAN", "an estimate", "veth-a-1", "rsync", "a > b on eth1")
	b.awaitPrinted("b", "history", "Received by cable")

	must(t, b.StopDaemon("a"))
	written := b.awaitHistory("a", backupSize)
	if written.Moved != answer.Moved || !strings.Contains(strings.Join(written.Remarks, ""), "does not answer") {
		t.Errorf("the file has %+v", written)
	}
	b.start("a")
	b.backUp("a", "b")
	both := b.awaitHistory("a", 2*backupSize, "--by", "service")
	if len(both.Groups) != 1 || both.Groups[0].Name != "rsync" || len(both.Transfers) != 2 {
		t.Errorf("got %+v", both.Report)
	}
	b.awaitPrinted("a", "history --since 30d --until 7d", "No bulk is recorded")
	b.try("a", "lightpath", "history", "--since", "1h", "--until", "2h").wantRefusal(t, 2, "before --until")
}

func TestAnObserverWithNoPortSaysWhichCableToBuy(t *testing.T) {
	b := up(t, secondSwitch, idle("a", "b", "c"))
	must(t, b.StartDaemonAs(bounded(t), "a", []string{"lightpath", "agent", "--observe"}))
	// TCP offers a segment to so short a queue many times.
	b.sh("a", "tc qdisc replace dev eth0 root tbf rate 200mbit burst 64k limit 128k")
	b.backUp("a", "b")
	b.backUp("a", "c")
	overIPv6, err := b.StartTransfer(bounded(t), lab.Route{From: "a", To: "c", Addr: b.Addr6("c"), Bytes: backupSize})
	must(t, err)
	must(t, overIPv6.Wait())
	answer := b.awaitHistory("a", 3*backupSize)
	// Either address of c may stand for both.
	ofC := []string{b.Addr("c").String(), b.Addr6("c").String()}
	exact := answer.Moved == 0 && answer.Stayed <= 3*backupSize*101/100 && len(answer.Groups) == 2
	if !exact || answer.NewCable == nil || !slices.Contains(ofC, answer.NewCable.Peer) {
		t.Errorf("got %+v, and the advice %+v", answer.Report, answer.NewCable)
	}
	b.awaitPrinted("a", "history", "no cable led there", "A new cable to ")
}

func TestADamagedHistoryLeavesTransfersMoving(t *testing.T) {
	b := up(t, cable, idle("a"))
	must(t, os.MkdirAll(b.Path("a"), 0o700))
	b.write("a/history.db", strings.Repeat("no database\n", 1000))
	b.start("a")
	b.wantMoved("a", lab.Route{From: "a", To: "b"})
	b.awaitPrinted("a", "history", "Kept off the LAN", "is damaged")
	// The agent writes when it stops.
	b.restart("a")
	b.awaitHistory("a", 4<<20)
	b.awaitWarning("a", health.HistoryDamaged)
}

func TestTheHistoryWaitsOutAFullDisk(t *testing.T) {
	testenv.NeedRoot(t)
	disk := t.TempDir()
	must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=256k"))
	defer func() { must(t, unix.Unmount(disk, unix.MNT_DETACH)) }()
	recorder := history.NewRecorder(history.Path(disk))
	record := func() []health.Warning {
		recorder.Add(time.Now(), history.Records{Rows: []history.Row{{Amount: tally.Amount{Moved: 1}}}})
		recorder.Write(bounded(t), time.Now())
		return recorder.Warnings()
	}
	record()
	filler := filepath.Join(disk, "filler")
	_ = os.WriteFile(filler, make([]byte, 1<<20), 0o600)
	warnings := record()
	if len(warnings) != 1 || !strings.Contains(warnings[0].Cause, "disk is full") {
		t.Errorf("a full disk gives %v", warnings)
	}
	must(t, os.Remove(filler))
	warnings = record()
	var answer history.Answer
	must(t, json.Unmarshal([]byte(lightpath(t, "history", "--json", "--state-dir", disk).stdout), &answer))
	if answer.Moved != 3 || len(warnings) != 0 {
		t.Errorf("the file has %v, with the warnings %v", answer.Moved, warnings)
	}
}

// markedCables lists the first ends of the cables that a host shows as bad.
func (b *testbed) markedCables(host string) (ports []string) {
	view, err := b.Overview(bounded(b.t), host)
	must(b.t, err)
	for _, cable := range view.Cables {
		if cable.State == overview.Bad {
			ports = append(ports, cable.Ends[0].String())
		}
	}
	return ports
}

func TestAFarCableThatFailsIsNamedAndRecorded(t *testing.T) {
	b := up(t, wired(lab.Ring))
	port := "b/" + b.PortTo("b", "c")
	b.await(func() error {
		view, err := b.Overview(bounded(t), "a")
		return errorIf(err != nil || len(view.Cables) < len(b.HostNames()), "got %+v: %v", view, err)
	})
	b.fault("cut", port)
	b.awaitPrinted("a", "mesh", "the cable between "+port+" and c/", "has no link")
	marked := b.markedCables("a")
	if !slices.Equal(marked, []string{port}) {
		t.Errorf("%v are marked", marked)
	}
	must(t, b.Repair())
	b.await(func() error { return errorIf(len(b.markedCables("a")) > 0, "a mark stays") })
	b.awaitPrinted("b", "history", "FAULT AT", b.PortTo("b", "c"), "c/"+b.PortTo("c", "b"))
}
