package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/lab"
	"lightpath/internal/lab/stock"
	"lightpath/internal/testenv"
)

// These name the .deb files of the release and of this checkout.
const (
	releasePackage = "LIGHTPATH_RELEASE_PACKAGE"
	currentPackage = "LIGHTPATH_PACKAGE"
)

// unitsTimeout is long, since dpkg is slow under emulation on a busy machine.
const unitsTimeout = 3 * time.Minute

// allUnits has the capabilities that the manual gives for each, as /proc shows them.
var allUnits = map[string]string{
	"lightpath-agent":      "000000c000003000",
	"lightpath-controller": "0000000000000000",
	"lightpath-campaign":   "0000000000002000",
	"lightpath-measure":    "0000000000000400",
	"lightpath-softswitch": "0000008000003000",
}

// The guest is host a, and runs all the units. Host b is a namespace with an agent.
//
//	a eth0 ------------------------ eth0 b
//	a eth1 --- 1  softswitch  2 --- eth1 b     3 and 4 are booked, and 5 and 6 joined by hand
//	                 mgmt --------- dhcp b
func TestDebianUnits(t *testing.T) {
	if !stock.InGuest() {
		bootSystemd(t)
		return
	}
	h := &systemdHost{t: t}
	t.Cleanup(h.logJournalOfFailure)
	steps := []struct {
		name string
		run  func()
	}{
		{"the release stores state", h.runRelease},
		{"an upgrade keeps it", h.upgrade},
		{"the switch leases an address", h.leaseAddress},
		{"a serial adapter comes late, goes and returns", h.plugInAdapters},
		{"a reload changes the key", h.changeKey},
		{"a transfer moves", h.moveTransfer},
		{"the campaign records", h.runCampaign},
		{"all ran in their sandboxes", h.wantSandboxes},
		{"removal stops all", h.remove},
	}
	for _, step := range steps {
		start := time.Now()
		step.run()
		t.Logf("%s: %v", step.name, time.Since(start).Round(time.Second))
	}
}

