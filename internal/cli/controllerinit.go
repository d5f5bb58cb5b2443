package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lightpath/internal/controller"
)

type initResult struct {
	Config  string   `json:"config"`
	Written []string `json:"written"`
}

func flagOf(key string) string { return strings.ReplaceAll(key, "_", "-") }

func controllerInitCommand() *cobra.Command {
	var path string
	draft := controller.Draft{Values: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "init [-- PROGRAM ARGUMENT...]",
		Short: "Write a config and a key",
		Long: "Writes a commented config for one switch, and a fabric.key beside it if there is none.\n" +
			"On a terminal it asks for what the flags leave out. It never overwrites a file.",
		Example: "  lightpath controller init\n" +
			"  lightpath controller init --driver polatis --address 192.0.2.9 --port 1=a/eth1 --port 2=b/eth1\n" +
			"  lightpath controller init --driver exec --port 1=a/eth1 --port 2=b/eth1 -- ./bridges.sh eth1 eth2",
		RunE: action(func(cmd *cobra.Command, args []string) error {
			_, err := os.Lstat(path)
			if err == nil {
				return fmt.Errorf("%s already exists and may be in use; name another file with --config", path)
			}
			for _, key := range controller.DraftKeys {
				draft.Values[key], _ = cmd.Flags().GetString(flagOf(key))
			}
			if len(args) > 0 {
				draft.Values["command"] = args[0]
				draft.Arguments = args[1:]
			}
			err = completeDraft(cmd.Context(), &draft)
			if err != nil {
				return err
			}
			written, err := draft.Write(path)
			if err != nil {
				return err
			}
			return printResult(cmd, initResult{path, written}, func(p *page, result initResult) {
				host, port, _ := net.SplitHostPort(draft.Listen)
				p.text("Wrote %s. Next:", strings.Join(result.Written, ", "))
				p.text("  lightpath controller check --config %s\n  lightpath controller --config %[1]s", result.Config)
				p.text("Then copy fabric.key to each host, and there run:")
				p.text("  sudo lightpath agent --key-file fabric.key --port IFACE --controller %s",
					net.JoinHostPort(yesOr(host == "", "THIS_HOST", host), port))
			})
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&path, "config", "controller.yaml", "the `FILE` to write")
	flags.StringVar(&draft.Listen, "listen", ":7400", "where agents connect")
	flags.StringVar(&draft.Name, "name", "ocs1", "what to call the switch")
	flags.StringVar(&draft.Driver, "driver", "", "one of "+strings.Join(controller.Drivers(), ", "))
	flags.StringVar(&draft.Protocol, "protocol", "", "for polatis: "+strings.Join(controller.Protocols("polatis"), " or "))
	flags.StringSliceVar(&draft.Ports, "port", nil,
		"a switch port and what is plugged into it, as in 1=a/eth1; "+
			"with only 1 or 1-8, the controller finds out (repeatable)")
	for _, key := range controller.DraftKeys {
		flags.String(flagOf(key), "", strings.ReplaceAll(controller.Meaning(key), "`", "'"))
	}
	addJSONFlag(cmd)
	return cmd
}

// completeDraft asks for what is missing.
func completeDraft(ctx context.Context, draft *controller.Draft) error {
	q := questions{ctx: ctx}
	defer q.close()
	if draft.Driver == "" {
		draft.Driver = q.ask("driver", "the switch's driver: "+strings.Join(controller.Drivers(), ", "))
		protocols := controller.Protocols(draft.Driver)
		if protocols != nil && draft.Protocol == "" {
			draft.Protocol = q.ask("protocol", "its protocol: "+strings.Join(protocols, " or "))
		}
	}
	missing, err := draft.Missing()
	if err != nil && q.err == nil {
		return usageError{err}
	}
	for _, key := range missing {
		if key == "password_file" {
			draft.Password = q.read(flagOf(key),
				"the switch's password, to keep in switch.password", (*term.Terminal).ReadPassword)
		} else {
			draft.Values[key] = q.ask(flagOf(key), controller.Meaning(key))
		}
	}
	if len(draft.Ports) == 0 {
		draft.Ports = strings.Fields(strings.ReplaceAll(q.ask("port",
			"the switch's ports, like 1-8, or with what is plugged into each, like 1=a/eth1 2=b/eth1"), ",", " "))
	}
	err = draft.CheckPorts()
	if err != nil && q.err == nil {
		return usageError{err}
	}
	return q.err
}

// questions asks on the terminal. After an error it asks no more.
type questions struct {
	ctx      context.Context
	terminal *term.Terminal
	before   *term.State
	err      error
}

func (q *questions) ask(flag, meaning string) string {
	return q.read(flag, meaning, func(t *term.Terminal, prompt string) (string, error) {
		t.SetPrompt(prompt)
		return t.ReadLine()
	})
}

func (q *questions) read(flag, meaning string, readLine func(*term.Terminal, string) (string, error)) (answer string) {
	if q.err == nil && q.terminal == nil {
		q.before, q.err = term.MakeRaw(int(os.Stdin.Fd()))
		if q.err != nil {
			q.err = usageError{fmt.Errorf("--%s is missing, and there is no terminal to ask on", flag)}
		}
		q.terminal = term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{os.Stdin, os.Stderr}, "")
	}
	for q.err == nil && answer == "" {
		fmt.Fprintf(q.terminal, "Give %s\n", meaning)
		line, err := readLine(q.terminal, "> ")
		answer = strings.TrimSpace(line)
		q.err = q.ctx.Err()
		if errors.Is(err, io.EOF) {
			q.err = context.Canceled
		} else if err != nil {
			q.err = err
		}
	}
	return answer
}

func (q *questions) close() {
	if q.before != nil {
		_ = term.Restore(int(os.Stdin.Fd()), q.before)
	}
}
