package host

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
)

// CountBytes is all that an interface has sent and received, RDMA included. It is zero for one that is missing.
func CountBytes(name string) (sent, received uint64) {
	link, err := netlink.LinkByName(name)
	if err != nil || link.Attrs().Statistics == nil {
		return 0, 0
	}
	sent, received = countRDMA(os.DirFS("/sys/class/net"), name)
	return sent + link.Attrs().Statistics.TxBytes, received + link.Attrs().Statistics.RxBytes
}

// countRDMA reads what bypasses the interface's own counters.
// InfiniBand counts in words of four bytes, and its ports from 1.
func countRDMA(interfaces fs.FS, name string) (sent, received uint64) {
	number := func(file string) uint64 {
		text, _ := fs.ReadFile(interfaces, file)
		value, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		return value
	}
	devices, _ := fs.ReadDir(interfaces, path.Join(name, "device/infiniband"))
	for _, device := range devices {
		port := strconv.FormatUint(number(name+"/dev_port")+1, 10)
		counters := path.Join(name, "device/infiniband", device.Name(), "ports", port, "counters")
		sent += 4 * number(counters+"/port_xmit_data")
		received += 4 * number(counters+"/port_rcv_data")
	}
	return sent, received
}

// CountOneWay is what an interface has sent, or else what it has received. It is zero for one that is missing.
func CountOneWay(index int, sent bool) (packets, bytes uint64) {
	link, err := netlink.LinkByIndex(index)
	if err != nil || link.Attrs().Statistics == nil {
		return 0, 0
	}
	counted := link.Attrs().Statistics
	if sent {
		return counted.TxPackets, counted.TxBytes
	}
	return counted.RxPackets, counted.RxBytes
}
