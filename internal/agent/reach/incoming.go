package reach

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// MaxArrivals is the number of flows that peers can send to one host over paths, replies included.
const MaxArrivals = 32768

// incoming is a flow that a peer has checked with this host.
type incoming struct {
	fabric.Arrival
	checked time.Time
	// answer is that to its latest check. It is kept back while a datagram is awaited.
	answer wire.Answer
}

// Checked takes a check whose token has been verified. Its header and template are as they arrived.
func (t *Table) Checked(now time.Time, check wire.Check) {
	clientPort := check.Flow.ClientPort(check.Service)
	check.Flow = check.Subject()
	known := t.incoming[check.Flow]
	fromOwner := known != nil && known.Peer == uint64(check.From)
	if !t.host.Peers[check.From] || (fromOwner && check.Serial <= known.answer.Serial) {
		return
	}
	answer := wire.Answer{Serial: check.Serial, Routed: check.Template.TTL != check.TTL}
	answer.Refusal = t.refusal(now, check)
	if answer.Refusal != "" {
		t.send(check.From, answer)
		return
	}

	if known == nil {
		known = &incoming{}
		t.incoming[check.Flow] = known
	}
	arrival := fabric.Arrival{
		Peer:    uint64(check.From),
		Header:  t.headerToRestore(check.Header),
		Awaited: check.Awaited,
	}
	// The sighting of a datagram can be lost, so each check asks anew.
	if arrival != known.Arrival || arrival.Awaited > 0 {
		put(&t.out.Arrivals, check.Flow, arrival)
	}
	t.setArrival(known, arrival)
	answer.Received = t.config.Received(check.Flow)
	known.answer = answer
	known.checked = now
	if arrival.Awaited == 0 {
		t.send(check.From, answer)
	}
	if check.Flow.Protocol == fabric.TCP && !check.Reply {
		t.checkReplies(now, check, arrival.Header, clientPort)
	}
}

func (t *Table) refusal(now time.Time, check wire.Check) string {
	known := t.incoming[check.Flow]
	switch {
	case t.host.Uplinks[check.Header.Interface].Refusal != "":
		return t.host.Uplinks[check.Header.Interface].Refusal
	case fabric.Covers(t.host.RoutedOverPorts, check.Flow.Src.Addr()):
		return string(SourceRefused)
	case known != nil && known.Peer != uint64(check.From) && now.Sub(known.checked) < ownerTime:
		return string(SourceRefused)
	case known == nil && len(t.incoming) >= MaxArrivals:
		return string(PeerFull)
	}
	return ""
}

// headerToRestore allows for balance-alb, whose members receive under their own addresses. The bond knows only its own.
func (t *Table) headerToRestore(header fabric.LinkHeader) fabric.LinkHeader {
	uplink := t.host.Uplinks[header.Interface]
	if slices.Contains(uplink.MemberMACs, header.Dst) {
		header.Dst = uplink.MAC
	}
	return header
}

// checkReplies gets a connection's acknowledgements a permit of their own, so that they can follow its data.
func (t *Table) checkReplies(now time.Time, check wire.Check, header fabric.LinkHeader, clientPort uint16) {
	const ttl = 64
	flow := check.Flow.Reverse()
	_, leavesByUplink := t.host.Uplinks[header.Interface]
	isElephant := t.outgoing[flow] != nil && !t.outgoing[flow].reply
	if !leavesByUplink || isElephant {
		return
	}
	template := check.Template
	template.Sequence = check.Template.Acknowledged
	template.Acknowledged = check.Template.Sequence
	template.TTL = ttl
	sample := fabric.Sample{Flow: flow, ClientPort: clientPort, Header: header.Reverse(), Template: template}
	t.track(now, Request{Sample: sample, Peer: check.From}, true).checkDue = true
	t.wakeAt(now)
}

// DatagramSeen takes the news that an awaited datagram has come the usual way.
func (t *Table) DatagramSeen(flow fabric.Flow) {
	known := t.incoming[flow]
	if known == nil || known.Awaited == 0 {
		return
	}
	t.setArrival(known, fabric.Arrival{Peer: known.Peer, Header: known.Header})
	t.send(wire.Instance(known.Peer), known.answer)
}

// HeaderOf is the one that a peer's flow is handed over with.
func (t *Table) HeaderOf(flow fabric.Flow) fabric.LinkHeader {
	known := t.incoming[flow]
	if known == nil {
		return fabric.LinkHeader{}
	}
	return known.Header
}

// ArriveOn reports whether peers' flows have lately come to an interface the usual way.
func (t *Table) ArriveOn(index int) bool { return t.arriveOn[index] }

func (t *Table) setArrival(known *incoming, arrival fabric.Arrival) {
	if known.Awaited > 0 {
		t.awaited--
	}
	if arrival.Awaited > 0 {
		t.awaited++
	}
	known.Arrival = arrival
}

func (t *Table) send(peer wire.Instance, answer wire.Answer) {
	put(&t.out.Answers, peer, append(t.out.Answers[peer], answer))
}

// sweep forgets what has lapsed, and what the host no longer allows.
func (t *Table) sweep(now time.Time) {
	t.swept = now
	t.arriveOn = map[int]bool{}
	for flow, known := range t.incoming {
		lapsed := now.Sub(known.checked) > forgetTime || !t.host.Peers[wire.Instance(known.Peer)]
		if lapsed || fabric.Covers(t.host.RoutedOverPorts, flow.Src.Addr()) {
			t.setArrival(known, fabric.Arrival{})
			put(&t.out.Arrivals, flow, fabric.Arrival{})
			delete(t.incoming, flow)
		} else {
			t.arriveOn[known.Header.Interface] = true
		}
	}
	t.forgetOutgoing(func(o *outgoing) bool {
		refused := t.host.Uplinks[o.Header.Interface].Refusal != ""
		return o.reply && (refused || t.incoming[o.Flow.Reverse()] == nil)
	})
	maps.DeleteFunc(t.pending, func(_ uint64, check sentCheck) bool { return now.Sub(check.at) > answerTime })
}
