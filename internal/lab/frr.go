package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
)

const frrPrograms = "/usr/lib/frr"

// Zebra otherwise waits 10 ms before it installs a route.
const zebraConfig = "zebra work-queue 0\n"

// The debug messages tell of each session that goes down.
const bfdConfig = `debug bfd peer
bfd
 profile fast
  receive-interval %[1]d
  transmit-interval %[1]d
  detect-multiplier 3
`

const ospfConfig = `router ospf
 ospf router-id %v
 timers throttle spf 0 0 0
 timers throttle lsa all 0
 timers lsa min-arrival 0
interface lo
 ip ospf area 0
 ip ospf passive
`

const ospfPortConfig = `interface %s
 ip ospf area 0
 ip ospf network point-to-point
 ip ospf dead-interval minimal hello-multiplier 10
 ip ospf retransmit-interval 1
 ip ospf bfd
 ip ospf bfd profile fast
`

// FRRAddr is a host's loopback address in the subnet that FRR routes. Only traffic to it takes the cables.
func (o Options) FRRAddr(host string) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 19, 0, o.hostNumber(host)})
}

// StartFRR routes a lab of direct cables and idle agents with OSPF and BFD, as its owner would without Lightpath.
// BFD gives a cable up after three intervals. StartFRR returns once every cable is watched and in use.
func (l *Lab) StartFRR(ctx context.Context, bfdInterval time.Duration) error {
	_, err := os.Stat(filepath.Join(frrPrograms, "ospfd"))
	if err != nil {
		return fmt.Errorf("FRR is not in %s; run `tools/prerequisites.sh bench`", frrPrograms)
	}
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	for _, host := range l.HostNames() {
		err = l.Do(host, func() error { return l.makeRouter(host) })
		if err == nil {
			err = l.startFRRDaemons(ctx, host, bfdInterval)
		}
		if err != nil {
			return fmt.Errorf("start FRR on %s: %w", host, err)
		}
	}
	return Await(ctx, func() error {
		for _, host := range l.HostNames() {
			err := l.checkBFD(ctx, host, bfdInterval)
			if err != nil {
				return err
			}
		}
		// Routes come last, since a session that has just failed takes them away.
		for _, host := range l.HostNames() {
			err := l.Do(host, func() error { return l.checkFRRRoutes(host) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// makeRouter runs in the host's namespace. The ports are unnumbered: they borrow the loopback address.
func (l *Lab) makeRouter(host string) error {
	err := cmp.Or(
		writeSysctl("ipv4/ip_forward", "1"),
		writeSysctl("ipv4/fib_multipath_hash_policy", "1"),
		writeSysctl("ipv4/conf/all/rp_filter", "0"))
	names := []string{"lo"}
	for _, port := range l.PortsOf(host) {
		names = append(names, port.Name)
	}
	addr := l.FRRAddr(host)
	for _, name := range names {
		err = cmp.Or(err,
			writeSysctl("ipv4/conf/"+name+"/rp_filter", "0"),
			addAddress(name, addr, netip.PrefixFrom(addr, 32)),
			netlink.LinkSetUp(named(name)))
	}
	return err
}

func (l *Lab) frrDir(host string) string { return l.Path(host + ".frr") }

func (l *Lab) startFRRDaemons(ctx context.Context, host string, bfdInterval time.Duration) error {
	ospf := fmt.Sprintf(ospfConfig, l.FRRAddr(host))
	for _, port := range l.PortsOf(host) {
		ospf += fmt.Sprintf(ospfPortConfig, port.Name)
	}
	return cmp.Or(
		os.Mkdir(l.frrDir(host), 0o700),
		l.startFRRDaemon(ctx, host, "zebra", zebraConfig),
		l.startFRRDaemon(ctx, host, "bfdd", fmt.Sprintf(bfdConfig, bfdInterval.Milliseconds())),
		l.startFRRDaemon(ctx, host, "ospfd", ospf))
}

// startFRRDaemon returns once the daemon listens, since one that misses zebra waits long before it tries again.
func (l *Lab) startFRRDaemon(ctx context.Context, host, name, config string) error {
	dir := l.frrDir(host)
	path := filepath.Join(dir, name)
	err := os.WriteFile(path+".conf", []byte(config), 0o600)
	if err != nil {
		return err
	}
	log, err := os.Create(path + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	// The mounts, which only this process sees, keep FRR's sockets and crash logs in the lab.
	// Real-time priority keeps busy cores from making BFD miss its deadline.
	const script = `mount --bind "$0" /var/tmp; mount -t tmpfs frr /run; ln -s /var/tmp /run/frr; exec chrt -f 1 "$@"`
	process, err := l.Start(host, log, log, "sh", "-ec", script, dir, filepath.Join(frrPrograms, name),
		"--config_file", "/run/frr/"+name+".conf", "--user", "root", "--group", "frrvty", "--vty_port", "0",
		"--log", "stdout")
	if err != nil {
		return err
	}

	err = Await(ctx, func() error {
		if process.Ended() {
			return nil
		}
		_, err := os.Stat(path + ".vty")
		return err
	})
	if process.Ended() {
		text, _ := os.ReadFile(path + ".log")
		return fmt.Errorf("%s has ended: %q", name, text)
	}
	return err
}

type bfdSession struct {
	Status string `json:"status"`
	// Interval is in milliseconds. A session starts at a second, and speeds up once it is up.
	Interval int64 `json:"remote-transmit-interval"`
}

func (l *Lab) bfdSessions(ctx context.Context, host string) (sessions []bfdSession, err error) {
	output, err := l.Run(ctx, host, "vtysh", "--vty_socket", l.frrDir(host), "-d", "bfdd", "-c", "show bfd peers json")
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(output), &sessions)
	return sessions, err
}

// checkFRRRoutes runs in the host's namespace.
func (l *Lab) checkFRRRoutes(host string) error {
	for _, other := range l.HostNames() {
		addr := net.IP(l.FRRAddr(other).AsSlice())
		routes, err := netlink.RouteGet(addr)
		if err != nil {
			return fmt.Errorf("FRR gives %s no route to %s: %w", host, other, err)
		}
		if l.PortTo(host, other) != "" && !routes[0].Gw.Equal(addr) {
			return fmt.Errorf("FRR does not use the cable from %s to %s", host, other)
		}
	}
	return nil
}

func (l *Lab) checkBFD(ctx context.Context, host string, interval time.Duration) error {
	sessions, err := l.bfdSessions(ctx, host)
	if err != nil {
		return err
	}
	fast := 0
	for _, session := range sessions {
		if session.Status == "up" && session.Interval == interval.Milliseconds() {
			fast++
		}
	}
	if fast < len(l.PortsOf(host)) {
		return fmt.Errorf("%s has the BFD sessions %+v, and not a fast one for each cable", host, sessions)
	}
	return nil
}

// BFDFailures counts how often, on all hosts together, a BFD session has gone down.
func (l *Lab) BFDFailures() (count int, err error) {
	for _, host := range l.HostNames() {
		text, err := os.ReadFile(filepath.Join(l.frrDir(host), "bfdd.log"))
		if err != nil {
			return 0, err
		}
		count += strings.Count(string(text), "up -> down")
	}
	return count, nil
}
