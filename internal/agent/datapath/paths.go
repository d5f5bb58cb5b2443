package datapath

import (
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/fabric"
)

// Topology is all that the kernel must know to send over paths and to receive from them.
type Topology struct {
	Paths        map[fabric.PathID]Path
	PeerPrefixes map[netip.Prefix]Owner
	OwnPrefixes  map[netip.Prefix]Owner
	// Primaries holds their speeds, by index.
	Primaries map[int]fabric.Rate
}

// Path is a port and a proven peer on it.
type Path struct {
	Peer             uint64
	Port             int
	PortMAC, PeerMAC fabric.MAC
	// MTU is the size that probes have proven. Larger packets stay on the primary.
	MTU   int
	Speed fabric.Rate
}

// Owner is the primary that carries a prefix: ours by its Index, or that of a Peer.
// With neither, nothing is taken from the prefix.
type Owner struct {
	Peer  uint64
	Index int
	MAC   fabric.MAC
}

// installed mirrors the maps, so that only differences are written.
type installed struct {
	paths                     map[fabric.PathID]Path
	primaries                 map[uint32]bpfPace
	senders                   map[bpfSender]uint32
	peerPrefixes, ownPrefixes map[bpfPrefix]bpfOwner
}

// Install makes the kernel's topology the given one. A new path carries nothing until it has a lease.
func (d *Datapath) Install(topology Topology) error {
	for id, old := range d.installed.paths {
		if topology.Paths[id] != old {
			d.Lease(id, time.Time{})
		}
	}
	senders := map[bpfSender]uint32{}
	for id, path := range topology.Paths {
		senders[bpfSender{Port: uint32(path.Port), Mac: path.PeerMAC}] = uint32(id)
		if d.installed.paths[id] != path {
			entry := &d.paths[id]
			entry.Peer, entry.Port, entry.Mtu = path.Peer, uint32(path.Port), uint32(path.MTU)
			entry.Pace = d.pace(path.Port, path.Speed)
			entry.Macs = [12]byte(append(path.PeerMAC[:], path.PortMAC[:]...))
		}
	}
	d.installed.paths = topology.Paths
	primaries := map[uint32]bpfPace{}
	for index, speed := range topology.Primaries {
		primaries[uint32(index)] = d.pace(index, speed)
	}
	return errors.Join(
		reconcile(d.objects.Primaries, d.installed.primaries, primaries),
		reconcile(d.objects.OwnPrefixes, d.installed.ownPrefixes, ownersOf(topology.OwnPrefixes)),
		reconcile(d.objects.PeerPrefixes, d.installed.peerPrefixes, ownersOf(topology.PeerPrefixes)),
		reconcile(d.objects.Senders, d.installed.senders, senders))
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

func ownersOf(owners map[netip.Prefix]Owner) map[bpfPrefix]bpfOwner {
	entries := make(map[bpfPrefix]bpfOwner, len(owners))
	for prefix, owner := range owners {
		key := bpfPrefix{Bits: uint32(mappedBits(prefix)), Addr: wordsOf(prefix.Addr().As16())}
		entries[key] = bpfOwner{Peer: owner.Peer, Primary: uint32(owner.Index), Mac: owner.MAC}
	}
	return entries
}

// mappedBits is a prefix's length once IPv4 is mapped into IPv6.
func mappedBits(prefix netip.Prefix) int { return prefix.Bits() + 128 - prefix.Addr().BitLen() }
