package lab

import (
	"fmt"
	"strings"
	"testing"
)

func wired(wiring Wiring) Options {
	o := DefaultOptions()
	o.Wiring = wiring
	o.Hosts = wiring.DefaultHosts()
	return o
}

func TestWirings(t *testing.T) {
	for wiring, want := range map[Wiring]string{
		Cables:                "eth1 a/eth1 1000",
		Ring:                  "eth1 c/eth2 1000, eth2 a/eth1 1000",
		Chain:                 "eth1 a/eth1 1000, eth2 c/eth1 1000",
		Mesh:                  "eth1 a/eth1 1000, eth2 c/eth2 1000",
		"c-b,a-b@100mbit,b-c": "eth1 c/eth1 1000, eth2 a/eth1 100, eth3 c/eth2 1000",
	} {
		o := wired(wiring)
		var ports []string
		for _, port := range o.PortsOf("b") {
			ports = append(ports, fmt.Sprintf("%s %v %d", port.Name, port.To, port.Rate/1e6))
		}
		got := strings.Join(ports, ", ")
		if got != want || o.Check() != nil {
			t.Errorf("%s: b has %s, want %s; error %v", wiring, got, want, o.Check())
		}
	}
	ring := wired(Ring)
	if ring.PortTo("a", "d") != "eth2" || ring.PortTo("a", "c") != "" {
		t.Errorf("a has the ports %v", ring.PortsOf("a"))
	}
}

func TestBadWiringsAreRefused(t *testing.T) {
	for wiring, want := range map[Wiring]string{
		"star":      "not a wiring",
		"a-b,":      "not a cable",
		"a-b-c":     "not a cable",
		"a-switch":  "not a cable",
		"a-a":       "its own host",
		"a-c":       "b has no cable",
		"a-b@fast":  "the cable a-b@fast",
		"a-b@1kbit": "too slow",

		Wiring("a-b" + strings.Repeat(",a-b", 16)): "a has 17 cables",
	} {
		err := wired(wiring).Check()
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "; ") {
			t.Errorf("%s: got %v, want %q and a remedy", wiring, err, want)
		}
	}
}
