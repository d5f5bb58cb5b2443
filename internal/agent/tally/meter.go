package tally

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

const (
	// LargeTransfer is the size from which a transfer is listed by itself.
	LargeTransfer = 16 * fabric.MiB
	// mostSubjects bounds a batch that nobody takes.
	mostSubjects = 2 * placement.MaxElephants
)

// Describer says what only the core knows of an elephant.
type Describer interface {
	// SenderOf is its guest.
	SenderOf(*placement.Elephant) fabric.Guest
	// PeerOf names the host that it is for, even one that is out of reach.
	PeerOf(*placement.Elephant) string
	// RouteOf names the routes that it takes, and says whether it needs a relay for want of a cable.
	RouteOf(*placement.Elephant) (name string, relayed bool)
	// ReasonOf is why it is where it is.
	ReasonOf(*placement.Elephant) placement.Reason
}

// Meter follows the elephants of one host.
type Meter struct {
	elephants *placement.Table
	describe  Describer
	threshold uint64

	flows    map[fabric.Flow]*flow
	activity fabric.Activity
	// slack is time that each uplink had to spare. A queue makes one reading short and the next long, which is no gain.
	slack   map[int]time.Duration
	traffic map[Subject]Amount
	ended   []Transfer
}

// flow is an elephant, as of its last reading.
type flow struct {
	generation   uint64
	bytes, moved uint64
	read         time.Time
	// unnoticed is what it sent before it was announced.
	unnoticed uint64
	// grown says that it has sent since the last batch, and present that the last reading found it.
	grown, present bool
	// continued says that its transfer is a later piece.
	continued bool

	transfer          Transfer
	byRoute, byReason map[string]fabric.Size
}

// NewMeter takes the table that it reads, and the size that makes an elephant.
func NewMeter(elephants *placement.Table, describe Describer, threshold fabric.Size) *Meter {
	return &Meter{
		elephants: elephants,
		describe:  describe,
		threshold: uint64(threshold),
		flows:     map[fabric.Flow]*flow{},
		slack:     map[int]time.Duration{},
		traffic:   map[Subject]Amount{},
	}
}

// Detected takes a flow that the kernel has announced.
func (m *Meter) Detected(now time.Time, sample fabric.Sample) {
	known := m.flows[sample.Flow]
	if known != nil && known.generation == sample.Generation {
		return
	}
	if known != nil {
		m.end(known)
	}
	f := &flow{generation: sample.Generation, bytes: sample.NewBytes(), moved: sample.MovedBytes, read: now}
	f.begin(sample.Flow.String(), now)
	// A service counts its connections until they are elephants. One that was an elephant before has old bytes.
	ofService := sample.Side != fabric.Neither && m.flows[sample.Flow.Service(sample.Side)] != nil
	if !ofService && !sample.Flow.IsService() {
		f.unnoticed = min(sample.NewBytes(), m.threshold)
	}
	m.flows[sample.Flow] = f
}

func (f *flow) begin(name string, start time.Time) {
	f.transfer = Transfer{Flow: name, Start: start}
	f.byRoute = map[string]fabric.Size{}
	f.byReason = map[string]fabric.Size{}
}

func (f *flow) large() bool {
	return f.continued || f.transfer.Moved+f.transfer.Stayed >= LargeTransfer
}

// reading is what an elephant has sent since the last one.
type reading struct {
	*placement.Elephant
	flow          *flow
	moved, stayed uint64
	// saved and full are its part of its uplink's, in seconds.
	saved, full float64
}

