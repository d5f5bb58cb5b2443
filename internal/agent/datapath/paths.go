package datapath

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/fabric"
)

// Topology is all that the kernel must know to send over paths and to receive from them.
type Topology struct {
	Paths map[fabric.PathID]Path
	// Uplinks holds their speeds, by index.
	Uplinks map[int]fabric.Rate
}

// Path is a port and a proven peer on it.
type Path struct {
	Peer             uint64
	Port             int
	PortMAC, PeerMAC fabric.MAC
	// MTU is the size that probes have proven. Larger packets stay on the primary.
	MTU   int
	Speed fabric.Rate
	Delay time.Duration
}

// sameWire says that packets which are on their way over one would be right on the other.
func (p Path) sameWire(other Path) bool {
	p.Speed = other.Speed
	p.Delay = other.Delay
	return p == other
}

// installed mirrors the maps, so that only differences are written.
type installed struct {
	paths    map[fabric.PathID]Path
	uplinks  map[uint32]bpfPace
	senders  map[bpfSender]uint32
	awaiting bool
}

// Install makes the kernel's topology the given one. A new path carries nothing until it has a lease.
func (d *Datapath) Install(topology Topology) error {
	for id, old := range d.installed.paths {
		if !old.sameWire(topology.Paths[id]) {
			d.Lease(id, time.Time{})
		}
	}
	d.assignLanes(topology)
	senders := map[bpfSender]uint32{}
	for id, path := range topology.Paths {
		senders[bpfSender{Port: uint32(path.Port), Mac: path.PeerMAC}] = uint32(id)
		if d.installed.paths[id] == path {
			continue
		}
		entry := &d.paths[id]
		entry.Peer = path.Peer
		entry.Port = uint32(path.Port)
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
		reconcile(d.objects.Uplinks, d.installed.uplinks, uplinks),
		reconcile(d.objects.Senders, d.installed.senders, senders))
}

// assignLanes gives each port and uplink a lane of its own, and takes back those of interfaces that have gone.
// Lane 0 is left for a flow whose uplink has gone.
func (d *Datapath) assignLanes(topology Topology) {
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

// Lease lets a path carry packets until the given time. After that they stay on the primary.
func (d *Datapath) Lease(id fabric.PathID, until time.Time) {
	atomic.StoreUint64(&d.paths[id].ExpiresNs, d.clock.nanoseconds(until))
}

// Counters reads what a path has carried. They do not start at zero when an ID is used again.
func (d *Datapath) Counters(id fabric.PathID) fabric.Counters {
	path := &d.paths[id]
	return fabric.Counters{
		SentPackets: atomic.LoadUint64(&path.SentPackets), SentBytes: atomic.LoadUint64(&path.SentBytes),
		ReceivedPackets: atomic.LoadUint64(&path.ReceivedPackets), ReceivedBytes: atomic.LoadUint64(&path.ReceivedBytes),
	}
}

func reconcile[K, V comparable](table *ebpf.Map, have, want map[K]V) error {
	for key := range have {
		if _, wanted := want[key]; !wanted {
			if err := table.Delete(&key); err != nil {
				return err
			}
			delete(have, key)
		}
	}
	for key, value := range want {
		if old, present := have[key]; !present || old != value {
			if err := table.Put(&key, &value); err != nil {
				return err
			}
			have[key] = value
		}
	}
	return nil
}
