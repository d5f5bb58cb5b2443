package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
)

// By is what a report's groups are.
type By string

// The groupings.
const (
	ByPeer    By = "peer"
	ByGuest   By = "guest"
	ByService By = "service"
	ByHour    By = "hour"
	ByDay     By = "day"
	// ByMinute is only for the last three hours.
	ByMinute By = "minute"
)

// Set parses a flag.
func (b *By) Set(text string) error {
	if !slices.Contains([]By{ByPeer, ByGuest, ByService, ByHour, ByDay}, By(text)) {
		return fmt.Errorf("cannot group by %q; choose peer, guest, service, hour or day", text)
	}
	*b = By(text)
	return nil
}

func (b By) String() string { return string(b) }

// Type names the value in help texts.
func (*By) Type() string { return "what" }

// Report answers what has moved in some time, and what that gained. Its lists are never nil.
type Report struct {
	// From and To are the time that was asked for, widened to the whole periods that were counted.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	tally.Amount
	By      By      `json:"by"`
	Groups  []Group `json:"groups"`
	Reasons []Stay  `json:"stayed"`
	// Transfers are the largest of TransferCount.
	Transfers     []Transfer `json:"transfers"`
	TransferCount int        `json:"transfer_count"`
	// Faults has the latest first.
	Faults []Fault `json:"faults"`
	// NewCable is nil if none would have helped.
	NewCable *Advice `json:"new_cable"`
}

// Group is the traffic of a peer, a guest, a service or a period. Only the last has a Start.
type Group struct {
	Name  string    `json:"name"`
	Start time.Time `json:"start,omitzero"`
	tally.Amount
}

// Stay is the traffic that stayed for one reason. Peers has the largest first.
type Stay struct {
	Reason string      `json:"reason"`
	Why    string      `json:"why"`
	Bytes  fabric.Size `json:"stayed_bytes"`
	Peers  []string    `json:"peers"`
}

// Fault is one of a cable, with What it did in words.
type Fault struct {
	tally.Fault
	What string `json:"what"`
}

// Report sums up the records that were read for a question.
func (r Records) Report(q Question, now time.Time) Report {
	zone := q.From.Location()
	report := Report{From: q.From, To: q.To, By: q.By, Groups: r.Groups(q.By, zone), Faults: []Fault{}}
	for _, row := range r.Rows {
		report.Amount = report.Plus(row.Amount)
		start := time.Unix(row.Start, 0).In(zone)
		report.From = fabric.Earliest(report.From, start)
		end := fabric.Earliest(start.Add(time.Duration(row.Span)*time.Second), now.In(zone))
		if end.After(report.To) {
			report.To = end
		}
	}
	report.Reasons = r.stays()
	report.NewCable = r.advice()
	largest := joined(r.Transfers)
	slices.SortFunc(largest, largerFirst)
	report.TransferCount = len(largest)
	report.Transfers = append([]Transfer{}, largest[:min(len(largest), q.Transfers)]...)
	for i := range report.Transfers {
		report.Transfers[i].Way = report.Transfers[i].way()
	}
	for _, fault := range r.Faults {
		report.Faults = append(report.Faults, Fault{fault, faultText(fault.Code)})
	}
	slices.SortFunc(report.Faults, func(a, b Fault) int { return b.Start.Compare(a.Start) })
	return report
}

// joined makes one transfer of its pieces. Its route and its reason are those of the pieces that had the most.
func joined(pieces []Transfer) (whole []Transfer) {
	var most Transfer
	for _, piece := range slices.SortedFunc(slices.Values(pieces), func(a, b Transfer) int {
		return cmp.Or(cmp.Compare(a.Flow, b.Flow), a.Start.Compare(b.Start))
	}) {
		last := len(whole) - 1
		if last < 0 || whole[last].Flow != piece.Flow || whole[last].End.UnixMilli() != piece.Start.UnixMilli() {
			whole = append(whole, piece)
			most = piece
			continue
		}
		t := &whole[last]
		t.End = piece.End
		t.Moved += piece.Moved
		t.Stayed += piece.Stayed
		if piece.Moved > most.Moved {
			most.Moved = piece.Moved
			t.Route = piece.Route
		}
		if piece.Stayed > most.Stayed {
			most.Stayed = piece.Stayed
			t.Reason = piece.Reason
		}
	}
	return whole
}

func (t Transfer) way() string {
	switch {
	case t.Moved == 0:
		return "stayed: " + why(t.Reason)
	case t.Stayed*10 < t.Moved:
		return t.Route
	}
	share := fabric.Share(float64(t.Stayed) / float64(t.Moved+t.Stayed))
	return fmt.Sprintf("%s; %v stayed: %s", t.Route, share, why(t.Reason))
}

// Groups has the largest first, or periods in their order. Traffic that came from peers has no guest and no service.
func (r Records) Groups(by By, zone *time.Location) []Group {
	sums := map[Group]tally.Amount{}
	for _, row := range r.Rows {
		if by == ByGuest || by == ByService {
			row.Received = 0
		}
		if row.Bytes() > 0 {
			group := groupOf(row, by, zone)
			sums[group] = sums[group].Plus(row.Amount)
		}
	}
	groups := []Group{}
	for group, sum := range sums {
		group.Amount = sum
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(b.Bytes(), a.Bytes()), cmp.Compare(a.Name, b.Name))
	})
	return groups
}

func groupOf(row Row, by By, zone *time.Location) Group {
	start := time.Unix(row.Start, 0).In(zone)
	wholeDay := row.Span > tiers[1].seconds()
	switch {
	case by == ByPeer:
		return Group{Name: row.Peer}
	case by == ByGuest:
		return Group{Name: cmp.Or(row.Guest, "(the host)")}
	case by == ByService:
		return Group{Name: row.Service}
	case by != ByDay && !wholeDay:
		if by == ByHour {
			start = start.Truncate(time.Hour)
		}
		return Group{Name: start.Format("2006-01-02 15:04 MST"), Start: start}
	case wholeDay:
		start = start.UTC() // Such a row is a day of UTC, whose date is also that of most of it here.
	}
	start = time.Date(start.Year(), start.Month(), start.Day(), 0, 0, 0, 0, zone)
	return Group{Name: start.Format(time.DateOnly), Start: start}
}

func (r Records) stays() []Stay {
	byReason := map[string]map[string]fabric.Size{}
	for _, row := range r.Rows {
		if row.Stayed == 0 {
			continue
		}
		if byReason[row.Reason] == nil {
			byReason[row.Reason] = map[string]fabric.Size{}
		}
		byReason[row.Reason][row.Peer] += row.Stayed
	}
	const mostPeers = 8
	stays := []Stay{}
	for reason, byPeer := range byReason {
		stay := Stay{Reason: reason, Why: why(reason)}
		for _, bytes := range byPeer {
			stay.Bytes += bytes
		}
		peers := slices.SortedFunc(maps.Keys(byPeer), func(a, b string) int {
			return cmp.Or(cmp.Compare(byPeer[b], byPeer[a]), cmp.Compare(a, b))
		})
		stay.Peers = peers[:min(len(peers), mostPeers)]
		stays = append(stays, stay)
	}
	slices.SortFunc(stays, func(a, b Stay) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Reason, b.Reason))
	})
	return stays
}
