package guests

import (
	"net/netip"
	"testing"
	"testing/fstest"

	"lightpath/internal/fabric"
)

// These are made up, in the forms of libvirt and of CNI's library. The lab tests read what the latter really writes.
var files = fstest.MapFS{
	"run/libvirt/qemu/web1.xml": {Data: []byte(`<domstatus state='running'><domain type='kvm'><name>web&#x9b;1</name>
		<devices><disk><target dev='vda'/></disk><interface type='bridge'><target dev='vnet3'/></interface></devices>
		</domain></domstatus>`)},
	"run/libvirt/qemu/half.xml": {Data: []byte(`<domstatus><domain><name>`)},
	"var/lib/cni/results/half":  {Data: []byte(`{"cniArgs":`)},
	"var/lib/cni/results/db": {Data: []byte(`{"cniArgs": [["K8S_POD_NAMESPACE", "shop"], ["K8S_POD_NAME", "db-0"]],
		"result": {"ips": [{"address": "10.244.1.7/24"}], "interfaces": [
			{"name": "cni0"}, {"name": "veth1a"}, {"name": "eth0", "mac": "02:00:00:00:00:09", "sandbox": "/run/netns/x"}]}}`)},
	"var/lib/cni/results/lo": {Data: []byte(`{"cniArgs": [["K8S_POD_NAME", "db-0"]],
		"result": {"interfaces": [{"name": "lo", "sandbox": "x"}]}}`)},
}

func TestNames(t *testing.T) {
	names := []string{"", "vnet3", "tap100i0", "veth101i1", "fwpr102p0", "cni0", "veth1a", "tap0"}
	directory := NewDirectory(files, func(index int) string { return names[index] })
	for _, test := range []struct {
		fabric.Guest
		want string
	}{
		{fabric.Guest{Addr: netip.MustParseAddr("192.0.2.1")}, ""},
		{fabric.Guest{}, ""},
		{fabric.Guest{Index: 1}, "web?1 (vnet3)"},
		{fabric.Guest{Index: 2}, "VM 100 (tap100i0)"},
		{fabric.Guest{Index: 3}, "CT 101 (veth101i1)"},
		{fabric.Guest{Index: 4}, "guest 102 (fwpr102p0)"},
		{fabric.Guest{Index: 5}, "cni0"},
		{fabric.Guest{Index: 5, Addr: netip.MustParseAddr("10.244.1.7")}, "pod shop/db-0 (veth1a)"},
		{fabric.Guest{Index: 6}, "pod shop/db-0 (veth1a)"},
		{fabric.Guest{MAC: fabric.MAC{2, 0, 0, 0, 0, 9}}, "pod shop/db-0 (veth1a)"},
		{fabric.Guest{Index: 7}, "tap0"},
		{fabric.Guest{MAC: fabric.MAC{2}}, "02:00:00:00:00:00"},
	} {
		directory.Describe(&test.Guest)
		if test.String() != test.want {
			t.Errorf("%#v is shown as %q, want %q", test.Guest, test.String(), test.want)
		}
	}
}
