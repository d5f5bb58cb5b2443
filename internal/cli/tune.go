package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"lightpath/internal/daemon"
	"lightpath/internal/tune"
)

type tuneFlags struct {
	tune.Job
	revert bool
	tree   string
}

func tuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune --rate RATE --rtt TIME | HOST[:PORT] | --revert",
		Short: "Work out the TCP settings that one stream needs to fill a path, and apply them",
		Long: "Changes nothing without --apply or --persist, and never lowers a value. Run it at both ends.\n" +
			"Given a HOST, it first measures the rate and the round trip, which fills the path for 4 s.",
		Example: "  lightpath tune --rate 10gbit --rtt 20ms\n  sudo lightpath tune dtn1 --apply --persist\n" +
			"  sudo lightpath tune --revert",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.revert && len(args) > 0:
				return errors.New("--revert takes no host")
			case !f.revert && len(args) == 0 && (f.Rate == 0 || f.RoundTrip == 0):
				return errors.New("give --rate and --rtt, or a host to measure them against")
			}
			err := f.Goal.Check()
			if err != nil {
				return err
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			f.StateDir = cmp.Or(f.StateDir, daemon.Tune.DefaultStateDir())
			if f.revert {
				return f.undo(cmd)
			}
			return f.run(cmd, args)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.Rate, "rate", "the rate that one stream should reach, such as 10gbit")
	flags.Lookup("rate").DefValue = ""
	flags.Var(durationFlag(&f.RoundTrip), "rtt", "the round-trip time, such as 20ms")
	flags.BoolVar(&f.Apply, "apply", false, "save the old values, then make the changes")
	flags.BoolVar(&f.Persist, "persist", false, "write the changes to a file that is read at boot")
	flags.BoolVar(&f.revert, "revert", false, "restore the saved values, and remove the file that --persist wrote")
	flags.StringVar(&f.Interface, "interface", "",
		"the `IFACE` to give advice on (default: the one toward HOST, or the default route's)")
	flags.StringVar(&f.StateDir, "state-dir", "",
		"the `DIR` where the old values are saved (default /var/lib/lightpath-tune)")
	flags.StringVar(&f.Dir, "sysctl-dir", "", "the `DIR` for --persist (default /etc/sysctl.d)")
	flags.StringVar(&f.tree, "sysroot", "/", "read the hardware's details from sys and proc under this `DIR`")
	addJSONFlag(cmd)
	for _, other := range []string{"rate", "rtt", "apply", "persist"} {
		cmd.MarkFlagsMutuallyExclusive("revert", other)
	}
	return cmd
}

func (f *tuneFlags) run(cmd *cobra.Command, hosts []string) error {
	// A mistake here must not show only after the measurement.
	err := f.Actions.Check()
	if err != nil {
		return err
	}
	for _, host := range hosts {
		target, err := parseHost(host)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Measuring the path to %s\n", target)
		f.Target = &target
	}
	f.Tree = os.DirFS(f.tree)
	plan, err := tune.Run(cmd.Context(), f.Job)
	if err != nil {
		return err
	}
	return printResult(cmd, plan, describePlan)
}

func (f *tuneFlags) undo(cmd *cobra.Command) error {
	result, err := tune.Revert(f.StateDir)
	if err != nil {
		return err
	}
	return printResult(cmd, result, func(p *page, result tune.Reversal) {
		describeChanges(p, result.Changes)
		if result.Removed != "" {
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
	p.text("Path: %v (%s), round trip %v.\nBandwidth-delay product: %v.",
		plan.Rate, plan.Basis, seconds(plan.RoundTrip), plan.Product)
	describeChanges(p, plan.Changes)
	switch {
	case plan.Fine:
		p.text("This host's buffer sizes and TCP settings are fine.")
	case plan.Has(tune.Proposed):
		p.text("Nothing was changed%s. To make these changes, add --apply. Do the same at the other end.",
			yesOr(plan.File == "", "", " yet"))
	case plan.Has(tune.Applied):
		p.text("New connections use these values. `lightpath tune --revert` restores the old ones.")
	default:
		p.text("The remaining settings are read-only here. Set them on the host itself.")
	}
	if plan.File != "" {
		p.text("%s sets them at boot.", plan.File)
	}
	for _, advice := range plan.Advice {
		p.text("Advice on %s: %s.\n  %s", advice.Topic, advice.Why, advice.Command)
	}
}
