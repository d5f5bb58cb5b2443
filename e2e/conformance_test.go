package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller"
	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/rig"
	"lightpath/internal/testenv"
)

// trial is a driver before its switch. Its circuits count ports from 1, whatever the switch calls them.
type trial struct {
	*testbed
	*rig.Rig
	device *driver.Switch
	trace  *strings.Builder
}

func join(ports ...int) (circuits []fabric.Circuit) {
	for pair := range slices.Chunk(ports, 2) {
		circuits = append(circuits, fabric.Join(pair[0], pair[1]))
	}
	return circuits
}

func bothWays(circuits []fabric.Circuit) (fibres []driver.Fibre) {
	for _, c := range circuits {
		fibres = append(fibres, driver.Fibre{From: c.A, To: c.B}, driver.Fibre{From: c.B, To: c.A})
	}
	return fibres
}

func (s *trial) open(more string) {
	ports := map[int]string{}
	for n := 1; n <= rig.Broken; n++ {
		ports[n] = fmt.Sprintf("h%d/eth1", n)
	}
	must(s.t, s.WriteConfig(ports, more))
	config, err := controller.LoadConfig(s.Path("controller.yaml"))
	must(s.t, err)
	if s.device != nil {
		s.device.Close()
	}
	s.device = config.Switches[0].Open(func(line string) { s.trace.WriteString(line + "\n") })
}

func (s *trial) numbered(circuits []fabric.Circuit) (named []fabric.Circuit) {
	for _, c := range circuits {
		named = append(named, fabric.Join(s.Port(c.A), s.Port(c.B)))
	}
	return named
}

func (s *trial) apply(remove, add []fabric.Circuit) (results []driver.Result, err error) {
	ctx := bounded(s.t)
	err = s.Do(lab.Controller, func() (err error) {
		results, _, err = s.device.Apply(ctx, driver.Batch{Remove: s.numbered(remove), Add: s.numbered(add)})
		return err
	})
	return results, err
}

// change wants all to be done but for the refused, which must come with a reason.
func (s *trial) change(remove, add []fabric.Circuit, refused ...fabric.Circuit) {
	s.t.Helper()
	results, err := s.apply(remove, add)
	must(s.t, err)
	if len(results) != len(remove)+len(add) {
		s.t.Fatalf("got the results %v", results)
	}
	for _, result := range results {
		bad := slices.Contains(s.numbered(refused), result.Circuit)
		if (bad && (result.Outcome != driver.Refused || result.Detail == "")) || (!bad && result.Outcome != driver.Done) {
			s.t.Errorf("got the result %+v", result)
		}
	}
}

func (s *trial) list() (connections []driver.Connection, err error) {
	ctx := bounded(s.t)
	err = s.Do(lab.Controller, func() (err error) {
		connections, err = s.device.List(ctx)
		return err
	})
	return connections, err
}

// wantTable checks the switch itself, and that the driver lists the same.
func (s *trial) wantTable(circuits []fabric.Circuit, halves ...driver.Fibre) {
	s.t.Helper()
	sorted := func(fibres []driver.Fibre) []driver.Fibre {
		return slices.SortedFunc(slices.Values(fibres), func(x, y driver.Fibre) int {
			return cmp.Or(x.From-y.From, x.To-y.To)
		})
	}
	got, err := s.Table()
	must(s.t, err)
	if !slices.Equal(sorted(got), sorted(append(bothWays(circuits), halves...))) {
		s.t.Fatalf("the switch has %v, want %v and the halves %v", sorted(got), circuits, halves)
	}
	listed, err := s.list()
	must(s.t, err)
	unexpected := func(c driver.Connection) bool {
		want := circuits
		if c.Half {
			want = driver.Circuits(halves)
		}
		return !slices.Contains(s.numbered(want), c.Circuit)
	}
	if len(listed) != len(circuits)+len(halves) || slices.ContainsFunc(listed, unexpected) {
		s.t.Fatalf("the driver lists %v, want %v and the halves %v", listed, circuits, halves)
	}
}

