package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/lab/rig"
	"lightpath/internal/testenv"
)

var threeHosts = map[int]string{1: "a/eth1", 2: "b/eth1", 3: "c/eth1"}

// movesAndEnds starts the controller, and wants a transfer from a to c to take the switch and to leave it empty.
func (b *testbed) movesAndEnds(table func() ([]driver.Fibre, error)) {
	b.t.Helper()
	b.start(lab.Controller)
	finish := b.send("a", "c")
	b.awaitMoved("a")
	got := b.traffic("c", "eth1").ReceivedBytes
	if got < 1<<20 {
		b.t.Errorf("only %d bytes arrived on c's port", got)
	}
	finish()
	b.await(func() error {
		got, err := table()
		return errorIf(len(got) > 0 || err != nil, "the switch has %v: %w", got, err)
	})
}

func TestPacketsProveThePortNumbering(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		build  func(*rig.Rig, *rig.Optics) error
		egress map[int]int
		config string
	}{
		"polatis":          {(*rig.Rig).Polatis, nil, ""},
		"polatis recabled": {(*rig.Rig).Polatis, map[int]int{3: 0, 9: 3}, "fibres: {3: {ingress: 3, egress: 393}}"},
		"calient":          {(*rig.Rig).Calient, nil, ""},
		"calient recabled": {(*rig.Rig).Calient, map[int]int{3: 0, 9: 3}, "fibres: {1.1.3: {ingress: 1.1.3, egress: 1.2.1}}"},
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, idle(lab.Controller))
			r := b.rig()
			must(t, c.build(r, r.Fronting(c.egress)))
			must(t, r.WriteConfig(threeHosts, c.config))
			b.movesAndEnds(r.Table)
		})
	}
}

func TestStatusShowsTheLightOfACircuitThatStaysDown(t *testing.T) {
	t.Parallel()
	for _, kind := range rig.Kinds {
		if !slices.Contains([]string{"polatis-scpi", "polatis-netconf", "calient"}, kind.Name) {
			continue
		}
		t.Run(kind.Name, func(t *testing.T) {
			b := up(t, idle(lab.Controller, lab.Switch))
			testenv.NeedPrograms(t, "netconfd")
			r := b.rig()
			must(t, r.Build(kind))
			must(t, r.WriteConfig(threeHosts, "link_up_timeout: 3s, poll_interval: 200ms"))
			b.start(lab.Controller)
			b.send("a", "b")
			b.awaitWarning(lab.Controller, health.CircuitUnproven)
			b.await(func() error {
				status := b.try(lab.Controller, "lightpath", "status")
				want := []string{"LIGHT ON", "from a/eth1 to b/eth1 the switch measures", "-47.9 dBm out"}
				return errorIf(!containsAll(status.stdout, want), "%v", status)
			})
		})
	}
}

func TestOpenVSwitchCarriesAMovedFlow(t *testing.T) {
	b := upAlone(t, idle(lab.Controller, lab.Switch))
	testenv.NeedPrograms(t, "ovs-vswitchd", "ethtool")
	// What is in flight must fit the switch's socket.
	// Else it drops probes whenever it waits for a core, and the agents leave it.
	b.sh("a", "sysctl -w net.ipv4.tcp_wmem='4096 16384 65536'")
	for _, host := range b.HostNames() {
		b.sh(host, "ethtool -K eth1 tx off") // Its user-space datapath finishes no checksums for a veth.
	}
	ovs, err := rig.StartOpenVSwitch(bounded(t), b.Lab, "netdev", []string{"a-eth1", "b-eth1", "c-eth1"})
	must(t, err)
	r := b.rig()
	r.Config = "driver: openflow"
	must(t, r.WriteConfig(threeHosts, "socket: "+ovs.Socket()))
	b.movesAndEnds(func() ([]driver.Fibre, error) { return ovs.Fibres(bounded(t)) })

	_, err = ovs.Run(bounded(t),
		"ovs-vsctl set bridge ocs other-config:datapath-id=00000000000000a1 -- set-controller ocs tcp:%v:6653"+
			" -- set controller ocs max_backoff=1000 connection_mode=out-of-band", b.Addr(lab.Controller))
	must(t, err)
	must(t, r.WriteConfig(threeHosts, "listen: ':6653', datapath_id: a1, timeout: 1m"))
	b.check().wantSuccess(t, "Open vSwitch", "00000000000000a1", "Ready")

	must(t, r.WriteConfig(threeHosts, "socket: "+ovs.Socket()))
	for _, change := range []string{
		"add-group ocs group_id=1,type=all,bucket=output:1", "add-flow ocs in_port=3,actions=group:1",
	} {
		_, err = ovs.Run(bounded(t), "ovs-ofctl -O OpenFlow13 %s", change)
		must(t, err)
	}
	b.check().wantSuccess(t, "a/eth1", "c/eth1", "someone else's")
	_, err = ovs.Run(bounded(t), "ovs-ofctl -O OpenFlow13 add-flow ocs priority=0,actions=normal")
	result := b.check()
	if err != nil || result.status != 1 || !strings.Contains(result.stderr, "fail_mode=secure") {
		t.Errorf("a learning switch gave %v, %v", result, err)
	}
}

