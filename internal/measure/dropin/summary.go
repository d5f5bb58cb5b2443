package dropin

import (
	"os"
	"slices"
	"strings"

	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
)

// Ended prints the summary, of a test that broke off too.
func (r *Report) Ended(outcome iperf3.Outcome, err error) {
	r.err = err
	if outcome.Ours == nil {
		return
	}
	// Without the other end's results, stock iperf3 shows that it had nothing.
	if outcome.Theirs == nil {
		for _, ours := range outcome.Ours {
			outcome.Theirs = append(outcome.Theirs, stream.Report{Seconds: ours.Seconds, Retransmits: -1})
		}
	}

	r.line(separator)
	r.detail("Test Complete. Summary Results:")
	r.heading(r.setup.Test.Bidirectional, r.summaryColumns(outcome))
	e := &r.document.End
	for i, w := range r.ways() {
		sent, received := r.summarize(outcome, w)
		var mixed *figures
		if r.setup.Test.UDP {
			mixed = new(mixedRow(sent, received))
			// Only with UDP does that key say which of the two rows this is.
			sent.Sender = true
			received.Sender = false
		}
		if i == 0 {
			e.Sum = mixed
			e.Sent = &sent
			e.Received = &received
		} else {
			e.ReverseSum = mixed
			e.ReverseSent = &sent
			e.ReverseReceived = &received
		}
		r.describeHosts(outcome, w)
	}

	r.document.Output = outcome.Output
	if outcome.Output.JSON != nil {
		r.line("\nServer JSON output:\n%s", harmless(encoded("\t", outcome.Output.JSON)))
	}
	if outcome.Output.Text != "" {
		r.line("\nServer output:\n%s", harmless(outcome.Output.Text))
	}
}

// hasRetransmits is true of a TCP sender that has told them. A stock server prints before its client has.
func (r *Report) hasRetransmits(outcome iperf3.Outcome, w way) bool {
	return !r.setup.Test.UDP && (w.sending || (!r.server && outcome.Theirs[w.first].Retransmits >= 0))
}

func (r *Report) summaryColumns(outcome iperf3.Outcome) string {
	switch {
	case r.setup.Test.UDP:
		return lossColumns
	case slices.ContainsFunc(r.ways(), func(w way) bool { return r.hasRetransmits(outcome, w) }):
		return retransmitColumn
	}
	return plainColumns
}

// summarize prints the streams of one direction, and returns their sums.
func (r *Report) summarize(outcome iperf3.Outcome, w way) (sent, received figures) {
	var sentRows, receivedRows []figures
	for s := w.first; s <= w.last; s++ {
		sender := outcome.Ours[s]
		receiver := outcome.Theirs[s]
		if !w.sending {
			sender, receiver = receiver, sender
		}
		socket := socketNumber(s)
		sent = newFigures(socket, 0, sender.Seconds, sender.Bytes, w.sending)
		received = newFigures(socket, 0, receiver.Seconds, receiver.Bytes, w.sending)
		entry := streamEnd{File: r.fileOf(sender, receiver)}
		if r.hasRetransmits(outcome, w) {
			sent.Retransmits = new(sender.Retransmits)
			sent.Reordered = &r.reordered[s]
			sent.tcpExtremes = &r.extremes[s]
		}
		if r.setup.Test.UDP {
			entry.UDP = fillDatagrams(&sent, &received, sender, receiver)
		} else {
			entry.Sender = new(sent)
			entry.Receiver = new(received)
		}
		r.document.End.Streams = append(r.document.End.Streams, entry)
		r.endRow(sent, w, "sender")
		r.remarkOn(entry, w)
		r.endRow(received, w, "receiver")
		sentRows = append(sentRows, sent)
		receivedRows = append(receivedRows, received)
	}

	sent = sumOf(sentRows)
	received = sumOf(receivedRows)
	if r.setup.Test.Parallel > 1 {
		r.endRow(sent, w, "sender")
		r.endRow(received, w, "receiver")
	}
	return sent, received
}

