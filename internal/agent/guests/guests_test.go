package guests

import (
	"net/netip"
	"testing"
	"testing/fstest"

	"lightpath/internal/fabric"
)

// The lab tests read what CNI's own library writes. These files are made up, in the forms of libvirt and of that library.
var files = fstest.MapFS{
	"run/libvirt/qemu/web1.xml": {Data: []byte(`<domstatus state='running'><domain type='kvm'><name>web&#x9b;1</name><devices>
		<disk><target dev='vda'/></disk><interface type='bridge'><target dev='vnet3'/></interface></devices></domain></domstatus>`)},
	"run/libvirt/qemu/half.xml": {Data: []byte(`<domstatus><domain><name>`)},
	"var/lib/cni/results/half":  {Data: []byte(`{"cniArgs":`)},
	"var/lib/cni/results/db": {Data: []byte(`{"cniArgs": [["K8S_POD_NAMESPACE", "shop"], ["K8S_POD_NAME", "db-0"]], "result": {
		"interfaces": [{"name": "cni0"}, {"name": "veth1a"}, {"name": "eth0", "mac": "02:00:00:00:00:09", "sandbox": "/run/netns/x"}],
		"ips": [{"address": "10.244.1.7/24"}]}}`)},
	"var/lib/cni/results/lo": {Data: []byte(`{"cniArgs": [["K8S_POD_NAME", "db-0"]], "result": {"interfaces": [{"name": "lo", "sandbox": "x"}]}}`)},
}

func TestNames(t *testing.T) {
	names := []string{"", "vnet3", "tap100i0", "veth101i1", "fwpr102p0", "cni0", "veth1a", "tap0"}
	directory := NewDirectory(files, func(index int) string { return names[index] })
	for _, test := range []struct {
		Guest
		want string
	}{
		{Guest{Addr: netip.MustParseAddr("192.0.2.1")}, ""},
		{Guest{}, ""},
		{Guest{Index: 1}, "web?1 (vnet3)"},
		{Guest{Index: 2}, "VM 100 (tap100i0)"},
		{Guest{Index: 3}, "CT 101 (veth101i1)"},
		{Guest{Index: 4}, "guest 102 (fwpr102p0)"},
		{Guest{Index: 5}, "cni0"},
		{Guest{Index: 5, Addr: netip.MustParseAddr("10.244.1.7")}, "pod shop/db-0 (veth1a)"},
		{Guest{Index: 6}, "pod shop/db-0 (veth1a)"},
		{Guest{MAC: fabric.MAC{2, 0, 0, 0, 0, 9}}, "pod shop/db-0 (veth1a)"},
		{Guest{Index: 7}, "tap0"},
		{Guest{MAC: fabric.MAC{2}}, "02:00:00:00:00:00"},
	} {
		directory.Describe(&test.Guest)
		if test.String() != test.want {
			t.Errorf("%#v is shown as %q, want %q", test.Guest, test.String(), test.want)
		}
	}
}
