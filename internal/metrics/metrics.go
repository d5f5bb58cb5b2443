// Package metrics serves a daemon's state to Prometheus and to probes. All values are read at the moment of the scrape.
// Labels name only what a config lists, and no host, peer or flow,
// so the number of series does not grow with the fabric.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Set is the values of one scrape.
type Set []prometheus.Metric

// Labels tell the series of one metric apart.
type Labels = prometheus.Labels

// Gauge adds a value that goes up and down.
func (s *Set) Gauge(name, help string, value float64, labels Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter adds a value that has risen since the daemon started.
func (s *Set) Counter(name, help string, value uint64, labels Labels) {
	s.add(prometheus.CounterValue, name+"_total", help, float64(value), labels)
}

// Flag adds a gauge that is 1 or 0.
func (s *Set) Flag(name, help string, holds bool, labels Labels) {
	value := 0.0
	if holds {
		value = 1
	}
	s.Gauge(name, help, value, labels)
}

// Rate adds a gauge in bytes, which is Prometheus's custom.
func (s *Set) Rate(name, help string, rate fabric.Rate, labels Labels) {
	s.Gauge(name+"_bytes_per_second", help, float64(rate)/8, labels)
}

// Warnings counts them by code. A peer of a later release may bring codes that this one lacks, which count as one.
func (s *Set) Warnings(warnings []health.Warning) {
	counts := map[health.Code]float64{"other": 0}
	for _, code := range health.Codes() {
		counts[code] = 0
	}
	for _, warning := range warnings {
		_, known := counts[warning.Code]
		if !known {
			warning.Code = "other"
		}
		counts[warning.Code]++
	}

	shown := health.Shown(warnings)
	for _, severity := range health.Severities {
		count := 0.0
		for _, warning := range shown {
			if warning.Severity == severity {
				count++
			}
		}
		const help = "Warnings that hold now, without those that follow from another."
		s.Gauge("warnings_by_severity", help, count, Labels{"severity": string(severity)})
	}
	for code, count := range counts {
		s.Gauge("warnings", "Warnings that hold now; `lightpath doctor` gives their remedies.",
			count, Labels{"code": string(code)})
	}
}

func (s *Set) add(kind prometheus.ValueType, name, help string, value float64, labels Labels) {
	*s = append(*s, prometheus.MustNewConstMetric(prometheus.NewDesc("lightpath_"+name, help, nil, labels), kind, value))
}
