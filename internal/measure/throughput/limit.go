package throughput

import (
	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
)

// bitrateRemedy does not offer a rate of 0, with which UDP would flood the path.
const bitrateRemedy = "raise --bitrate to see whether the path carries more"

// judge adds what only the test knows to the verdicts on its streams.
func (t *Transfer) judge(e ends, outcome iperf3.Outcome, usesFile bool) diagnose.Limit {
	test := outcome.Test
	var goodput fabric.Rate
	if t.Goodput != nil {
		goodput = *t.Goodput
	}
	reaches := func(each fabric.Rate, share float64) bool {
		return each > 0 && float64(goodput) > share*float64(each)*float64(t.Streams)
	}
	asked := diagnose.Pacing.Because(bitrateRemedy, "the test limits each stream to %v", test.Rate)
	switch {
	case reaches(outcome.HeldTo, 0.85):
		return diagnose.Pacing.Because("ask the server's owner for a higher --max-rate",
			"the server limits each stream to %v", outcome.HeldTo)
	case reaches(test.Rate, 0.985):
		return asked
	case test.UDP:
		return t.judgeDatagrams(e, goodput, test.Rate*fabric.Rate(t.Streams))
	}
	if test.MPTCP {
		return diagnose.Unknown.Because("measure without --mptcp for a verdict",
			"the kernel shows only the first subflow of MPTCP")
	}

	limits, steady := judgeStreams(e, t.Streams)
	if t.Direction != Exchange && goodput > 0 && steady > goodput*11/10 {
		t.note("the goodput includes TCP's slow start, after which the rate rose to %v; "+
			"skip the start with --omit, or measure for longer", steady)
	}
	limit := diagnose.Common(limits)
	serverCPU := outcome.TheirCPU.Total / 100
	stockServerBusy := !outcome.Lightpath && serverCPU > diagnose.BusyCPU && serverCPU <= 1.05

	switch {
	case (limit.Cause == diagnose.Application || limit.Cause == diagnose.Unknown) && reaches(test.Rate, 0.8):
		return asked
	case limit.Cause == diagnose.Application && t.Direction == Exchange:
		return diagnose.Application.Because("use more connections or larger messages",
			"each request waits for the previous response")
	case limit.Cause == diagnose.Application && usesFile:
		limit.Remedy = "check the disk that holds the file, which is read too slowly"
	case limit.Cause == diagnose.Application:
		// Our own sender waits for nothing but a core.
		return diagnose.Unknown.Because("measure again when both hosts are idle",
			"%s, although its thread was not busy", limit.Evidence)
	case (limit.Cause == diagnose.Unknown || limit.Cause == diagnose.SlowReceiver) && stockServerBusy:
		return diagnose.Busy("server", serverCPU)
	case limit.Cause == diagnose.Unknown && t.Direction == Receive && !outcome.Lightpath:
		limit.Remedy = "test against `lightpath measure serve`, which reports the sender's side"
	case limit.Cause == diagnose.ReceiveBuffer && limit.SetBy == "" && test.Window > 0:
		limit.SetBy = "program"
		limit.Remedy = "leave --window out, so that the kernel autotunes the buffers"
	}
	return limit
}

func details(reports []stream.Report, i int) stream.Details {
	if reports == nil || reports[i].Details == nil {
		return stream.Details{}
	}
	return *reports[i].Details
}

func judgeStreams(e ends, streams int) (limits []diagnose.Limit, all fabric.Rate) {
	var connections []diagnose.Connection
	for i := range streams {
		c := diagnose.Connection{Sender: details(e.senders, i).Sender, Receiver: details(e.receivers, i).Receiver}
		connections = append(connections, c)
		if c.Sender != nil {
			all += c.Sender.Rate
			c.Sender.Heard = true // It has just answered on the control connection.
		} else if c.Receiver != nil {
			all += c.Receiver.Rate
		}
	}
	for _, c := range connections {
		c.Total = all
		limits = append(limits, diagnose.Judge(c))
	}
	return limits, all
}

func (t *Transfer) judgeDatagrams(e ends, goodput, asked fabric.Rate) diagnose.Limit {
	const headers = 42
	d := t.UDP
	sender := details(e.senders, 0)
	receiver := details(e.receivers, 0)
	if d == nil {
		return diagnose.Unknown.Because("", "the server sent no result, so it is not known what arrived")
	}

	for _, speed := range []fabric.Rate{sender.LinkSpeed, receiver.LinkSpeed} {
		limit, full := diagnose.FullLink(goodput, speed, t.Length, headers)
		if full {
			return limit
		}
	}

	inReceiver := d.LostInReceiver != nil && d.LossShare > 0.02 && 2**d.LostInReceiver > d.Lost
	switch {
	case d.LossShare < 0.03 && float64(d.Offered) > 0.985*float64(asked) && asked > 0:
		return diagnose.Pacing.Because(bitrateRemedy, "the test sent the requested %v", asked)
	case inReceiver && receiver.CPU > diagnose.BusyCPU:
		return diagnose.Busy("receiver", receiver.CPU)
	case inReceiver:
		return diagnose.ReceiveBuffer.Because("raise --window",
			"the receiver dropped %d datagrams because its socket buffer was full", *d.LostInReceiver)
	case d.LossShare < 0.02 && sender.CPU > diagnose.BusyCPU:
		return diagnose.Busy("sender", sender.CPU)
	}
	return diagnose.Unknown.Because(
		"lower --bitrate and measure again: if the loss stops, a link was full; if not, the path is lossy",
		"%v was sent, and %v of it was lost", d.Offered, fabric.Share(d.LossShare))
}
