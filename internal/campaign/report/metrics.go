package report

import (
	"context"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/metrics"
)

// FillMetrics adds the latest results of a campaign.
func FillMetrics(ctx context.Context, p *plan.Plan, set *metrics.Set) error {
	summary, err := Current(ctx, p)
	for _, site := range summary.Sites {
		for _, test := range site.Tests {
			if test.Latest != nil {
				measure(set, test.Latest, metrics.Labels{"site": site.Name, "test": test.Name})
			}
		}
	}
	return err
}

func measure(set *metrics.Set, r *history.Result, labels metrics.Labels) {
	set.Gauge("site_tested_timestamp_seconds", "When the latest test began.", float64(r.Time.UnixMilli())/1e3, labels)
	set.Flag("site_failed", "Whether the latest test failed.", r.Status == history.Failed, labels)
	set.Flag("site_dropped", "Whether the results have been clearly worse than usual for three rounds or more.",
		r.Status == history.Dropped, labels)
	set.Rate("site_other_traffic", "What else this host carried during the latest test.", r.OtherTraffic, labels)
	if r.Goodput != nil {
		set.Rate("site_goodput", "What the latest test delivered.", *r.Goodput, labels)
	}
	if r.RoundTrip != nil {
		set.Gauge("site_round_trip_seconds", "The median, or of a throughput or UDP test, the least.", *r.RoundTrip, labels)
	}
	if r.LossShare != nil {
		set.Gauge("site_loss_ratio",
			"The share of datagrams that was lost, or of probes that got no answer.", *r.LossShare, labels)
	}
	if r.Jitter != nil {
		set.Gauge("site_jitter_seconds", "The jitter of a UDP test.", *r.Jitter, labels)
	}
	if r.MTU > 0 {
		set.Gauge("site_mtu_bytes", "The largest packet that reaches the site.", float64(r.MTU), labels)
	}
	if r.RouteChange != nil {
		set.Gauge("site_route_changed_timestamp_seconds",
			"When a path test last found another route.", float64(r.RouteChange.Time.Unix()), labels)
	}
	if r.Forward != nil {
		measureWay(set, r.Forward, metrics.Labels{"site": labels["site"], "test": labels["test"], "direction": "forward"})
		measureWay(set, r.Backward, metrics.Labels{"site": labels["site"], "test": labels["test"], "direction": "backward"})
	}
}

func measureWay(set *metrics.Set, way *history.Way, labels metrics.Labels) {
	set.Gauge("site_oneway_variation_seconds", "The 99th percentile of the delay above the least.", way.Variation, labels)
	if way.Delay != nil {
		set.Gauge("site_oneway_delay_seconds", "The median, if the clocks are synchronized.", *way.Delay, labels)
	}
	if way.LossShare != nil {
		set.Gauge("site_oneway_loss_ratio", "The share of packets that was lost in one direction.", *way.LossShare, labels)
	}
}
