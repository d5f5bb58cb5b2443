package dropin

import (
	"slices"

	"lightpath/internal/measure/stream"
)

// Passed implements iperf3.Observer.
func (r *Report) Passed(seen stream.Interval) {
	moved := slices.ContainsFunc(seen.Streams, func(p stream.Progress) bool { return p.Bytes > 0 })
	if !moved && seen.To-seen.From < r.Every/10 {
		return
	}
	test := r.setup.Test
	if !r.headed {
		r.heading(test.Bidirectional, r.intervalColumns())
	} else if test.Parallel > 1 {
		r.line(separator)
	}

	r.headed = true
	var entry interval
	remark := choose(seen.WarmUp, "(omitted)", "")
	for i, w := range r.ways() {
		var rows []figures
		for s := w.first; s <= w.last; s++ {
			row := r.intervalRow(seen, s, w.sending)
			r.row(row, w.role, remark)
			rows = append(rows, row)
		}
		sum := sumOf(rows)
		if test.Parallel > 1 {
			r.row(sum, w.role, remark)
		}
		entry.Streams = append(entry.Streams, rows...)
		*choose(i == 0, &entry.Sum, &entry.Reverse) = &sum
	}
	r.event("interval", entry)
	if r.JSON && (!r.Stream || r.Whole || r.kept != nil) {
		r.document.Intervals = append(r.document.Intervals, entry)
	}
}

func (r *Report) intervalColumns() string {
	test := r.setup.Test
	sending := r.sockets[0].Role == stream.Send
	switch {
	case test.UDP && sending && !test.Bidirectional:
		return sentColumn
	case test.UDP:
		return lossColumns
	case sending || test.Bidirectional:
		return windowColumns
	}
	return plainColumns
}

func (r *Report) intervalRow(seen stream.Interval, index int, sending bool) figures {
	from := seen.From
	to := seen.To
	progress := seen.Streams[index]
	if seen.WarmUp {
		from += r.setup.Test.Omit
		to += r.setup.Test.Omit
	}

	row := newFigures(socketNumber(index), from.Seconds(), to.Seconds(), progress.Bytes, sending)
	row.Omitted = new(seen.WarmUp)
	switch {
	case r.setup.Test.UDP && sending:
		row.Packets = new(progress.Packets)
	case r.setup.Test.UDP:
		row.setDatagrams(progress.Packets, progress.Lost, 1000*progress.Jitter.Seconds())
	case sending:
		tcp := progress.TCP
		r.reordered[index] = int64(tcp.Reord_seen)
		row.Retransmits = new(progress.Retransmits)
		row.Reordered = new(int64(tcp.Reord_seen))
		row.tcpState = &tcpState{
			CongestionWindow: int64(tcp.Snd_cwnd) * int64(tcp.Snd_mss), Window: int64(tcp.Snd_wnd),
			RoundTrip: int64(tcp.Rtt), Variation: tcp.Rttvar, MTU: tcp.Pmtu,
		}
		if !seen.WarmUp {
			r.extremes[index].add(*row.tcpState)
		}
	}
	return row
}
