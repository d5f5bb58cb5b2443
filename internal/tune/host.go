package tune

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// Host is what is known of a host. What could not be read is zero.
type Host struct {
	Sysctls  map[string]Values
	ReadOnly map[string]bool
	Memory   fabric.Size
	PageSize int
	// Kernel is the major and minor version.
	Kernel     [2]int
	Congestion string
	// Interface is the one that will carry the traffic, and NICs those beneath any bonds, VLANs and bridges.
	Interface kernel.Egress
	NICs      []NIC
}

// NIC is what the driver and sysfs say of a NIC.
type NIC struct {
	Hardware
	Name   string
	Qdiscs []string
	// OffloadsOff are named as ethtool -K takes them.
	OffloadsOff []string
	// Ring and MaxRing count receive descriptors.
	Ring, MaxRing int
	// EachPacketInterrupts says that the NIC could coalesce interrupts, and does not.
	EachPacketInterrupts bool
}

// ReadHost looks at this host, and at its hardware in a tree that has sys and proc at its top.
func ReadHost(name string, tree fs.FS) (Host, error) {
	host := Host{Sysctls: map[string]Values{}, ReadOnly: map[string]bool{}, PageSize: os.Getpagesize()}
	for _, name := range Names {
		// A user who is not root is shown what root could change.
		info, err := os.Stat(kernel.SysctlPath(name))
		denied := unix.Access(kernel.SysctlPath(name), unix.W_OK)
		host.Sysctls[name] = kernel.Sysctl(name)
		host.ReadOnly[name] = err != nil || info.Mode()&0o200 == 0 ||
			errors.Is(denied, unix.EROFS) || (denied != nil && os.Geteuid() == 0)
	}

	var system unix.Sysinfo_t
	var release unix.Utsname
	err := errors.Join(unix.Sysinfo(&system), unix.Uname(&release))
	if err != nil {
		return host, err
	}

	host.Memory = fabric.Size(system.Totalram) * fabric.Size(system.Unit)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(release.Release[:]), "%d.%d", &host.Kernel[0], &host.Kernel[1])
	congestion, _ := os.ReadFile(kernel.SysctlPath("net.ipv4.tcp_congestion_control"))
	host.Congestion = strings.TrimSpace(string(congestion))

	link, err := findInterface(name)
	if err != nil || link == nil {
		host.NICs = []NIC{{Hardware: ReadHardware(tree, "")}}
		return host, err
	}

	host.Interface = kernel.Describe(link)
	for _, lower := range kernel.NICs(link) {
		nic, err := readNIC(lower)
		if err != nil {
			return host, err
		}
		nic.Hardware = ReadHardware(tree, nic.Name)
		host.NICs = append(host.NICs, nic)
	}
	return host, nil
}

// likeliestInterface is that of the default route, or else of any route.
func likeliestInterface() netlink.Link {
	routes, _ := kernel.Dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
	width := func(route netlink.Route) (ones int) {
		if route.Dst != nil {
			ones, _ = route.Dst.Mask.Size()
		}
		return ones
	}
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return width(a) - width(b) })
	for _, route := range routes {
		link, err := netlink.LinkByIndex(route.LinkIndex)
		if err == nil && link.Attrs().Flags&net.FlagLoopback == 0 {
			return link
		}
	}
	return nil
}

func findInterface(name string) (netlink.Link, error) {
	if name == "" {
		return likeliestInterface(), nil
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("there is no interface %q; `ip link` lists them", name)
	}
	return link, nil
}

func readNIC(link netlink.Link) (NIC, error) {
	nic := NIC{Name: link.Attrs().Name}
	qdiscs, _ := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(link) })
	for _, qdisc := range qdiscs {
		nic.Qdiscs = append(nic.Qdiscs, qdisc.Type())
	}
	driver, err := ethtool.NewEthtool()
	if err != nil {
		return nic, err
	}
	defer driver.Close()
	// A driver may lack any of these.
	features, _ := driver.FeaturesWithState(nic.Name)
	for _, offload := range [][2]string{
		{"rx", "rx-checksum"},
		{"sg", "tx-scatter-gather"},
		{"tso", "tx-tcp-segmentation"},
		{"gso", "tx-generic-segmentation"},
		{"gro", "rx-gro"},
	} {
		state := features[offload[1]]
		if state.Available && !state.Active && (link.Type() != "veth" || offload[0] != "gro") {
			nic.OffloadsOff = append(nic.OffloadsOff, offload[0])
		}
	}

	ring, err := driver.GetRing(nic.Name)
	if err == nil {
		nic.Ring = int(ring.RxPending)
		nic.MaxRing = int(ring.RxMaxPending)
	}
	coalesce, err := driver.GetCoalesce(nic.Name)
	if err == nil {
		nic.EachPacketInterrupts = coalesce.UseAdaptiveRxCoalesce == 0 &&
			coalesce.RxCoalesceUsecs == 0 && coalesce.RxMaxCoalescedFrames <= 1
	}
	return nic, nil
}
