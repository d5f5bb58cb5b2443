package e2e

import (
	"bufio"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/rig"
	"lightpath/internal/testenv"
)

// operator types at the software switch's console.
type operator struct {
	t      *testing.T
	line   io.Writer
	screen *bufio.Reader
}

func (b *testbed) logIn(line io.ReadWriter) operator {
	b.t.Helper()
	password, err := os.ReadFile(b.Path("switch.password"))
	must(b.t, err)
	o := operator{b.t, line, bufio.NewReader(line)}
	o.wants("admin\r"+strings.TrimSpace(string(password)), "OK")
	return o
}

func (b *testbed) logInAt(node, address string) operator {
	b.t.Helper()
	conn, err := b.Dial(bounded(b.t), node, "tcp", address+":7423")
	must(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	must(b.t, conn.SetDeadline(time.Now().Add(2*waitTimeout)))
	return b.logIn(conn)
}

var lastLinePattern = regexp.MustCompile(`(OK|ERROR.*)\r\n$`)

func (o operator) types(command string) (reply string) {
	o.t.Helper()
	_, err := io.WriteString(o.line, command+"\r")
	for must(o.t, err); !lastLinePattern.MatchString(reply); {
		line, err := o.screen.ReadString('\n')
		must(o.t, err)
		reply += line
	}
	return reply
}

func (o operator) wants(command string, parts ...string) {
	o.t.Helper()
	reply := o.types(command)
	if !containsAll(reply, parts) {
		o.t.Fatalf("%q gave %q, want %q in it", command, reply, parts)
	}
}

func (b *testbed) awaitOutput(node, command, want string) {
	b.t.Helper()
	b.await(func() error {
		got := b.sh(node, "%s", command)
		return errorIf(!regexp.MustCompile(want).MatchString(got), "%s gave %q, want %s", command, got, want)
	})
}

func TestConnectionsSurviveARestartAndACycleCarriesProbes(t *testing.T) {
	b := up(t, idle(lab.Controller, lab.Switch))
	args := []string{"--state-dir", b.Path("kept"), "--connect", "1-3", "--cycle-time", "1500ms"}
	b.start(lab.Switch, args...)
	b.awaitCircuits(fabric.Join(1, 3))
	o := b.logInAt("a", "198.18.0.253")
	o.wants("clear connections", "OK")
	o.wants("connection 2 3", "OK")
	o.wants("connection cycle", "OK")
	b.Daemon(lab.Switch).Signal(9)
	_ = b.StopDaemon(lab.Switch)
	b.start(lab.Switch, args...)
	for _, peer := range []string{"b", "c"} {
		b.awaitOutput("a", "lightpath status", "eth1 > "+peer+"/eth1 +up")
	}
	o = b.logInAt("a", "198.18.0.253")
	o.wants("no connection cycle", "OK")
	b.restart(lab.Switch, args...)
	b.awaitCircuits(fabric.Join(2, 3))
	b.logInAt("a", "198.18.0.253").wants("default connection", "OK")
	b.awaitCircuits(fabric.Join(1, 3))

	must(t, b.StopDaemon(lab.Switch))
	for text, want := range map[string]string{
		`{"version":2}`: "later release", "{": "not the state", `{"version":1,"connections":[[1,9]]}`: "no port 9",
	} {
		b.write("kept/softswitch.json", text)
		b.try(lab.Switch, append(b.DaemonArgs(lab.Switch), args...)...).wantRefusal(t, 1, want)
	}
}

// managed gives the switch a second interface, mgmt, on a cable to a/lan, which has 198.19.0.1/22.
func (b *testbed) managed(args ...string) []string {
	b.sh(lab.Switch, "ip link add mgmt type veth peer name lan netns %s", b.Namespace("a"))
	b.sh("a", "ip address add 198.19.0.1/22 dev lan; ip link set lan up")
	args = append(args, "--mgmt", "mgmt", "--listen", ":7423", "--state-dir", b.Path("kept"))
	b.start(lab.Switch, args...)
	return args
}

const showManagement = "ip -4 -oneline address show mgmt; ip route show default"

func TestIPCommandsOnASerialLine(t *testing.T) {
	b := up(t, idle("a", "b", "c", lab.Controller, lab.Switch))
	far, path, err := rig.Terminal(bounded(t))
	must(t, err)
	args := b.managed("--serial", path)
	o := b.logIn(far)
	o.wants("ip address 198.19.1.0", "ERROR", "first or last")
	o.wants("ip address 198.19.2.7", "OK")
	o.wants("ip default-gateway 198.19.0.1", "ERROR", "netmask first")
	o.wants("ip netmask 255.255.252.0", "OK")
	o.wants("ip default-gateway 198.19.0.1", "OK")
	o.wants("show ip interface", "198.19.2.7", "255.255.252.0", "198.19.0.1")
	const fixed = `^[^\n]*inet 198.19.2.7/22 [^\n]*\ndefault via 198.19.0.1 dev mgmt`
	b.awaitOutput(lab.Switch, showManagement, fixed)

	must(t, b.StopDaemon(lab.Switch))
	b.sh(lab.Switch, "ip address flush mgmt; ip link set mgmt down")
	b.start(lab.Switch, args...)
	b.awaitOutput(lab.Switch, showManagement, fixed)

	b.logInAt("a", "198.19.2.7").wants("ip address 198.19.3.9", "this connection ends", "OK")
	b.awaitOutput(lab.Switch, showManagement, `^[^\n]*inet 198.19.3.9/22 [^\n]*\ndefault via 198.19.0.1`)
	b.logInAt("a", "198.19.3.9").wants("show ip netmask", "255.255.252.0")
	o = b.logIn(far)
	o.wants("default ip netmask", "gateway 198.19.0.1 is not on the new network", "OK")
	b.awaitOutput(lab.Switch, showManagement, `^[^\n]*inet 198.19.3.9/24 [^\n]*\n$`)
	o.wants("no ip address", "OK")
	b.awaitOutput(lab.Switch, showManagement, `^$`)
}

func TestFromDHCPToAFixedAddress(t *testing.T) {
	b := up(t, idle("a", "b", "c", lab.Controller, lab.Switch))
	testenv.NeedPrograms(t, "dnsmasq")
	args := b.managed()
	b.background("a", "dnsmasq", "--no-daemon", "--conf-file=/dev/null",
		"--port=0", "--interface=lan", "--bind-interfaces", "--no-ping",
		"--dhcp-range=198.19.1.50,198.19.1.50,255.255.252.0,2m",
		"--dhcp-option=option:T1,3", "--dhcp-leasefile="+b.Path("leases"))
	b.logInAt("a", "198.18.0.253").wants("ip address dhcp", "OK")
	const leased = `^[^\n]*inet 198.19.1.50/22 [^\n]*dynamic[^\n]*\ndefault via 198.19.0.1 dev mgmt`
	b.awaitOutput(lab.Switch, showManagement, leased)
	first := b.sh("a", "cat %s", b.Path("leases"))
	b.await(func() error {
		return errorIf(b.sh("a", "cat %s", b.Path("leases")) == first, "the lease is not renewed")
	})

	must(t, b.StopDaemon(lab.Switch))
	b.sh(lab.Switch, "ip address flush mgmt")
	b.start(lab.Switch, args...)
	b.awaitOutput(lab.Switch, showManagement, leased)

	o := b.logInAt("a", "198.19.1.50")
	o.wants("ip netmask 255.0.0.0", "ERROR", "DHCP")
	o.wants("no ip address dhcp", "OK")
	b.awaitOutput(lab.Switch, showManagement, `inet 198.19.1.50/22 [^\n]*valid_lft forever`)
	o.wants("ip address dhcp", "this connection ends", "OK")
	b.awaitOutput(lab.Switch, showManagement, leased)
	b.logInAt("a", "198.19.1.50").wants("ip address 198.19.2.7", "OK")
	b.awaitOutput(lab.Switch, showManagement,
		`^[^\n]*inet 198.19.2.7/22 [^\n]*valid_lft forever[^\n]*\ndefault via 198.19.0.1`)
	b.logInAt("a", "198.19.2.7").wants("show ip address", "198.19.2.7\r\n")
}

func TestANewNetmaskKeepsWhatOthersSet(t *testing.T) {
	b := up(t, idle("a", "b", "c", lab.Controller, lab.Switch))
	b.sh(lab.Switch, "ip address add 198.18.0.9/24 dev eth0; ip route add 198.19.0.0/16 via 198.18.0.2; "+
		"ip route add default via 198.18.0.1 metric 5")
	b.start(lab.Switch, "--mgmt", "eth0")
	b.logInAt("a", "198.18.0.253").wants("ip netmask /22", "OK")
	got := b.sh(lab.Switch, "ip address show eth0; ip route")
	if !containsAll(got, []string{"0.253/22", "0.9/24", "/16 via 198.18.0.2", "via 198.18.0.1 dev eth0 metric 5"}) {
		t.Errorf("got %s", got)
	}
}

func TestTheConsoleKeepsItselfInReach(t *testing.T) {
	b := up(t, idle("a", "b", "c", lab.Controller, lab.Switch))
	b.start(lab.Switch, "--mgmt", "eth0")
	o := b.logInAt("a", "198.18.0.253")
	for _, command := range []string{"ip address 198.18.0.9", "ip address dhcp", "no ip address"} {
		o.wants(command, "ERROR", "out of reach")
	}
}
