package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
	"lightpath/internal/tune"
)

type tuneFlags struct {
	tune.Goal
	tune.Actions
	revert               bool
	card, stateDir, tree string
}

type reversal struct {
	Changes []tune.Change `json:"changes"`
	Removed string        `json:"removed_file"`
}

func tuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune --rate RATE --rtt TIME | HOST[:PORT] | --revert",
		Short: "Show what this host needs to fill a path with one stream, and apply it",
		Long: "Changes nothing without --apply or --persist, and never lowers a value. Given a HOST, it first measures the rate\n" +
			"and the round trip, with a test of 4 s. Run it at both ends.",
		Example: "  lightpath tune --rate 10gbit --rtt 20ms\n  sudo lightpath tune dtn1 --apply --persist\n  sudo lightpath tune --revert",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.revert && len(args) > 0:
				return errors.New("--revert takes no host")
			case !f.revert && len(args) == 0 && (f.Rate == 0 || f.RoundTrip == 0):
				return errors.New("give --rate and --rtt, or a host to measure them against")
			case f.RoundTrip < 0 || f.RoundTrip > 10*time.Second || f.Rate > 10_000*fabric.Gbit:
				return errors.New("give a round trip of up to 10s, and a rate of up to 10tbit")
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if f.revert {
				return f.undo(cmd)
			}
			return f.run(cmd, args)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.Rate, "rate", "what one stream should reach, as in 10gbit")
	flags.Var(durationFlag(&f.RoundTrip), "rtt", "the round trip, as in 20ms")
	flags.BoolVar(&f.Apply, "apply", false, "record the old values, and then make the changes")
	flags.BoolVar(&f.Persist, "persist", false, "write them to a file that is read at boot")
	flags.BoolVar(&f.revert, "revert", false, "restore the recorded values, and remove that file")
	flags.StringVar(&f.card, "interface", "", "the `IFACE` to give advice on (default: that toward HOST, or of the default route)")
	flags.StringVar(&f.stateDir, "state-dir", "", "the `DIR` of the record (default /var/lib/lightpath-tune)")
	flags.StringVar(&f.Dir, "sysctl-dir", "", "the `DIR` for --persist (default /etc/sysctl.d)")
	flags.StringVar(&f.tree, "sysroot", "/", "the `DIR` whose sys and proc describe the hardware")
	addJSONFlag(cmd)
	for _, other := range []string{"rate", "rtt", "apply", "persist"} {
		cmd.MarkFlagsMutuallyExclusive("revert", other)
	}
	return cmd
}

func (f *tuneFlags) journal() (*tune.Journal, error) {
	return tune.OpenJournal(cmp.Or(f.stateDir, daemon.Tune.DefaultStateDir()))
}

func (f *tuneFlags) run(cmd *cobra.Command, hosts []string) (err error) {
	if err := f.Check(); err != nil {
		return err
	}
	goal := tune.Measured{Goal: f.Goal, Basis: "as given"}
	for _, host := range hosts {
		target, err := throughput.ParseTarget(host, iperf3.DefaultPort)
		if err != nil {
			return usageError{err}
		}
		fmt.Fprintf(os.Stderr, "Measuring the path to %s\n", target)
		if goal, err = tune.Measure(cmd.Context(), target, f.Goal); err != nil {
			return err
		}
	}
	var journal *tune.Journal
	if f.Apply || f.Persist {
		if journal, err = f.journal(); err != nil {
			return err
		}
		defer journal.Close()
	}
	host, err := tune.ReadHost(cmp.Or(f.card, goal.Interface), os.DirFS(f.tree))
	if err != nil {
		return err
	}
	plan := tune.NewPlan(goal, host)
	if journal != nil {
		if err := journal.CarryOut(&plan, f.Actions); err != nil {
			return err
		}
	}
	return printResult(cmd, plan, describePlan)
}

func (f *tuneFlags) undo(cmd *cobra.Command) error {
	journal, err := f.journal()
	if err != nil {
		return err
	}
	defer journal.Close()
	var result reversal
	if result.Changes, result.Removed, err = journal.Revert(); err != nil {
		return err
	}
	return printResult(cmd, result, func(p *page, result reversal) {
		if describeChanges(p, result.Changes); result.Removed != "" {
			p.text("Removed %s.", result.Removed)
		} else if len(result.Changes) == 0 {
			p.text("There is nothing to revert.")
		}
	})
}

func describeChanges(p *page, changes []tune.Change) {
	words := map[tune.Status]string{tune.ReadOnly: "skipped: read-only here, so set it on the host itself"}
	for _, c := range changes {
		p.text("%s: %v -> %v (%s)\n  %s", c.Name, c.From, c.To, cmp.Or(words[c.Status], string(c.Status)), c.Why)
	}
}

func describePlan(p *page, plan tune.Plan) {
	p.text("One stream of %v (%s) over %v keeps %v on its way.", plan.Rate, plan.Basis, seconds(plan.RoundTrip), plan.Product)
	describeChanges(p, plan.Changes)
	has := func(status tune.Status) bool {
		return slices.ContainsFunc(plan.Changes, func(c tune.Change) bool { return c.Status == status })
	}
	switch {
	case plan.Fine:
		p.text("This host's settings are fine for that.")
	case has(tune.Proposed):
		p.text("Nothing was changed%s. --apply makes these changes; do the same at the other end.", yesOr(plan.File == "", "", " yet"))
	case has(tune.Applied):
		p.text("New connections use these values. `lightpath tune --revert` restores the old ones.")
	default:
		p.text("All that can be set from here is fine.")
	}
	if plan.File != "" {
		p.text("%s sets them at boot.", plan.File)
	}
	for _, advice := range plan.Advice {
		p.text("Advice on %s: %s.\n  %s", advice.Topic, advice.Why, advice.Command)
	}
}
