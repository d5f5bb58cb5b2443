package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

// daemonFlags say which daemon a command asks.
type daemonFlags struct {
	stateDir, api, tokenFile, caFile string
	// only, unless empty, is the one role that can answer.
	only daemon.Role
}

func addStateDirFlag(cmd *cobra.Command, stateDir *string) {
	addJSONFlag(cmd)
	cmd.Flags().StringVar(stateDir, "state-dir", "",
		"the daemon's state `DIR` (default /run/lightpath, then /var/lib/lightpath)")
}

func (f *daemonFlags) add(cmd *cobra.Command) {
	addStateDirFlag(cmd, &f.stateDir)
	cmd.Flags().StringVar(&f.api, "api", "", "ask the controller at this `URL`")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "the `FILE` with the controller's token, for --api")
	cmd.Flags().StringVar(&f.caFile, "ca-file", "",
		"the CA certificate `FILE` for --api, if the system does not trust the controller's")
	if f.only != "" {
		cmd.Flags().Lookup("state-dir").Usage = fmt.Sprintf("the %s's state `DIR` (default %s)",
			f.only, f.only.DefaultStateDir())
	}
}

func (f *daemonFlags) connect() (*daemon.Client, error) {
	switch {
	case (f.api == "") != (f.tokenFile == ""):
		return nil, usageError{errors.New("--api and --token-file go together")}
	case f.api != "" && f.stateDir != "":
		return nil, usageError{errors.New("give --state-dir or --api, not both")}
	case f.api == "" && f.only != "":
		return daemon.Connect(f.only, cmp.Or(f.stateDir, f.only.DefaultStateDir()))
	case f.api == "":
		return daemon.Find(f.stateDir)
	}
	token, err := config.ReadSecret(f.tokenFile)
	if err != nil {
		return nil, fmt.Errorf("token file: %w", err)
	}
	authority, err := config.ReadAuthority(f.caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	return daemon.Remote(f.api, token, authority)
}

// askEither reads a route that agent and controller answer in their own ways.
func askEither[A, C any](
	cmd *cobra.Command, client *daemon.Client, route string, ofAgent func(*page, A), ofController func(*page, C),
) error {
	if client.Role == daemon.Agent {
		return askAndPrint(cmd, client, route, ofAgent)
	}
	return askAndPrint(cmd, client, route, ofController)
}

// withDaemon gives a command the flags that find a daemon, of one role or of any, and its work.
func withDaemon(
	cmd *cobra.Command, only daemon.Role, work func(client *daemon.Client, args []string) error,
) *cobra.Command {
	flags := daemonFlags{only: only}
	flags.add(cmd)
	cmd.RunE = action(func(_ *cobra.Command, args []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		return work(client, args)
	})
	return cmd
}

// withAgentDir gives a command the flag that finds this host's agent, and its work.
func withAgentDir(cmd *cobra.Command, work func(stateDir string) error) *cobra.Command {
	var stateDir string
	addStateDirFlag(cmd, &stateDir)
	cmd.Flags().Lookup("state-dir").Usage = "the agent's state `DIR` (default " + daemon.Agent.DefaultStateDir() + ")"
	cmd.RunE = action(func(*cobra.Command, []string) error {
		return work(cmp.Or(stateDir, daemon.Agent.DefaultStateDir()))
	})
	return cmd
}

func askAndPrint[T any](cmd *cobra.Command, client *daemon.Client, route string, describe func(*page, T)) error {
	var result T
	err := client.Get(cmd.Context(), route, &result)
	if err != nil {
		return err
	}
	return printResult(cmd, result, describe)
}
