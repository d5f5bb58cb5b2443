package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"lightpath/internal/lab"
	"lightpath/internal/testenv"
	"lightpath/internal/wire"
)

// execOnOldKernel stands in for a kernel before 6.6, which answers a TCX attachment with EINVAL.
func execOnOldKernel() {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_BPF, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 16},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.BPF_LINK_CREATE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	rules := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&rules)))
	if errno != 0 {
		panic(errno)
	}
	os.Setenv(asProgram, "lightpath")
	panic(unix.Exec("/proc/self/exe", os.Args, os.Environ()))
}

func TestAgentRefusesBadInputAndChangesNothing(t *testing.T) {
	b := up(t, idle("a"))
	testenv.NeedPrograms(t, "setpriv")
	key, otherKey := b.Path("fabric.key"), b.write("other.key", wire.NewKey())
	agent := func(args string) []string {
		return strings.Fields("lightpath agent --interface-wait 100ms --key-file " + key + " " + args)
	}
	withoutRoot := []string{"setpriv", "--bounding-set", "-all", "--inh-caps", "-all"}
	must(t, os.Chmod(b.write("locked.key", wire.NewKey()), 0))
	before := b.settledState("a")

	for name, test := range map[string]struct {
		args   []string
		status int
		parts  []string
	}{
		"no root": {append(withoutRoot, agent("--port eth1")...), 1, []string{"needs root", "sudo"}},
		"old kernel": {
			append([]string{"env", asProgram + "=lightpath-on-old-kernel"}, agent("--port eth1")...),
			1, []string{"lacks eBPF with TCX", "6.6"},
		},
		"missing port":          {agent("--port eth7"), 1, []string{"no interface eth7", "eth1"}},
		"missing primary":       {agent("--port eth1 --primary eth7"), 1, []string{"--primary", "no interface eth7"}},
		"port is the primary":   {agent("--port eth0"), 1, []string{"eth0", "it is the primary"}},
		"port named as primary": {agent("--port eth1 --primary eth1"), 2, []string{"also the primary"}},
		"port is loopback":      {agent("--port lo"), 1, []string{"not an Ethernet"}},
		"no port":               {agent(""), 2, []string{"--port"}},
		"missing key":           {agent("--port eth1 --key-file /nowhere"), 1, []string{"/nowhere does not exist"}},
		"unreadable key": {
			append(withoutRoot, agent("--port eth1 --key-file "+b.Path("locked.key"))...), 1, []string{"may not be read"},
		},
		"malformed key": {
			agent("--port eth1 --key-file " + b.write("bad.key", "hunter2\n")), 1, []string{"bad.key:1", "keygen"},
		},
		"another fabric's key": {
			agent("--port eth1 --controller controller:7400 --key-file " + otherKey), 1, []string{"another key", "copy"},
		},
		"unknown config key": {
			agent("--config " + b.write("bad.yaml", "port: eth1\nroutd: true\n")), 1, []string{"bad.yaml:2", `"routed"`},
		},
		"useless rule": {
			agent("--port eth1 --config " + b.write("rule.yaml", "rules:\n- match: {proto: tcp}\n")),
			1, []string{"rule.yaml:2", "move"},
		},
		"unknown flag":         {agent("--prot eth1"), 2, []string{"--prot", "--help"}},
		"speed without a unit": {agent("--port eth1 --speed eth1=1000"), 2, []string{"no unit"}},
	} {
		t.Log(name)
		b.try("a", test.args...).wantRefusal(t, test.status, test.parts...)
		_, err := os.Stat(b.Path("a"))
		if b.hostState("a") != before || err == nil {
			t.Fatalf("%s changed the host", name)
		}
	}

	b.start("a")
	b.try("a", agent("--port eth1 --state-dir "+b.Path("second"))...).wantRefusal(t, 1, "already uses eth1", "pid")
	b.send("a", "b")
	b.awaitMoved("a")
}

func TestDaemonsRefuseBadConfigs(t *testing.T) {
	b := up(t)
	good, err := os.ReadFile(b.Path("controller.yaml"))
	must(t, err)
	for _, test := range []struct{ old, new, want string }{
		{"state_dir", "statedir", `bad.yaml:3: unknown key "statedir"`},
		{"accelerator", "mirrors", `bad.yaml:6: there is no driver "mirrors"`},
		{"switch.password", "nowhere", "bad.yaml:8: password_file"},
		{"2: b/eth1", "2: a/eth1", "bad.yaml:9: a/eth1 is on two switch ports"},
		{"accelerator", "polatis", "bad.yaml:8: polatis over scpi takes no `password_file`"},
		{"accelerator", "calient", "`user` is missing"},
		{"accelerator", "calient\n    user: admin", `"1" is not a Calient port`},
		{"accelerator", "polatis\n    protocol: tl1", "bad.yaml:7: the driver polatis has no protocol"},
		{"accelerator", "accelerator\n    serial: /dev/null", "both say where the switch is"},
		{"accelerator", "accelerator\n    poll_interval: 0s", "bad.yaml:7: poll_interval must be above zero"},
		{"switches:", "api: {listen: 0.0.0.0:7401}\nswitches:", "bad.yaml:4: api.listen"},
		{"", "", "bad.yaml:1: listen tcp 198.18.0.254:7400: bind: address already in use"},
	} {
		path := b.write("bad.yaml", strings.Replace(string(good), test.old, test.new, 1))
		b.try(lab.Controller, "lightpath", "controller", "--config", path).wantRefusal(t, 1, test.want)
	}
	softswitch := []string{
		"lightpath", "softswitch", "--password-file", b.Path("switch.password"), "--port", "1=eth0", "--port", "2=a-eth1",
	}
	b.try(lab.Switch, softswitch...).wantRefusal(t, 1, "eth0 is in use by this host")
}

func TestCommandsWithoutADaemon(t *testing.T) {
	dir := t.TempDir()
	key := filepath.Join(dir, "fabric.key")
	lightpath(t, "keygen", key, "--json").wantSuccess(t, `"key_file"`)
	first, err := os.ReadFile(key)
	must(t, err)
	lightpath(t, "keygen", key).wantRefusal(t, 1, "already exists")
	second, _ := os.ReadFile(key)
	info, _ := os.Stat(key)
	if info.Mode().Perm() != 0o600 || string(first) != string(second) {
		t.Errorf("the key has the mode %v, or was overwritten", info.Mode())
	}
	for _, command := range []string{"status", "flows", "pause", "resume"} {
		lightpath(t, command, "--state-dir", dir).wantRefusal(t, 1, dir, "--state-dir")
	}
	lightpath(t, "stats").wantRefusal(t, 2, "status")
	lightpath(t, "lab", "up", "--hosts", "1").wantRefusal(t, 2, "1 hosts")
}