func (s *trial) addListRemove() {
	s.wantTable(nil)
	s.change(nil, join(1, 2, 6, 3))
	s.wantTable(join(1, 2, 3, 6))
	s.change(join(1, 2), join(2, 4))
	s.wantTable(join(2, 4, 3, 6))
	s.change(join(2, 4, 3, 6, 7, 8), nil)
	s.wantTable(nil)
}

func (s *trial) busyPort() {
	s.change(nil, join(1, 2, 2, 3), join(2, 3)...)
	s.change(nil, join(1, 3, 1, 2, 4, 5), join(1, 3, 1, 2)...)
	s.wantTable(join(1, 2, 4, 5))
}

func (s *trial) foreignCircuit() {
	theirs, halves := join(3, 4), []driver.Fibre(nil)
	must(s.t, s.Meddle(driver.Fibre{From: 3, To: 4}))
	refused := join(1, 3, 2, 4)
	if s.OneWay {
		halves, refused = []driver.Fibre{{From: 6, To: 5}}, append(refused, join(1, 5, 2, 6)...)
		must(s.t, cmp.Or(s.Meddle(driver.Fibre{From: 4, To: 3}), s.Meddle(halves[0])))
	}
	s.change(join(3, 7, 5, 8), append(join(7, 8), refused...), refused...)
	s.wantTable(append(join(7, 8), theirs...), halves...)
	s.change(join(7, 8), nil)
	s.wantTable(theirs, halves...)
}

func (s *trial) partialBatch() {
	s.change(nil, join(1, 2, 3, rig.Broken, 4, 5), join(3, rig.Broken)...)
	s.wantTable(join(1, 2, 4, 5))
}

func (s *trial) largeBatch() {
	if !s.Batches {
		s.t.Skip("the protocol has no batches")
	}
	var odd, even []fabric.Circuit
	for n := 1; n < rig.Ports; n += 2 {
		odd = append(odd, fabric.Join(n, n+1))
		even = append(even, fabric.Join(n+1, (n+1)%rig.Ports+1))
	}
	s.change(nil, odd)
	orders, _ := s.Counts()
	if orders != 1 || len(odd) != 160 {
		s.t.Errorf("%d circuits took %d orders", len(odd), orders)
	}
	s.change(odd, even)
	s.wantTable(even)
}

func (s *trial) unfitPort() {
	if s.SetState == nil {
		s.t.Skip("the driver reads no states")
	}
	wantUnfit := func(want map[int]string) {
		s.t.Helper()
		got := s.device.Unfit()
		if !maps.Equal(got, want) || (got == nil) != (want == nil) {
			s.t.Errorf("the unfit ports are %#v, want %v", got, want)
		}
	}
	setStates := func(first, second string) {
		must(s.t, s.SetState(2, rig.Egress, first))
		must(s.t, s.SetState(3, rig.Ingress, first))
		must(s.t, s.SetState(6, rig.Egress, second))
		must(s.t, s.SetState(rig.Broken+1, rig.Ingress, second)) // It is not in the config.
	}
	s.change(nil, join(1, 2))
	wantUnfit(nil)
	setStates("disabled", "failed")
	results, err := s.apply(nil, join(3, 4, 5, 6, 7, 8))
	if !slices.Equal(results, []driver.Result{
		{Circuit: fabric.Join(3, 4), Outcome: driver.Refused, Detail: "port 3 is disabled"},
		{Circuit: fabric.Join(5, 6), Outcome: driver.Refused, Detail: "port 6 has failed"},
		{Circuit: fabric.Join(7, 8)},
	}) {
		s.t.Errorf("got %+v, %v", results, err)
	}
	wantUnfit(map[int]string{2: "disabled", 3: "disabled", 6: "failed"})
	s.wantTable(join(1, 2, 7, 8))
	s.check().wantSuccess(s.t, "get no circuits", "h6/eth1", "failed")
	s.check("--json").wantSuccess(s.t, `"unfit_ports"`, `"port": 3`, `"end": "h3/eth1"`, `"state": "disabled"`)
	s.change(join(1, 2), nil)

	setStates("enabled", "enabled")
	s.wantTable(join(7, 8))
	wantUnfit(nil)
	s.change(nil, join(3, 6))
}

