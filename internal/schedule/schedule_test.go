package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

func on(a, b int) Circuit { return Circuit{"ocs", fabric.Join(a, b)} }

func TestWanted(t *testing.T) {
	ports := map[string][]Port{"a": {{"ocs", 1}}, "b": {{"ocs", 2}}, "c": {{"ocs", 3}}, "d": {{"other", 1}}}
	demand := func(to string, rate fabric.Rate, waited time.Duration) Demand {
		return Demand{PairOf("a", to), rate, waited}
	}
	standing := func(idle, setUp time.Duration) []Standing { return []Standing{{on(1, 2), idle, setUp}} }
	for name, test := range map[string]struct {
		Input
		want []Circuit
	}{
		"enough demand":           {Input{ports, nil, []Demand{demand("b", 50*fabric.Mbit, 0)}}, []Circuit{on(1, 2)}},
		"too little":              {Input{ports, nil, []Demand{demand("b", 49*fabric.Mbit, 0)}}, nil},
		"no common switch":        {Input{ports, nil, []Demand{demand("d", fabric.Gbit, 0)}}, nil},
		"the longest wait wins":   {Input{ports, nil, []Demand{demand("b", 9*fabric.Gbit, 0), demand("c", fabric.Gbit, time.Second)}}, []Circuit{on(1, 3)}},
		"a busy circuit stays":    {Input{ports, standing(0, 0), []Demand{demand("c", 9*fabric.Gbit, time.Hour)}}, []Circuit{on(1, 2)}},
		"an idle one makes way":   {Input{ports, standing(time.Second, 0), []Demand{demand("c", fabric.Gbit, 0)}}, []Circuit{on(1, 3)}},
		"idle for less than 2 s":  {Input{ports, standing(1900*time.Millisecond, 0), nil}, []Circuit{on(1, 2)}},
		"idle for 2 s":            {Input{ports, standing(2*time.Second, 0), nil}, nil},
		"a slow switch holds on":  {Input{ports, standing(19*time.Second, time.Second), nil}, []Circuit{on(1, 2)}},
		"for twenty set-up times": {Input{ports, standing(20*time.Second, time.Second), nil}, nil},
	} {
		if got := DefaultPolicy.Wanted(test.Input); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestWantedIsAMaximalMatchingThatSparesBusyCircuits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const hosts = 8
		in, order := Input{Ports: map[string][]Port{}}, rapid.Permutation([]int{1, 2, 3, 4, 5, 6, 7, 8}).Draw(t, "order")
		for i := range rapid.IntRange(0, hosts/2).Draw(t, "standing") {
			in.Standing = append(in.Standing, Standing{Circuit: on(order[2*i], order[2*i+1]), Idle: time.Duration(rapid.IntRange(0, 3).Draw(t, "idle")) * time.Second})
		}
		for a := 1; a <= hosts; a++ {
			in.Ports[fmt.Sprint(a)] = []Port{{"ocs", a}}
			for b := 1; b < a; b++ {
				if rapid.IntRange(0, 3).Draw(t, "wanted") == 0 {
					in.Demand = append(in.Demand, Demand{Pair: PairOf(fmt.Sprint(a), fmt.Sprint(b)), Rate: fabric.Gbit})
				}
			}
		}
		wanted, taken := DefaultPolicy.Wanted(in), map[Port]bool{}
		for _, circuit := range wanted {
			for _, port := range circuit.Ports() {
				if taken[port] {
					t.Fatalf("%v uses %v twice", wanted, port)
				}
				taken[port] = true
			}
		}
		for _, standing := range in.Standing {
			if standing.Idle == 0 && !slices.Contains(wanted, standing.Circuit) {
				t.Fatalf("the busy circuit %v is not among %v", standing, wanted)
			}
		}
		for _, demand := range in.Demand {
			if !taken[in.Ports[demand.A][0]] && !taken[in.Ports[demand.B][0]] {
				t.Fatalf("%v leaves %v waiting at free ports", wanted, demand.Pair)
			}
		}
	})
}
