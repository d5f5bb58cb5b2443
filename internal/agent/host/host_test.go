package host

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink/nl"

	"lightpath/internal/fabric"
)

// madeUp reads interfaces such as "eno1 device master=bond0", parted by semicolons. NICs run at 1 Gb/s.
func madeUp(text string) (all Interfaces) {
	lines := strings.Split(text, ";")
	indexOf := func(name string) int {
		return 1 + slices.IndexFunc(lines, func(line string) bool { return strings.Fields(line)[0] == name })
	}
	for n, line := range lines {
		words := strings.Fields(line)
		i := Interface{
			Name:     words[0],
			Index:    n + 1,
			Kind:     words[1],
			Ethernet: true,
			Up:       true,
			Carrier:  true,
			Speed:    fabric.Gbit,
		}
		for _, word := range words[2:] {
			key, value, _ := strings.Cut(word, "=")
			switch key {
			case "addressed":
				i.Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.1")}
			case "single":
				i.NoSubnet = true
			case "default":
				i.DefaultRoute = true
			case "master":
				i.Master = indexOf(value)
			case "on":
				i.Parent = indexOf(value)
			case "peer":
				i.Peer = indexOf(value)
			case "mode":
				i.BondMode = value
			case "limit":
				i.Queueing.Limit, _ = fabric.ParseRate(value)
			}
		}
		all = append(all, i)
	}
	return all
}

func TestRoles(t *testing.T) {
	const port, members = "port device;", "eno1 device master=bond0; eno2 device master=bond0;"
	for _, test := range []struct{ interfaces, speed, want string }{
		{port + "eno1 device addressed; docker0 bridge addressed", "", "eno1 on [eno1] 1 Gb/s of 1 Gb/s;"},
		{port + "eno1 device addressed; pod veth addressed", "", "eno1 on [eno1] 1 Gb/s of 1 Gb/s;"},
		{
			port + "eno1 device addressed; eno2 device master=vmbr1; vmbr1 bridge; v vlan on=eno2 master=v5; v5 bridge",
			"", "eno1 on [eno1] 1 Gb/s of 1 Gb/s;vmbr1 on [eno2] 1 Gb/s of 1 Gb/s;",
		},
		{
			"port veth; guest veth master=br; eth0 veth master=br; br bridge addressed; c veth master=d0; d0 bridge addressed",
			"", "br on [eth0] 1 Gb/s of 1 Gb/s;",
		},
		{
			"port veth; eth0 veth addressed; pod veth addressed single; veth0 veth addressed",
			"", "eth0 on [eth0] 1 Gb/s of 1 Gb/s;",
		},
		{port + "eno1 device addressed limit=300mbit", "", "eno1 on [eno1] 300 Mb/s of 300 Mb/s;"},
		{port + "eno1 device; v vlan on=eno1 addressed", "v", "v on [eno1] 4 Gb/s of 4 Gb/s;"},
		{
			port + "eno1 device master=br; br bridge addressed; tap0 tuntap master=br; lxc veth master=br",
			"", "br on [eno1] 1 Gb/s of 1 Gb/s;",
		},
		{
			port + members + "bond0 bond mode=802.3ad; v vlan on=bond0 master=br; br bridge addressed",
			"", "br on [bond0] 1 Gb/s of 2 Gb/s;",
		},
		{port + members + "bond0 bond mode=802.3ad addressed", "bond0", "bond0 on [bond0] 1 Gb/s of 4 Gb/s;"},
		{port + members + "bond0 bond mode=active-backup addressed", "", "bond0 on [bond0] 1 Gb/s of 1 Gb/s;"},
		{port + members + "bond0 bond mode=balance-rr addressed", "", "bond0 on [bond0] 2 Gb/s of 2 Gb/s;"},
		{port + "eno1 device master=dp; dp openvswitch; br openvswitch addressed", "", "br on [eno1] 1 Gb/s of 1 Gb/s;"},
		{
			port + "eno1 device master=br; br bridge; v0 veth peer=v1 master=br; v1 veth peer=v0 addressed",
			"", "v1 on [eno1] 1 Gb/s of 1 Gb/s;",
		},
		{port + "eno1 device addressed; gre gretap addressed default", "", "eno1 on [eno1] 1 Gb/s of 1 Gb/s;"},
		{port + "vpn tuntap master=br; br bridge addressed default", "", "br on [] - of -; no_uplink"},
		{port + "vx vxlan master=bond0; bond0 bond addressed", "", "bond0 on [] - of -; no_uplink"},
		{"eno1 device addressed", "", "eno1 on [eno1] 1 Gb/s of 1 Gb/s; port_missing"},
		{
			"port device master=bond0; bond0 bond addressed",
			"", "bond0 on [bond0] 1 Gb/s of 1 Gb/s; port_unfit it carries the primary bond0",
		},
		{"port device default; eno1 device addressed", "", "eno1 on [eno1] 1 Gb/s of 1 Gb/s; port_unfit it is the primary"},
		{"port vlan on=eno1; eno1 device addressed", "", "eno1 on [eno1] 1 Gb/s of 1 Gb/s; port_unfit it sends through eno1"},
		{
			"port vlan on=vpn; vpn tuntap; eno1 device addressed",
			"", "eno1 on [eno1] 1 Gb/s of 1 Gb/s; port_unfit vpn is a tap, and moving",
		},
	} {
		host := madeUp(
			test.interfaces,
		).Assign(Choices{Ports: []string{"port"}, Speeds: map[string]fabric.Rate{test.speed: 4 * fabric.Gbit}})
		got := ""
		for _, primary := range host.Primaries {
			got += strings.ReplaceAll(
				fmt.Sprintf("%s on %v %v of %v;", primary.Name, primary.Uplinks, primary.Speed, primary.Capacity),
				" 0 b/s",
				" -",
			)
		}
		for _, warning := range host.Warnings {
			got += " " + string(warning.Code)
		}
		got = strings.TrimSpace(fmt.Sprint(got, " ", host.Ports[0].Problem, " ", host.Ports[0].Detail))
		if got != test.want &&
			(host.Ports[0].Detail == "" || !strings.Contains(test.want, "port_unfit") || !strings.HasPrefix(got, test.want)) {
			t.Errorf("%s: got %q, want %q", test.interfaces, got, test.want)
		}
	}
}

// No NIC here can offload IPsec, so this is a stand-in: a policy as the kernel's copy_user_offload writes it.
func TestOffloadedIPsecIsFound(t *testing.T) {
	plain := make([]byte, nl.SizeofXfrmUserpolicyInfo)
	offload := append(binary.NativeEndian.AppendUint32(nil, 2), 4, 0, 0, 0)
	offloaded := slices.Concat(
		plain,
		nl.NewRtAttr(nl.XFRMA_TMPL, make([]byte, 64)).Serialize(),
		nl.NewRtAttr(28, offload).Serialize(),
	)
	all := madeUp("eno1 device; eno2 device")
	found := offloadersOf([][]byte{plain, offloaded})
	if all.encryption(all[:1], found) != "" || all.encryption(all, found) != "IPsec that is offloaded to eno2" {
		t.Errorf("the offloaders are %v", found)
	}
}