// longTable needs several blocks of TL1.
func (s *trial) longTable() {
	if s.Batches || !s.OneWay {
		s.t.Skip("160 circuits cover it, or the switch is too small")
	}
	var circuits []fabric.Circuit
	for n := 1; n < 50; n += 2 {
		circuits = append(circuits, fabric.Join(n, n+1))
	}
	s.change(nil, circuits)
	s.wantTable(circuits)
	s.change(circuits, nil)
	s.wantTable(nil)
}

func under(fault rig.Fault) func(*trial) {
	return func(s *trial) {
		s.wantTable(nil)
		s.Set(fault)
		s.addListRemove()
	}
}

// losingAReply leaves the driver not knowing that its order was carried out.
func losingAReply(fault rig.Fault) func(*trial) {
	return func(s *trial) {
		s.open("timeout: 1s")
		s.Set(fault)
		s.await(func() error {
			_, err := s.apply(nil, join(1, 2))
			if err == nil {
				s.t.Fatal("a lost reply gave no error")
			}
			orders, _ := s.Counts()
			return errorIf(orders == 0, "no order has gone out: %w", err)
		})
		s.await(func() error {
			got, err := s.Table()
			return errorIf(len(got) != 2, "the switch has %v: %w", got, err)
		})
		s.Set(rig.None)
		s.await(func() error {
			_, err := s.apply(nil, join(1, 2))
			return err
		})
		orders, _ := s.Counts()
		if orders != 0 {
			s.t.Error("the order was repeated")
		}
		s.open("timeout: 1m")
		s.change(join(1, 2), join(1, 3))
		s.wantTable(join(1, 3))
	}
}

func (s *trial) wrongPassword() {
	if !strings.Contains(s.Config, "password_file") {
		s.t.Skip("there is no password")
	}
	right, err := os.ReadFile(s.Path("switch.password"))
	must(s.t, err)
	s.write("switch.password", "open-sesame")
	s.open("timeout: 1m")
	s.write("switch.password", string(right))
	_, err = s.list()
	if err == nil || !strings.Contains(err.Error(), "refused the login") ||
		strings.Contains(s.trace.String(), "open-sesame") {
		s.t.Errorf("got %v", err)
	}
}

func TestEveryDriverConforms(t *testing.T) {
	t.Parallel()
	for _, kind := range rig.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			b := up(t, rig.Options)
			testenv.NeedPrograms(t, "ovs-vswitchd", "netconfd", "bash")
			r := b.rig()
			must(t, r.Build(kind))
			password, err := os.ReadFile(b.Path("switch.password"))
			must(t, err)
			for _, c := range []struct {
				name string
				run  func(*trial)
			}{
				{"add, list, remove", (*trial).addListRemove},
				{"busy port", (*trial).busyPort},
				{"foreign circuit", (*trial).foreignCircuit},
				{"partial batch", (*trial).partialBatch}, {"160 circuits", (*trial).largeBatch},
				{"long table", (*trial).longTable}, {"unfit port", (*trial).unfitPort},
				{"unsolicited message", under(rig.Chatter)}, {"split reply", under(rig.Split)},
				{"dropped connection", losingAReply(rig.Drop)},
				{"hang", losingAReply(rig.Hang)},
				{"wrong password", (*trial).wrongPassword},
			} {
				t.Run(c.name, func(t *testing.T) {
					s := &trial{testbed: &testbed{b.Lab, t}, Rig: r, trace: &strings.Builder{}}
					r.Set(rig.None)
					must(t, r.Clear())
					s.open("timeout: 1m")
					defer func() {
						s.device.Close()
						trace := s.trace.String()
						if t.Failed() || strings.Contains(trace, strings.TrimSpace(string(password))) {
							t.Errorf("the trace, which must not have the password, ends with:\n%s", trace[max(0, len(trace)-3000):])
						}
					}()
					c.run(s)
				})
			}
		})
	}
}

func (b *testbed) rig() *rig.Rig {
	r := rig.New(b.Lab)
	b.t.Cleanup(r.Close)
	return r
}