// newTrial builds a switch of the named kind. The caller opens the driver.
func newTrial(t *testing.T, name string) *trial {
	b := up(t, rig.Options)
	testenv.NeedPrograms(t, "ovs-vswitchd", "netconfd")
	s := &trial{testbed: b, Rig: b.rig(), trace: &strings.Builder{}}
	must(t, s.Build(rig.Kinds[slices.IndexFunc(rig.Kinds, func(k rig.Kind) bool { return k.Name == name })]))
	t.Cleanup(func() {
		if s.device != nil {
			s.device.Close()
		}
	})
	return s
}

func (s *trial) ovs(format string, args ...any) string {
	s.t.Helper()
	output, err := s.OpenVSwitch.Run(bounded(s.t), format, args...)
	must(s.t, err)
	return output
}

// program replaces all flows and groups.
func (s *trial) program(entries ...string) {
	s.t.Helper()
	s.ovs("ovs-ofctl -O OpenFlow13 del-groups ocs")
	must(s.t, s.Clear())
	for _, entry := range entries {
		if strings.HasPrefix(entry, "group_id") {
			s.ovs("ovs-ofctl -O OpenFlow13 add-group ocs %s", entry)
		} else {
			s.ovs("ovs-ofctl -O OpenFlow13 add-flow ocs %s", entry)
		}
	}
}

// delivers sends a frame into one port, and says whether the other sent it out.
func (s *trial) delivers(from, to int) bool {
	s.t.Helper()
	sent := func() string { return s.ovs("ovs-ofctl -O OpenFlow13 dump-ports ocs %d", to) }
	counter := regexp.MustCompile(`tx pkts=\d+`)
	before := counter.FindString(sent())
	s.ovs("ovs-ofctl -O OpenFlow13 packet-out ocs %d table ffffffffffff02000000000188b5%s", from, strings.Repeat("00", 46))
	return counter.FindString(sent()) != before
}

const ourFlow = "cookie=0x4c49474854504154,priority=100,"

func (s *trial) ourFlows(table int) int {
	return strings.Count(s.ovs("ovs-ofctl -O OpenFlow13 dump-flows ocs table=%d", table), "0x4c49474854504154")
}

