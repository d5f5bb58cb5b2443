package throughput

import (
	"fmt"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
)

// ends are the reports of one direction's streams. Those of the server are nil if the test ended early.
type ends struct{ senders, receivers []stream.Report }

func total(reports []stream.Report, of func(stream.Report) int64) (sum int64) {
	for _, report := range reports {
		sum += of(report)
	}
	return sum
}

// totalDetail is nil unless every report has details.
func totalDetail(reports []stream.Report, of func(*stream.Details) int64) *int64 {
	var sum int64
	for _, report := range reports {
		if report.Details == nil {
			return nil
		}
		sum += max(0, of(report.Details))
	}
	if len(reports) == 0 {
		return nil
	}
	return &sum
}

func bytesOf(report stream.Report) int64 { return report.Bytes }

func rateOf(bytes int64, seconds float64) fabric.Rate {
	return fabric.RateOf(uint64(bytes), fabric.Seconds(seconds))
}

func (t *Transfer) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// fill works a transfer out from the reports of its streams, which start at first.
func (t *Transfer) fill(outcome iperf3.Outcome, first int, usesFile bool) {
	test := outcome.Test
	e := ends{senders: outcome.Ours[first : first+t.Streams]}
	if outcome.Theirs != nil {
		e.receivers = outcome.Theirs[first : first+t.Streams]
	}
	t.Seconds = e.senders[0].Seconds
	if t.Direction == Receive {
		e.senders, e.receivers = e.receivers, e.senders
	}

	t.Server = "iperf3"
	if outcome.Lightpath {
		t.Server = "lightpath"
	}
	t.Length = test.Length
	t.RoundTrip = new(outcome.RoundTrip.Seconds())
	t.Shared = outcome.Others > 0
	t.empty = e.senders != nil && total(e.senders, bytesOf) == 0
	t.fillGoodput(e, test)
	t.SendBuffer = t.buffer(e.senders, test.Window, "sender", "wmem")
	t.ReceiveBuffer = t.buffer(e.receivers, test.Window, "receiver", "rmem")
	if test.TOS > 0 {
		t.fillMark(e.receivers, test.TOS)
	}
	if test.UDP && e.senders != nil && e.receivers != nil {
		t.UDP = datagrams(e, *t.RoundTrip)
	} else if !test.UDP && e.senders != nil {
		t.Congestion = e.senders[0].Congestion
		if e.senders[0].Retransmits >= 0 {
			t.Retransmits = new(total(e.senders, func(r stream.Report) int64 { return r.Retransmits }))
		}
		if test.Congestion != "" && t.Congestion != "" && t.Congestion != test.Congestion {
			t.note("the server does not have the congestion control %s, so it used %s", test.Congestion, t.Congestion)
		}
	}
	if t.Goodput != nil && test.KernelRate > 0 && *t.Goodput > test.KernelRate*fabric.Rate(t.Streams)*3/2 {
		t.note("--fq-rate had little effect: UDP needs the fq qdisc for it, and iperf3 servers before 3.17 ignore it")
	}

	t.Limit = t.judge(e, outcome, usesFile)
	if t.Shared && t.Limit.Cause != diagnose.Pacing {
		t.Limit = diagnose.Unknown.Because("measure again when the server is idle",
			"the server ran other tests at the same time, so the path may carry more than this")
	}
}

func (t *Transfer) fillGoodput(e ends, test iperf3.Test) {
	var received int64
	switch {
	case t.Direction == Exchange:
		t.Requests = requests(e.senders, test.Response)
		if t.Requests != nil {
			received = t.Requests.Count * int64(test.Length+test.Response)
		}
	case e.receivers != nil:
		received = total(e.receivers, bytesOf)
		t.Seconds = e.receivers[0].Seconds
		// A server's clock starts a round trip before anything can reach it.
		if t.Direction == Send && test.Omit == 0 {
			t.Seconds = max(t.Seconds-*t.RoundTrip, min(t.Seconds, e.senders[0].Seconds))
		}
	case !test.UDP:
		received = total(e.senders, func(r stream.Report) int64 { return r.Delivered })
		t.note("the server sent no result, so the goodput counts the bytes that TCP saw acknowledged")
	}
	if received > 0 {
		t.Received = &received
		t.Goodput = new(rateOf(received, t.Seconds))
	}
}

