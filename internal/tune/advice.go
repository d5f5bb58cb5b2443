package tune

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lightpath/internal/fabric"
)

// Advice is a change that is left to the administrator, since it can interrupt traffic or depends on other machines.
type Advice struct {
	Topic   string `json:"topic"`
	Why     string `json:"why"`
	Command string `json:"command"`
}

// fast is the rate from which a host's hardware starts to matter.
const fast = 10 * fabric.Gbit

var plainWord = regexp.MustCompile(`^[\w.:,@-]+$`)

func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// adviceList holds each piece of advice once, although what holds for the whole host is found with each NIC of a bond.
type adviceList []Advice

func (l *adviceList) add(topic, command, why string, args ...any) {
	advice := Advice{Topic: topic, Why: fmt.Sprintf(why, args...), Command: command}
	if !slices.Contains(*l, advice) {
		*l = append(*l, advice)
	}
}

// Advise lists what else stands between a host and a goal.
func Advise(goal Goal, h Host) []Advice {
	list := adviceList{}
	egress := h.Interface

	streams := 1 + (2*int64(goal.Product())-1)/bufferFor(goal, h)
	if streams > 1 {
		const why = "the bandwidth-delay product of %v is too large for one connection on this host, so use %d streams"
		list.add("streams", fmt.Sprintf("lightpath measure throughput HOST -P %d", streams), why, goal.Product(), streams)
	}
	if egress.Speed > 0 && egress.Speed < goal.Rate {
		const why = "%s runs at only %v; check which speeds the NIC and the switch support"
		list.add("speed", "ethtool "+quoted(h.NICs[0].Name), why, egress.Name, egress.Speed)
	}
	if goal.RoundTrip >= wideArea && h.Congestion != "" && !strings.HasPrefix(h.Congestion, "bbr") {
		const why = "%s slows down at each loss, and recovers slowly at this round trip; " +
			"BBR does not, but can take bandwidth from other flows"
		list.add("congestion_control", "sysctl -w net.ipv4.tcp_congestion_control=bbr", why, h.Congestion)
	}
	if goal.Rate >= fast && egress.MTU > 0 && egress.MTU < 9000 {
		const why = "jumbo frames need a sixth as many packets; first enable them on every switch and host " +
			"in the subnet, or connections will hang; afterwards, check with `lightpath measure path HOST`"
		list.add("mtu", fmt.Sprintf("ip link set %s mtu 9000", quoted(egress.Name)), why)
	}

	for _, nic := range h.NICs {
		list.addForDriver(goal, nic, h.Kernel)
		list.addForHardware(goal, nic)
	}
	return list
}

func (l *adviceList) addForDriver(goal Goal, nic NIC, release [2]int) {
	name := quoted(nic.Name)
	isFast := goal.Rate >= fast
	has := func(qdisc string) bool { return slices.Contains(nic.Qdiscs, qdisc) }

	// An administrator's shaper stays, and an interface without a queue has nothing to pace in.
	hasDefaultQdisc := (has("fq_codel") || has("pfifo_fast")) && !has("htb")
	if goal.RoundTrip >= wideArea && goal.Rate >= fabric.Gbit && hasDefaultQdisc {
		root := "fq"
		if has("mq") {
			root = "mq"
		}
		command := fmt.Sprintf("sysctl -w net.core.default_qdisc=fq && tc qdisc replace dev %s root %s", name, root)
		l.add("pacing", command, "the fq qdisc paces each flow, so that bursts do not overflow a switch's buffer")
	}
	if len(nic.OffloadsOff) > 0 && goal.Rate >= fabric.Gbit {
		const why = "with %s off, the CPU does work that could be offloaded; a change may briefly reset the link"
		command := fmt.Sprintf("ethtool -K %s %s on", name, strings.Join(nic.OffloadsOff, " on "))
		l.add("offloads", command, why, strings.Join(nic.OffloadsOff, ", "))
	}
	if isFast && nic.EachPacketInterrupts {
		const why = "the NIC raises an interrupt for every packet; interrupt coalescing saves CPU time"
		l.add("coalescing", fmt.Sprintf("ethtool -C %s adaptive-rx on", name), why)
	}

	// ESnet no longer recommends large rings from Linux 6.11 on.
	needsLargeRing := slices.Compare(release[:], []int{6, 11}) < 0
	ring := min(nic.MaxRing, 8192)
	if isFast && nic.Ring < ring && needsLargeRing {
		const why = "a receive ring of %d packets overflows when a CPU is briefly busy; resizing it may reset the link"
		l.add("rings", fmt.Sprintf("ethtool -G %s rx %d", name, ring), why, nic.Ring)
	}
}

func (l *adviceList) addForHardware(goal Goal, nic NIC) {
	isFast := goal.Rate >= fast
	if isFast && nic.Governor != "" {
		const why = "the %s governor lets the CPUs slow down between bursts"
		l.add("governor", "cpupower frequency-set -g performance", why, nic.Governor)
	}
	if isFast && nic.NodeCores != "" {
		const why = "the NIC is on NUMA node %d, so programs reach its data fastest when they run there"
		l.add("numa", fmt.Sprintf("numactl --cpunodebind=%d --membind=%[1]d PROGRAM", nic.Node), why, nic.Node)
	}
	if isFast && len(nic.FarInterrupts) > 0 {
		const why = "%d of the NIC's interrupts may run on another NUMA node; stop irqbalance, then pin them"
		command := fmt.Sprintf("for irq in %s; do echo %s > /proc/irq/$irq/smp_affinity_list; done",
			strings.Join(nic.FarInterrupts, " "), quoted(nic.NodeCores))
		l.add("interrupts", command, why, len(nic.FarInterrupts))
	}
	if nic.Link.Lanes > 0 && nic.Link.Rate() < goal.Rate {
		const why = "the NIC's PCIe link (%v) carries only about %v; the NIC supports up to %v, so check its slot"
		l.add("pcie_link", "lspci -vv -s "+quoted(nic.Slot), why, nic.Link, nic.Link.Rate(), nic.BestLink)
	}
	if isFast && nic.ReadRequest > 0 && nic.ReadRequest < 1024 {
		// setpci could change it, but hangs some hardware.
		const why = "the NIC's PCIe read requests are %d bytes, and 4096 can be faster; " +
			"see whether its vendor's tuning guide recommends a larger MaxReadReq"
		l.add("pcie_read_size", fmt.Sprintf("lspci -vv -s %s | grep MaxReadReq", quoted(nic.Slot)), why, nic.ReadRequest)
	}
}