func TestOpenFlowPipelines(t *testing.T) {
	bridge := newTrial(t, "openflow")
	run := func(name string, test func(*trial)) {
		t.Run(name, func(t *testing.T) {
			s := &trial{testbed: &testbed{bridge.Lab, t}, Rig: bridge.Rig, trace: &strings.Builder{}}
			s.open("")
			defer func() { s.device.Close() }()
			test(s)
		})
	}
	const lldp = "priority=9,dl_type=0x88cc,actions=controller"
	for name, c := range map[string]struct {
		flows  []string
		config string
		// full says that table 0 takes no more flows.
		full  bool
		table int
	}{
		"only a goto":          {flows: []string{"priority=0,actions=goto_table:100"}, table: 100},
		"a goto above ours":    {flows: []string{lldp, "actions=goto_table:3"}, table: 3},
		"two steps":            {flows: []string{"actions=resubmit(,9)", "table=9,actions=resubmit(,4)"}, table: 4},
		"a goto below ours":    {flows: []string{lldp, "priority=0,actions=goto_table:3"}, table: 0},
		"a goto to a dead end": {flows: []string{"priority=0,actions=goto_table:3", "table=3,actions=drop"}, table: 0},
		"a fixed first table":  {flows: []string{lldp, "priority=0,actions=goto_table:3"}, full: true, table: 3},
		"table 0 by its key":   {flows: []string{"priority=0,actions=goto_table:3"}, config: "table: 0", table: 0},
		"a goto for each port": {
			flows:  []string{"in_port=1,actions=goto_table:7", "in_port=2,actions=goto_table:5", "table=5,actions=goto_table:7"},
			config: "table: 7", table: 7,
		},
	} {
		run(name, func(s *trial) {
			s.program(c.flows...)
			if c.full {
				s.ovs("ovs-vsctl --id=@t create Flow_Table flow_limit=2 overflow_policy=refuse -- set bridge ocs flow_tables:0=@t")
				defer s.ovs("ovs-vsctl clear bridge ocs flow_tables")
			}
			s.open(c.config)
			s.change(nil, join(1, 2))
			if s.ourFlows(c.table) != 2 || !s.delivers(1, 2) || !s.delivers(2, 1) {
				s.t.Errorf("the bridge has %s", s.ovs("ovs-ofctl -O OpenFlow13 dump-flows ocs"))
			}
			s.open(c.config)
			s.change(join(1, 2), nil)
			left := s.ovs("ovs-ofctl -O OpenFlow13 dump-flows ocs")
			if strings.Count(left, "cookie=") != len(c.flows) || s.delivers(1, 2) {
				s.t.Errorf("the bridge has %s", left)
			}
		})
	}
	for priority, half := range map[int]bool{0: false, 200: true} {
		run(fmt.Sprint("a circuit left in table 0, and a goto of priority ", priority), func(s *trial) {
			s.program(ourFlow+"in_port=1,actions=2", ourFlow+"in_port=2,actions=1",
				fmt.Sprintf("priority=%d,actions=goto_table:3", priority))
			listed, err := s.list()
			if len(listed) != 1 || listed[0].Foreign || listed[0].Half != half || s.delivers(1, 2) == half {
				s.t.Errorf("got %v, %v", listed, err)
			}
			s.change(join(1, 2), join(1, 3))
			if s.ourFlows(0) != 0 || !s.delivers(1, 3) {
				s.t.Errorf("the bridge has %s", s.ovs("ovs-ofctl -O OpenFlow13 dump-flows ocs"))
			}
		})
	}
	for _, flow := range []string{
		"in_port=2,actions=drop", "in_port=2,actions=goto_table:9", "actions=output:2", "actions=write_actions(output:2)",
		"actions=clone(output:2)", "actions=output(port=2,max_len=64)", "actions=resubmit(2,0)",
		"actions=bundle(eth_src,0,hrw,ofport,members:9,2)",
	} {
		run("port 2 is taken by "+flow, func(s *trial) {
			s.program("table=8," + flow)
			s.change(nil, join(1, 2, 3, 4), join(1, 2)...)
		})
	}
	for name, c := range map[string]struct {
		flows        []string
		config, want string
	}{
		"a later table floods": {[]string{"table=8,actions=flood"}, "", "table 8"},
		"a clone floods":       {[]string{"table=8,actions=clone(normal)"}, "", "any port"},
		"a register is output": {[]string{"table=8,actions=output:NXM_NX_REG0[]"}, "", "any port"},
		"a group floods": {
			[]string{"group_id=2,type=all,bucket=flood", "group_id=1,type=all,bucket=group:2", "priority=0,actions=group:1"},
			"",
			"any port",
		},
		"all is dropped later": {[]string{"actions=goto_table:3", "table=3,actions=drop"}, "", "table 3"},
		"a loop":               {[]string{"actions=goto_table:3", "table=3,actions=resubmit(,0)"}, "", "table 3"},
		"two ways on":          {[]string{"actions=resubmit(,3),resubmit(,4)"}, "", "`table`"},
		"the key's is unused":  {[]string{"actions=goto_table:3"}, "table: 4", "no flow leads to table 4"},
		"the key's is covered": {[]string{"actions=goto_table:3"}, "table: 0", "table 0"},
	} {
		run(name, func(s *trial) {
			s.program(c.flows...)
			s.open(c.config)
			_, err := s.list()
			if err == nil || !strings.Contains(err.Error(), c.want) {
				s.t.Errorf("got %v, want an error with %s", err, c.want)
			}
		})
	}
	for _, table := range []string{"-1", "255"} {
		must(t, bridge.WriteConfig(threeHosts, "table: "+table))
		bridge.check().wantRefusal(t, 1, "0 to 254")
	}
}