func (t *Transfer) buffer(reports []stream.Report, window int, end, memory string) (buffer Buffer) {
	if window > 0 {
		buffer.Asked = new(fabric.Size(window))
	}
	sum := totalDetail(reports, func(d *stream.Details) int64 { return int64(d.Buffer) })
	if sum != nil {
		buffer.Granted = new(fabric.Size(*sum / int64(2*len(reports))))
		if *buffer.Granted < fabric.Size(window) {
			t.note("the %s got a buffer of %v instead of %v; raise net.core.%s_max there, or leave --window out",
				end, *buffer.Granted, *buffer.Asked, memory)
		}
	}
	return buffer
}

func (t *Transfer) fillMark(receivers []stream.Report, tos int) {
	t.DSCP = &Mark{Sent: tos >> 2}
	for _, report := range receivers {
		if report.Details != nil && report.Details.TOS != nil && (t.DSCP.Arrived == nil || *t.DSCP.Arrived == t.DSCP.Sent) {
			t.DSCP.Arrived = new(*report.Details.TOS >> 2)
		}
	}
}

func datagrams(e ends, roundTrip float64) *Datagrams {
	d := &Datagrams{Offered: rateOf(total(e.senders, bytesOf), e.senders[0].Seconds)}
	var jitter float64
	for i, receiver := range e.receivers {
		sender := e.senders[i]
		highest := receiver.Datagrams.Packets
		packets := highest - receiver.Omitted.Packets
		lost := max(0, receiver.Datagrams.Lost-receiver.Omitted.Lost)
		// A receiver sees no loss after its last arrival. A short tail was still in flight; a long one is lost.
		perSecond := float64(sender.Datagrams.Packets-sender.Omitted.Packets) / sender.Seconds
		tail := sender.Datagrams.Packets - highest
		if highest == 0 || float64(tail) > 1+perSecond*(0.25+2*roundTrip) {
			packets += tail
			lost += tail
		}
		d.Packets += packets
		d.Lost += lost
		jitter += receiver.Datagrams.Jitter.Seconds() / float64(len(e.receivers))
	}
	if d.Packets-d.Lost > 1 {
		d.Jitter = &jitter
	}

	d.LossShare = float64(d.Lost) / float64(max(1, d.Packets))
	d.OutOfOrder = totalDetail(e.receivers, func(d *stream.Details) int64 { return d.OutOfOrder })
	rest := d.Lost
	take := func(reports []stream.Report) *int64 {
		dropped := totalDetail(reports, func(d *stream.Details) int64 { return d.Dropped })
		if dropped != nil {
			*dropped = min(*dropped, rest)
			rest -= *dropped
		}
		return dropped
	}
	d.LostInSender = take(e.senders)
	d.LostInReceiver = take(e.receivers)
	if rest == 0 || (d.LostInSender != nil && d.LostInReceiver != nil) {
		d.LostOnTheWay = &rest
	}
	return d
}

func requests(reports []stream.Report, response int) *Requests {
	times := reports[0].Times
	for _, report := range reports[1:] {
		times.Merge(report.Times)
	}
	if times.TotalCount() == 0 {
		return nil
	}
	at := func(percentile float64) float64 { return float64(times.ValueAtPercentile(percentile)) / 1e9 }
	return &Requests{
		Count: times.TotalCount(), Rate: float64(times.TotalCount()) / reports[0].Seconds, Response: response,
		Min: float64(times.Min()) / 1e9, P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100),
	}
}
