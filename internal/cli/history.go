package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/agent/history"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
)

// mostGroups and mostFaults keep the text to a page. JSON has all.
const mostGroups, mostFaults = 20, 10

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show what has moved, what that gained, what stayed, and which new cable would help",
		Long: "Counts the bulk traffic that this host and its guests (VMs and containers) sent, and what they received\n" +
			"over the cables. It goes back 90 days.\n" +
			"To see what a cable would gain before you buy one, run `lightpath agent --observe` for a few days.",
		Example: "  lightpath history\n  lightpath history --since 18:00 --by guest\n" +
			"  lightpath history --since 30d --by day",
		Args: cobra.NoArgs,
	}

	question := history.Question{By: history.ByPeer}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(pastFlag(&question.From), "since",
		"the start of the period: 7d, 18:00, 2026-01-31, or a date and a time (default 24h)")
	until := flags.String("until", "now", "the end `time` of the period; 06:00 means the first 06:00 after --since")
	flags.Var(&question.By, "by", "group by peer, guest, service, hour or day")
	flags.IntVar(&question.Transfers, "transfers", 10, "list this many of the largest transfers")
	return withAgentDir(cmd, func(stateDir string) error {
		err := question.Complete(*until, time.Now())
		if err != nil {
			return usageError{err}
		}
		answer, err := history.Ask(cmd.Context(), stateDir, question)
		if err != nil {
			return err
		}
		return printResult(cmd, answer, describeHistory)
	})
}

// size is a cell that shows no bytes as a dash.
func size(bytes fabric.Size) string { return yesOr(bytes == 0, "", bytes.String()) }

// saved leaves out what is too short to be more than noise.
func saved(amount tally.Amount) seconds {
	if amount.Saved < 0.1 {
		return 0
	}
	return seconds(amount.Saved)
}

func describeHistory(p *page, answer history.Answer) {
	from := history.FormatMinute(answer.From)
	to := history.FormatMinute(answer.To)
	p.text("From %s to %s %s\n%s", from, to, answer.To.Local().Format("MST"), sumUp(answer.Amount))
	groups := answer.Groups
	if answer.By != history.ByHour && answer.By != history.ByDay {
		groups = groups[:min(len(groups), mostGroups)]
	}
	table(p, strings.ToUpper(string(answer.By))+"\tMOVED\tSTAYED\tRECEIVED\tSAVED (ESTIMATE)",
		groups, func(g history.Group) []any {
			return []any{g.Name, size(g.Moved), size(g.Stayed), size(g.Received), saved(g.Amount)}
		})
	p.more(len(answer.Groups)-len(groups), "--json lists all")
	table(p, "STAYED\tWHY\tTO", answer.Reasons, func(stay history.Stay) []any {
		return []any{stay.Bytes, stay.Why, stay.Peers[:min(len(stay.Peers), 3)]}
	})
	describeLargest(p, answer.Transfers)
	if len(answer.Transfers) > 0 {
		p.more(answer.TransferCount-len(answer.Transfers), "--transfers lists more")
	}

	faults := answer.Faults[:min(len(answer.Faults), mostFaults)]
	table(p, "FAULT AT\tDURATION\tPORT\tTO\tWHAT", faults, func(f history.Fault) []any {
		length := fmt.Sprint(seconds(f.Down), yesOr(f.Lasts, ", so far", ""))
		often := fmt.Sprintf(", %d times in %v", f.Times, seconds(f.End.Sub(f.Start).Seconds()))
		return []any{history.FormatMinute(f.Start), length, f.Port, f.Peer, f.What + yesOr(f.Times > 1, often, "")}
	})
	p.more(len(answer.Faults)-len(faults), "--json lists all")
	if answer.NewCable != nil {
		p.text("%s", answer.NewCable.Why)
	}
	for _, remark := range answer.Remarks {
		p.text("%s", remark)
	}
}

func sumUp(total tally.Amount) string {
	if total.Bytes() == 0 {
		return "No bulk is recorded."
	}
	lines := []string{fmt.Sprintf("Kept off the LAN:  %v", total.Moved)}
	if total.Moved > 0 {
		lines[0] += fmt.Sprintf(", %v of the bulk that this host sent",
			fabric.Share(float64(total.Moved)/float64(total.Moved+total.Stayed)))
		time := yesOr(saved(total) == 0, "none", "about "+saved(total).String())
		lines = append(lines, fmt.Sprintf("Time saved:        %s (an estimate, from the LAN's speed)", time))
	}
	lines = append(lines, fmt.Sprintf("Stayed on the LAN: %v", total.Stayed))
	if total.Received > 0 {
		lines = append(lines, fmt.Sprintf("Received by cable: %v (the senders show the time saved)", total.Received))
	}
	return strings.Join(lines, "\n")
}

func describeLargest(p *page, transfers []history.Transfer) {
	named := slices.ContainsFunc(transfers, func(t history.Transfer) bool { return t.Guest != "" })
	headings := "TRANSFER AT\tDURATION\tSIZE\t" + yesOr(named, "GUEST\t", "") + "TO\tSERVICE\tVIA"
	table(p, headings, transfers, func(t history.Transfer) []any {
		row := []any{history.FormatMinute(t.Start), seconds(max(0, t.End.Sub(t.Start).Seconds())), t.Moved + t.Stayed}
		if named {
			row = append(row, t.Guest)
		}
		return append(row, t.Peer, t.Service, t.Way)
	})
}

// more says how many rows the last table has left out, if any.
func (p *page) more(count int, advice string) {
	if count > 0 {
		p.blocks[len(p.blocks)-1] += fmt.Sprintf("and %d more; %s\n", count, advice)
	}
}
