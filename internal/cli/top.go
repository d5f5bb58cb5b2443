package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lightpath/internal/agent"
	"lightpath/internal/agent/core"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

const topInterval = 500 * time.Millisecond

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "top",
		Short:   "Watch a host's paths and elephants, or a controller's circuits",
		Long:    "The arrow keys and Page Up and Down scroll, Space freezes the display, and q quits.",
		Example: "  sudo lightpath top\n  lightpath top --api https://ctl1:7401 --token-file read-token",
		Args:    cobra.NoArgs,
	}
	withDaemon(cmd, "", func(client *daemon.Client, _ []string) error {
		if !term.IsTerminal(int(os.Stdout.Fd())) || cmd.Flags().Changed("json") {
			return errors.New("top needs a terminal; for a file or a pipe use `lightpath status`, which also has --json")
		}
		look := func() tea.Msg {
			return lookAt(cmd, client, api.OverviewRoute+"?no_events=true", describeFabricLive)
		}
		if client.Role == daemon.Agent {
			look = func() tea.Msg { return lookAt(cmd, client, daemon.StatusRoute, describeHostLive) }
		}
		first := look().(snapshot)
		if first.err != nil {
			return first.err
		}
		_, err := tea.NewProgram(&screen{look: look, lines: first.lines}, tea.WithContext(cmd.Context())).Run()
		return stoppedCleanly(err)
	})
	_ = cmd.Flags().MarkHidden("json")
	return cmd
}

// snapshot is what a daemon showed at one moment.
type snapshot struct {
	lines []string
	err   error
}

func lookAt[T any](cmd *cobra.Command, client *daemon.Client, route string, describe func(*page, T)) snapshot {
	var result T
	err := client.Get(cmd.Context(), route, &result)
	if err != nil {
		return snapshot{err: err}
	}
	var p page
	describe(&p, result)
	return snapshot{lines: strings.Split(strings.Join(p.blocks, "\n"), "\n")}
}

// screen is a tea.Model.
type screen struct {
	look        func() tea.Msg
	lines       []string
	lost        error
	top, height int
	held        bool
}

func (s *screen) Init() tea.Cmd {
	return tea.Tick(topInterval, func(time.Time) tea.Msg { return s.look() })
}

func (s *screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case snapshot:
		s.lost = message.err
		if s.lost == nil && !s.held {
			s.lines = message.lines
		}
		return s, s.Init()
	case tea.WindowSizeMsg:
		s.height = max(1, message.Height-1)
	case tea.KeyPressMsg:
		key := message.String()
		if key == "q" || key == "esc" || key == "ctrl+c" {
			return s, tea.Quit
		}
		if key == "space" {
			s.held = !s.held
		}
		s.top += s.scrollBy(key)
	}
	return s, nil
}

// scrollBy is the number of lines that a key scrolls down.
func (s *screen) scrollBy(key string) int {
	switch key {
	case "up", "k":
		return -1
	case "down", "j":
		return 1
	case "pgup":
		return -s.height
	case "pgdown":
		return s.height
	case "home":
		return -len(s.lines)
	case "end":
		return len(s.lines)
	}
	return 0
}

func (s *screen) View() tea.View {
	s.top = max(0, min(s.top, len(s.lines)-s.height))
	lines := make([]string, s.height)
	copy(lines, s.lines[s.top:])
	footer := yesOr(s.held, "HELD; space goes on", "space holds") + ", arrows scroll, q quits"
	if s.lost != nil {
		footer = "NOT CURRENT: " + s.lost.Error()
	}
	const reverse, plain = "\x1b[7m", "\x1b[m"
	view := tea.NewView(strings.Join(append(lines, reverse+" "+footer+" "+plain), "\n"))
	view.AltScreen = true
	return view
}

func loadBar(rate, speed fabric.Rate) string {
	const width = 16
	filled := min(width, int((width*rate+speed/2)/max(1, speed, rate)))
	return fmt.Sprintf("%s%s %9v", strings.Repeat("█", filled), strings.Repeat("·", width-filled), rate)
}

func briefWarnings(p *page, warnings []health.Warning) {
	shown := health.Shown(warnings)
	if len(shown) > 0 {
		more := yesOr(len(shown) > 1, fmt.Sprintf(", and %d more", len(shown)-1), "")
		p.text("%s: %s\n`lightpath doctor`, with the same flags, shows the remedy%s.",
			heading(shown[0]), shown[0].Cause, more)
	}
}

func describeHostLive(p *page, status agent.Status) {
	p.text("Agent %s, in %s mode, up %v. Paths up: %d. Elephants: %d.",
		status.Name, status.Mode, seconds(status.Uptime), status.PathsUp(), len(status.Elephants))
	briefWarnings(p, status.Warnings)
	table(p, "PATH\tSTATE\tSENDING\tRECEIVING", status.Paths, func(path core.PathStatus) []any {
		return []any{
			path.Port + " > " + path.Peer, path.State, loadBar(path.SendRate, path.Speed), loadBar(path.ReceiveRate, path.Speed),
		}
	})
	describeElephants(p, status.Elephants, status.Services)
}

func describeFabricLive(p *page, overview api.Overview) {
	if !overview.Leads {
		describeController(p, overview.Status)
		return
	}
	var absent []string
	for _, host := range overview.Hosts {
		if !host.Connected && !host.NoAgent {
			absent = append(absent, host.Name)
		}
	}

	p.text("Controller on %s. Hosts: %d. Circuits: %d. Bookings: %d.%s",
		overview.Listen, len(overview.Hosts), len(overview.Circuits), len(overview.Bookings),
		yesOr(absent == nil, "", "\nABSENT: "+cell(absent)))
	briefWarnings(p, overview.Warnings)
	slices.SortStableFunc(overview.Circuits, func(x, y reconcile.CircuitStatus) int {
		return cmp.Compare(y.Rate/(100*fabric.Mbit), x.Rate/(100*fabric.Mbit))
	})
	table(p, "BETWEEN\tAND\tSTATE\tLOAD\tAGE\tWHY", overview.Circuits, func(c reconcile.CircuitStatus) []any {
		return []any{c.Ends[0], c.Ends[1], c.State, loadBar(c.Rate, c.Speed), seconds(c.Age), c.Why}
	})
	unmoved := slices.DeleteFunc(overview.Elephants, func(e reconcile.ElephantStatus) bool {
		return e.Moved || e.Rate == 0
	})
	table(p, "NOT MOVED\tTO\tRATE\tWHY", unmoved, func(e reconcile.ElephantStatus) []any {
		return []any{e.Host, cmp.Or(e.Peer, e.Flow), e.Rate, e.Why}
	})
}
