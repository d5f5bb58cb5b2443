package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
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
		if leader, _, err = b.Leader(bounded(b.t)); err != nil {
			return err
		}
		result := b.circuit(leader, args)
		return complaint(result.status != 0, "%v", result)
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
			other, made := map[string]string{lab.Controller: lab.Standby, lab.Standby: lab.Controller}[leader], b.connectionsMade()
			b.circuit(other, "add b d").wantRefusal(t, 1, "ask the leader", leader)

			b.fault(fault, leader)
			b.send("c", "d")
			b.awaitMoved("c")
			b.awaitMoved("a")
			b.awaitPrinted(other, "circuit list", "kept")
			must(t, b.Mend())
			b.awaitPrinted(leader, "status", "the leader is on the host "+other)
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
	b.awaitMoved("a")
	must(t, b.StopDaemon(lab.Standby))
	must(t, b.Mend())
	b.send("c", "d")
	b.awaitMoved("c")
}

func TestTheFirstLeaderBringsItsOwnRecordsToEtcd(t *testing.T) {
	b := up(t, standby(t), idle(lab.Controller, lab.Standby))
	b.editConfig("etcd:", "#etcd:")
	b.start(lab.Controller)
	b.circuit(lab.Controller, "add a b --note alone").wantSuccess(t)
	b.editConfig("#etcd:", "etcd: "+b.EtcdURL()+" #")
	b.restart(lab.Controller)
	b.awaitPrinted(lab.Controller, "circuit list", "alone")
	must(t, b.StopDaemon(lab.Controller))
	b.start(lab.Standby)
	b.awaitPrinted(lab.Standby, "circuit list", "alone")
}

func TestALeaderThatStopsLeavesNoRecordOfARemovedCircuitInEtcd(t *testing.T) {
	b := up(t, standby(t), idle(lab.Standby))
	recorded := func() bool {
		key := base64.StdEncoding.EncodeToString([]byte("/lightpath/records/" + record.Circuit{Switch: "ocs1", Ports: [2]int{1, 2}}.Key()))
		return strings.Contains(b.sh(lab.Controller, `curl -fsS --noproxy '*' %s/v3/kv/range -d '{"key": "%s"}'`, b.EtcdURL(), key), key)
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

// startEtcd runs one on loopback until the test ends, and returns its URL.
func startEtcd(t *testing.T) string {
	testenv.NeedPrograms(t, "etcd", "curl")
	var urls []string
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		urls = append(urls, "http://"+listener.Addr().String())
		must(t, listener.Close())
	}
	stop := startOutside(t, "etcd", "--data-dir", t.TempDir(), "--listen-client-urls", urls[0], "--advertise-client-urls", urls[0], "--listen-peer-urls", urls[1])
	t.Cleanup(func() { stop() })
	must(t, lab.Await(bounded(t), func() error {
		return complaint(!strings.Contains(runOutside(t, "curl", "-s", "--noproxy", "*", urls[0]+"/health").stdout, "true"), "etcd is not ready")
	}))
	return urls[0]
}

func TestEtcdTakesTheLargestChangeWholeAndNoneFromAFormerLeader(t *testing.T) {
	t.Parallel()
	url := startEtcd(t)
	etcd := store.Etcd{Endpoints: []string{url}, Prefix: "/test", Lease: 30 * time.Second}
	first, err := etcd.AwaitLead(bounded(t), "first", func(string) {})
	must(t, err)
	defer first.Resign()
	var change record.Change
	for i := range booking.Max {
		ends := [2]fabric.HostPort{{Host: strings.Repeat("a", 64), Port: "eth1"}, {Host: strings.Repeat("b", 64), Port: "eth1"}}
		change.Put, change.Drop = append(change.Put, record.Booking{ID: i, Ends: ends, Author: strings.Repeat("c", 100)}), append(change.Drop, record.Booking{ID: -1 - i})
	}
	must(t, first.Write(bounded(t), change))

	second, err := etcd.AwaitLead(bounded(t), "second", func(string) { first.Resign() })
	must(t, err)
	defer second.Resign()
	if records, err := second.Load(bounded(t)); err != nil || len(records) != booking.Max || second.Term <= first.Term {
		t.Errorf("the second leader has %d records in term %d: %v", len(records), second.Term, err)
	}
	// Its lease is taken away behind its back, as if it had been frozen.
	must(t, deleteFromEtcd(bounded(t), url, "/test/leader/"))
	if err := second.Write(bounded(t), record.Change{Drop: change.Put}); !errors.Is(err, store.ErrDeposed) || second.Confirm(bounded(t)) == nil {
		t.Errorf("a former leader's write gave %v", err)
	}
}

func deleteFromEtcd(ctx context.Context, url, prefix string) error {
	client, err := clientv3.NewFromURL(url)
	if err != nil {
		return err
	}
	defer client.Close()
	if deleted, err := client.Delete(ctx, prefix, clientv3.WithPrefix()); err != nil || deleted.Deleted != 1 {
		return fmt.Errorf("deleted %v: %w", deleted, err)
	}
	return nil
}

func TestAStandbyLinksToTheLeadersPage(t *testing.T) {
	b := up(t, standby(t), controllerConfig("api: {url: 'https://noc.example/fabric/'}"))
	leader := b.onLeader("list")
	other := map[string]string{lab.Controller: lab.Standby, lab.Standby: lab.Controller}[leader]
	b.awaitPrinted(other, "status --json", `"leader_url"`, `"https://noc.example/fabric/"`)
}
