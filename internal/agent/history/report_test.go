package history

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
)

const gb = 1024 * fabric.MiB

func row(peer string, reason placement.Reason, amount tally.Amount) Row {
	return Row{Start: epoch.Unix(), Span: 60, Subject: Subject{Peer: peer, Reason: string(reason)}, Amount: amount}
}

func TestTheAdviceNamesTheCableThatWouldHaveHelpedMost(t *testing.T) {
	waited := tally.Amount{Stayed: gb, Waited: gb, Full: 80}
	for want, rows := range map[string][]Row{
		"": {
			row("b", "", tally.Amount{Moved: gb}),
			row("c", placement.ForbiddenByRule, waited),
			row("192.0.2.9", tally.OtherNetwork, waited),
			row(Others, placement.NoPath, waited),
			row("d", placement.NoPath, tally.Amount{Stayed: 1000}),
		},
		"to c would have helped most. It would have taken 1 GiB off the LAN, which was full": {
			row("b", placement.NoPath, tally.Amount{Stayed: 5 * gb}),
			row("c", placement.PortFull, waited),
		},
		"to b would have helped most. It would have taken 5 GiB off the LAN, though": {
			row("b", placement.NoPath, tally.Amount{Stayed: 5 * gb}),
			row("c", placement.NoPath, tally.Amount{Stayed: gb}),
		},
		"One more cable to b": {
			row("b", "", tally.Amount{Moved: 5 * gb}),
			row("b", placement.PortFull, waited),
		},
		"add up the rows of each host": {
			row("192.0.2.2", placement.NoPath, waited),
			row("192.0.2.3", placement.NoPath, waited),
		},
		"to c would have helped most. It would have spared other hosts relaying 1 GiB": {
			row("b", "", tally.Amount{Moved: 5 * gb}),
			row("c", "", tally.Amount{Moved: gb, Relayed: gb}),
		},
	} {
		advice := Records{Rows: rows}.advice()
		if (advice == nil) != (want == "") || (advice != nil && !strings.Contains(advice.Why, want)) {
			t.Errorf("want %q, got %+v", want, advice)
		}
	}
}

func TestPeriodsAreNamedInTheReadersZone(t *testing.T) {
	at := func(start time.Time, span time.Duration) Row {
		return Row{Start: start.Unix(), Span: int64(span.Seconds()), Amount: tally.Amount{Moved: 1}}
	}
	records := Records{Rows: []Row{
		at(epoch.Add(-20*day), day),
		at(epoch.Add(2*time.Hour), time.Hour),
		at(epoch.Add(9*time.Hour), time.Minute),
		at(epoch.Add(9*time.Hour+59*time.Minute), time.Minute),
	}}
	for by, want := range map[By]string{
		ByDay:  "[2029-12-12: 1] [2029-12-31: 1] [2030-01-01: 2] ",
		ByHour: "[2029-12-12: 1] [2029-12-31 18:00 PST: 1] [2030-01-01 01:00 PST: 2] ",
	} {
		var got strings.Builder
		for _, group := range records.Groups(by, time.FixedZone("PST", -8*3600)) {
			fmt.Fprintf(&got, "[%s: %d] ", group.Name, group.Moved)
		}
		if got.String() != want {
			t.Errorf("by %s: %s", by, &got)
		}
	}
}

func TestAReportSaysHowFarItsPeriodsReach(t *testing.T) {
	hour := Row{Start: epoch.Unix(), Span: 3600, Amount: tally.Amount{Moved: 1}}
	question := Question{From: epoch.Add(20 * time.Minute), To: epoch.Add(30 * time.Minute), By: ByPeer}
	report := Records{Rows: []Row{hour}}.Report(question, epoch.Add(day))
	if !report.From.Equal(epoch) || !report.To.Equal(epoch.Add(time.Hour)) {
		t.Errorf("it is from %v to %v", report.From, report.To)
	}
}

func TestATransfersWayNamesWhatStayedUnlessThatIsLittle(t *testing.T) {
	for want, sizes := range map[string][2]fabric.Size{
		"a > b on eth1": {100, 1},
		"a > b on eth1; 50% stayed: the cables were full": {100, 100},
		"stayed: the cables were full":                    {0, 100},
	} {
		got := Transfer{Moved: sizes[0], Stayed: sizes[1], Route: "a > b on eth1", Reason: string(placement.PortFull)}.way()
		if got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestEachReasonToStayHasWords(t *testing.T) {
	source, err := os.ReadFile("../placement/reasons.go")
	must(t, err)
	words, err := os.ReadFile("reasons.go")
	must(t, err)
	names := regexp.MustCompile(`(?m)^\t(\w+) +(?:Reason )?= (?:"|Reason\()`).FindAllStringSubmatch(string(source), -1)
	if len(names) < 25 {
		t.Fatalf("only %d reasons were found", len(names))
	}
	// The tally has reasons of its own for these.
	renamed := []string{"Moved", "MovedByRule", "Unconfirmed"}
	for _, name := range names {
		if !strings.Contains(string(words), "placement."+name[1]+":") && !slices.Contains(renamed, name[1]) {
			t.Errorf("%s has none", name[1])
		}
	}
}

func TestALongTransferIsListedWithTheHoursThatWereAskedFor(t *testing.T) {
	var records Records
	for hour := range 48 {
		start := epoch.Add(time.Duration(hour) * time.Hour)
		piece := Transfer{Start: start, End: start.Add(time.Hour), Flow: "ceph", Moved: gb}
		records.Transfers = append(records.Transfers, piece)
	}
	night := Question{From: epoch.Add(18*time.Hour + time.Minute), To: epoch.Add(30 * time.Hour), Transfers: 10}
	got := records.within(night.From, night.To).Report(night, night.To).Transfers
	if len(got) != 1 || got[0].Moved != 12*gb || !got[0].End.Equal(night.To) {
		t.Errorf("got %+v", got)
	}
}
