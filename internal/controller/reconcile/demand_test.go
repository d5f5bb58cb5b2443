package reconcile

import (
	"net/netip"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// demandOfA has host a, whose primary has 100 Mb/s, report some demand in place of what it sends.
func (w *world) demandOfA(demand ...wire.Demand) {
	w.edit = func(host int, report *wire.Report) {
		if host == 1 {
			report.Primaries[0].Speed = 100 * fabric.Mbit
			report.Demand = demand
		}
	}
}

func TestTransfersInTurnEachGetTheCircuitAtOnce(t *testing.T) {
	w := newWorld(t)
	w.run(time.Second)
	for turn := range 6 {
		to, before := 3-turn%2, 2+turn%2
		// The rate of the former path lags, as it does on an agent.
		w.sends[1] = before
		w.demandOfA(wire.Demand{Dst: hostAddr(to), Rate: fabric.Gbit}, wire.Demand{Dst: hostAddr(before), Ended: true})
		// The world takes a tick each to leave, to remove and to make a circuit.
		w.run(4 * tick)
		w.wantTable(fabric.Join(1, to))
		w.sends[1] = to
		w.edit = nil
		w.run(3 * time.Second)
	}
}

func TestACircuitStaysWhileOneDirectionGoesOn(t *testing.T) {
	w := newWorld(t)
	w.sends[2] = 1
	w.run(2 * time.Second)
	w.demandOfA(wire.Demand{Dst: hostAddr(3), Rate: fabric.Gbit}, wire.Demand{Dst: hostAddr(2), Ended: true})
	w.run(2 * time.Second)
	w.wantTable(fabric.Join(1, 2))
}

func TestAnEndIsRememberedAfterTheAgentHasForgottenIt(t *testing.T) {
	w := newWorld(t)
	w.linkUp = 2 * time.Second
	w.sends[1] = 2
	w.run(5 * time.Second)
	clear(w.sends)
	w.demandOfA(wire.Demand{Dst: hostAddr(2), Ended: true})
	w.run(2 * tick)
	w.demandOfA(wire.Demand{Dst: hostAddr(3), Rate: fabric.Gbit, Age: 5})
	w.run(4 * tick)
	w.wantTable(fabric.Join(1, 3))
}

func TestSlowPairsEarnACircuitOnlyOnAFullPrimary(t *testing.T) {
	w := newWorld(t)
	slow := []wire.Demand{{Dst: hostAddr(2), Rate: 5 * fabric.Mbit}, {Dst: hostAddr(3), Rate: 8 * fabric.Mbit}}
	w.demandOfA(slow...)
	w.run(2 * time.Second)
	w.wantTable()
	got := w.Demand(w.now)[0].Reason
	if got != BelowMinRate {
		t.Errorf("with room the reason is %s", got)
	}

	w.demandOfA(append(slow, wire.Demand{Dst: hostAddr(99), Rate: 80 * fabric.Mbit})...)
	w.run(20 * time.Second)
	w.wantTable(fabric.Join(1, 3))
	if len(w.made) != 1 || w.Demand(w.now)[2].Reason != WaitingForPort {
		t.Errorf("%d circuits were made, and the demand is %+v", len(w.made), w.Demand(w.now))
	}

	w.demandOfA(slow...)
	w.run(5 * time.Second)
	w.wantTable()
}

func TestAFlowThatHasEndedWaitsForNothing(t *testing.T) {
	w := newWorld(t)
	w.book("a", "c", 0, 0)
	w.sends[1] = 2
	to := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(hostAddr(2), port) }
	w.edit = func(host int, report *wire.Report) {
		if host == 1 {
			report.Elephants = []wire.Elephant{
				{Dst: to(1), WantsPath: true, Rate: fabric.Gbit},
				{Dst: to(2), WantsPath: true, Rate: fabric.Gbit, Closed: true},
				{Dst: to(3), WantsPath: true},
			}
		}
	}
	w.run(time.Second)
	list := w.Elephants(w.now)
	if len(list) != 3 {
		t.Fatalf("got %+v", list)
	}
	for i, e := range list {
		live := i == 0
		if e.Ended == live || e.Waiting != live || (e.Rate > 0) != live {
			t.Errorf("flow %d is %+v", i+1, e)
		}
	}
}
