package datapath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// NextElephant waits until a flow that has not been placed meets the threshold.
// It fails only after StopReports or Close.
func (d *Datapath) NextElephant() (fabric.Sample, error) {
	record, err := d.reports.Read()
	if err != nil {
		return fabric.Sample{}, err
	}
	var report bpfReport
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&report)), unsafe.Sizeof(report)), record.RawSample)
	flow := &report.Flow
	sample := d.sample(flowOf(report.Key), flow)
	if recent := flow.EarlierBytes + flow.Slices[int(flow.Slice)%len(flow.Slices)]; recent >= d.threshold {
		sample.FirstRate = fabric.RateOf(recent, min(d.window, time.Duration(report.NowNs-flow.StartedNs)))
	}
	return sample, nil
}

// StopReports ends a waiting NextElephant.
func (d *Datapath) StopReports() { _ = d.reports.Close() }

// Sample reads a flow's counters. The kernel forgets the flows that it saw least recently.
func (d *Datapath) Sample(flow fabric.Flow) (sample fabric.Sample, found bool) {
	var value bpfFlow
	key := keyOf(flow)
	// The library's lookup is an ordinary system call, which wakes the runtime's monitor thread. This one cannot block.
	type pointer64 [8 / unsafe.Sizeof(uintptr(0))]unsafe.Pointer
	lookup := struct {
		fd         uint64
		key, value pointer64
	}{uint64(d.objects.Flows.FD()), pointer64{unsafe.Pointer(&key)}, pointer64{unsafe.Pointer(&value)}}
	if _, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_MAP_LOOKUP_ELEM, uintptr(unsafe.Pointer(&lookup)), unsafe.Sizeof(lookup)); errno != 0 {
		return fabric.Sample{}, false
	}
	return d.sample(flow, &value), true
}

func (d *Datapath) sample(flow fabric.Flow, value *bpfFlow) fabric.Sample {
	return fabric.Sample{
		Flow: flow, Bytes: value.Bytes, ResentBytes: value.ResentBytes, Closed: value.Closed != 0,
		RoundTrip: time.Duration(value.RoundTripUs) * time.Microsecond, SmoothedRoundTrip: time.Duration(value.SmoothedUs) * time.Microsecond,
		Started: d.clock.time(value.StartedNs), Seen: d.clock.time(value.SeenNs), Bulk: d.clock.time(value.BulkNs),
		Primary: int(value.Primary), NextHop: value.NextHop, Rule: int(value.Verdict.Rule),
	}
}

// Arriving lists the flows that peers have lately sent over each path.
func (d *Datapath) Arriving(now time.Time) (map[fabric.Flow]fabric.PathID, error) {
	arriving := map[fabric.Flow]fabric.PathID{}
	keys, values := make([]bpfFlowKey, 256), make([]bpfFlow, 256)
	var cursor ebpf.MapBatchCursor
	for {
		count, err := d.objects.Flows.BatchLookup(&cursor, keys, values, nil)
		for i, replies := range values[:count] {
			if now.Sub(d.clock.time(replies.FollowedNs)) < fabric.FollowTime {
				flow := flowOf(keys[i])
				flow.Src, flow.Dst = flow.Dst, flow.Src
				arriving[flow] = fabric.PathID(replies.FollowedPath)
			}
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return arriving, nil
		} else if err != nil {
			return nil, fmt.Errorf("list flows: %w", err)
		}
	}
}

// Steer gives each flow its set of links. An empty set makes it an ordinary flow again.
func (d *Datapath) Steer(changes map[fabric.Flow][]fabric.Link) error {
	var errs []error
	for flow, links := range changes {
		key, value := keyOf(flow), bpfSteering{}
		for _, link := range links[:min(len(links), len(value.Links))] {
			if value.Links[value.Count] = uint16(link.Path); link.Path == fabric.OnPrimary {
				value.Primary = d.pace(link.Interface, link.Speed)
			}
			value.Count++
		}
		if value.Count > 0 {
			errs = append(errs, d.objects.Steering.Put(&key, &value))
		} else if err := d.objects.Steering.Delete(&key); !errors.Is(err, ebpf.ErrKeyNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, d.refreshFlows())...)
}

func (d *Datapath) pace(index int, speed fabric.Rate) bpfPace {
	if _, known := d.lanes[index]; !known {
		d.lanes[index] = uint8(len(d.lanes))
	}
	return bpfPace{Lane: uint32(d.lanes[index]), KibibyteNs: uint32(1024 * 8 * 1e9 / max(speed, fabric.Mbit))}
}

func (d *Datapath) refreshFlows() error {
	d.epoch = max(1, d.epoch+1) // Zero is the epoch of a new flow.
	return d.objects.Epoch.Set(d.epoch)
}

func keyOf(flow fabric.Flow) bpfFlowKey {
	return bpfFlowKey{
		Src: wordsOf(flow.Src.Addr().As16()), Dst: wordsOf(flow.Dst.Addr().As16()),
		SrcPort: swapPort(flow.Src.Port()), DstPort: swapPort(flow.Dst.Port()), Protocol: uint32(flow.Protocol),
	}
}

func flowOf(key bpfFlowKey) fabric.Flow {
	return fabric.Flow{
		Protocol: fabric.Protocol(key.Protocol),
		Src:      netip.AddrPortFrom(addrOf(key.Src), swapPort(key.SrcPort)),
		Dst:      netip.AddrPortFrom(addrOf(key.Dst), swapPort(key.DstPort)),
	}
}

// swapPort converts between the host's byte order and the network's.
func swapPort(port uint16) uint16 {
	return binary.NativeEndian.Uint16([]byte{byte(port >> 8), byte(port)})
}

func wordsOf(addr [16]byte) (words [4]uint32) {
	for i := range words {
		words[i] = binary.NativeEndian.Uint32(addr[4*i:])
	}
	return words
}

func addrOf(words [4]uint32) netip.Addr {
	var addr [16]byte
	for i, word := range words {
		binary.NativeEndian.PutUint32(addr[4*i:], word)
	}
	return netip.AddrFrom16(addr).Unmap()
}
