package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

const long = time.Hour

var scheduler = Scheduler{Policy: DefaultPolicy}

// oneSwitch gives host i the port i.
func oneSwitch(hosts int, setUp time.Duration) Input {
	in := Input{Hosts: hosts, SetUps: []time.Duration{setUp}}
	for host := range hosts {
		in.Ports = append(in.Ports, Port{Host: host})
	}
	return in
}

// after lists the circuits that a decision leaves, and fails if they are not possible.
func after(t rapid.TB, in Input, decision Decision) (circuits [][2]int) {
	for i, s := range in.Standing {
		if !slices.Contains(decision.Expired, i) && !slices.Contains(decision.Displaced, i) {
			circuits = append(circuits, s.Ports)
		}
	}
	served := map[int]bool{}
	taken := map[int]bool{}
	for _, grant := range decision.Add {
		a := in.Ports[grant.Ports[0]]
		b := in.Ports[grant.Ports[1]]
		d := in.Demand[grant.Demand]
		if a.Host != d.A || b.Host != d.B || a.Switch != b.Switch || a.Closed || b.Closed || served[grant.Demand] {
			t.Fatalf("%+v is granted for %+v", grant, d)
		}
		served[grant.Demand] = true
		circuits = append(circuits, grant.Ports)
	}

	for _, ports := range circuits {
		if taken[ports[0]] || taken[ports[1]] {
			t.Fatalf("%v use a port twice", circuits)
		}
		taken[ports[0]] = true
		taken[ports[1]] = true
	}
	slices.SortFunc(circuits, func(x, y [2]int) int { return x[0] - y[0] })
	return circuits
}