// Read counts what the elephants have sent, once their table has been sampled.
func (m *Meter) Read(now time.Time, activity fabric.Activity) {
	since := fabric.Activity{Busy: activity.Busy - m.activity.Busy, Bursts: activity.Bursts - m.activity.Bursts}
	m.activity = activity
	byUplink := map[int][]*reading{}
	for _, e := range m.elephants.Current() {
		f := m.flows[e.Flow]
		if f == nil || f.generation != e.Generation {
			continue
		}
		f.present = true
		// Until it is placed, it has no peer and no reason.
		if e.Reason == "" {
			continue
		}
		sent := e.NewBytes() - min(f.bytes, e.NewBytes())
		// The kernel adds to Bytes first, so a reading may find a packet there that has yet to count as moved.
		moved := min(e.MovedBytes-min(f.moved, e.MovedBytes), sent)
		f.bytes += sent
		f.moved += moved
		if sent+f.unnoticed > 0 {
			r := &reading{Elephant: e, flow: f, moved: moved, stayed: sent - moved}
			byUplink[e.Header.Interface] = append(byUplink[e.Header.Interface], r)
		}
	}
	for uplink, readings := range byUplink {
		m.estimate(now, uplink, readings, since)
		for _, r := range readings {
			m.count(r)
		}
	}
	maps.DeleteFunc(m.flows, func(_ fabric.Flow, f *flow) bool {
		gone := !f.present
		if gone {
			m.end(f)
		}
		f.present = false
		f.read = now
		return gone
	})
}

func (m *Meter) count(r *reading) {
	f := r.flow
	// A connection that lasts for months must not stand in each night's report with all that it ever sent.
	if f.large() && r.Seen.Truncate(time.Hour).After(f.transfer.End) {
		m.end(f)
		f.begin(f.transfer.Flow, f.transfer.End)
		f.continued = true
	}
	ends := Ends{Peer: m.describe.PeerOf(r.Elephant), Guest: m.describe.SenderOf(r.Elephant), Service: serviceOf(r.Sample)}
	if ends.Peer == "" {
		ends.Src = r.Flow.Src.Addr()
		ends.Dst = r.Flow.Dst.Addr()
		ends.NextHop = r.Header.Dst
	}
	route, relayed := m.describe.RouteOf(r.Elephant)
	moved := Amount{Moved: fabric.Size(r.moved), Saved: r.saved}
	if relayed {
		moved.Relayed = moved.Moved
	}
	stayed := Amount{Stayed: fabric.Size(r.stayed + f.unnoticed), Full: r.full}
	if r.full > 0 {
		stayed.Waited = fabric.Size(r.stayed)
	}
	reason := m.reasonToStay(r)
	m.add(Subject{ends, ""}, moved)
	m.add(Subject{ends, reason}, stayed)

	f.unnoticed = 0
	f.grown = !r.Flow.IsService()
	f.transfer.Ends = ends
	f.transfer.End = r.Seen
	f.transfer.Moved += moved.Moved
	f.transfer.Stayed += stayed.Stayed
	if route != "" {
		f.byRoute[route] += moved.Moved
	}
	if stayed.Stayed > 0 {
		f.byReason[reason] += stayed.Stayed
	}
}

func (m *Meter) reasonToStay(r *reading) string {
	reason := m.describe.ReasonOf(r.Elephant)
	placed := reason == placement.Moved || reason == placement.MovedByRule
	switch {
	case reason == placement.Unconfirmed, placed && (r.flow.transfer.Moved == 0 || r.Flow.IsService()):
		return Starting
	case placed:
		return FellBack
	}
	return string(reason)
}

// Receive counts payload that has come from a peer.
func (m *Meter) Receive(peer string, bytes uint64) {
	m.add(Subject{Ends: Ends{Peer: peer}}, Amount{Received: fabric.Size(bytes)})
}

func (m *Meter) add(subject Subject, amount Amount) {
	sum, known := m.traffic[subject]
	if amount.Bytes() > 0 && (known || len(m.traffic) < mostSubjects) {
		m.traffic[subject] = sum.Plus(amount)
	}
}

// end lists a transfer on the next batch, if it is large and has news.
func (m *Meter) end(f *flow) {
	if f.grown && f.large() && len(m.ended) < mostSubjects {
		f.transfer.Route = largest(f.byRoute)
		f.transfer.Reason = largest(f.byReason)
		m.ended = append(m.ended, f.transfer)
	}
	f.grown = false
}

func largest(sizes map[string]fabric.Size) string {
	names := slices.Sorted(maps.Keys(sizes))
	if len(names) == 0 {
		return ""
	}
	return slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
}

// Take returns what has been counted, and starts afresh. A transfer that goes on is on each batch, with its totals.
func (m *Meter) Take() Batch {
	for _, f := range m.flows {
		m.end(f)
	}
	batch := Batch{Traffic: m.traffic, Transfers: m.ended}
	m.traffic = map[Subject]Amount{}
	m.ended = nil
	return batch
}