func TestAPolatisThatGivesNoStatesWorks(t *testing.T) {
	b := up(t, rig.Options)
	s := &trial{testbed: b, Rig: b.rig(), trace: &strings.Builder{}}
	optics := rig.NewOptics()
	optics.NoStates = true
	must(t, s.Polatis(optics))
	s.open("timeout: 1m")
	defer s.device.Close()
	s.addListRemove()
	b.check("--json").wantSuccess(t, `"unfit_ports": []`)
}

func TestTheExampleProgramCarriesAMovedFlow(t *testing.T) {
	b := up(t, idle(lab.Controller, lab.Switch))
	testenv.NeedPrograms(t, "jq", "nsenter")
	script, err := filepath.Abs("../docs/examples/bridges.sh")
	must(t, err)
	r := b.rig()
	r.Config = fmt.Sprintf("driver: exec, command: [nsenter, --net=/run/netns/%s, %q, a-eth1, b-eth1, c-eth1]",
		b.Namespace(lab.Switch), script)
	must(t, r.WriteConfig(threeHosts, "poll_interval: 1s"))
	b.movesAndEnds(func() ([]driver.Fibre, error) {
		return make([]driver.Fibre, strings.Count(b.sh(lab.Switch, "ip link show type bridge"), "lp1-3")), nil
	})
	b.sh(lab.Switch, "ip link add theirs type bridge; ip link set b-eth1 master theirs")
	b.check().wantSuccess(t, "b/eth1")
}

func (b *testbed) check(args ...string) outcome {
	return b.try(lab.Controller,
		append([]string{"lightpath", "controller", "check", "--config", b.Path("controller.yaml")}, args...)...)
}

func TestCheckListsAndChangesNothing(t *testing.T) {
	b := up(t, idle("a", "b", "c", lab.Controller))
	must(t, b.ByHand(bounded(t), driver.Batch{Add: join(1, 3)}))
	password := strings.TrimSpace(b.sh("a", "cat %s", b.Path("switch.password")))
	result := b.check("--trace")
	result.wantSuccess(t, "Lightpath software switch", "a/eth1", "c/eth1", "Ready")
	if !strings.Contains(result.stderr, "> show connections") || strings.Contains(result.stderr, password) {
		t.Errorf("the trace is %s", result.stderr)
	}
	b.awaitCircuits(fabric.Join(1, 3))
	_, err := os.Stat(b.Path(lab.Controller))
	if err == nil {
		t.Error("the state directory was made")
	}
	must(t, b.StopDaemon(lab.Switch))
	result = b.check("--json")
	if result.status != 1 || !containsAll(result.stdout, []string{`"reachable": false`, "refused"}) {
		t.Errorf("got %v", result)
	}
}