func TestWhatIsWorthAChange(t *testing.T) {
	const gbit, slow = fabric.Gbit, 6 * time.Second
	busy := Standing{Ports: [2]int{0, 1}, Rate: gbit, Age: long}
	idle := func(idle, pause time.Duration) []Standing {
		return []Standing{{Ports: [2]int{0, 1}, Rate: gbit, Age: long, Idle: idle, Pause: pause}}
	}
	ended := func(pause time.Duration) []Standing {
		return []Standing{{Ports: [2]int{0, 1}, Rate: gbit, Age: time.Millisecond, Pause: pause, Ended: true}}
	}
	fresh := []Demand{{0, 2, gbit / 10, 0, 0}}
	old := []Demand{{0, 2, gbit, long, 0}}
	kept := [][2]int{{0, 1}}
	changed := [][2]int{{0, 2}}
	for name, test := range map[string]struct {
		setUp    time.Duration
		standing []Standing
		demand   []Demand
		want     [][2]int
	}{
		"new demand on a fast switch": {25 * time.Millisecond, nil, []Demand{{0, 2, gbit, 0, 0}}, changed},
		"too young for a slow switch": {slow, nil, []Demand{{0, 2, gbit, 5 * time.Second, 0}}, nil},
		"old enough for it":           {slow, nil, []Demand{{0, 2, gbit, slow, 0}}, changed},
		"two lesser pairs beat one": {
			0, nil, []Demand{{0, 1, 3 * gbit, 0, 0}, {0, 2, 2 * gbit, 0, 0}, {1, 3, 2 * gbit, 0, 0}}, [][2]int{{0, 2}, {1, 3}},
		},
		"a small gain breaks nothing": {0, []Standing{busy}, []Demand{{0, 2, gbit * 14 / 10, long, 0}}, kept},
		"a large gain does":           {0, []Standing{busy}, []Demand{{0, 2, 2 * gbit, long, 0}}, changed},
		"but not after a slow set-up": {slow, []Standing{busy}, []Demand{{0, 2, gbit * 17 / 10, 4 * slow, 0}}, kept},
		"nor for a burst":             {0, []Standing{busy}, []Demand{{0, 2, 9 * gbit, time.Second / 2, 0}}, kept},
		"nor before the circuit's proof": {
			0, []Standing{{Ports: [2]int{0, 1}}}, []Demand{{0, 2, 9 * gbit, long, long}}, kept,
		},
		"an overdue pair gets its turn":  {0, []Standing{busy}, []Demand{{0, 2, gbit / 10, long, 29 * time.Second}}, changed},
		"an idle circuit makes way":      {0, idle(time.Second, 0), []Demand{{0, 2, gbit / 10, 0, 0}}, changed},
		"unless it is known to pause":    {0, idle(time.Second, time.Second), []Demand{{0, 2, gbit, long, 0}}, kept},
		"but not for that long":          {0, idle(time.Second, 3*time.Second), fresh, changed},
		"except on a slow switch":        {slow, idle(7*time.Second, 8*time.Second), old, kept},
		"ended transfers yield at once":  {25 * time.Millisecond, ended(3 * time.Second), fresh, changed},
		"not if the next comes too soon": {slow, ended(3 * time.Second), old, kept},
		"nor to what may end too soon":   {slow, ended(0), fresh, kept},
		"nor to nobody":                  {0, ended(0), nil, kept},
		"idle for less than 2 s":         {0, idle(1900*time.Millisecond, 0), nil, kept},
		"idle for 2 s":                   {0, idle(2*time.Second, 0), nil, nil},
		"a slow switch holds on":         {time.Second, idle(19*time.Second, 0), nil, kept},
		"for twenty set-up times":        {time.Second, idle(20*time.Second, 0), nil, nil},
	} {
		in := oneSwitch(4, test.setUp)
		in.Standing = test.standing
		in.Demand = test.demand
		got := after(t, in, scheduler.Decide(in))
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestAPairEarnsACircuitByItsRateOrByItsHostsFullPrimary(t *testing.T) {
	const mbit = fabric.Mbit
	for name, test := range map[string]struct {
		rate, pathless, capacity fabric.Rate
		want                     bool
	}{
		"fast enough alone":          {50 * mbit, 50 * mbit, fabric.Gbit, true},
		"slow, with room":            {6 * mbit, 600 * mbit, fabric.Gbit, false},
		"slow, on a full primary":    {6 * mbit, 900 * mbit, fabric.Gbit, true},
		"a trickle, even there":      {mbit / 10, 900 * mbit, fabric.Gbit, false},
		"all of them under min_rate": {6 * mbit, 10 * mbit, 10 * mbit, false},
		"a primary of unknown speed": {6 * mbit, 900 * mbit, 0, false},
	} {
		got := DefaultPolicy.Earns(test.rate, DefaultPolicy.Crowded(test.pathless, test.capacity))
		if got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTheFasterOfTwoSwitchesIsUsed(t *testing.T) {
	in := Input{
		Hosts:  2,
		SetUps: []time.Duration{time.Second, time.Millisecond},
		Ports:  []Port{{0, 0, false}, {1, 0, false}, {0, 1, false}, {1, 1, false}},
	}
	in.Demand = []Demand{{0, 1, fabric.Gbit, 10 * time.Second, 0}}
	got := after(t, in, scheduler.Decide(in))
	if !slices.Equal(got, [][2]int{{2, 3}}) {
		t.Errorf("got %v", got)
	}
}

// optimum tries every way to serve the demand.
func optimum(in Input, demand []Demand, taken uint) (best fabric.Rate) {
	if len(demand) == 0 {
		return 0
	}
	best = optimum(in, demand[1:], taken)
	for on := range in.SetUps {
		free := func(host int) int {
			for i, port := range in.Ports {
				if port == (Port{Host: host, Switch: on}) && taken>>i&1 == 0 {
					return i
				}
			}
			return -1
		}
		a := free(demand[0].A)
		b := free(demand[0].B)
		if a >= 0 && b >= 0 {
			best = max(best, demand[0].Rate+optimum(in, demand[1:], taken|1<<a|1<<b))
		}
	}
	return best
}

func TestDecisionsAgainstBruteForce(t *testing.T) {
	const cases = 400
	for _, shape := range []struct{ hosts, ports, switches int }{{9, 1, 1}, {6, 2, 1}, {6, 2, 2}, {5, 3, 2}} {
		random := rand.New(rand.NewPCG(1, 2))
		sum := 0.0
		worst := 1.0
		for range cases {
			in := Input{Hosts: shape.hosts, SetUps: make([]time.Duration, shape.switches)}
			for host := range shape.hosts {
				for range shape.ports {
					in.Ports = append(in.Ports, Port{Host: host, Switch: random.IntN(shape.switches)})
				}
				for other := range host {
					if random.IntN(3) > 0 {
						in.Demand = append(in.Demand, Demand{A: other, B: host, Rate: fabric.Rate(1 + random.IntN(1e9))})
					}
				}
			}
			decision := scheduler.Decide(in)
			carried := fabric.Rate(1)
			for _, grant := range decision.Add {
				carried += in.Demand[grant.Demand].Rate
			}
			after(t, in, decision)
			share := float64(carried) / float64(1+optimum(in, in.Demand, 0))
			sum += share
			worst = min(worst, share)
		}
		t.Logf("%+v: %.4f of the optimum, at worst %.3f", shape, sum/cases, worst)
		if sum/cases < 0.98 || worst < 2.0/3 {
			t.Fail()
		}
	}
}

func TestManyEdgesAreSortedAsFewAre(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edges := make([]edge, 5000)
	for i := range edges {
		edges[i].weight = float32(1+random.IntN(4000)) * float32(int(1)<<random.IntN(40))
	}
	if !slices.IsSorted(new(matcher).byWeight(edges)) {
		t.Error("they are not")
	}
}

func TestAnyDecisionIsPossibleAndNoLoss(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := Input{Hosts: rapid.IntRange(2, 6).Draw(t, "hosts"), SetUps: []time.Duration{0, time.Second}}
		times := rapid.SampledFrom([]time.Duration{0, time.Second, 10 * time.Second, long})
		host := rapid.IntRange(0, in.Hosts-1)
		rate := rapid.Int64Range(0, 9)
		unpaired := [2]int{-1, -1}
		for i := range rapid.IntRange(0, 14).Draw(t, "ports") {
			port := Port{
				host.Draw(t, "host"), rapid.IntRange(0, 1).Draw(t, "switch"), rapid.IntRange(0, 5).Draw(t, "closed") == 5,
			}
			in.Ports = append(in.Ports, port)
			if unpaired[port.Switch] >= 0 && rapid.Bool().Draw(t, "standing") {
				in.Standing = append(in.Standing, Standing{
					Ports: [2]int{unpaired[port.Switch], i}, Rate: fabric.Rate(rate.Draw(t, "rate")) * fabric.Gbit,
					Age: times.Draw(t, "age"), Idle: times.Draw(t, "idle"), Ended: rapid.Bool().Draw(t, "ended"),
				})
				i = -1
			}
			unpaired[port.Switch] = i
		}
		for range rapid.IntRange(0, 10).Draw(t, "demand") {
			in.Demand = append(in.Demand, Demand{
				host.Draw(t, "a"), host.Draw(t, "b"), fabric.Rate(rate.Draw(t, "rate")) * fabric.Gbit,
				times.Draw(t, "age"), times.Draw(t, "waited"),
			})
		}
		decision := scheduler.Decide(in)
		after(t, in, decision)
		var gain float64
		for _, grant := range decision.Add {
			gain += float64(in.Demand[grant.Demand].Rate)
			if grant.Overdue {
				return
			}
		}
		for _, i := range decision.Displaced {
			if in.Standing[i].Idle == 0 && !in.Standing[i].Ended {
				gain -= margin * float64(in.Standing[i].Rate)
			}
		}
		if gain < 0 {
			t.Fatalf("%+v loses", decision)
		}
	})
}
