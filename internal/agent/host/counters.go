package host

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
)

// Count is what an interface has carried in one direction.
type Count struct{ Packets, Bytes uint64 }

// Since is the part that has come after an earlier count.
func (c Count) Since(before Count) Count {
	return Count{c.Packets - min(before.Packets, c.Packets), c.Bytes - min(before.Bytes, c.Bytes)}
}

// Counts are those of the kernel's stack. They are zero for an interface that is missing.
func Counts(index int) (sent, received Count) {
	link, err := netlink.LinkByIndex(index)
	if err != nil || link.Attrs().Statistics == nil {
		return sent, received
	}
	counted := link.Attrs().Statistics
	return Count{counted.TxPackets, counted.TxBytes}, Count{counted.RxPackets, counted.RxBytes}
}

// CountBytes is all that a port has sent and received, RDMA included.
func CountBytes(port Port) (sent, received uint64) {
	out, in := Counts(port.Index)
	sent, received = countRDMA(os.DirFS("/sys/class/net"), port.Name)
	return sent + out.Bytes, received + in.Bytes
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
