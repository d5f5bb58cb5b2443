package route

import (
	"strings"
	"testing"
)

func TestFindingsNameTheHops(t *testing.T) {
	hops := []Hop{{Addresses: []string{"192.0.2.1"}}, {}, {Addresses: []string{"192.0.2.3", "192.0.2.4"}}}
	for want, result := range map[string]Result{
		"No packet to the host was lost.":                            {},
		"10% of the packets are lost, starting at hop 1 (192.0.2.1)": {Loss: &Loss{Share: 0.1, Hop: new(1)}},
		"between hop 2 (-) and hop 3 (192.0.2.3 192.0.2.4)":          {Loss: &Loss{Share: 0.1, First: 2, Last: 3}},
		"path MTU is 1500 bytes, the same as this host's":            {MTU: &MTU{Bytes: 1500}},
		"not reach hop 2 (-), and a router reports that":             {MTU: &MTU{Hop: new(2)}},
		"not reach hop 2 (-), and NO ROUTER REPORTS IT":              {MTU: &MTU{Hop: new(2), BlackHole: true}},
	} {
		result.Hops = hops
		got := strings.Join(result.Findings(), "\n")
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