// fillDatagrams completes a stream's two rows, and returns the one that JSON has instead.
func fillDatagrams(sent, received *figures, sender, receiver stream.Report) *figures {
	sent.setDatagrams(sender.Datagrams.Packets-sender.Omitted.Packets, 0, 0)
	received.setDatagrams(receiver.Datagrams.Packets-receiver.Omitted.Packets,
		max(0, receiver.Datagrams.Lost-receiver.Omitted.Lost), 1000*receiver.Datagrams.Jitter.Seconds())
	mixed := mixedRow(*sent, *received)
	mixed.OutOfOrder = new(valueOf(receiver.Details).OutOfOrder)
	return &mixed
}

// mixedRow is iperf3's older summary of UDP: what was sent, with the receiver's loss and jitter.
func mixedRow(sent, received figures) figures {
	sent.setDatagrams(max(*sent.Packets, *received.Packets), *received.Lost, *received.Jitter)
	return sent
}

// endRow leaves out the client's side on a server.
func (r *Report) endRow(f figures, w way, end string) {
	switch {
	case !r.server || w.sending == (end == "sender"):
		r.row(f, w.role, end)
	case f.Socket != 0:
		r.detail("[%3d] (%s statistics not available)", f.Socket, end)
	case !r.setup.Test.UDP:
		r.detail("[SUM] (%s statistics not available)", end)
	}
}

func (r *Report) fileOf(sender, receiver stream.Report) *diskFile {
	if r.file == "" {
		return nil
	}
	info, err := os.Stat(r.file)
	if err != nil {
		return nil
	}
	f := &diskFile{Sent: sender.Bytes, Received: receiver.Bytes, Size: info.Size(), Name: r.file}
	f.PercentSent = 100
	f.PercentReceived = 100
	if f.Size > 0 {
		f.PercentSent = 100 * f.Sent / f.Size
		f.PercentReceived = 100 * f.Received / f.Size
	}
	return f
}

func (r *Report) remarkOn(entry streamEnd, w way) {
	if entry.UDP != nil && !w.sending && *entry.UDP.OutOfOrder > 0 {
		r.line("[SUM]%s %4.1f-%4.1f sec  %d datagrams received out-of-order",
			w.role, 0.0, entry.UDP.End, *entry.UDP.OutOfOrder)
	}
	if entry.File != nil {
		f := entry.File
		bytes := choose(w.sending, f.Sent, f.Received)
		percent := choose(w.sending, f.PercentSent, f.PercentReceived)
		// Only this line has its units in the singular.
		amount := func(bytes int64) string { return strings.TrimSuffix(formatAmount(float64(bytes), 'A'), "s") }
		r.line("        Sent %s / %s (%d%%) of %s", amount(bytes), amount(f.Size), percent, f.Name)
	}
}

func (r *Report) describeHosts(outcome iperf3.Outcome, w way) {
	e := &r.document.End
	ours := outcome.OurCPU
	theirs := outcome.TheirCPU
	e.CPU = &cpu{ours.Total, ours.User, ours.System, theirs.Total, theirs.User, theirs.System}
	showCPU := func(ourRole, theirRole string) {
		r.detail("CPU Utilization: local/%s %.1f%% (%.1f%%u/%.1f%%s), remote/%s %.1f%% (%.1f%%u/%.1f%%s)",
			ourRole, ours.Total, ours.User, ours.System, theirRole, theirs.Total, theirs.User, theirs.System)
	}
	if w.sending {
		showCPU("sender", "receiver")
	}
	if w.sending && r.setup.Test.Bidirectional {
		showCPU("receiver", "sender")
	}
	if r.setup.Test.UDP {
		return
	}

	e.SenderCongestion = outcome.Ours[w.first].Congestion
	e.ReceiverCongestion = outcome.Theirs[w.first].Congestion
	if !w.sending {
		e.SenderCongestion, e.ReceiverCongestion = e.ReceiverCongestion, e.SenderCongestion
	}
	if e.SenderCongestion != "" && (w.sending || !r.server) {
		r.detail("snd_tcp_congestion %s", e.SenderCongestion)
	}
	if e.ReceiverCongestion != "" && (!w.sending || !r.server) {
		r.detail("rcv_tcp_congestion %s", e.ReceiverCongestion)
	}
}
