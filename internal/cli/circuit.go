package cli

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/controller"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/daemon"
)

func circuitCommand() *cobra.Command {
	return group("circuit", "Pin, book and list a controller's circuits",
		"  lightpath circuit add a b --at 22:00 --for 2h\n  lightpath circuit list",
		circuitAddCommand(), circuitListCommand(), circuitExtendCommand(), circuitShortenCommand(),
		circuitRemoveCommand(), circuitApplyCommand(), circuitCablingCommand())
}

// addEndFlags returns the function that gives their values.
func addEndFlags(cmd *cobra.Command, lengthHelp string) func() api.Extension {
	var length time.Duration
	var end time.Time
	cmd.Flags().Var(lengthFlag(&length), "for", lengthHelp)
	cmd.Flags().Var(timeFlag(&end), "until", "when it ends")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	return func() api.Extension { return api.Extension{Length: length.Seconds(), End: end} }
}

func circuitAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add HOST[/PORT] HOST[/PORT]",
		Short: "Pin a circuit, or book one for a time",
		Long: "The circuit stays up even while idle, and automatic circuits make way for it.\n" +
			"Without --for or --until it is pinned until it is removed.",
		Example: "  lightpath circuit add a b --wait\n  lightpath circuit add a/eth2 c --at 22:00 --for 2h --note backup\n" +
			"  lightpath circuit add a b --at 2027-01-31T22:00:00Z --until 2027-02-01T06:00:00Z",
		Args: cobra.ExactArgs(2),
	}
	var request api.NewBooking
	timeout := time.Minute
	cmd.Flags().Var(timeFlag(&request.Start), "at",
		"when it starts, like 22:00, \"2027-01-31 22:00\" or +10m (default now)")
	end := addEndFlags(cmd, "how long it lasts, like 90m or 2d")
	cmd.Flags().StringVar(&request.Note, "note", "", "what it is for")
	wait := cmd.Flags().Bool("wait", false, "wait until traffic passes over the circuit")
	cmd.Flags().Var(lengthFlag(&timeout), "timeout", "how long after its start --wait gives up; the booking stays")
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, args []string) error {
		var status calendar.BookingStatus
		request.Between = args
		request.Length = end().Length
		request.End = end().End
		err := client.Post(cmd.Context(), api.BookingsRoute, request, &status)
		if err == nil && *wait {
			status, err = api.AwaitUp(cmd.Context(), client, status, timeout)
		}
		if err != nil {
			return err
		}
		return printResult(cmd, status, describeBooking)
	})
}

// bookingNamed takes a number, or two hosts.
func bookingNamed(cmd *cobra.Command, client *daemon.Client, args []string) (int, error) {
	if len(args) == 2 {
		return api.FindBooking(cmd.Context(), client, [2]string(args))
	}
	id, err := strconv.Atoi(args[0])
	if err != nil {
		return 0, usageError{fmt.Errorf("%q is not a booking's number, and there is no second host", args[0])}
	}
	return id, nil
}

func circuitExtendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "extend (BOOKING | HOST HOST) (--for LENGTH | --until TIME)",
		Short:   "Move the end of a booking",
		Example: "  lightpath circuit extend 7 --for 30m\n  lightpath circuit extend a b --until 06:00",
		Args:    cobra.RangeArgs(1, 2),
	}
	end := addEndFlags(cmd, "how much to add")
	cmd.MarkFlagsOneRequired("for", "until")
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, args []string) error {
		var status calendar.BookingStatus
		id, err := bookingNamed(cmd, client, args)
		if err != nil {
			return err
		}
		err = client.Post(cmd.Context(), api.BookingRoute(id)+"/extend", end(), &status)
		if err != nil {
			return err
		}
		return printResult(cmd, status, describeBooking)
	})
}

func circuitShortenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "shorten (BOOKING | HOST HOST) (--by LENGTH | --until TIME)",
		Short:   "End a booking sooner, or give a pin an end",
		Example: "  lightpath circuit shorten 7 --by 30m\n  lightpath circuit shorten a b --until +10m",
		Args:    cobra.RangeArgs(1, 2),
	}
	var by time.Duration
	var end time.Time
	cmd.Flags().Var(lengthFlag(&by), "by", "how much to take off")
	cmd.Flags().Var(timeFlag(&end), "until", "when it ends")
	cmd.MarkFlagsMutuallyExclusive("by", "until")
	cmd.MarkFlagsOneRequired("by", "until")
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, args []string) error {
		id, err := bookingNamed(cmd, client, args)
		if err != nil {
			return err
		}
		status, err := api.Shorten(cmd.Context(), client, id, by, end)
		if err != nil {
			return err
		}
		return printResult(cmd, status, describeBooking)
	})
}

func circuitRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove (BOOKING | HOST HOST)",
		Short:   "Remove a pin or a booking",
		Long:    "Its circuit becomes an automatic one, and is removed once it is idle.",
		Example: "  lightpath circuit remove a b\n  lightpath circuit remove 7",
		Args:    cobra.RangeArgs(1, 2),
	}
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, args []string) error {
		var removed record.Booking
		id, err := bookingNamed(cmd, client, args)
		if err != nil {
			return err
		}
		err = client.Call(cmd.Context(), http.MethodDelete, api.BookingRoute(id), nil, &removed)
		if err != nil {
			return err
		}
		return printResult(cmd, removed, func(p *page, b record.Booking) {
			p.text("Removed booking %d of %v and %v.", b.ID, b.Ends[0], b.Ends[1])
		})
	})
}

func circuitApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make the circuits in a file the only pinned ones",
		Long: "The whole file is applied, or nothing is. Unchanged pins and timed bookings are not disturbed.\n" +
			"The file is YAML:\n\n  circuits:\n    - [a, b]\n    - [c/eth2, d]",
		Example: "  lightpath circuit apply ring.yaml --dry-run",
		Args:    cobra.ExactArgs(1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would change")
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, args []string) error {
		var applied api.Applied
		topology, err := controller.LoadTopology(args[0])
		if err != nil {
			return err
		}
		err = client.Call(cmd.Context(), http.MethodPut, api.TopologyRoute,
			api.Topology{Circuits: topology.Circuits, DryRun: *dryRun}, &applied)
		if err != nil {
			return topology.Explain(err)
		}
		return printResult(cmd, applied, func(p *page, applied api.Applied) {
			row := func(b record.Booking) []any { return []any{b.ID, b.Ends[0], b.Ends[1]} }
			table(p, yesOr(*dryRun, "WOULD REMOVE", "REMOVED")+"\tBETWEEN\tAND", applied.Removed, row)
			table(p, yesOr(*dryRun, "WOULD PIN", "PINNED")+"\tBETWEEN\tAND", applied.Added, row)
			p.text("Pinned already: %d.", len(topology.Circuits)-len(applied.Added))
		})
	})
}

type circuitList struct {
	Circuits []reconcile.CircuitStatus `json:"circuits"`
	Bookings []calendar.BookingStatus  `json:"bookings"`
}

func circuitListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the circuits and the bookings",
		Example: "  lightpath circuit list --json",
		Args:    cobra.NoArgs,
	}
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, _ []string) error {
		var status api.Status
		err := client.Get(cmd.Context(), daemon.StatusRoute, &status)
		if err == nil {
			err = status.NeedLeader()
		}
		if err != nil {
			return err
		}
		return printResult(cmd, circuitList{status.Circuits, status.Bookings}, describeCircuits)
	})
}

func circuitCablingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cabling",
		Short:   "Show which host is on which switch port",
		Example: "  lightpath circuit cabling",
		Args:    cobra.NoArgs,
	}
	return withDaemon(cmd, daemon.Controller, func(client *daemon.Client, _ []string) error {
		return askAndPrint(cmd, client, api.CablingRoute, func(p *page, cabling api.Cabling) {
			table(p, "SWITCH\tPORT\tHOST\tSOURCE\tREMARK", cabling.Ports, func(c reconcile.CableStatus) []any {
				return []any{c.Switch, c.Label, c.End, c.Source, cableRemark(c)}
			})
		})
	})
}

func cableRemark(c reconcile.CableStatus) string {
	switch {
	case c.Found != "":
		return "trials found " + c.Found
	case c.Unfit != "":
		return "switch port " + c.Unfit
	case c.Fault != "":
		return string(c.Fault) + " cable"
	case c.NoAgent:
		return "no agent"
	}
	return ""
}

func describeCircuits(p *page, list circuitList) {
	if len(list.Circuits) == 0 {
		p.text("No circuits.")
	}
	table(p, "CIRCUIT\tBETWEEN\tAND\tSTATE\tRATE\tAGE\tIDLE\tWHY", list.Circuits, func(c reconcile.CircuitStatus) []any {
		return []any{
			fmt.Sprintf("%s %d-%d", c.Switch, c.Ports[0], c.Ports[1]), c.Ends[0],
			c.Ends[1], c.State, c.Rate, seconds(c.Age), seconds(c.Idle), c.Why,
		}
	})
	describeBookings(p, list.Bookings)
}

func describeBooking(p *page, b calendar.BookingStatus) {
	describeBookings(p, []calendar.BookingStatus{b})
}

func describeBookings(p *page, bookings []calendar.BookingStatus) {
	table(p, "BOOKING\tBETWEEN\tAND\tFROM\tUNTIL\tSTATE\tBY\tNOTE", bookings, func(b calendar.BookingStatus) []any {
		return []any{
			b.ID, b.Ends[0], b.Ends[1], b.Start, yesOr(b.Pin(), "pinned", cell(b.End)),
			string(b.State) + yesOr(b.Why == "", "", ": "+b.Why), b.Author, b.Note,
		}
	})
}
