// Package cli is the command line, one file a command: flags in, call, print.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"lightpath/internal/config"
)

// The exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

// failure marks an error of a command that was used correctly. All others come from parsing the command line.
type failure struct{ error }

// usageError is wrong usage that only the command itself could notice.
type usageError struct{ error }

// errSilent fails a command that has already printed why.
var errSilent = errors.New("")

// Root has all commands under it.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "lightpath",
		Short: "Move bulk transfers, while they run, onto a second link",
		Long: "Lightpath notices bulk transfers and moves them, while they run, onto a second link: a direct cable,\n" +
			"a second switch, or a circuit that it sets up. Programs, addresses and routes do not change.",
		Example: "  sudo lightpath demo",
		Version: thisBuild().String(), SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(agentCommand(), controllerCommand(), softswitchCommand(), keygenCommand(),
		statusCommand(), flowsCommand(), meshCommand(), historyCommand(),
		pageCommand(), topCommand(), doctorCommand(), pauseCommand(), resumeCommand(),
		circuitCommand(), simulateCommand(), measureCommand(), iperf3Command(), whyCommand(),
		tuneCommand(), campaignCommand(), labCommand(), demoCommand(), versionCommand())
	addSummaries(root)
	root.SetVersionTemplate("{{.Version}}\n")
	addHelpAndCompletion(root)
	return root
}

// addSummaries starts each command's help with what it does. The library would show only the details.
func addSummaries(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.Long != "" {
			cmd.Long = cmd.Short + ".\n\n" + cmd.Long
		}
		addSummaries(cmd)
	}
}

// Main runs a command line, which starts with the program's name, and returns its exit status.
func Main(commandLine []string) int {
	args := commandLine[1:]
	if filepath.Base(commandLine[0]) == "iperf3" {
		args = append([]string{"iperf3"}, args...)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := Root()
	root.SetArgs(args)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	status := exitFailure
	_, failed := errors.AsType[failure](err)
	if !failed {
		message = fmt.Sprintf("%s; see `%s --help`", message, command.CommandPath())
		status = exitUsage
	}
	if message != "" {
		fmt.Fprintln(os.Stderr, "lightpath:", message)
	}
	return status
}

// group is a command that only has others under it.
func group(name, short, example string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Example: example, Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		var names []string
		for _, member := range members {
			names = append(names, member.Name())
		}
		return fmt.Errorf("give a subcommand: %s or %s", strings.Join(names[:len(names)-1], ", "), names[len(names)-1])
	}
	cmd.AddCommand(members...)
	return cmd
}

// action adapts a command's work, and tells its failures from wrong usage.
func action(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := work(cmd, args)
		_, badUsage := errors.AsType[usageError](err)
		_, badFlag := errors.AsType[config.FlagError](err)
		switch {
		case err == nil || badUsage || badFlag:
			return err
		case errors.Is(err, context.Canceled):
			return failure{errors.New("interrupted")}
		}
		return failure{err}
	}
}

// stoppedCleanly makes a signal during a daemon's start no failure.
func stoppedCleanly(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func newLog() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }

func reloadSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	return signals
}
