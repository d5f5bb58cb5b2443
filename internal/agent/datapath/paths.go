package datapath

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
)

// installed mirrors the maps, so that only differences are written.
type installed struct {
	paths    map[fabric.PathID]forwarding.Path
	uplinks  map[uint32]bpfPace
	senders  map[bpfSender]bpfSource
	peerMACs map[fabric.MAC]bool
	awaiting bool
}

// install makes the kernel's topology the given one. A new path carries nothing until it has a lease.
func (d *Datapath) install(topology forwarding.Topology) error {
	for id, old := range d.installed.paths {
		if !old.SameWire(topology.Paths[id]) {
			d.lease(id, time.Time{})
		}
	}
	d.assignLanes(topology)
	senders := map[bpfSender]bpfSource{}
	for from, onward := range topology.Relays {
		sender := bpfSender{Port: uint32(topology.Paths[from.Path].Port), Mac: from.Label}
		senders[sender] = bpfSource{Link: uint16(from.Path), Onward: uint16(onward)}
	}
	for id, path := range topology.Paths {
		senders[bpfSender{Port: uint32(path.Port), Mac: path.Sender()}] = bpfSource{Link: uint16(id)}
		if d.installed.paths[id] == path {
			continue
		}
		entry := &d.paths[id]
		entry.Peer = path.Peer
		entry.Port = uint32(path.Port)
		entry.First = uint16(path.First)
		entry.RelayedMac = path.RelayedMAC
		entry.Mtu = uint32(path.MTU)
		entry.DelayUs = uint32(path.Delay.Microseconds())
		entry.Pace = d.pace(path.Port, path.Speed)
		entry.Macs = [12]byte(append(path.PeerMAC[:], path.PortMAC[:]...))
	}
	d.installed.paths = topology.Paths
	uplinks := map[uint32]bpfPace{}
	for index, speed := range topology.Uplinks {
		uplinks[uint32(index)] = d.pace(index, speed)
	}
	return errors.Join(
		reconcile(d.objects.PeerMacs, d.installed.peerMACs, topology.PeerMACs),
		reconcile(d.objects.Uplinks, d.installed.uplinks, uplinks),
		reconcile(d.objects.Senders, d.installed.senders, senders))
}

// assignLanes gives each port and uplink a lane of its own, and takes back those of interfaces that have gone.
// Lane 0 is left for a flow whose uplink has gone.
func (d *Datapath) assignLanes(topology forwarding.Topology) {
	inUse := slices.Collect(maps.Keys(topology.Uplinks))
	for _, path := range topology.Paths {
		inUse = append(inUse, path.Port)
	}
	maps.DeleteFunc(d.lanes, func(index int, _ uint32) bool { return !slices.Contains(inUse, index) })
	for _, index := range inUse {
		if d.lanes[index] != 0 {
			continue
		}
		taken := slices.Collect(maps.Values(d.lanes))
		lane := uint32(1)
		for slices.Contains(taken, lane) {
			lane++
		}
		d.lanes[index] = lane
	}
}

func (d *Datapath) pace(index int, speed fabric.Rate) bpfPace {
	return bpfPace{Lane: d.lanes[index], KibibyteNs: uint32(1024 * 8 * 1e9 / max(speed, fabric.Mbit))}
}

// lease lets a path carry packets until the given time. After that they stay on the primary.
func (d *Datapath) lease(id fabric.PathID, until time.Time) {
	atomic.StoreUint64(&d.paths[id].ExpiresNs, d.clock.nanoseconds(until))
}

// Carried reads what a path has carried.
func (d *Datapath) Carried(id fabric.PathID) fabric.Counters {
	path := &d.paths[id]
	return fabric.Counters{
		SentPackets:     atomic.LoadUint64(&path.SentPackets),
		SentBytes:       atomic.LoadUint64(&path.SentBytes),
		ReceivedPackets: atomic.LoadUint64(&path.ReceivedPackets),
		ReceivedBytes:   atomic.LoadUint64(&path.ReceivedBytes),
	}
}

// Handed reads the payload that has come over a path or a route for this host and its guests.
func (d *Datapath) Handed(id fabric.PathID) uint64 {
	return atomic.LoadUint64(&d.paths[id].HandedBytes)
}

func reconcile[K, V comparable](table *ebpf.Map, have, want map[K]V) error {
	for key := range have {
		_, wanted := want[key]
		if !wanted {
			err := table.Delete(&key)
			if err != nil {
				return err
			}
			delete(have, key)
		}
	}
	for key, value := range want {
		old, present := have[key]
		if !present || old != value {
			err := table.Put(&key, &value)
			if err != nil {
				return err
			}
			have[key] = value
		}
	}
	return nil
}
