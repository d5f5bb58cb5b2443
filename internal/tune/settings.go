// Package tune works out what a host needs for a rate and a round trip, changes its sysctls, and changes them back.
package tune

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"lightpath/internal/fabric"
)

// Goal is the path that one stream should fill.
type Goal struct {
	Rate      fabric.Rate
	RoundTrip time.Duration
}

// Product is the bandwidth-delay product: the data that must be in flight to fill the path.
func (g Goal) Product() fabric.Size { return fabric.Size(float64(g.Rate) / 8 * g.RoundTrip.Seconds()) }

// wideArea is the round trip from which a path is taken to leave the site.
const wideArea = 5 * time.Millisecond

// Values are the numbers of a sysctl.
type Values []int64

func (v Values) String() string { return strings.Trim(fmt.Sprint([]int64(v)), "[]") }

func (v Values) atLeast(least Values) Values {
	raised := slices.Clone(v)
	for i := range min(len(v), len(least)) {
		raised[i] = max(v[i], least[i])
	}
	return raised
}

// Status is what became of a change.
type Status string

// The statuses. Kept is for a value that Revert leaves, since someone has set it after a reboot.
const (
	Proposed Status = "proposed"
	Applied  Status = "applied"
	ReadOnly Status = "read_only"
	Reverted Status = "reverted"
	Kept     Status = "kept"
)

// Change is one sysctl.
type Change struct {
	Name   string `json:"name"`
	From   Values `json:"from"`
	To     Values `json:"to"`
	Why    string `json:"why"`
	Status Status `json:"status"`
}

// Names lists the sysctls that Changes looks at.
var Names = []string{
	"net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem", "net.core.rmem_max",
	"net.core.wmem_max", "net.ipv4.tcp_mem", "net.ipv4.tcp_window_scaling",
	"net.ipv4.tcp_moderate_rcvbuf", "net.ipv4.tcp_sack", "net.ipv4.tcp_timestamps", "net.ipv4.tcp_mtu_probing",
}

// bufferFor is twice the product, since the kernel's bookkeeping takes up to half, rounded up to a power of two.
func bufferFor(goal Goal, host Host) int64 {
	size := min(int64(1)<<bits.Len64(uint64(max(1, 2*goal.Product())-1)), math.MaxInt32)
	if host.Memory > 0 {
		size = min(size, int64(host.Memory)/8)
	}
	return size
}

// Changes lists what a host lacks. No number is ever lowered.
func Changes(goal Goal, host Host) []Change {
	changes := []Change{}
	atLeast := func(name, why string, least ...int64) {
		from := host.Sysctls[name]
		to := from.atLeast(least)
		if slices.Equal(from, to) {
			return
		}
		status := Proposed
		if host.ReadOnly[name] {
			status = ReadOnly
		}
		changes = append(changes, Change{Name: name, From: from, To: to, Why: why, Status: status})
	}

	buffer := bufferFor(goal, host)
	const need = "the buffer must hold the bandwidth-delay product of %v, and as much again for overhead"
	room := fmt.Sprintf(need, goal.Product())
	atLeast("net.ipv4.tcp_rmem", room, 0, 0, buffer)
	atLeast("net.ipv4.tcp_wmem", room, 0, 0, buffer)
	const own = "this limits programs that set their own buffer size (the kernel doubles what they ask for)"
	atLeast("net.core.rmem_max", own, buffer/2)
	atLeast("net.core.wmem_max", own, buffer/2)

	// All sockets together get room for eight such buffers, within a quarter of the memory.
	pages := min(8*buffer, int64(host.Memory)/4) / int64(host.PageSize)
	all := host.Sysctls["net.ipv4.tcp_mem"]
	if len(all) == 3 && all[1] < pages*3/4 {
		atLeast("net.ipv4.tcp_mem",
			"a few such streams would put all of TCP under memory pressure", pages/2, pages*3/4, pages)
	}

	atLeast("net.ipv4.tcp_window_scaling", "without it, no window is larger than 64 KiB", 1)
	atLeast("net.ipv4.tcp_moderate_rcvbuf", "without it, receive buffers never grow", 1)
	atLeast("net.ipv4.tcp_sack", "without it, TCP retransmits only one lost packet per round trip", 1)
	atLeast("net.ipv4.tcp_timestamps", "TCP needs them to measure the round trip, and when sequence numbers wrap", 1)
	if goal.RoundTrip >= wideArea || host.Interface.MTU > 1500 {
		atLeast("net.ipv4.tcp_mtu_probing", "without it, TCP hangs if a hop silently drops large packets", 1)
	}
	return changes
}
