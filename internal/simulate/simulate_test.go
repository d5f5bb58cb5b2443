package simulate

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

var (
	network = Network{
		fabric.Gbit, 10 * fabric.Gbit, 1, 25 * time.Millisecond, schedule.DefaultPolicy, fabric.DefaultDetection,
	}
	workload = Workload{Hosts: 8, Rate: 100 * fabric.Mbit, Length: 20 * time.Second}
)

func load(t *testing.T, text string) (Trace, error) {
	path := filepath.Join(t.TempDir(), "trace.csv")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return Load(workload, path)
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-6*max(1, want) }

func TestOneFlowByHand(t *testing.T) {
	trace, _ := load(t, "start_s,src,dst,bytes\n1700000000,a,b,1e9\n")
	result, err := Run(t.Context(), trace, network)
	if err != nil {
		t.Fatal(err)
	}
	before := float64(fabric.MiB) + 0.025*125e6
	for i, want := range []Outcome{
		{Mean: 8},
		{Mean: 6.2, CircuitShare: 0.25, Reconfigurations: 1},
		{Mean: 0.8, CircuitShare: 1},
		{Mean: before/125e6 + (1e9-before)/125e7, CircuitShare: 1 - before/1e9, Reconfigurations: 1},
	} {
		got := result.Policies.List()[i]
		if !near(got.Mean, want.Mean) || !near(got.CircuitShare, want.CircuitShare) ||
			got.Reconfigurations != want.Reconfigurations {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

// naive raises all rates together, flow by flow, at each event.
func naive(trace Trace, capacity float64) (took []float64) {
	left := map[int]float64{}
	now := 0.0
	for next := 0; len(took) < len(trace.Flows); {
		for ; next < len(trace.Flows) && trace.Flows[next].Start <= now+1e-12; next++ {
			left[next] = trace.Flows[next].Bytes
		}
		rates := map[int]float64{}
		room := slices.Repeat([]float64{capacity}, 2*len(trace.Hosts))
		for len(rates) < len(left) {
			users := make([][]int, len(room))
			for id := range left {
				flow := trace.Flows[id]
				if rates[id] == 0 {
					users[2*flow.Src] = append(users[2*flow.Src], id)
					users[2*flow.Dst+1] = append(users[2*flow.Dst+1], id)
				}
			}
			tightest := 0
			fair := never
			for link := range room {
				if len(users[link]) > 0 && room[link]/float64(len(users[link])) < fair {
					tightest = link
					fair = room[link] / float64(len(users[link]))
				}
			}
			for _, id := range users[tightest] {
				rates[id] = fair
				room[2*trace.Flows[id].Src] -= fair
				room[2*trace.Flows[id].Dst+1] -= fair
			}
		}
		step := never
		if next < len(trace.Flows) {
			step = trace.Flows[next].Start - now
		}
		for id := range left {
			step = min(step, left[id]/rates[id])
		}
		now += step
		for id := range left {
			left[id] -= step * rates[id]
			if left[id] < 1e-3 {
				delete(left, id)
				took = append(took, now-trace.Flows[id].Start)
			}
		}
	}
	slices.Sort(took)
	return took
}

func TestTheModelAgainstANaiveTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trace := Trace{Hosts: make([]string, 5)}
		start := 0.0
		for range rapid.IntRange(1, 15).Draw(t, "flows") {
			src := rapid.Int32Range(0, 4).Draw(t, "src")
			trace.Flows = append(trace.Flows, Flow{
				start, src, (src + rapid.Int32Range(1, 4).Draw(t, "dst")) % 5, float64(rapid.IntRange(0, 1e9).Draw(t, "bytes")),
			})
			start += float64(rapid.IntRange(0, 2000).Draw(t, "gap")) / 1000
		}
		// A switch that never finishes leaves all flows where they are, though they are watched and promoted.
		stuck := network
		stuck.SetUp = time.Hour
		for _, p := range []policy{packetOnly{}, &lightpath{}} {
			m := newModel(trace, stuck)
			err := m.run(t.Context(), p)
			if err != nil || !slices.EqualFunc(slices.Sorted(slices.Values(m.took)), naive(trace, 125e6), near) {
				t.Fatalf("%T: got %v, want %v", p, m.took, naive(trace, 125e6))
			}
		}
		result, err := Run(t.Context(), trace, network)
		share := result.Policies.Lightpath.CircuitShare
		if err != nil || !(share >= 0 && share < 1) {
			t.Fatalf("got %+v, %v", result, err)
		}
	})
}

func TestATraceReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []Flow{{0, 0, 1, 1500000}, {1000.75, 1, 0, 2500}}
	for _, text := range []string{
		"start_s,src,dst,bytes\n0.5,a,b,1500000\n1001.25,b,a,2500",
		"\ufeffStart_S;SRC;Dst;Bytes\r\n0,5;a;B;1.500.000\r\n;;;\r\n1.001,25;b;A;2.500\r\n",
		"sep=,\nTransfers, week 3\n\nnote,bytes,dst,src,Start (s)\n\"x, y\",\"2,500\",a,b,\"1,001.25\"\n,1.5E+06, b , a,.5\n",
		"start_s\tsrc\tdst\tbytes\r0.5\ta\tb\t1 500 000\rstart_s\tsrc\tdst\tbytes\r1001.25\tb\ta\t2500.0\r# the " +
			"end\r7\tc\tc\t1\r",
	} {
		trace, err := load(t, text)
		if err == nil && trace.Hosts[0] == "b" {
			for i, flow := range trace.Flows {
				trace.Flows[i].Src = flow.Dst
				trace.Flows[i].Dst = flow.Src
			}
		}
		if err != nil || !slices.Equal(trace.Flows, want) {
			t.Errorf("%q gave %v, %v", text, trace.Flows, err)
		}
	}
}

func TestABadRowIsNamedByItsLine(t *testing.T) {
	const header = "title\nstart_s,src,dst,bytes\n\n"
	for text, want := range map[string]string{
		header + "#N/A,a,b,1": ":4: start_s", "start_s;src;dst;bytes\n0,5;a;b;1\n1.200;a;b;1": ":3: start_s",
		header + "0,a,b,1MB":         ":4: bytes",
		header + "0,a,b,1\n-1,a,b,1": ":5: start_s",
		header + "NaN,a,b,1":         ":4: start_s",
		header + "0,a,,1":            ":4: src or dst",
		header + "0,a,b":             ":4: the row ends at cell 3",
		header + "0,5,a,b,1":         ":4: the row ends at cell 5",
		header + "0,a,b,1.000":       ":4: bytes: \"1.000\" could be",
		header + "0,\"a,b,1":         ":4: ",
		header + "\"1,500\",a,b,1":   "thousands or a fraction",
		header + "0,a,b,0.5":         "whole number",
		header:                       "holds no flow",
		"start_s,src,dst\n":          ":1: the column bytes",
		"0,a,b,1\n":                  "header start_s",
		"":                           "header start_s",
		"100,0\n50,1\n":              ":2: sizes and shares",
		"100,0\n200,0.5\n":           ":2: the table ends",
		"3 1\n1 0 1 0 2 1:1.0\n":     ":2: this is not a coflow", "3 2\n1 0 1 0 1 1:1.0\n": ":1: the number of coflows",
	} {
		_, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestAnyTextIsReadOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SampledFrom([]string{
			"start_s,src,dst,bytes\n", "3 1\n1 0 1 ", "0", "1", "2", "1e3",
			"a", ",", ";", " ", ":", "\"", ".", "\n", "100,0\n", "900000,1\n",
		})
		trace := Trace{numbers: map[string]int32{}}
		err := trace.parse([]byte(strings.Join(rapid.SliceOf(parts).Draw(t, "text"), "")),
			Workload{Hosts: 2, Rate: 1, Length: time.Second})
		bad := slices.IndexFunc(trace.Flows, func(f Flow) bool { return !(f.Start >= 0 && f.Bytes >= 0) || f.Src == f.Dst })
		if err == nil && bad >= 0 {
			t.Fatalf("got %+v", trace.Flows[bad])
		}
	})
}

func TestCoflowsAreSplitOverTheirMappers(t *testing.T) {
	trace, err := load(t, "4 2\r\n1 500 2 0 1 2 1:2.0 3:8\r\n2 2000 1 2 1 0:1\r\n")
	want := []Flow{{0, 0, 1, 1 << 20}, {0, 0, 2, 4 << 20}, {0, 1, 2, 4 << 20}, {1.5, 3, 0, 1 << 20}}
	if err != nil || !slices.Equal(trace.Flows, want) || trace.Local != 1 {
		t.Errorf("got %+v, %v", trace, err)
	}
}

func TestGeneratedLoadHasItsRateAndSizes(t *testing.T) {
	trace, err := load(t, "Size;Share\r\n1000;0\r\n3000;0,5\r\n500000;100%\r\n")
	var sum, small float64
	for _, flow := range trace.Flows {
		sum += flow.Bytes
		if flow.Bytes <= 3000 {
			small++
		}
	}
	rate := 8 * sum / 20 / 8
	if err != nil || math.Abs(rate/1e8-1) > 0.05 || math.Abs(small/float64(len(trace.Flows))-0.5) > 0.02 {
		t.Errorf("%v: %.0f bits a second, and %.0f of %d flows small", err, rate, small, len(trace.Flows))
	}
}
