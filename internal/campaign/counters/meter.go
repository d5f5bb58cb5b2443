// Package counters reads the byte counters of this host's interfaces and, over SNMP, of switch ports.
package counters

import (
	"time"

	"lightpath/internal/fabric"
)

// fastestPort is above what any can carry.
const fastestPort = 10_000 * fabric.Gbit

// Reading is a port's counters at one moment.
type Reading struct {
	At      time.Time
	In, Out uint64
	// Uptime falls when the device restarts, and Epoch changes when it says that this port counts anew.
	Uptime, Epoch uint64
	// Err says why the counters could not be read.
	Err error
}

// Sample is what a port carried since the reading before. Its rates are nil if it has a problem.
type Sample struct {
	Device  string       `json:"device"`
	Port    string       `json:"port"`
	Time    time.Time    `json:"time"`
	Seconds float64      `json:"duration_s"`
	In      *fabric.Rate `json:"in_bps"`
	Out     *fabric.Rate `json:"out_bps"`
	Problem string       `json:"problem"`
}

// meter turns one port's readings into samples.
type meter struct{ last Reading }

// take gives no sample for the first reading. Unsigned differences are right across a wrap, and absurd across a reset.
func (m *meter) take(now Reading) (Sample, bool) {
	sample := Sample{Time: now.At.UTC()}
	last := m.last
	if now.Err != nil {
		sample.Problem = now.Err.Error()
		return sample, true
	}

	m.last = now
	if last.At.IsZero() {
		return sample, false
	}
	elapsed := now.At.Sub(last.At)
	in := fabric.RateOf(now.In-last.In, elapsed)
	out := fabric.RateOf(now.Out-last.Out, elapsed)
	sample.Seconds = elapsed.Seconds()
	if now.Uptime < last.Uptime || now.Epoch != last.Epoch || max(in, out) > fastestPort {
		sample.Problem = "the counters were reset"
	} else {
		sample.In = &in
		sample.Out = &out
	}
	return sample, true
}
