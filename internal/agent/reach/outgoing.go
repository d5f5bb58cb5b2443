package reach

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Verdict says whether a flow may move: Confirmed, or why not. A peer's refusal has the code that it gave.
type Verdict string

// A flow starts as Checking. An answer makes it Confirmed, or says why not. Lost checks make it Checking
// again, and then Blocked. A Confirmed flow is Stalled for a while after it has made no progress on a path.
const (
	Checking      Verdict = "checking"
	Confirmed     Verdict = "confirmed"
	Blocked               = Verdict(health.FlowBlocked)
	Stalled               = Verdict(health.FlowStalled)
	BehindRouter          = Verdict(health.BehindRouter)
	Firewalled            = Verdict(health.StatefulFirewall)
	SourceRefused Verdict = "source_refused"
	PeerFull      Verdict = "peer_full"
)

// farBeyondWindow is more than TCP's largest window, and less than what counts as behind.
const farBeyondWindow = 3 << 29

// Request names an elephant that has a path.
type Request struct {
	fabric.Sample
	Peer wire.Instance
	// Delay is the longest round trip of its paths.
	Delay time.Duration
	// OfGuest says that its source MAC address is not the host's own, and so may move to another host.
	OfGuest bool
}

// outgoing is a flow that this host checks: an elephant, or the replies to a peer's.
type outgoing struct {
	Request
	reply   bool
	verdict Verdict
	permit  fabric.Permit

	// checkDue says that a check should go as soon as it may, which is not before quietUntil.
	checkDue   bool
	quietUntil time.Time
	lastCheck  time.Time
	// unanswered counts the checks since the last answer, of which the first went at firstUnanswered.
	unanswered      int
	firstUnanswered time.Time
	// Answers to checks before firstSerial are stale.
	firstSerial uint64
	answerDelay time.Duration

	progress progress
}

type sentCheck struct {
	flow         fabric.Flow
	at           time.Time
	movedPackets uint64
	// permit is what an answer earns.
	permit fabric.Permit
	// inWindow says that it was the kind of first check that a stateful firewall lets pass.
	inWindow bool
}

// Verdict says whether one of the wanted flows may move.
func (t *Table) Verdict(now time.Time, flow fabric.Flow) Verdict {
	o := t.outgoing[flow]
	switch {
	case o == nil || o.reply:
		return Checking
	case o.verdict == Confirmed && o.progress.held(now):
		return Stalled
	}
	return o.verdict
}

// KeepsStalling reports whether a flow has stalled on each of its last tries.
func (t *Table) KeepsStalling(flow fabric.Flow) bool {
	o := t.outgoing[flow]
	return o != nil && o.progress.failures > 1
}

// SetWanted replaces the elephants to check. Call it after each sample, since it also paces the checks.
func (t *Table) SetWanted(now time.Time, requests []Request) {
	wanted := make(map[fabric.Flow]bool, len(requests))
	counts := map[fabric.Protocol]int{}
	for _, request := range requests {
		wanted[request.Flow] = true
		counts[request.Flow.Protocol]++
	}
	t.forgetOutgoing(func(o *outgoing) bool { return !o.reply && !wanted[o.Flow] })

	for _, request := range requests {
		o := t.track(now, request, false)
		interval := checkInterval(request.Flow.Protocol, counts[request.Flow.Protocol])
		// A flow that pauses is checked only so that the peer remembers it. A service may lend its permit at any time.
		if o.Seen.Before(o.lastCheck) && o.verdict == Confirmed && !o.OfGuest && !o.Flow.IsService() {
			interval = longestInterval
		}
		outgrown := o.verdict == Confirmed && o.earns() != o.permit
		if o.unanswered == 0 && !o.Closed && (outgrown || now.Sub(o.lastCheck) >= interval) {
			o.checkDue = true
		}
		if o.checkDue || (o.unanswered > 0 && o.Flow.IsService()) {
			t.wakeAt(now)
		}
	}
}

func checkInterval(protocol fabric.Protocol, flows int) time.Duration {
	shortest, perFlow := shortestIntervalTCP, intervalPerTCP
	if protocol == fabric.UDP {
		shortest, perFlow = shortestInterval, intervalPerUDP
	}
	return min(max(shortest, time.Duration(flows)*perFlow-burstGap), longestInterval)
}

