package e2e

import (
	"os"
	"strings"
	"testing"

	"lightpath/internal/lab"
)

func TestDoctorReportsWhatTheAgentRefuses(t *testing.T) {
	b := up(t, idle("a"))
	b.write("broken.key", "not a key\n")
	b.try("a", "lightpath", "keygen", b.Path("other.key")).wantSuccess(t)
	const port = "port: eth1\ninterface_wait: 0s\n"
	const usual = port + "key_file: fabric.key\n"
	controller := "controller: " + b.Addr(lab.Controller).String() + ":7400"
	for text, want := range map[string]string{
		usual + "speed: [eht1=1gbit]":       "there is no interface eht1",
		usual + "primary: lo":               "not an Ethernet interface",
		usual + "metrics: 192.0.2.99:7402":  "choose an address of this host",
		usual + "state_dir: broken.key/run": "state directory",
		usual + "shape: true\nrules: [{match: {dst_port: 1}, class: reserve, rate: 900gbit}]": "lower them",
		port + "key_file: missing.key":              "missing.key does not exist",
		port + "key_file: broken.key":               "broken.key",
		port + "key_file: other.key\n" + controller: "has another key",
	} {
		file := b.write("agent.yaml", text)
		refused := b.try("a", "lightpath", "agent", "--config", file)
		refused.wantRefusal(t, 1, want)
		reported := b.try("a", "lightpath", "doctor", "--config", file)
		reported.wantFailure(t, refused.stderr)
		if strings.Contains(reported.stdout, "Nothing is wrong") {
			t.Errorf("%q: doctor printed %s", text, reported.stdout)
		}
	}
}

func TestDoctorTellsARestartFromASecondAgent(t *testing.T) {
	b := up(t, cable, idle("a"))
	const usual = "port: eth1\nkey_file: fabric.key\nmetrics: 127.0.0.1:7402\n"
	elsewhere := b.write("elsewhere.yaml", usual+"state_dir: new/run")
	b.try("a", "lightpath", "doctor", "--config", elsewhere).wantSuccess(t)
	_, err := os.Stat(b.Path("new"))
	if err == nil {
		t.Error("doctor left a state directory behind")
	}

	file := b.write("agent.yaml", usual)
	must(t, b.StartDaemonAs(bounded(t), "a", []string{"lightpath", "agent", "--config", file}))
	b.awaitHealthy("a")
	b.try("a", "lightpath", "doctor", "--config", file).wantSuccess(t)
	b.try("a", "lightpath", "doctor", "--config", elsewhere).wantFailure(t, "already uses eth1")
	misspelt := b.write("misspelt.yaml", usual+"speed: [eht1=1gbit]")
	b.try("a", "lightpath", "doctor", "--config", misspelt).wantFailure(t, "misspelt.yaml:4: speed", "eht1")
}
