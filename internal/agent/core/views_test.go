package core_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lightpath/internal/agent/overview"
)

// tell does what the shell does each second.
func (p *player) tell() {
	for _, h := range p.nodes {
		if h.core != nil {
			h.core.TellWarnings(h.core.Warnings(p.now))
			h.core.TellTransfers(h.core.Transfers(p.now))
			h.next = p.now
		}
	}
}

func (p *player) printView(h *node) {
	view := h.core.Overview()()
	for _, host := range view.Hosts {
		if host.State != overview.InReach {
			p.printf("%s is %s", host.Name, host.State)
		}
	}
	for _, cable := range view.Cables {
		p.printf("%s", strings.TrimSpace(fmt.Sprintln(cable.Title(), "is", cable.State, cable.Code)))
	}
	for _, transfer := range view.Transfers {
		p.printf("%s sends %v to %s over %q", transfer.Host, transfer.Rate, transfer.Peer, transfer.Cables)
	}
	for _, warning := range view.Warnings {
		p.printf("%s of %s: %s; %s", warning.Code, cmp.Or(warning.Host, "a cable"), warning.Cause, warning.Remedy)
	}
}

func (p *player) printHistory(h *node) {
	batch := h.core.TakeBatch(p.now)
	var lines []string
	for subject, amount := range batch.Traffic {
		what := cmp.Or(subject.Peer, subject.Dst.String()) + " " + subject.Service
		switch {
		case amount.Received > 0:
			lines = append(lines, fmt.Sprintf("%s: %v received", subject.Peer, amount.Received))
		case amount.Moved > 0:
			lines = append(lines, fmt.Sprintf("%s: %v moved, %v relayed, %.1f s saved",
				what, amount.Moved, amount.Relayed, amount.Saved))
		default:
			lines = append(lines, fmt.Sprintf("%s: %v stayed (%s), the LAN full for %.1f s",
				what, amount.Stayed, subject.Reason, amount.Full))
		}
	}
	for _, t := range batch.Transfers {
		lines = append(lines, fmt.Sprintf("transfer of %v in %.1f s, by %q or %s",
			t.Moved+t.Stayed, t.End.Sub(t.Start).Seconds(), t.Route, t.Reason))
	}
	for _, f := range batch.Faults {
		lines = append(lines, fmt.Sprintf("fault %s from %s to %s for %.1f s, down for %.1f s, %d times, lasts: %v",
			f.Code, f.Port, f.Peer, f.End.Sub(f.Start).Seconds(), f.Down, f.Times, f.Lasts))
	}
	slices.Sort(lines)
	for _, line := range lines {
		p.printf("%s", line)
	}
}