func bootSystemd(t *testing.T) {
	testenv.NeedPrograms(t, stock.Emulator, "dpkg", "dnsmasq")
	for _, variable := range []string{stock.KernelVariable, releasePackage, currentPackage} {
		testenv.NeedVariable(t, variable)
	}
	t.Parallel()
	var output bytes.Buffer
	job := stock.Job{
		Program:     program,
		Args:        []string{"-test.v", "-test.run=^" + t.Name() + "$"},
		Systemd:     true,
		SerialCable: true,
		Output:      &output,
	}
	for _, variable := range []string{releasePackage, currentPackage} {
		job.Files = append(job.Files, os.Getenv(variable))
		job.Env = append(job.Env, variable+"="+stock.Path(os.Getenv(variable)))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	err := stock.Run(ctx, job)
	t.Log(output.String())
	must(t, err)
}

// systemdHost is the guest, as its administrator sees it: through systemctl, dpkg and the installed program.
type systemdHost struct {
	t *testing.T
	// These are what the release has stored.
	bookings []storedBooking
	results  []storedResult
	secrets  string
}

type storedBooking struct {
	ID               int
	Ends             [2]string
	Start, End, Note string
}

type storedResult struct {
	Test, Time, Status, Reason string
	Goodput                    float64 `json:"goodput_bps"`
	RoundTrip                  float64 `json:"rtt_s"`
	ClockError                 float64 `json:"clock_error_s"`
}

const (
	// Both daemons run here, so a command has to name one.
	ofAgent      = " --state-dir /run/lightpath"
	ofController = " --state-dir /var/lib/lightpath"

	switchPorts = "--port 1=sw1 --port 2=sw2 --port 3=sw3 --port 4=sw4 --port 5=sw5 --port 6=sw6 --mgmt mgmt"
	sumSecrets  = "sha256sum fabric.key switch.password /var/lib/lightpath/token /var/lib/lightpath/read-token"
)

const unitsNetwork = `
	ip netns add b
	ip link add eth0 up type veth peer eth0 netns b
	ip link add mgmt up type veth peer dhcp netns b
	ip link add sw1 type veth peer eth1
	ip link add sw2 type veth peer eth1 netns b
	for port in 3 4 5 6; do ip link add sw$port type veth peer far$port; done
	ip link set eth1 up
	ip address add 198.18.0.1/24 dev eth0
	ip -n b address add 198.18.0.2/24 dev eth0
	ip -n b address add 198.19.0.1/24 dev dhcp
	for link in lo eth0 eth1 dhcp; do ip -n b link set $link up; done`

const unitsController = `
listen: "198.18.0.1:7400"
key_file: fabric.key
switches:
  - name: ocs1
    driver: accelerator
    %s
    password_file: switch.password
    ports: {1: a/eth1, 2: b/eth1, 3: nas/ib0, 4: tape/ib0}
    no_agent: [3, 4]
`

const unitsCampaign = `
history: /var/lib/lightpath-campaign/history.db
sites: [198.18.0.1]
every: 24h
tests:
  - {kind: throughput, time: 1s}
  - {kind: latency, time: 1s}
`

// These have had no round, and so start at once.
const unitsLaterTests = `
  - {kind: throughput, name: bulk, time: 1s, every: 12h}
  - {kind: latency, name: pings, time: 1s, every: 12h}
  - {kind: oneway, time: 1s, every: 12h}
`

func (h *systemdHost) runRelease() {
	h.sh("dpkg --install $" + releasePackage)
	h.sh(unitsNetwork)
	h.sh(`lightpath keygen fabric.key
		lightpath keygen switch.password
		chown lightpath fabric.key switch.password`)
	h.write("agent.yaml", "name: a\nkey_file: fabric.key\nport: eth1\ncontroller: 198.18.0.1:7400\n")
	h.write("controller.yaml", fmt.Sprintf(unitsController, "address: 127.0.0.1:7423"))
	h.write("campaign.yaml", unitsCampaign)

	// The release has no unit for the switch. It runs as root, with the directory that its help suggests.
	h.sh(`systemd-run --unit own-switch lightpath softswitch --password-file $PWD/switch.password \
		--state-dir /var/lib/lightpath-switch --connect 5-6 ` + switchPorts)
	h.startB()
	h.sh("systemctl enable --now lightpath-measure lightpath-controller lightpath-agent")
	h.awaitController(true)
	h.sh("lightpath circuit add a b --note pin" + ofController)
	h.sh("lightpath circuit add nas tape --at +20h --for 2h --note booking" + ofController)
	h.awaitPath()
	h.sh("lightpath pause" + ofAgent)
	h.sh("systemctl enable --now lightpath-campaign")
	h.results = h.awaitResults(2)

	h.bookings = h.listBookings()
	if len(h.bookings) != 2 {
		h.t.Fatalf("the release has the bookings %+v", h.bookings)
	}
	h.secrets = h.sh(sumSecrets)
}

func (h *systemdHost) upgrade() {
	const units = " lightpath-measure lightpath-controller lightpath-agent lightpath-campaign"
	version := h.sh("lightpath version")
	h.withoutRestart(units, func() { h.sh("dpkg --install $" + currentPackage) })
	if h.sh("lightpath version") == version {
		h.t.Fatalf("the version is still %s", version)
	}

	h.write("softswitch.env", "FLAGS="+switchPorts+"\n")
	h.sh(`systemctl stop own-switch
		systemctl enable --now lightpath-softswitch
		systemctl restart agent-b` + units)
	h.awaitController(true)

	bookings := h.listBookings()
	if !slices.Equal(bookings, h.bookings) {
		h.t.Errorf("the bookings were %+v, and are %+v", h.bookings, bookings)
	}
	results := h.listResults()
	if !slices.Equal(results, h.results) {
		h.t.Errorf("the campaign's results were %+v, and are %+v", h.results, results)
	}
	if h.sh(sumSecrets) != h.secrets {
		h.t.Error("a key, a password or a token has changed")
	}
	must(h.t, h.switchSays("show connections", "5 <-> 6"))
	h.wantPaused()

	// A reboot empties /run, which is the only place where the release kept a pause.
	h.sh(`lightpath pause` + ofAgent + `
		systemctl stop lightpath-agent
		rm -r /run/lightpath
		systemctl start lightpath-agent`)
	h.wantPaused()
	h.sh("lightpath resume" + ofAgent)
	h.awaitPath()
}

func (h *systemdHost) leaseAddress() {
	h.sh(`systemd-run --unit dhcp --property NetworkNamespacePath=/run/netns/b \
		dnsmasq --no-daemon --port 0 --no-ping --leasefile-ro --dhcp-range 198.19.0.7,198.19.0.7`)
	must(h.t, h.switchSays("ip address dhcp", "lightpath> OK"))
	h.await(func() error {
		addresses := h.sh("ip -brief address show mgmt")
		return errorIf(!strings.Contains(addresses, "198.19.0.7/24"), "the switch has no lease: %s", addresses)
	})
}

// systemd settles which devices a unit may open when it starts it, and the adapters' driver is loaded after that.
func (h *systemdHost) plugInAdapters() {
	h.write("controller.yaml", fmt.Sprintf(unitsController, "serial: "+stock.SerialAdapters[0]))
	h.sh("systemctl restart lightpath-controller")
	h.awaitController(false)
	if strings.Contains(readFile(h.t, "/proc/devices"), "ttyUSB") {
		h.t.Fatal("the adapters' driver is loaded already")
	}
	h.withoutRestart("lightpath-controller", func() {
		h.sh("modprobe " + stock.USBDriver)
		h.await(func() error {
			_, err := os.Stat(stock.SerialAdapters[1])
			return err
		})
		h.write("softswitch.env", "FLAGS="+switchPorts+" --serial "+stock.SerialAdapters[1]+"\n")
		h.sh("systemctl restart lightpath-softswitch")
		h.awaitController(true)
	})
	h.withoutRestart("lightpath-controller lightpath-softswitch", func() {
		h.sh("rmmod " + stock.USBDriver)
		h.awaitController(false)
		h.sh("modprobe " + stock.USBDriver)
		h.awaitController(true)
	})

	// The controller parts 1 and 2 only if it still has the release's record of that circuit.
	h.sh("lightpath circuit remove a b" + ofController)
	h.sh("lightpath circuit add a nas --for 1h" + ofController)
	h.await(func() error { return h.switchSays("show connections", "1 <-> 3") })
	h.sh("lightpath circuit remove a nas" + ofController)
}

// Once it has restarted, b's agent knows only the new key.
func (h *systemdHost) changeKey() {
	const units = "lightpath-agent lightpath-controller"
	h.withoutRestart(units, func() {
		h.sh("systemctl stop agent-b")
		h.await(func() error { return errorIf(h.controllerStatus().has("b"), "b is still connected") })
		h.sh(`lightpath keygen new.key
			cat new.key >fabric.key
			systemctl reload ` + units)
		h.startB()
		h.awaitController(true)
		h.sh("lightpath circuit add a b" + ofController)
		h.awaitPath()
	})
}

func (h *systemdHost) moveTransfer() {
	h.sh(`systemd-run --unit transfer --property NetworkNamespacePath=/run/netns/b \
		lightpath measure throughput 198.18.0.1 --reverse --bitrate 25mbit --time 600`)
	sent := func() int {
		count, err := strconv.Atoi(strings.TrimSpace(readFile(h.t, "/sys/class/net/eth1/statistics/tx_bytes")))
		must(h.t, err)
		return count
	}
	before := sent()
	h.await(func() error { return errorIf(sent() < before+4<<20, "the port has sent %d bytes", sent()-before) })
	h.sh("systemctl stop transfer")
	h.await(func() error {
		var history struct {
			Moved int `json:"moved_bytes"`
		}
		h.decode("lightpath history --json"+ofAgent, &history)
		return errorIf(history.Moved == 0, "the agent's history lacks the transfer")
	})
}

// One-way tests read the clock's error at both ends, and the reflector has a privileged port.
func (h *systemdHost) runCampaign() {
	// The guest's clock claims to be synchronized. One that cannot be read counts as one that is not.
	_, err := unix.Adjtimex(&unix.Timex{Modes: unix.ADJ_STATUS | unix.ADJ_MAXERROR | unix.ADJ_ESTERROR, Esterror: 100})
	must(h.t, err)
	h.write("measure.env", "FLAGS=--reflect\n")
	h.write("campaign.yaml", unitsCampaign+unitsLaterTests)
	h.sh(`systemctl restart lightpath-measure
		systemctl restart lightpath-campaign`)
	results := h.awaitResults(len(h.results) + 3)
	if !slices.ContainsFunc(results, func(result storedResult) bool { return result.ClockError > 0 }) {
		h.t.Errorf("the one-way test has not read both clocks: %+v", results)
	}
}

func (h *systemdHost) wantSandboxes() {
	for unit, capabilities := range allUnits {
		state := h.sh("systemctl show --property ActiveState,NRestarts,UnitFileState " + unit)
		if !containsAll(state, []string{"ActiveState=active", "NRestarts=0", "UnitFileState=enabled"}) {
			h.t.Fatalf("%s has %s", unit, state)
		}
		process := "/proc/" + h.mainPIDs(unit)
		status := readFile(h.t, process+"/status")
		confined := containsAll(status, []string{"CapBnd:\t" + capabilities, "NoNewPrivs:\t1", "Seccomp:\t2"})
		if !confined || strings.Contains(status, "Uid:\t0\t") {
			h.t.Errorf("%s runs with %s", unit, status)
		}
		if os.WriteFile(process+"/root/etc/lightpath/planted", nil, 0o600) == nil {
			h.t.Errorf("/etc/lightpath is writable inside %s", unit)
		}
	}
	// A daemon may log what its sandbox denies, and go on without it.
	for line := range strings.Lines(h.sh("journalctl --output cat --unit 'lightpath-*'")) {
		for _, denial := range []string{"not permitted", "permission denied", "read-only file", "not supported"} {
			if strings.Contains(strings.ToLower(line), denial) {
				h.t.Errorf("a unit logged %s", line)
			}
		}
	}
}

func (h *systemdHost) remove() {
	processes := map[string]string{}
	for unit := range allUnits {
		processes[unit] = "/proc/" + h.mainPIDs(unit)
	}
	h.sh("dpkg --remove lightpath")
	for unit, process := range processes {
		_, err := os.Stat(process)
		if err == nil {
			h.t.Errorf("%s still runs", unit)
		}
	}
	left := h.sh("find /etc/systemd -name 'lightpath-*'; systemctl list-units --failed --no-legend 'lightpath-*'")
	if left != "" {
		h.t.Errorf("these are still enabled, or failed to stop: %s", left)
	}
	h.sh(`ls fabric.key /var/lib/lightpath/controller.db /var/lib/lightpath-campaign/history.db \
		/var/lib/lightpath-switch/softswitch.json`)
}

func (h *systemdHost) startB() {
	h.sh(`systemd-run --unit agent-b --service-type notify --property NetworkNamespacePath=/run/netns/b \
		lightpath agent --name b --key-file $PWD/fabric.key --port eth1 --controller 198.18.0.1:7400 \
		--state-dir /run/b`)
}

// sh runs commands in /etc/lightpath, once there is one, and returns their standard output.
func (h *systemdHost) sh(script string) string {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), unitsTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", "-ec", "[ ! -d /etc/lightpath ] || cd /etc/lightpath\n"+script)
	cmd.Stderr = &stderr
	cmd.WaitDelay = waitTimeout
	output, err := cmd.Output()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}

