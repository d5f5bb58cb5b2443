package controller

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const oneSwitch = `listen: 192.0.2.1:7400
key_file: fabric.key
switches:
  - {name: ocs, driver: openflow, address: "192.0.2.2:7423", ports: {1: a/eth1, 2: b/eth1, 3: c/eth1}}
`

func loadText(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "controller.yaml")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return LoadConfig(path)
}

func TestEtcdsEndpointsAreReadHoweverTheyAreWritten(t *testing.T) {
	for _, text := range []string{
		"etcd: {endpoints: [http://127.0.0.1:2379]}",
		`etcd: {endpoints: ["http://127.0.0.1:2379"], prefix: /lightpath/}`,
		"etcd: http://127.0.0.1:2379",
		"etcd: [http://127.0.0.1:2379, http://127.0.0.1:2379]",
		"etcd:\n  endpoints:\n  - http://127.0.0.1:2379",
	} {
		settings, err := loadText(t, oneSwitch+text)
		if err != nil {
			t.Fatal(err)
		}
		etcd := settings.Etcd.shared
		right := slices.Equal(etcd.Endpoints, []string{"http://127.0.0.1:2379"})
		if !right || etcd.Prefix != "/lightpath" || etcd.Lease != 2*time.Second {
			t.Errorf("%s gives %+v", text, etcd)
		}
	}
}

func TestABadConfigIsRefusedAtItsLine(t *testing.T) {
	another := func(name, address, host string) string {
		return fmt.Sprintf("  - {name: %s, driver: openflow, address: %s, ports: {1: %s/eth1, 2: e/eth1}}",
			name, address, host)
	}
	for added, want := range map[string]string{
		"etcd: {prefix: /x}":                                "etcd has no `endpoints`",
		"etcd: ftp://192.0.2.5:2379":                        "is not an endpoint",
		"etcd: {endpoints: 192.0.2.5:2379, lease: 2500ms}":  "whole seconds",
		"etcd: {endpoints: 192.0.2.5:2379, user: u}":        "go together",
		"etcd: {endpoints: http://192.0.2.5:1, ca_file: x}": "write https",
		"api: {listen: 192.0.2.1:7401}":                     "in clear",
		"max_wait: 1s":                                      "4s or more",
		another("ocs", "192.0.2.3:1", "d"):                  "two switches are named ocs",
		another("two", "192.0.2.2:7423", "d"):               "two switches are at",
		another("two", "192.0.2.3:1", "a"):                  "a/eth1 is on two",
	} {
		_, err := loadText(t, oneSwitch+added)
		wantError(t, err, want)
		wantError(t, err, "controller.yaml:5")
	}
}

func TestAPasswordInAnEndpointIsRefusedAndNotShown(t *testing.T) {
	for _, endpoint := range []string{"http://lp:secret@192.0.2.5:2379", "lp:secret@192.0.2.5", "ftp://lp:secret@x"} {
		_, err := loadText(t, oneSwitch+"etcd: "+endpoint)
		wantError(t, err, "`password_file`")
		if strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("got %v", err)
		}
	}
}