// track brings a flow up to date, and starts afresh if its proof no longer fits.
func (t *Table) track(now time.Time, request Request, reply bool) *outgoing {
	o := t.outgoing[request.Flow]
	if o == nil {
		o = &outgoing{}
		t.outgoing[request.Flow] = o
		t.ordered = append(t.ordered, o)
	}
	sameWay := o.Peer == request.Peer && o.Header.SameWay(request.Header)
	if o.reply != reply || o.Generation != request.Generation {
		o.progress = progress{moved: request.MovedPackets}
		o.checkDue = true
	} else if request.Stalls > o.Stalls {
		o.progress.strike(now)
		t.out.Changed = true
	}
	if o.reply != reply {
		// The permit stays meanwhile, but replies are not asked whether they pass a router.
		o.verdict = Checking
	}
	o.Request = request
	o.reply = reply
	if !sameWay {
		if o.permit.Peer != 0 {
			o.quietUntil = now.Add(drainTime)
		}
		o.firstSerial = t.serial + 1
		o.unanswered = 0
		o.checkDue = true
		t.judge(o, Checking)
	}
	return o
}

// earns is the permit that a check would get for the flow as it is now.
func (o *outgoing) earns() fabric.Permit {
	// TCP's packets of full size have got through already, or it would have no bulk to send.
	size := uint16(fabric.AnySize)
	if o.Flow.Protocol == fabric.UDP {
		size = max(1, o.Largest, o.permit.Size)
	}
	return fabric.Permit{
		Peer: uint64(o.Peer), Header: o.Header, DSCP: o.Template.DSCP, Size: size, Routed: o.permit.Routed,
	}
}

// judge gives a flow a verdict that leaves it no permit.
func (t *Table) judge(o *outgoing, verdict Verdict) { t.grant(o, verdict, fabric.Permit{}) }

func (t *Table) grant(o *outgoing, verdict Verdict, permit fabric.Permit) {
	if verdict != o.verdict && !o.reply {
		t.out.Changed = true
	}
	o.verdict = verdict
	if permit != o.permit {
		o.permit = permit
		put(&t.out.Permits, o.Flow, permit)
	}
}

func (t *Table) forgetOutgoing(gone func(*outgoing) bool) {
	t.ordered = slices.DeleteFunc(t.ordered, func(o *outgoing) bool {
		if !gone(o) {
			return false
		}
		if o.permit.Peer != 0 {
			put(&t.out.Permits, o.Flow, fabric.Permit{})
		}
		delete(t.outgoing, o.Flow)
		return true
	})
}

// Answered takes answers whose signature has been checked.
func (t *Table) Answered(now time.Time, answers wire.Answers) {
	if answers.To != t.config.Instance {
		return
	}
	for _, answer := range answers.List {
		check, pending := t.pending[answer.Serial]
		o := t.outgoing[check.flow]
		if !pending || o == nil || o.Peer != answers.From || answer.Serial < o.firstSerial {
			continue
		}
		delete(t.pending, answer.Serial)
		o.firstSerial = answer.Serial + 1
		o.unanswered = 0
		o.answerDelay = now.Sub(check.at)
		switch {
		case answer.Refusal != "":
			t.judge(o, Verdict(answer.Refusal))
		case answer.Routed && !t.config.Routed && !o.reply:
			t.judge(o, BehindRouter)
		case check.inWindow:
			t.judge(o, Firewalled)
		default:
			check.permit.Routed = answer.Routed || t.config.Routed
			t.grant(o, Confirmed, check.permit)
		}
		recheck, stalled := o.progress.note(check, answer.Received, o.deliveryTime())
		if stalled {
			o.progress.strike(now)
			t.out.Changed = true
		} else if !recheck.IsZero() && recheck.Sub(now) < shortestInterval {
			o.checkDue = true
			o.quietUntil = recheck
			t.wakeAt(recheck)
		}
	}
}

func (t *Table) advanceOutgoing(now time.Time) {
	t.due = time.Time{}
	for _, o := range t.ordered {
		t.noteLostChecks(now, o)
		when, wanted := o.nextCheck()
		switch {
		case !wanted || o.lacksConnection(now):
		case now.Before(when):
			t.wakeAt(when)
		case len(t.out.Checks) == burstChecks:
			t.wakeAt(now.Add(burstGap))
		case o.OfGuest && now.Sub(t.config.LastSent(o.Flow)) > presentTime:
			t.awaitGuest(now, o)
		default:
			t.check(now, o)
			t.wakeAt(now.Add(o.retryTime()))
		}
	}
}

