package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/plot"
	"lightpath/internal/measure/tabular"
)

func measureCommand() *cobra.Command {
	return group("measure", "Measure a path's throughput, latency and hops, against any iperf3 server",
		"  lightpath measure serve\n  lightpath measure throughput dtn1\n  lightpath measure latency dtn1 --load",
		serveCommand(), throughputCommand(), requestCommand(),
		sweepCommand(), latencyCommand(), onewayCommand(), pathCommand())
}

// output is the forms that a measurement can take.
type output struct {
	csv bool
	// printed says that the result is out already, in a form of the command's own.
	printed      bool
	plot, format string
}

func (o *output) add(cmd *cobra.Command) { o.addWith(cmd, "J") }

func (o *output) addWith(cmd *cobra.Command, jsonShorthand string) {
	cmd.Flags().BoolP("json", jsonShorthand, false, "print the result as JSON")
	cmd.Flags().BoolVar(&o.csv, "csv", false, "print the result as CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	o.addPlot(cmd)
}

func (o *output) addPlot(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.plot, "plot", "", "also draw a chart, in a `FILE` that ends in .svg or .png")
	// A mistake here must not show only after a long measurement.
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if o.plot == "" {
			return nil
		}
		dir, err := os.Stat(filepath.Dir(o.plot))
		if err != nil || !dir.IsDir() {
			return fmt.Errorf("--plot: there is no directory %s", filepath.Dir(o.plot))
		}
		o.format, err = plot.Format(o.plot)
		return err
	}
}

// view is one kind of result in each form.
type view[T any] struct {
	describe func(*page, T)
	rows     func(T) any
	figures  func(T) []plot.Figure
}

// show prints a result, draws it if there is something to draw, and then returns what went wrong with it.
func (v view[T]) show(cmd *cobra.Command, o output, result T, failure error) (err error) {
	if o.csv {
		err = tabular.WriteCSV(cmd.OutOrStdout(), v.rows(result))
	} else if !o.printed {
		err = printResult(cmd, result, v.describe)
	}
	if err != nil || o.plot == "" {
		return cmp.Or(err, failure)
	}
	figures := v.figures(result)
	if len(figures) == 0 {
		return cmp.Or(failure, errors.New("there is nothing to plot; measure for longer"))
	}
	picture, err := plot.Render(o.format, figures...)
	return cmp.Or(o.writePlot(picture, err), failure)
}

// writePlot takes a picture, or why it could not be drawn.
func (o output) writePlot(picture []byte, err error) error {
	if err == nil {
		err = replaceFile(o.plot, picture)
	}
	if err != nil {
		return fmt.Errorf("--plot: %w", err)
	}
	return nil
}

// replaceFile leaves the old file whole if the new one cannot be written.
func replaceFile(path string, data []byte) error {
	err := renameio.WriteFile(path, data, 0o644, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; choose a directory that this user can write to, on a disk with room",
			path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}

func addStockJSONFlag(cmd *cobra.Command, target *bool) {
	cmd.Flags().BoolVarP(target, "iperf3-json", "J", false, "print iperf3's JSON for each test")
	cmd.MarkFlagsMutuallyExclusive("json", "iperf3-json")
}

func optionalSeconds(value *float64) any {
	if value == nil {
		return ""
	}
	return fabric.FormatSeconds(*value)
}

func optional[T any](value *T) any {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func describeLimit(limit diagnose.Limit) string {
	text := fmt.Sprintf("Limit: %s: %s.", limit.Cause, limit.Evidence)
	if limit.Remedy != "" {
		text += fmt.Sprintf("\nRemedy: %s.", limit.Remedy)
	}
	return text
}

func (p *page) notes(notes []string) {
	for _, note := range notes {
		p.text("Note: %s.", note)
	}
}
