// Package running says what limits the TCP connections that other programs have open. It sends nothing.
package running

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
)

const (
	// MaxWatched is the number of connections that are judged: the busiest.
	MaxWatched = 256
	// glanceTime lies between the two listings that tell busy connections from idle ones.
	glanceTime = 300 * time.Millisecond
)

// Result is a host's connections.
type Result struct {
	// Connections counts those to the hosts in question, Active those that moved data or have some waiting,
	// and Judged those in Groups.
	Connections int     `json:"connections"`
	Active      int     `json:"active"`
	Judged      int     `json:"judged"`
	Groups      []Group `json:"groups"`
}

// Group is one process's connections with one address, in one direction.
// The process is empty if this user may not see it.
type Group struct {
	Process     string         `json:"process"`
	PID         int            `json:"pid"`
	Peer        netip.Addr     `json:"peer"`
	Direction   string         `json:"direction"`
	Connections int            `json:"connections"`
	Rate        fabric.Rate    `json:"rate_bps"`
	RoundTrip   float64        `json:"min_rtt_s"`
	Limit       diagnose.Limit `json:"limit"`
}

// watched is a connection that is sampled.
type watched struct {
	socket
	owner
	// wanted says that its peer is in question. Others are watched since they may share its link.
	wanted  bool
	moved   uint64
	samples []diagnose.Sample
}

// Watch samples the busiest connections for some time, and judges those with the given peers, or with any.
func Watch(ctx context.Context, peers []netip.Addr, duration time.Duration) (Result, error) {
	diag, err := dialSockDiag()
	if err != nil {
		return Result{}, err
	}
	defer diag.Close()
	owners := make(chan map[uint32]owner, 1)
	go func() { owners <- findOwners() }()
	result, connections, err := findActive(ctx, diag, peers)
	known := <-owners
	if err != nil {
		return Result{}, err
	}

	before := map[int]threadTimes{}
	for _, c := range connections {
		c.owner = known[c.inode]
		if before[c.pid].wanted == nil {
			before[c.pid] = readThreadTimes(c.pid)
		}
	}

	started := time.Now()
	interval := max(diagnose.SampleInterval, duration/200)
	for ; len(connections) > 0 && time.Since(started) < duration && ctx.Err() == nil; daemon.Sleep(ctx, interval) {
		for _, c := range connections {
			// One that has closed keeps the samples that it has.
			_ = diag.ask(c.id, 0, func(s socket) { c.samples = append(c.samples, s.Sample) })
		}
	}

	cpu := map[int]load{}
	for pid, times := range before {
		cpu[pid] = readThreadTimes(pid).since(times)
	}
	result.Groups = judge(slices.DeleteFunc(connections, func(c *watched) bool { return len(c.samples) < 2 }), cpu)
	for _, group := range result.Groups {
		result.Judged += group.Connections
	}
	return result, ctx.Err()
}

func findActive(ctx context.Context, diag sockDiag, peers []netip.Addr) (result Result, active []*watched, err error) {
	moved := func(s socket) uint64 { return s.Bytes_acked + s.Bytes_received }
	before := map[socketID]uint64{}
	started := time.Now()
	err = diag.list(func(s socket) { before[s.id] = moved(s) })
	if err != nil {
		return result, nil, err
	}

	daemon.Sleep(ctx, glanceTime-time.Since(started))
	err = diag.list(func(s socket) {
		wanted := len(peers) == 0 || slices.Contains(peers, s.id.peer())
		// The handshake counts as a byte. A reader that has stopped moves nothing, but has data waiting.
		busy := moved(s) > max(1, before[s.id]) || s.Unacked > 0 || s.Notsent_bytes > 0 || s.ReceiveFill() > 0.5
		if busy {
			active = append(active, &watched{
				socket: s, wanted: wanted, moved: moved(s) - before[s.id] + uint64(s.Notsent_bytes),
			})
		}
		if wanted {
			result.Connections++
			if busy {
				result.Active++
			}
		}
	})
	slices.SortFunc(active, func(a, b *watched) int {
		switch {
		case a.wanted == b.wanted:
			return cmp.Compare(b.moved, a.moved)
		case a.wanted:
			return -1
		}
		return 1
	})
	if result.Active == 0 {
		return result, nil, err
	}
	return result, active[:min(len(active), MaxWatched)], err
}

func sortedGroups(groups map[Group][]judged) []Group {
	list := []Group{}
	for group, members := range groups {
		var limits []diagnose.Limit
		slices.SortFunc(members, func(a, b judged) int { return cmp.Compare(a.end.Rate, b.end.Rate) })
		fastest := members[len(members)-1].end
		for _, member := range members {
			// A program's control connection says nothing about its transfer.
			group.Rate += member.end.Rate
			if member.end.Rate >= fastest.Rate/100 {
				limits = append(limits, member.limit)
			}
		}
		group.Process = processName(group.PID)
		group.Connections = len(members)
		group.RoundTrip = fastest.RoundTrip
		group.Limit = diagnose.Common(limits)
		list = append(list, group)
	}
	slices.SortFunc(list, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.PID, b.PID), a.Peer.Compare(b.Peer))
	})
	return list
}