func (h *systemdHost) decode(command string, result any) {
	h.t.Helper()
	must(h.t, json.Unmarshal([]byte(h.sh(command)), result))
}

func (h *systemdHost) write(name, text string) {
	h.t.Helper()
	must(h.t, os.WriteFile("/etc/lightpath/"+name, []byte(text), 0o644))
}

func (h *systemdHost) await(condition func() error) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), unitsTimeout)
	defer cancel()
	must(h.t, lab.Await(ctx, condition))
}

func (h *systemdHost) logJournalOfFailure() {
	if h.t.Failed() {
		h.t.Log(h.sh("journalctl --output short-monotonic --no-hostname --lines 300 _TRANSPORT=stdout + _PID=1"))
	}
}

func (h *systemdHost) mainPIDs(units string) string {
	h.t.Helper()
	return strings.TrimSpace(h.sh("systemctl show --value --property MainPID " + units))
}

func (h *systemdHost) withoutRestart(units string, do func()) {
	h.t.Helper()
	before := h.mainPIDs(units)
	do()
	after := h.mainPIDs(units)
	if after != before {
		h.t.Fatalf("the processes of %s were %q, and are %q", units, before, after)
	}
}

// switchSays gives the switch's console a command over TCP.
func (h *systemdHost) switchSays(command, want string) error {
	h.t.Helper()
	conn, err := net.Dial("tcp", "127.0.0.1:7423")
	must(h.t, err)
	defer conn.Close()
	must(h.t, conn.SetDeadline(time.Now().Add(unitsTimeout)))
	password := strings.TrimSpace(readFile(h.t, "/etc/lightpath/switch.password"))
	_, err = fmt.Fprintf(conn, "admin\n%s\n%s\nquit\n", password, command)
	must(h.t, err)
	said, err := io.ReadAll(conn)
	must(h.t, err)
	return errorIf(!strings.Contains(string(said), want), "want %q from `%s`, got %q", want, command, said)
}

