package datapath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// NextSighting waits for one. It fails only after StopReports or Close.
func (d *Datapath) NextSighting() (forwarding.Sighting, error) {
	seen, err := d.sightings.next()
	if err != nil {
		return forwarding.Sighting{}, err
	}
	return forwarding.Sighting{
		Flow:     flowOf(seen.Key),
		Header:   headerOf(seen.Header),
		Template: templateOf(seen.Template),
		IsCheck:  seen.IsCheck,
		Token:    seen.Token,
	}, nil
}

// setPermits gives or withdraws those of some flows.
func (d *Datapath) setPermits(changes map[fabric.Flow]fabric.Permit) error {
	if len(changes) == 0 {
		return nil
	}
	var errs []error
	forgotten := d.clock.nanoseconds(time.Now().Add(fabric.ArrivalMemory))
	for flow, permit := range changes {
		value := bpfPermit{
			Peer:   permit.Peer,
			Header: kernelHeader(permit.Header),
			Size:   permit.Size,
			Dscp:   uint8(permit.DSCP),
			Routed: permit.Routed,
		}
		if permit.Peer == 0 && flow.Protocol == fabric.TCP {
			errs = append(errs, putOrDelete(d.objects.Withdrawn, flow, forgotten, true))
		}
		errs = append(errs, putOrDelete(d.objects.Permits, flow, &value, permit.Peer != 0))
	}
	return errors.Join(append(errs, d.refreshFlows())...)
}

// setArrivals adds, replaces or removes those of some flows. Awaiting says whether any at all is awaited.
func (d *Datapath) setArrivals(changes map[fabric.Flow]fabric.Arrival, awaiting bool) error {
	var errs []error
	hadServices := len(d.services) > 0
	for flow, arrival := range changes {
		if flow.IsService() && arrival.Peer != 0 {
			d.services[flow] = true
		} else {
			delete(d.services, flow)
		}
		value := bpfArrival{Peer: arrival.Peer, Header: kernelHeader(arrival.Header), Awaited: arrival.Awaited}
		errs = append(errs, putOrDelete(d.objects.Arrivals, flow, &value, arrival.Peer != 0))
	}
	if hadServices != (len(d.services) > 0) {
		errs = append(errs, d.objects.AnyServices.Set(!hadServices))
	}
	if awaiting != d.installed.awaiting {
		d.installed.awaiting = awaiting
		errs = append(errs, d.objects.AwaitingData.Set(awaiting))
	}
	return errors.Join(errs...)
}

// Received counts the packets of a peer's flow that have come over paths.
func (d *Datapath) Received(flow fabric.Flow) uint64 {
	var arrival bpfArrival
	lookup(d.objects.Arrivals, keyOf(flow), &arrival)
	return arrival.Packets
}

// Arriving lists the flows whose data has come over a path within the last second.
func (d *Datapath) Arriving(now time.Time) (map[fabric.Flow]fabric.PathID, error) {
	const batch = 256
	arriving := map[fabric.Flow]fabric.PathID{}
	keys := make([]bpfFlowKey, batch)
	values := make([]bpfArrival, batch)
	var cursor ebpf.MapBatchCursor
	for {
		count, err := d.objects.Arrivals.BatchLookup(&cursor, keys, values, nil)
		for i, arrival := range values[:count] {
			if now.Sub(d.clock.time(arrival.ArrivedNs)) < time.Second {
				arriving[flowOf(keys[i])] = fabric.PathID(arrival.Path)
			}
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return arriving, nil
		}
		if err != nil {
			return nil, fmt.Errorf("list flows: %w", err)
		}
	}
}

func tokenStart(instance wire.Instance) (words [3]uint32) {
	start := wire.TokenStart(instance)
	for i := range words {
		words[i] = binary.NativeEndian.Uint32(start[4*i:])
	}
	return words
}

func headerOf(header bpfLinkHeader) fabric.LinkHeader {
	return fabric.LinkHeader{
		Interface: int(header.Ifindex),
		Dst:       fabric.MAC(header.Macs[:6]),
		Src:       fabric.MAC(header.Macs[6:]),
		VLANType:  header.VlanProto,
		VLANTag:   header.VlanTci,
	}
}

func kernelHeader(header fabric.LinkHeader) bpfLinkHeader {
	return bpfLinkHeader{
		Ifindex:   uint32(header.Interface),
		Macs:      [12]byte(append(header.Dst[:], header.Src[:]...)),
		VlanProto: header.VLANType,
		VlanTci:   header.VLANTag,
	}
}

func templateOf(template bpfTemplate) fabric.Template {
	return fabric.Template{
		Sequence:     template.Sequence,
		Acknowledged: template.Acknowledged,
		Window:       template.Window,
		DSCP:         fabric.DSCP(template.Dscp),
		TTL:          template.Ttl,
	}
}
