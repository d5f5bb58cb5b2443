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
		// What holds for the whole host is found with each of a bond's NICs.
		advice := Advice{topic, fmt.Sprintf(why, args...), command}
		if applies && !slices.Contains(list, advice) {
			list = append(list, advice)
		}
	}
	egress := h.Interface
	isFast := goal.Rate >= fast
	isLong := goal.RoundTrip >= wideArea
	streams := 1 + (2*int64(goal.Product())-1)/bufferFor(goal, h)
	advise(streams > 1, "streams", fmt.Sprintf("lightpath measure throughput HOST -P %d", streams),
		"no single connection of this host can keep %v on its way, so use %d", goal.Product(), streams)
	advise(egress.Speed > 0 && egress.Speed < goal.Rate, "speed",
		"ethtool "+quoted(h.Cards[0].Name), "%s runs at only %v", egress.Name, egress.Speed)
	advise(isLong && h.Congestion != "" && !strings.HasPrefix(h.Congestion, "bbr"),
		"congestion_control", "sysctl -w net.ipv4.tcp_congestion_control=bbr",
		"%s slows down at each loss, and takes long to recover over this distance; "+
			"BBR does not, but is harder on other flows", h.Congestion)
	advise(isFast && egress.MTU > 0 && egress.MTU < 9000, "mtu",
		fmt.Sprintf("ip link set %s mtu 9000", quoted(egress.Name)),
		"jumbo frames take a sixth of the packets, but every hop must pass them; `lightpath measure path` checks that")
	for _, card := range h.Cards {
		card.advise(goal, h.Kernel, advise)
	}
	return list
}

func (card Card) advise(goal Goal, release [2]int, advise func(applies bool, topic, command, why string, args ...any)) {
	name := quoted(card.Name)
	isFast := goal.Rate >= fast
	isLong := goal.RoundTrip >= wideArea
	// An administrator's shaper stays, and an interface without a queue has nothing to pace in.
	hasDefaultQueue := slices.Contains(card.Qdiscs, "fq_codel") || slices.Contains(card.Qdiscs, "pfifo_fast")
	advise(isLong && goal.Rate >= fabric.Gbit && hasDefaultQueue && !slices.Contains(card.Qdiscs, "htb"), "pacing",
		fmt.Sprintf("sysctl -w net.core.default_qdisc=fq && tc qdisc replace dev %s root %s",
			name, map[bool]string{true: "mq", false: "fq"}[slices.Contains(card.Qdiscs, "mq")]),
		"fq spaces each flow's packets out, so that bursts do not overflow a switch on the way")
	advise(len(card.OffloadsOff) > 0 && goal.Rate >= fabric.Gbit, "offloads",
		fmt.Sprintf("ethtool -K %s %s on", name, strings.Join(card.OffloadsOff, " on ")),
		"with %s off, the processor does the card's work", strings.Join(card.OffloadsOff, ", "))
	advise(isFast && card.EachPacketInterrupts, "coalescing",
		fmt.Sprintf("ethtool -C %s adaptive-rx on", name), "the card interrupts for every packet")
	// ESnet no longer recommends large rings from Linux 6.11 on.
	ring := min(card.MostRing, 8192)
	advise(isFast && card.Ring < ring && slices.Compare(release[:], []int{6, 11}) < 0,
		"rings", fmt.Sprintf("ethtool -G %s rx %d", name, ring),
		"a ring of %d packets overflows while a core is briefly busy", card.Ring)
	advise(isFast && card.Governor != "", "governor", "cpupower frequency-set -g performance",
		"the %s governor lets cores slow down between bursts", card.Governor)
	advise(isFast && card.NodeCores != "", "numa",
		fmt.Sprintf("numactl --cpunodebind=%d --membind=%[1]d PROGRAM", card.Node),
		"the card is attached to NUMA node %d, and a program on another reaches its data more slowly", card.Node)
	advise(isFast && len(card.FarInterrupts) > 0, "interrupts",
		fmt.Sprintf("for irq in %s; do echo %s > /proc/irq/$irq/smp_affinity_list; done",
			strings.Join(card.FarInterrupts, " "), quoted(card.NodeCores)),
		"%d of the card's interrupts may run on another NUMA node; stop irqbalance first", len(card.FarInterrupts))
	advise(card.Link.Lanes > 0 && card.Link.Rate() < goal.Rate, "pcie_link", "lspci -vv -s "+quoted(card.Slot),
		"the card's PCIe link, %v, carries about %v; the card can do %v, given such a slot",
		card.Link, card.Link.Rate(), card.BestLink)
	advise(isFast && card.ReadRequest > 0 && card.ReadRequest < 1024,
		"pcie_read_size", fmt.Sprintf("setpci -s %s CAP_EXP+8.w=5000:7000", quoted(card.Slot)),
		"the card reads memory %d bytes at a time, and 4096 take fewer requests; try it before you rely on it",
		card.ReadRequest)
}