func TestAnotherHostKeyGetsNoPassword(t *testing.T) {
	b := up(t, rig.Options)
	testenv.NeedPrograms(t, "netconfd")
	r := b.rig()
	must(t, r.Build(rig.Kinds[slices.IndexFunc(rig.Kinds, func(k rig.Kind) bool { return k.Name == "polatis-netconf" })]))
	must(t, r.WriteConfig(map[int]string{1: "a/eth1", 400: "b/eth1"}, ""))
	result := b.check()
	if result.status != 1 || !strings.Contains(result.stderr, "lacks the ports [400]") {
		t.Errorf("got %v", result)
	}
	right := regexp.MustCompile(`SHA256:[^']+`).FindString(r.Config)
	r.Config = strings.Replace(r.Config, right, "SHA256:"+strings.Repeat("A", 43), 1)
	must(t, r.WriteConfig(threeHosts, ""))
	result = b.check()
	if result.status != 1 || !containsAll(result.stderr, []string{right, "not `host_key`"}) {
		t.Errorf("got %v", result)
	}
}

func TestInitWritesAConfigThatWorks(t *testing.T) {
	b := up(t, idle(lab.Controller))
	must(t, os.Remove(b.Path("controller.yaml")))
	b.try(lab.Controller, "lightpath", "controller", "init",
		"--config", b.Path("controller.yaml"), "--driver", "accelerator",
		"--address", b.Addr(lab.Switch).String(), "--password-file", b.Path("switch.password"),
		"--port", "1=a/eth1", "--port", "2=b/eth1").wantSuccess(t, "Wrote")
	b.check().wantSuccess(t, "Ready")
	b.background(lab.Controller, "lightpath", "controller", "--config", b.Path("controller.yaml"))
	b.send("a", "b")
	b.awaitMoved("a")
}

func TestInitRefusesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for flags, want := range map[string]struct {
		status int
		text   string
	}{
		"--driver polatis --port 1=a/eth1,2=b/eth1":             {2, "--address is missing"},
		"--driver polatis --address x --port 1=a/eth1,1=b/eth1": {2, "port 1 is given twice"},
		"--driver glimmer": {2, "choose from accelerator"},
		"--driver polatis --address x --port 1=a/eth1,2=a/eth1":             {1, "a/eth1 is on two switch ports"},
		"--driver polatis --address x --user me --port 1=a/eth1,2=b/eth1":   {1, "takes no `user`"},
		"--driver exec --port 1=a/eth1,2=b/eth1 -- no-such-robot --fast":    {1, "no shell is used"},
		"--driver polatis --address x --name a:#b --port 1=a/eth1,2=b/eth1": {1, "not a valid name"},
	} {
		lightpath(t, append([]string{"controller", "init", "--config", filepath.Join(dir, "c.yaml")},
			strings.Fields(flags)...)...).wantRefusal(t, want.status, want.text)
		left, _ := os.ReadDir(dir)
		if len(left) > 0 {
			t.Fatalf("%s left %v", flags, left)
		}
	}
}

func TestInitAsksOnATerminal(t *testing.T) {
	t.Parallel()
	far, path, err := rig.Terminal(bounded(t))
	must(t, err)
	terminal, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer terminal.Close()
	cmd := exec.CommandContext(bounded(t), program, "controller", "init")
	cmd.Dir, cmd.Stdin, cmd.Stderr = t.TempDir(), terminal, terminal
	must(t, cmd.Start())
	screen, shown := bufio.NewReader(far), ""
	for _, answer := range []string{"calient", "192.0.2.9", "admin", "hunter2", "1.1.1=a/eth1, 1.1.2=b/eth1"} {
		text, err := screen.ReadString('>')
		must(t, err)
		_, err = io.WriteString(far, answer+"\r")
		must(t, err)
		shown += text
	}
	must(t, cmd.Wait())
	files := runOutside(t, "sh", "-c",
		"cd $0 && cat controller.yaml switch.password && stat -c %a fabric.key switch.password", cmd.Dir)
	files.wantSuccess(t, "1.1.2: b/eth1", "password_file: switch.password", "hunter2\n600\n600")
	if strings.Contains(shown, "hunter2") {
		t.Errorf("the password was shown: %q", shown)
	}
}
