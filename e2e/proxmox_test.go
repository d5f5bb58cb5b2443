package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"lightpath/internal/lab"
	"lightpath/internal/lab/stock"
	"lightpath/internal/testenv"
)

// manualsInterfaces returns the /etc/network/interfaces of the manual's page, for the lab's names and addresses.
func manualsInterfaces(t *testing.T) string {
	page, err := os.ReadFile(stock.Path("proxmox.md"))
	must(t, err)
	block := regexp.MustCompile("(?s)```\n(auto .*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatal("the page has no interfaces")
	}
	return strings.NewReplacer("eno1", "eth0", "eno2", "eth9", "192.0.2.11", "198.19.0.1").Replace(string(block[1]))
}

// The other shape that Proxmox makes has a bridge for each VLAN, here over a NIC.
const bridgeForEachVLAN = `auto vmbr0
iface vmbr0 inet static
	address 198.19.0.2/24
	bridge-ports eth0
	bridge-stp off
	bridge-fd 0

auto vmbr0v10
iface vmbr0v10 inet manual
	bridge-ports eth0.10
	bridge-stp off
	bridge-fd 0

auto vmbr0v20
iface vmbr0v20 inet manual
	bridge-ports eth0.20
	bridge-stp off
	bridge-fd 0
`

// ifup runs Debian's ifupdown2, whose files are laid over the machine's for that one command.
func (b *testbed) ifup(host, interfaces string) error {
	script := `for dir in /etc /usr/share /var/lib; do
			[ ! -d $0$dir ] || mount -t overlay -o lowerdir=$0$dir:$dir overlay $dir
		done
		mount -t tmpfs tmpfs /var/tmp; mkdir -p /run/network; mount -t tmpfs tmpfs /run/network
		ip address flush dev eth0; /usr/bin/python3 $0/sbin/ifup -a -i $1`
	_, err := b.Run(bounded(b.t), host, "sh", "-ec", script, stock.Ifupdown2, b.write(host+".interfaces", interfaces))
	return err
}

// plugGuest does what Proxmox does when a guest with a firewall starts.
// In each VLAN, a host's guest has the same address.
func (b *testbed) plugGuest(host string, vlan int, bridge string) (guest string) {
	guest = fmt.Sprintf("%s-%d", host, vlan)
	b.sh(host, `V=%d; ID=1$V; ip -batch - <<-END
		link add fwbr${ID}i0 up type bridge
		link add veth${ID}i0 up master fwbr${ID}i0 type veth peer name eth0 netns %s
		link add fwln${ID}i0 up master fwbr${ID}i0 type veth peer name fwpr${ID}p0
		link set fwpr${ID}p0 master %s up
		END
		[ %[3]s != vmbr0 ] || bridge vlan add dev fwpr${ID}p0 vid $V pvid untagged`, vlan, b.addNode(guest), bridge)
	b.sh(guest, "ip address add %v/16 dev eth0; ip link set eth0 up", b.Addr(host+"-1"))
	return guest
}

