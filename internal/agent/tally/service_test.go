package tally

import (
	"net/netip"
	"testing"

	"lightpath/internal/fabric"
)

func between(protocol fabric.Protocol, src, dst uint16) fabric.Flow {
	return fabric.Flow{
		Protocol: protocol,
		Src:      netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), src),
		Dst:      netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), dst),
	}
}

func TestAServiceIsNamedByItsServersPort(t *testing.T) {
	for _, c := range []struct {
		want   string
		sample fabric.Sample
	}{
		{"ssh", fabric.Sample{Flow: between(fabric.TCP, 40000, 22), Side: fabric.Client}},
		{"https", fabric.Sample{Flow: between(fabric.TCP, 443, 40000), Side: fabric.Server}},
		{"tcp/61000", fabric.Sample{Flow: between(fabric.TCP, 7000, 61000), Side: fabric.Client}},
		{"ceph", fabric.Sample{Flow: between(fabric.TCP, 40000, 6803).Service(fabric.Client)}},
		// No SYN was seen for these.
		{"tcp/9000", fabric.Sample{Flow: between(fabric.TCP, 9000, 40000)}},
		{"nfs", fabric.Sample{Flow: between(fabric.TCP, 873, 2049)}},
		{"ssh", fabric.Sample{Flow: between(fabric.TCP, 22, 7000)}},
		{"udp/443", fabric.Sample{Flow: between(fabric.UDP, 100, 443)}},
		{"http", fabric.Sample{Flow: between(fabric.UDP, 50000, 4789), Inner: between(fabric.TCP, 80, 40000)}},
	} {
		got := serviceOf(c.sample)
		if got != c.want {
			t.Errorf("%v is %s, and not %s", c.sample.Flow, got, c.want)
		}
	}
}
