package cli

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print the result as JSON") }

// printResult writes a result to stdout: as JSON if the flag says so, and otherwise as describe lays it out.
func printResult[T any](cmd *cobra.Command, result T, describe func(*page, T)) error {
	asJSON, _ := cmd.Flags().GetBool("json")
	if asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	var p page
	describe(&p, result)
	_, err := fmt.Fprint(cmd.OutOrStdout(), strings.Join(p.blocks, "\n"))
	return err
}

// page is text for people: blocks with an empty line between them.
type page struct{ blocks []string }

func (p *page) text(format string, args ...any) {
	p.blocks = append(p.blocks, fmt.Sprintf(format, args...)+"\n")
}

// table adds aligned columns, or nothing if there are no items. The headings are parted by tabs.
func table[T any](p *page, headings string, items []T, row func(T) []any) {
	if len(items) == 0 {
		return
	}
	rows := [][]string{strings.Split(headings, "\t")}
	for _, item := range items {
		var cells []string
		for _, value := range row(item) {
			cells = append(cells, cell(value))
		}
		rows = append(rows, cells)
	}
	p.blocks = append(p.blocks, align(rows))
}

// align goes by the width on a terminal, where text/tabwriter would count characters.
func align(rows [][]string) string {
	widths := map[int]int{}
	for _, cells := range rows {
		for i, text := range cells {
			widths[i] = max(widths[i], ansi.StringWidth(text))
		}
	}
	var block strings.Builder
	for _, cells := range rows {
		last := len(cells) - 1
		for i, text := range cells[:last] {
			block.WriteString(text + strings.Repeat(" ", widths[i]+2-ansi.StringWidth(text)))
		}
		block.WriteString(cells[last] + "\n")
	}
	return block.String()
}

// seconds is a cell that holds a length of time.
type seconds float64

func (s seconds) String() string { return fabric.FormatSeconds(float64(s)) }

// cell shows nothing, and an unknown or absent amount, as a dash.
func cell(value any) string {
	switch value := value.(type) {
	case []string:
		return cell(strings.Join(value, " "))
	case time.Time:
		if value.IsZero() {
			return "-"
		}
		return value.Local().Format("2006-01-02 15:04:05 MST")
	case []netip.Prefix:
		var texts []string
		for _, prefix := range value {
			texts = append(texts, fabric.FormatPrefix(prefix))
		}
		return cell(texts)
	}
	if value == any("") || value == any(fabric.Rate(0)) || value == any(seconds(0)) || value == any(0) {
		return "-"
	}
	return fmt.Sprint(value)
}

func (p *page) warnings(warnings []health.Warning) {
	shown := health.Shown(warnings)
	for _, warning := range shown {
		p.text("%s: %s\n  Remedy: %s", heading(warning), warning.Cause, warning.Remedy)
	}
	muted := len(warnings) - len(shown)
	if muted > 0 {
		p.text("%d more %s from that; --json lists all.", muted, yesOr(muted == 1, "warning follows", "warnings follow"))
	}
}

// heading is like ERROR no_carrier.
func heading(warning health.Warning) string {
	return strings.ToUpper(string(warning.Code.Severity())) + " " + string(warning.Code)
}

func yesOr(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
