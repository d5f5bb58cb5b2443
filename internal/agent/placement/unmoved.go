package placement

import (
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Current lists the elephants and services that have not ended, oldest first.
func (t *Table) Current() []*Elephant { return t.where(func(*Elephant) bool { return true }) }

// TimeUnmoved is how long the primary would take for some payload of each flow, all of which leave by one uplink.
// That is the time of its slowest part: this host's uplink, or our share of a peer's. It is zero at an unknown speed.
func (t *Table) TimeUnmoved(uplinkIndex int, payload map[*Elephant]uint64) time.Duration {
	uplink := t.view.Uplinks[uplinkIndex]
	if uplink.Capacity == 0 {
		return 0
	}
	flows := map[wire.Instance][]*Elephant{}
	bits := map[wire.Instance]float64{}
	var allBits float64
	for e, bytes := range payload {
		if bytes > 0 {
			flows[e.Peer.Instance] = append(flows[e.Peer.Instance], e)
			bits[e.Peer.Instance] += 8 * e.withHeaders(bytes)
			allBits += 8 * e.withHeaders(bytes)
		}
	}
	seconds := allBits / float64(uplink.Capacity)
	for peer, toPeer := range flows {
		seconds = max(seconds, bits[peer]/float64(t.farLimit(uplink, toPeer, len(toPeer))))
	}
	return fabric.Seconds(seconds)
}

// TimeOnLinks is the least that some elephants' payload can have taken, on the links that they have now.
func TimeOnLinks(payload map[*Elephant]uint64) time.Duration {
	speeds := map[int]fabric.Rate{}
	var bits, speed float64
	for e, bytes := range payload {
		for _, link := range e.Links {
			speeds[link.Interface] = max(speeds[link.Interface], link.Speed)
		}
		if len(e.Links) > 0 {
			bits += 8 * e.withHeaders(bytes)
		}
	}
	for _, ofOne := range speeds {
		speed += float64(ofOne)
	}
	if speed == 0 {
		return 0
	}
	return fabric.Seconds(bits / speed)
}

// withHeaders takes all of a flow's packets to be like its largest.
func (e *Elephant) withHeaders(payload uint64) float64 {
	const ethernet, ipv4, ipv6, udp, tcpWithTimestamps = 14, 20, 40, 8, 32
	if e.Largest == 0 || e.Largest == fabric.AnySize {
		return float64(payload)
	}
	headers := ethernet + ipv4 + udp
	if e.Flow.Protocol == fabric.TCP {
		headers += tcpWithTimestamps - udp
	}
	if e.Flow.Dst.Addr().Is6() {
		headers += ipv6 - ipv4
	}
	return float64(payload) * (1 + float64(headers)/float64(e.Largest))
}