func proxmoxShapes(t *testing.T) {
	b := up(t, noAgents, rates(stockRate, stockRate))
	b.sh("a", "ip link add eth9 type veth peer name a-eth9 netns %s", b.Namespace(lab.Network))
	b.sh(lab.Network, "HOST=a; %s", onSwitch)
	var both sync.WaitGroup
	for host, interfaces := range map[string]string{"a": manualsInterfaces(t), "b": bridgeForEachVLAN} {
		both.Go(func() {
			err := b.ifup(host, interfaces)
			if err != nil {
				t.Error(err)
			}
		})
	}
	both.Wait()
	b.sh("a", "tc qdisc add dev eth9 root tbf rate 25mbit burst 16k latency 20ms")
	b.startAuto("a")
	b.startAuto("b")
	far := b.Addr("b-1")
	var routes []lab.Route
	for _, vlan := range []int{10, 20} {
		from := b.plugGuest("a", vlan, "vmbr0")
		to := b.plugGuest("b", vlan, fmt.Sprint("vmbr0v", vlan))
		routes = append(routes, lab.Route{From: from, To: to, Addr: far, Port: 7000})
	}
	_, finish, err := b.StartTransfers(bounded(t), routes...)
	must(t, err)
	b.awaitOn("a", "eth1", "bond0")
	b.awaitPrinted("a", "flows", "(VLAN 10)  guest 110", "(VLAN 20)  guest 120")
	must(t, finish())

	// Even the ports are the same now. A datagram of the other VLAN's size would count as damaged.
	port := b.capture(lab.Switch, "a-eth1", 64)
	var twins []*datagramStream
	for i, route := range routes {
		twins = append(twins, b.datagramsBetween(route.From, route.To, 7000, netip.AddrPortFrom(far, 7000), 1400-i, nil))
	}
	b.await(func() error { return errorIf(port.count(toUDPPort(7000)) < 500, "neither twin moves") })
	for _, twin := range twins {
		if twin.damaged.Load() > 0 || twin.received.Load() == 0 {
			t.Errorf("of %d datagrams, %d were for the other VLAN", twin.received.Load(), twin.damaged.Load())
		}
	}
}

func debianGuests(t *testing.T) {
	t.Run("Proxmox", proxmoxShapes)
	t.Run("ipvlan", func(t *testing.T) {
		b := up(t, noAgents, rates(stockRate, stockRate))
		for _, host := range b.HostNames() {
			b.sh(host, "ip link add name inner link eth0 netns %s type ipvlan mode l2", b.addNode(host+"-1"))
			b.sh(host+"-1", "ip address add %v/16 dev inner; ip link set dev inner up", b.Addr(host+"-1"))
		}
		b.startPlain("a", "b")
		b.wantMoved("a", lab.Route{From: "a-1", To: "b-1"})
	})
	t.Run("Geneve", func(t *testing.T) {
		wantInnerFlowsSeen(up(t, noAgents, rates(stockRate, stockRate)), "geneve id 7 remote 198.18.0.$FAR", 34+8+8)
	})
}

// A virtual machine on host a fetches a file from a guest of b, and sends it back.
func TestDebianAsAGuestOnATap(t *testing.T) {
	testenv.NeedPrograms(t, stock.Emulator, "curl")
	testenv.NeedVariable(t, stock.KernelVariable)
	b := up(t, noAgents, guests(lab.Bridged))
	b.sh("a", "ip tuntap add tap100i0 mode tap vnet_hdr; ip link set tap100i0 master br0 up")
	b.startPlain("a", "b")
	file, returned := make([]byte, 24<<20), make(chan []byte, 1)
	rand.Read(file)
	var listener net.Listener
	must(t, b.Do("b-1", func() (err error) {
		listener, err = net.Listen("tcp", ":80")
		return err
	}))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = w.Write(file)
			return
		}
		body, _ := io.ReadAll(r.Body)
		returned <- body
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	port := b.capture(lab.Switch, "a-eth1", 64)
	var output bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	script := fmt.Sprintf("ip address add 198.18.1.100/16 dev eth0; ip link set eth0 up; curl -sS -o /tmp/f %v; "+
		"curl -sS -T /tmp/f %[1]v", b.Addr("b-1"))
	job := stock.Job{Program: "/bin/sh", Args: []string{"-ec", script}, Tap: "tap100i0", Output: &output}
	err := b.Do("a", func() error { return stock.Run(ctx, job) })
	if err != nil {
		t.Fatalf("%v: %s", err, &output)
	}
	if !bytes.Equal(<-returned, file) {
		t.Error("the file came back changed")
	}
	moved := b.traffic("a", "eth1")
	if min(moved.SentBytes, moved.ReceivedBytes) < 12<<20 {
		t.Errorf("of 24 MiB each way, the port carried %+v", moved)
	}
	unsegmented := func(frame []byte) bool { return toTCPPort(80)(frame) && int(frame[16])<<8 > 1500 }
	if port.count(unsegmented) == 0 {
		t.Error("the guest's segmentation offload was not in play")
	}
}
