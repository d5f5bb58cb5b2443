package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

// daemonFlags say which daemon a command asks.
type daemonFlags struct{ stateDir, api, tokenFile string }

func addStateDirFlag(cmd *cobra.Command, stateDir *string) {
	addJSONFlag(cmd)
	cmd.Flags().StringVar(stateDir, "state-dir", "", "the daemon's state `DIR` (default /run/lightpath, then /var/lib/lightpath)")
}

func (f *daemonFlags) add(cmd *cobra.Command) {
	addStateDirFlag(cmd, &f.stateDir)
	cmd.Flags().StringVar(&f.api, "api", "", "ask the controller at this `URL`")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "the `FILE` with the controller's token, for --api")
}

func (f *daemonFlags) connect() (*daemon.Client, error) {
	switch {
	case (f.api == "") != (f.tokenFile == ""):
		return nil, usageError{errors.New("--api and --token-file go together")}
	case f.api != "" && f.stateDir != "":
		return nil, usageError{errors.New("give --state-dir or --api, not both")}
	case f.api == "":
		return daemon.Find(f.stateDir)
	}
	token, err := config.ReadSecret(f.tokenFile)
	if err != nil {
		return nil, fmt.Errorf("token file: %w", err)
	}
	return daemon.Remote(f.api, token)
}

// askEither makes the work of a command that reads one route, which agent and controller answer in their own ways.
func askEither[A, C any](cmd *cobra.Command, route string, ofAgent func(*page, A), ofController func(*page, C)) {
	var flags daemonFlags
	flags.add(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		} else if client.Role == daemon.Agent {
			return askAndPrint(cmd, client, route, ofAgent)
		}
		return askAndPrint(cmd, client, route, ofController)
	})
}

func askAndPrint[T any](cmd *cobra.Command, client *daemon.Client, route string, describe func(*page, T)) error {
	var result T
	if err := client.Get(cmd.Context(), route, &result); err != nil {
		return err
	}
	return printResult(cmd, result, describe)
}
