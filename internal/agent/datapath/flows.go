package datapath

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// NextElephant waits until a flow or a service that has not been placed meets the threshold.
// It fails only after StopReports or Close.
func (d *Datapath) NextElephant() (fabric.Sample, error) {
	report, err := d.reports.next()
	if err != nil {
		return fabric.Sample{}, err
	}
	sample := d.sample(flowOf(report.Key), &report.Flow)
	window := &report.Flow.Window
	recent := window.EarlierBytes + window.Slices[int(window.Slice)%len(window.Slices)]
	if recent >= d.threshold {
		sample.FirstRate = fabric.RateOf(recent, min(d.window, time.Duration(report.NowNs-window.StartedNs)))
	}
	return sample, nil
}

// StopReports ends a waiting NextElephant, NextSighting or NextStations.
func (d *Datapath) StopReports() {
	d.reports.stop()
	d.sightings.stop()
	d.stationNews.stop()
}

// Sample reads a flow's counters. The kernel forgets the flows that it saw least recently.
func (d *Datapath) Sample(flow fabric.Flow) (sample fabric.Sample, found bool) {
	var value bpfFlow
	if !lookup(d.objects.Flows, keyOf(flow), &value) {
		return fabric.Sample{}, false
	}
	return d.sample(flow, &value), true
}

// lookup cannot block. The library's is an ordinary system call, which wakes the runtime's monitor thread.
func lookup[V any](table *ebpf.Map, key bpfFlowKey, value *V) (found bool) {
	type pointer64 [8 / unsafe.Sizeof(uintptr(0))]unsafe.Pointer
	request := struct {
		fd         uint64
		key, value pointer64
	}{uint64(table.FD()), pointer64{unsafe.Pointer(&key)}, pointer64{unsafe.Pointer(value)}}
	size := unsafe.Sizeof(request)
	_, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_MAP_LOOKUP_ELEM, uintptr(unsafe.Pointer(&request)), size)
	return errno == 0
}

func (d *Datapath) sample(flow fabric.Flow, value *bpfFlow) fabric.Sample {
	var inner fabric.Flow
	if value.Inner != (bpfFlowKey{}) {
		inner = flowOf(value.Inner)
	}
	return fabric.Sample{
		Flow:              flow,
		GroupedBy:         groupingOf(value),
		ClientPort:        swapPort(value.ClientPort),
		Inner:             inner,
		CameInBy:          int(value.CameInBy),
		Generation:        value.BornNs,
		Bytes:             value.Bytes,
		ResentBytes:       value.ResentBytes,
		MovedPackets:      value.MovedPackets,
		MovedBytes:        value.MovedBytes,
		Side:              fabric.Side(value.Opening.Side),
		Stalls:            int(value.Stalls),
		RoundTrip:         time.Duration(value.RoundTripUs) * time.Microsecond,
		SmoothedRoundTrip: time.Duration(value.SmoothedUs) * time.Microsecond,
		Started:           d.clock.time(value.Window.StartedNs),
		Seen:              d.clock.time(value.SeenNs),
		Bulk:              d.clock.time(value.BulkNs),
		Closed:            value.Closed != 0,
		Header:            headerOf(value.Header),
		Template:          templateOf(value.Template),
		Largest:           max(value.Largest, value.LargestBefore),
		Rule:              int(value.Verdict.Rule),
	}
}

func groupingOf(flow *bpfFlow) fabric.Grouping {
	switch {
	case flow.Alone:
		return fabric.Alone
	case flow.InAggregate:
		return fabric.ByAggregate
	}
	return fabric.ByService
}

// steer gives each flow its set of links. An empty set makes it an ordinary flow again.
func (d *Datapath) steer(changes map[fabric.Flow]fabric.Steering) error {
	if len(changes) == 0 {
		return nil
	}
	var errs []error
	for flow, steering := range changes {
		value := bpfSteering{BornNs: steering.Generation, Checking: steering.Checking}
		for _, link := range steering.Links[:min(len(steering.Links), len(value.Links))] {
			value.Links[value.Count] = uint16(link.Path)
			value.Count++
			if link.Path == fabric.OnPrimary {
				value.Primary = d.pace(link.Interface, link.Speed)
			}
		}
		errs = append(errs, putOrDelete(d.objects.Steering, flow, &value, value.Count > 0))
	}
	return errors.Join(append(errs, d.refreshFlows())...)
}

func putOrDelete(table *ebpf.Map, flow fabric.Flow, value any, keep bool) error {
	key := keyOf(flow)
	if keep {
		return table.Put(&key, value)
	}
	err := table.Delete(&key)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return nil
	}
	return err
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

// Activity is that of all elephants together.
func (d *Datapath) Activity() fabric.Activity {
	var counted struct{ LastNs, BusyNs, Bursts uint64 }
	_ = d.objects.Activity.Get(&counted) // It fails only for a wrong size, which the contract's test would show.
	return fabric.Activity{Busy: time.Duration(counted.BusyNs), Bursts: counted.Bursts}
}
