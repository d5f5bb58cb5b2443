package history

import (
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/tally"
	"lightpath/internal/health"
)

// reason is why some traffic stayed. cable says that a new one to its peer would have taken it.
type reason struct {
	why   string
	cable bool
}

var reasons = map[placement.Reason]reason{
	tally.Starting:     {why: "each transfer starts on the LAN, until it is noticed and checked"},
	tally.FellBack:     {why: "it fell back to the LAN after packet loss or a pause"},
	tally.OtherNetwork: {why: "it went through a router, to another network"},
	tally.OutOfReach:   {why: "a cable or an agent on the way was down"},
	tally.NoCircuit:    {why: "it had no circuit"},

	placement.NoPath:     {"no cable led there", true},
	placement.PortFull:   {"the cables were full", true},
	placement.PortSlower: {"the cable was slower than the LAN", true},
	placement.Balanced:   {"the LAN had the most spare bandwidth (balance mode)", true},
	placement.Striped:    {"the LAN took its share (stripe mode)", true},

	placement.WouldMove:       {why: "it would have moved, but the agent only observed"},
	placement.PathLonger:      {why: "the cable had more delay than the LAN"},
	placement.Comparing:       {why: "it was slow on the cable, so the LAN was tried"},
	placement.PathWorse:       {why: "it had been slower on the cable"},
	placement.ForbiddenByRule: {why: "a rule kept it on the LAN"},
	placement.ForeignSource:   {why: "it was only bridged through this host"},
	placement.Multicast:       {why: "it was multicast"},
	placement.Contested:       {why: "two hosts claimed its destination"},
	placement.PortMTU:         {why: "the cable's MTU was smaller than the LAN's"},
	placement.PortUnpaced:     {why: "the port could not pace it as fq does"},
	placement.PeerObjects:     {why: "the peer did not accept moved traffic"},
	placement.Blocked:         {why: "it was not seen to reach the peer over the LAN"},
	placement.Stalled:         {why: "it had made no progress on the cable"},
	placement.BehindRouter:    {why: "there was a router between the hosts"},
	placement.Firewalled:      {why: "there was a stateful firewall between the hosts"},
	placement.SourceRefused:   {why: "the peer refused its source address"},
	placement.PeerFull:        {why: "the peer had reached its limit of moved flows"},

	placement.Reason(peer.Stopping):          {why: "the peer's agent was stopped"},
	placement.Reason(health.Paused):          {why: "Lightpath was paused"},
	placement.Reason(health.Observing):       {why: "the agent only observed"},
	placement.Reason(health.EgressFilters):   {why: "moving it would have skipped tc filters"},
	placement.Reason(health.TrafficClasses):  {why: "moving it would have skipped a qdisc's limits"},
	placement.Reason(health.MemberRules):     {why: "moving it would have skipped rules on a bond's member"},
	placement.Reason(health.XDPProgram):      {why: "moving it would have skipped an XDP program"},
	placement.Reason(health.EncryptedUplink): {why: "moving it would have skipped encryption"},
}

var faults = map[health.Code]string{
	health.Silent:       "the peer did not answer on the cable",
	health.NoCarrier:    "the cable had no link",
	health.Lossy:        "the cable lost packets",
	health.FullSizeLost: "the cable dropped full-size frames",
	health.DataLost:     "the cable passed probes but no data",
	health.PortDown:     "the port was set down",
	health.PortMissing:  "the port was missing",
}

func why(code string) string {
	known, listed := reasons[placement.Reason(code)]
	if listed {
		return known.why
	}
	return faultText(code)
}

func faultText(code string) string {
	text, listed := faults[health.Code(code)]
	if listed {
		return text
	}
	return "the cable was not in use (" + code + ")"
}
