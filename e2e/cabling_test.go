package e2e

import (
	"fmt"
	"testing"
	"time"

	"lightpath/internal/lab"
)

func findCabling(o *lab.Options) { o.FindCabling, o.LinkUpTimeout = true, 5*time.Second }

// awaitCabling waits until the leader has found some hosts' first ports, in the order of the switch's, and no others.
func (b *testbed) awaitCabling(hosts ...string) {
	b.t.Helper()
	b.await(func() error {
		leader, _, _ := b.Leader(bounded(b.t))
		ports, err := b.Cabling(bounded(b.t), leader)
		for i, port := range ports {
			want := ""
			if hosts[i] != "" {
				want = hosts[i] + "/eth1"
			}
			if port.End != want || port.Source == "guessed" {
				return fmt.Errorf("want %q, got %+v", hosts, ports)
			}
		}
		return err
	})
}

func TestCablingIsFoundRememberedAndFollowed(t *testing.T) {
	b := up(t, findCabling, idle("d"), func(o *lab.Options) { o.Hosts = 5 })
	b.awaitCabling("a", "b", "c", "", "e")
	b.start("d")
	b.awaitCabling("a", "b", "c", "d", "e")
	b.awaitCircuits()
	// The pin is stored after the cabling that it rests on.
	b.circuit(lab.Controller, "add a b --wait").wantSuccess(t)
	made := b.connectionsMade()
	b.fault("restart", lab.Controller)
	finish := b.send("d", "e")
	b.awaitMoved("d")
	finish()
	b.wantMade(made + 1)
	b.send("a", "b")
	b.fault("connect-wrong")
	b.awaitCabling("a", "c", "b", "d", "e")
	b.awaitMoved("a")
	b.awaitHealthy(lab.Controller)
}

func TestAWrongMapIsReportedWithTheRightOne(t *testing.T) {
	b := up(t, func(o *lab.Options) { o.Hosts = 4 })
	b.fault("connect-wrong")
	b.send("a", "b")
	b.awaitPrinted(lab.Controller, "status", "miswired", "{2: c/eth1, 3: b/eth1}")
	b.awaitPrinted(lab.Controller, "circuit cabling", "trials found c/eth1")
}

func TestABadCableIsNamedUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	for fault, cabling := range map[string]option{"silent": func(*lab.Options) {}, "cut": findCabling} {
		t.Run(fault, func(t *testing.T) {
			b := up(t, cabling)
			b.awaitCabling("a", "b", "c")
			finish := b.send("a", "b")
			b.awaitMoved("a")
			b.fault(fault, "b")
			b.awaitPrinted(lab.Controller, "status", "cable_bad", "the cable from b/eth1 to port 2 of ocs1")
			ports, err := b.Cabling(bounded(t), lab.Controller)
			must(t, err)
			if ports[0].Fault != "" || ports[1].Fault != "bad" || ports[1].Remedy == "" || ports[2].Fault != "" {
				t.Errorf("got %+v", ports)
			}
			// Without demand, only the controller's own circuit can show the repair.
			finish()
			b.awaitPrinted(lab.Controller, "circuit list", "it will show when the cable works again")
			must(t, b.Repair())
			b.awaitHealthy(lab.Controller)
		})
	}
}
