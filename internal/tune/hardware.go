package tune

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/fabric"
)

// Hardware is what sysfs says of the CPUs, and of a NIC's place among them.
type Hardware struct {
	// Governor is one, if there is any, that lets cores slow down.
	Governor string
	// Slot is the NIC's PCI address, and Link and BestLink the one that it has and the one that it could have.
	Slot           string
	Link, BestLink PCIeLink
	ReadRequest    int
	// On a host with several NUMA nodes: the NIC's, that node's cores, and the NIC's interrupts that may run elsewhere.
	Node          int
	NodeCores     string
	FarInterrupts []string
}

// PCIeLink is a number of lanes, and the billions of transfers that each makes in a second.
type PCIeLink struct {
	Lanes     int
	Transfers float64
}

// Rate is what is left after the line code, and after a tenth for the packets' headers.
func (l PCIeLink) Rate() fabric.Rate {
	code := 128.0 / 130
	if l.Transfers < 8 {
		code = 0.8
	}
	return fabric.Rate(float64(l.Lanes) * l.Transfers * code * 0.9e9)
}

func (l PCIeLink) String() string { return fmt.Sprintf("x%d at %v GT/s", l.Lanes, l.Transfers) }

// ReadHardware leaves zero what the tree lacks, as it does for a virtual NIC.
func ReadHardware(tree fs.FS, nic string) (h Hardware) {
	text := func(parts ...string) string {
		data, _ := fs.ReadFile(tree, path.Join(parts...))
		return strings.TrimSpace(string(data))
	}
	governors, _ := fs.Glob(tree, "sys/devices/system/cpu/cpu*/cpufreq/scaling_governor")
	for _, file := range governors {
		governor := text(file)
		if governor != "performance" {
			h.Governor = governor
		}
	}

	device := path.Join("sys/class/net", nic, "device")
	for line := range strings.Lines(text(device, "uevent")) {
		slot, found := strings.CutPrefix(line, "PCI_SLOT_NAME=")
		if found {
			h.Slot = strings.TrimSpace(slot)
		}
	}

	for kind, link := range map[string]*PCIeLink{"current": &h.Link, "max": &h.BestLink} {
		_, err := fmt.Sscan(text(device, kind+"_link_width")+" "+text(device, kind+"_link_speed"),
			&link.Lanes, &link.Transfers)
		if err != nil {
			*link = PCIeLink{}
		}
	}

	config, _ := fs.ReadFile(tree, path.Join(device, "config"))
	h.ReadRequest = readRequestSize(config)

	nodes, _ := fs.Glob(tree, "sys/devices/system/node/node[0-9]*")
	node, err := strconv.Atoi(text(device, "numa_node"))
	if err == nil && node >= 0 && len(nodes) > 1 {
		h.Node = node
		h.NodeCores = text(device, "local_cpulist")
		interrupts, _ := fs.ReadDir(tree, path.Join(device, "msi_irqs"))
		for _, interrupt := range interrupts {
			if !within(text("proc/irq", interrupt.Name(), "smp_affinity_list"), h.NodeCores) {
				h.FarInterrupts = append(h.FarInterrupts, interrupt.Name())
			}
		}
	}
	return h
}

// readRequestSize walks a NIC's list of capabilities to that of PCI Express. Only root may read so far.
func readRequestSize(config []byte) int {
	const firstPointer, express, deviceControl, mostCapabilities = 0x34, 0x10, 8, 48
	for pointer, steps := firstPointer, 0; pointer < len(config) && steps < mostCapabilities; steps++ {
		at := int(config[pointer] &^ 3)
		if at == 0 || at+deviceControl+2 > len(config) {
			break
		}
		if config[at] == express {
			return 128 << (binary.LittleEndian.Uint16(config[at+deviceControl:]) >> 12 & 7)
		}
		pointer = at + 1
	}
	return 0
}

// within compares lists of cores such as 0-7,16-23, in which the kernel has joined all neighbours.
func within(inner, outer string) bool {
	spans := func(list string) (spans [][2]int) {
		for part := range strings.SplitSeq(list, ",") {
			var span [2]int
			count, _ := fmt.Sscanf(part, "%d-%d", &span[0], &span[1])
			if count > 0 {
				spans = append(spans, [2]int{span[0], max(span[0], span[1])})
			}
		}
		return spans
	}
	return !slices.ContainsFunc(spans(inner), func(in [2]int) bool {
		return !slices.ContainsFunc(spans(outer), func(out [2]int) bool { return out[0] <= in[0] && in[1] <= out[1] })
	})
}