// lacksConnection keeps a service from earning its permit with a connection that a firewall may have forgotten.
// Linux would let such a check pass whatever its sequence number, and then stop the real ones.
func (o *outgoing) lacksConnection(now time.Time) bool {
	return o.Flow.IsService() && !o.reply && o.permit.Peer == 0 && now.Sub(o.Seen) > recentTime
}

// awaitGuest puts a check off until its guest sends again. The guest may have left without a word, and a frame
// in its name would then make the switch send all of its traffic here.
func (t *Table) awaitGuest(now time.Time, o *outgoing) {
	if o.verdict == Confirmed && now.Sub(o.lastCheck) >= uncheckedTime {
		t.judge(o, Checking)
	}
	t.wakeAt(now.Add(max(presentTime/2, time.Duration(len(t.ordered))*lookPerFlow)))
}

func (t *Table) noteLostChecks(now time.Time, o *outgoing) {
	if o.unanswered < lostChecks {
		return
	}
	waited := now.Sub(o.firstUnanswered) - 2*o.roundTrip()
	// The peer answers for UDP only once it has seen a datagram, so a flow that sends none proves nothing.
	sending := o.Flow.Protocol == fabric.TCP || o.Seen.Sub(o.firstUnanswered) > withdrawTime
	switch {
	case waited >= blockedTime && sending:
		t.judge(o, Blocked)
	case waited >= withdrawTime:
		t.judge(o, Checking)
	default:
		t.wakeAt(now.Add(withdrawTime - waited))
	}
}

func (o *outgoing) nextCheck() (when time.Time, wanted bool) {
	switch {
	case o.checkDue:
		return o.quietUntil, true
	case o.unanswered == 0 || o.Closed:
		return time.Time{}, false
	case o.reply && o.unanswered >= lostChecks:
		// The peer's next check of its own flow starts another.
		return time.Time{}, false
	}
	return o.lastCheck.Add(o.retryTime()), true
}

func (o *outgoing) roundTrip() time.Duration { return max(o.Delay, o.RoundTrip) }

func (o *outgoing) deliveryTime() time.Duration {
	if o.Flow.Protocol == fabric.TCP {
		return deliveryTimeTCP + o.Delay
	}
	return deliveryTime + o.Delay
}

func (o *outgoing) retryTime() time.Duration {
	lag := max(o.roundTrip(), min(o.answerDelay, withdrawTime/8))
	return fabric.Backoff(o.unanswered, firstRetry+2*lag, lastRetry)
}

func (t *Table) check(now time.Time, o *outgoing) {
	t.serial++
	sent := sentCheck{flow: o.Flow, at: now, movedPackets: o.MovedPackets, permit: o.earns()}
	check := wire.Check{Flow: o.Flow.Connection(o.ClientPort), Header: o.Header, Template: o.Template}
	check.Token = wire.Token{
		To:      o.Peer,
		From:    t.config.Instance,
		Serial:  t.serial,
		TTL:     o.Template.TTL,
		Reply:   o.reply,
		Service: o.Flow.Side(),
	}
	// Old numbers make a check harmless where no agent takes it: TCP ignores it, and any reset that it draws.
	check.Template.Sequence--
	check.Template.Acknowledged -= 1000

	// A service's permit goes to connections that have not left the LAN yet, so each of its checks is like a first.
	hasLeft := o.permit.Peer != 0 && !o.Flow.IsService()
	switch {
	case o.Flow.Protocol == fabric.UDP && sent.permit.Size > o.permit.Size:
		// A filter may pass a check, and drop the real datagrams for their size or content.
		check.Awaited = sent.permit.Size
	case o.Flow.Protocol == fabric.UDP || hasLeft || o.reply || t.config.Routed:
	case o.unanswered%lostChecks == lostChecks-1:
		// If only this one arrives, the others met a firewall.
		sent.inWindow = true
	default:
		// A flow comes back from a path far beyond where the LAN last saw it. A firewall that
		// follows sequence numbers would then stop it for good, so the first check is from there.
		check.Template.Sequence += farBeyondWindow
	}
	t.pending[t.serial] = sent
	t.out.Checks = append(t.out.Checks, check)

	if o.unanswered == 0 {
		o.firstUnanswered = now
	}
	o.unanswered++
	o.lastCheck = now
	o.checkDue = false
}
