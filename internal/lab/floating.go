package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
)

// BehindRouters is the route from a to the node d that FloatingRouter makes.
var BehindRouters = Route{From: "a", To: "d", Addr: netip.MustParseAddr("198.19.0.1")}

const floatingAddress = "198.18.0.100"

const keepalivedConfig = `global_defs {
	vrrp_version 3
}
vrrp_instance router {
	interface eth0
	virtual_router_id 7
	advert_int 0.5
	priority %d
	%s
	virtual_ipaddress {
		` + floatingAddress + `/32
	}
}
`

// FloatingRouter puts a node d behind the hosts b and c, which share a router's address through keepalived.
// It returns once b has that, with the function that makes b give it up.
func (l *Lab) FloatingRouter(ctx context.Context, virtualMAC bool) (failOver func(), err error) {
	sh := func(node, format string, args ...any) error {
		_, err := l.Run(ctx, node, "sh", "-ec", fmt.Sprintf(format, args...))
		return err
	}
	err = cmp.Or(l.AddNode("d"),
		sh("d", "ip link add lan up type bridge; ip address add 198.19.0.1/24 dev lan; "+
			"ip route add 198.18.0.0/24 via 198.19.0.2"),
		sh("a", "ip route add 198.19.0.0/24 via %s", floatingAddress))
	macOption := ""
	if virtualMAC {
		macOption = "use_vmac"
	}
	var routers []*Process
	for i, host := range []string{"b", "c"} {
		config := l.Path(host + ".keepalived")
		text := fmt.Appendf(nil, keepalivedConfig, 200-100*i, macOption)
		err = cmp.Or(err, os.WriteFile(config, text, 0o600),
			sh(host, `sysctl -w net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0
				ip link add lan up type veth peer name to-%s netns %s; ip address add 198.19.0.%d/24 dev lan`,
				host, l.Namespace("d"), 2+i),
			sh("d", "ip link set to-%s master lan up", host))
		if err != nil {
			return nil, err
		}
		router, err := l.Start(host, nil, nil, "keepalived",
			"-n", "-P", "-f", config, "-p", config+".pid", "-r", config+".vrrp")
		if err != nil {
			return nil, err
		}
		routers = append(routers, router)
	}
	return func() { routers[0].Signal(syscall.SIGTERM) }, Await(ctx, func() error {
		addresses, err := l.Run(ctx, "b", "ip", "address")
		if !strings.Contains(addresses, floatingAddress) {
			return cmp.Or(err, errors.New("b is not the master"))
		}
		return nil
	})
}