// These have only fields that the release prints too.
type (
	installedAgent struct {
		Paused bool
		Paths  []struct{ State string }
	}
	installedController struct {
		Hosts    []installedPeer
		Switches [1]struct{ Reachable bool }
	}
	installedPeer struct {
		Name      string
		Connected bool
	}
)

func (a installedAgent) hasPath() bool { return len(a.Paths) == 1 && a.Paths[0].State == "up" }

func (c installedController) has(host string) bool {
	return slices.Contains(c.Hosts, installedPeer{Name: host, Connected: true})
}

func (h *systemdHost) agentStatus() (status installedAgent) {
	h.t.Helper()
	h.decode("lightpath status --json"+ofAgent, &status)
	return status
}

func (h *systemdHost) controllerStatus() (status installedController) {
	h.t.Helper()
	h.decode("lightpath status --json"+ofController, &status)
	return status
}

func (h *systemdHost) wantPaused() {
	h.t.Helper()
	if !h.agentStatus().Paused {
		h.t.Error("the agent has forgotten its pause")
	}
}

func (h *systemdHost) awaitPath() {
	h.t.Helper()
	h.await(func() error {
		status := h.agentStatus()
		return errorIf(!status.hasPath(), "a has no path to b: %+v", status)
	})
}

// awaitController waits until it has both agents, and reaches its switch or does not.
func (h *systemdHost) awaitController(reachable bool) {
	h.t.Helper()
	h.await(func() error {
		status := h.controllerStatus()
		holds := status.has("a") && status.has("b") && status.Switches[0].Reachable == reachable
		return errorIf(!holds, "want both hosts, and Reachable:%v; the controller has %+v", reachable, status)
	})
}

func (h *systemdHost) listBookings() []storedBooking {
	h.t.Helper()
	var list struct{ Bookings []storedBooking }
	h.decode("lightpath circuit list --json"+ofController, &list)
	return list.Bookings
}

func (h *systemdHost) listResults() []storedResult {
	h.t.Helper()
	var report struct{ Results []storedResult }
	h.decode("lightpath campaign report campaign.yaml --json", &report)
	return report.Results
}

// awaitResults waits until the campaign has so many, and wants each to be a measurement.
func (h *systemdHost) awaitResults(count int) (results []storedResult) {
	h.t.Helper()
	h.await(func() error {
		results = h.listResults()
		return errorIf(len(results) < count, "the campaign has %+v", results)
	})
	for _, result := range results {
		if result.Goodput == 0 && result.RoundTrip == 0 {
			h.t.Errorf("the campaign measured nothing: %+v", result)
		}
	}
	return results
}
