package dropin

import (
	"context"
	"io"

	"lightpath/internal/measure/throughput"
)

// RunWithJSON is throughput.Run that also prints iperf3's document for each host, in their order.
func RunWithJSON(
	ctx context.Context, out io.Writer, targets []throughput.Target, options throughput.Options,
) throughput.Result {
	var reports []*Report
	for _, target := range targets {
		report := NewReport(Style{Out: out, JSON: true, Every: options.Interval}, target.Host)
		reports = append(reports, report)
		options.Observers = append(options.Observers, report)
	}
	result := throughput.Run(ctx, targets, options)
	each := len(result.Transfers) / len(targets)
	for i, report := range reports {
		report.Finish(throughput.Sum(result.Transfers[i*each:(i+1)*each]), nil)
	}
	return result
}
