package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

func standby(t *testing.T) option {
	testenv.NeedPrograms(t, "etcd")
	// With the default lease, a busy machine could cost a leader its lead.
	return func(o *lab.Options) { o.Standby, o.Hosts, o.Lease = true, 4, 6*time.Second }
}

// onLeader repeats a command until a leader takes it.
func (b *testbed) onLeader(args string) (leader string) {
	b.t.Helper()
	b.await(func() (err error) {
		leader, _, err = b.Leader(bounded(b.t))
		if err != nil {
			return err
		}
		result := b.circuit(leader, args)
		return errorIf(result.status != 0, "%v", result)
	})
	return leader
}

func TestTheStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"kill", "isolate", "freeze"} {
		t.Run(fault, func(t *testing.T) {
			b := up(t, standby(t), findCabling, rates(testRate/2, testRate/2), controllerConfig("min_rate: 20mbit"))
			b.awaitCabling("a", "b", "c", "d")
			b.send("a", "b")
			b.awaitMoved("a")
			b.awaitCircuits(fabric.Join(1, 2))
			leader := b.onLeader("add a c --at +1h --for 1h --note kept")
			other := map[string]string{lab.Controller: lab.Standby, lab.Standby: lab.Controller}[leader]
			made := b.connectionsMade()
			b.circuit(other, "add b d").wantRefusal(t, 1, "ask the leader", leader)

			b.fault(fault, leader)
			b.send("c", "d")
			b.awaitMoved("c")
			b.awaitMoved("a")
			b.awaitPrinted(other, "circuit list", "kept")
			must(t, b.Repair())
			b.awaitPrinted(leader, "status", "the leader is on host "+other)
			b.awaitCircuits(fabric.Join(1, 2), fabric.Join(3, 4))
			b.wantMade(made + 1)
		})
	}
}

func TestWithoutEtcdCircuitsStandAndNobodyLeads(t *testing.T) {
	b := up(t, standby(t))
	b.send("a", "b")
	b.awaitMoved("a")
	b.fault("kill", lab.Etcd)
	b.awaitWarning(lab.Controller, health.NoLeader)
	b.awaitWarning(lab.Standby, health.NoLeader)
	b.awaitWarning("a", health.ControllerUnreachable)
	b.awaitWarning("a", health.NoLeader)
	for _, node := range b.Controllers() {
		b.awaitPrinted(node, "status", "not leading, and no other is known to", "ERROR no_leader", "refuses the connection")
	}
	metrics := b.curl("read-token", "GET", "/metrics", "")
	if !strings.Contains(metrics, "\nlightpath_controller_has_leader 0") {
		t.Errorf("the metrics are %s", metrics)
	}
	b.awaitMoved("a")
	must(t, b.StopDaemon(lab.Standby))
	must(t, b.Repair())
	b.send("c", "d")
	b.awaitMoved("c")
}

func TestTheFirstLeaderBringsItsOwnRecordsToEtcd(t *testing.T) {
	b := up(t, standby(t), idle(lab.Controller, lab.Standby))
	b.editConfig("etcd:", "#etcd:")
	b.start(lab.Controller)
	b.circuit(lab.Controller, "add a b --note alone").wantSuccess(t)
	b.editConfig("#etcd:", "etcd: "+b.EtcdURL(lab.Etcd)+" #")
	b.restart(lab.Controller)
	b.awaitPrinted(lab.Controller, "circuit list", "alone")
	must(t, b.StopDaemon(lab.Controller))
	b.start(lab.Standby)
	b.awaitPrinted(lab.Standby, "circuit list", "alone")
}

func TestALeaderThatStopsLeavesNoRecordOfARemovedCircuitInEtcd(t *testing.T) {
	b := up(t, standby(t), idle(lab.Standby))
	recorded := func() bool {
		key := base64.StdEncoding.EncodeToString([]byte("/lightpath/records/" +
			record.Circuit{Switch: "ocs1", Ports: [2]int{1, 2}}.Key()))
		return strings.Contains(b.sh(lab.Controller, `curl -fsS --noproxy '*' %s/v3/kv/range -d '{"key": "%s"}'`,
			b.EtcdURL(lab.Etcd), key), key)
	}
	finish := b.send("a", "b")
	b.awaitMoved("a")
	if !recorded() {
		t.Fatal("etcd has no record of the circuit that stands")
	}
	finish()
	b.stopOnceIdle()
	if recorded() {
		t.Error("etcd still has the record")
	}
}

func TestAStandbyLinksToTheLeadersPage(t *testing.T) {
	b := up(t, standby(t), controllerConfig("api: {url: 'https://noc.example/fabric/'}"))
	leader := b.onLeader("list")
	other := map[string]string{lab.Controller: lab.Standby, lab.Standby: lab.Controller}[leader]
	b.awaitPrinted(other, "status --json", `"leader_url"`, `"https://noc.example/fabric/"`)
}

func threeMembers(o *lab.Options) { o.EtcdSize = 3 }

func (b *testbed) etcdLeader() (member string) {
	b.t.Helper()
	testenv.NeedPrograms(b.t, "curl")
	b.await(func() (err error) {
		member, err = b.EtcdLeader(bounded(b.t))
		return err
	})
	return member
}

func TestASilentMemberOfEtcdCostsNoTermAndNoBookingAndIsNamed(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"freeze", "isolate", "partition"} {
		t.Run(fault, func(t *testing.T) {
			b := up(t, standby(t), threeMembers, idle("a", "b", "c", "d", lab.Controller, lab.Standby))
			chief := b.etcdLeader()
			follower := slices.DeleteFunc(slices.Clone(b.EtcdMembers()), func(member string) bool { return member == chief })[0]
			// A controller asks the first of its endpoints for as long as that answers.
			if follower != lab.Etcd {
				first, other := b.EtcdURL(lab.Etcd), b.EtcdURL(follower)
				b.editConfig(first+`", "`+other, other+`", "`+first)
			}
			b.start(lab.Controller)
			b.onLeader("list")
			b.start(lab.Standby)
			b.awaitPrinted(lab.Standby, "doctor", "No warnings", "only the leader sees")
			term := b.controllerStatus().Term

			b.fault(fault, follower)
			for hour := 1; hour <= 6; hour++ {
				b.circuit(lab.Controller, fmt.Sprintf("add a b --at +%dh --for 1m", hour)).wantSuccess(t)
			}
			for _, node := range b.Controllers() {
				b.awaitWarning(node, health.EtcdMemberDown)
				b.try(node, "lightpath", "doctor").wantFailure(t, b.EtcdURL(follower))
			}
			b.check().wantSuccess(t, b.EtcdURL(follower))
			status := b.controllerStatus()
			if status.Term != term || len(status.Bookings) != 6 {
				t.Errorf("in term %d, and now: %+v", term, status)
			}
			b.fault("kill", lab.Controller)
			b.awaitPrinted(lab.Standby, "circuit list --json", `"id": 6`)
			b.awaitWarning(lab.Standby, health.StandbyLost)
			must(t, b.Repair())
			b.awaitPrinted(lab.Controller, "doctor", "No warnings")
			b.awaitPrinted(lab.Standby, "status", "with 1 standby")
		})
	}
}
