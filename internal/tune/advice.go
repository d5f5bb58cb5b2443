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

// Advise lists what else stands between a host and a goal.
func Advise(goal Goal, h Host) []Advice {
	list := []Advice{}
	advise := func(applies bool, topic, command, why string, args ...any) {
		if applies {
			list = append(list, Advice{topic, fmt.Sprintf(why, args...), command})
		}
	}
	card, name, isFast, isLong := h.Card, quoted(h.Card.Name), goal.Rate >= fast, goal.RoundTrip >= wideArea
	streams := 1 + (2*int64(goal.Product())-1)/bufferFor(goal, h)
	advise(streams > 1, "streams", fmt.Sprintf("lightpath measure throughput HOST -P %d", streams),
		"no single connection of this host can keep %v on its way, so use %d", goal.Product(), streams)
	advise(card.Speed > 0 && card.Speed < goal.Rate, "speed", "ethtool "+name, "%s runs at only %v", card.Name, card.Speed)
	advise(isLong && h.Congestion != "" && !strings.HasPrefix(h.Congestion, "bbr"), "congestion_control", "sysctl -w net.ipv4.tcp_congestion_control=bbr",
		"%s slows down at each loss, and takes long to recover over this distance; BBR does not, but is harder on other flows", h.Congestion)
	// An administrator's shaper stays, and an interface without a queue has nothing to pace in.
	hasDefaultQueue := slices.Contains(card.Qdiscs, "fq_codel") || slices.Contains(card.Qdiscs, "pfifo_fast")
	advise(isLong && goal.Rate >= fabric.Gbit && hasDefaultQueue && !slices.Contains(card.Qdiscs, "htb"), "pacing",
		fmt.Sprintf("sysctl -w net.core.default_qdisc=fq && tc qdisc replace dev %s root %s", name, map[bool]string{true: "mq", false: "fq"}[slices.Contains(card.Qdiscs, "mq")]),
		"fq spaces each flow's packets out, so that bursts do not overflow a switch on the way")
	advise(isFast && card.MTU > 0 && card.MTU < 9000, "mtu", fmt.Sprintf("ip link set %s mtu 9000", name),
		"jumbo frames take a sixth of the packets, but every hop must pass them; `lightpath measure path` checks that")
	advise(len(card.OffloadsOff) > 0 && goal.Rate >= fabric.Gbit, "offloads", fmt.Sprintf("ethtool -K %s %s on", name, strings.Join(card.OffloadsOff, " on ")),
		"with %s off, the processor does the card's work", strings.Join(card.OffloadsOff, ", "))
	advise(isFast && card.EachPacketInterrupts, "coalescing", fmt.Sprintf("ethtool -C %s adaptive-rx on", name), "the card interrupts for every packet")
	// ESnet no longer recommends large rings from Linux 6.11 on.
	ring := min(card.MostRing, 8192)
	advise(isFast && card.Ring < ring && slices.Compare(h.Kernel[:], []int{6, 11}) < 0, "rings", fmt.Sprintf("ethtool -G %s rx %d", name, ring),
		"a ring of %d packets overflows while a core is briefly busy", card.Ring)
	advise(isFast && h.Governor != "", "governor", "cpupower frequency-set -g performance", "the %s governor lets cores slow down between bursts", h.Governor)
	advise(isFast && h.NodeCores != "", "numa", fmt.Sprintf("numactl --cpunodebind=%d --membind=%[1]d PROGRAM", h.Node),
		"the card is attached to NUMA node %d, and a program on another reaches its data more slowly", h.Node)
	advise(isFast && len(h.FarInterrupts) > 0, "interrupts",
		fmt.Sprintf("for irq in %s; do echo %s > /proc/irq/$irq/smp_affinity_list; done", strings.Join(h.FarInterrupts, " "), quoted(h.NodeCores)),
		"%d of the card's interrupts may run on another NUMA node; stop irqbalance first", len(h.FarInterrupts))
	advise(h.Link.Lanes > 0 && h.Link.Rate() < goal.Rate, "pcie_link", "lspci -vv -s "+quoted(h.Slot),
		"the card's PCIe link, %v, carries about %v; the card can do %v, given such a slot", h.Link, h.Link.Rate(), h.BestLink)
	advise(isFast && h.ReadRequest > 0 && h.ReadRequest < 1024, "pcie_read_size", fmt.Sprintf("setpci -s %s CAP_EXP+8.w=5000:7000", quoted(h.Slot)),
		"the card reads memory %d bytes at a time, and 4096 take fewer requests; try it before you rely on it", h.ReadRequest)
	return list
}
