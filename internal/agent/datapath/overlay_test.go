package datapath

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

const vxlanPort, genevePort = 4789, 6081

func loadWithOverlays(t *testing.T) *Datapath {
	d := load(t, Settings{})
	check(t, d.SetOverlays([]fabric.Overlay{{Port: vxlanPort}, {Port: genevePort, Geneve: true}}))
	return d
}

// wrap puts a tunnel's header and a frame into a packet of an outer flow.
func wrap(outer fabric.Flow, header, frame []byte) []byte {
	return slices.Concat(packetOf(outer, 0, 0), header, frame)
}

func drawTunnel(t *rapid.T, frame []byte) (port uint16, header, inside []byte) {
	const overEthernet = 0x6558
	if rapid.Bool().Draw(t, "tagged") {
		frame = slices.Insert(frame, 12, 0x81, 0, 0, 7)
	} else if rapid.Bool().Draw(t, "bare IP") {
		return genevePort, []byte{0, 0, frame[12], frame[13], 0, 0, 7, 0}, frame[14:]
	}
	if rapid.Bool().Draw(t, "VXLAN") {
		return vxlanPort, []byte{8, 0, 0, 0, 0, 0, 7, 0}, frame
	}
	words := rapid.IntRange(0, 63).Draw(t, "option words")
	header = make([]byte, 8+4*words)
	header[0] = byte(words)
	binary.BigEndian.PutUint16(header[2:], overEthernet)
	return genevePort, header, frame
}

func TestARuleHoldsForTheFlowInsideAnyOverlay(t *testing.T) {
	d := loadWithOverlays(t)
	never := fabric.Rule{Move: fabric.MoveNever}
	check(t, never.Match.DstPort.Set("22"))
	check(t, d.SetRules([]fabric.Rule{never}, false))
	var outerPort uint16
	rapid.Check(t, func(t *rapid.T) {
		addr := netip.MustParseAddr(rapid.SampledFrom([]string{"10.0.0.1", "2001:db8::1"}).Draw(t, "address"))
		inner := fabric.Flow{
			Protocol: rapid.SampledFrom([]fabric.Protocol{fabric.TCP, fabric.UDP}).Draw(t, "protocol"),
			Src:      netip.AddrPortFrom(addr, 1000),
			Dst:      netip.AddrPortFrom(addr.Next(), rapid.SampledFrom([]uint16{22, 23}).Draw(t, "port")),
		}
		port, header, inside := drawTunnel(t, packetOf(inner, 0, 100))
		outerPort++
		outer := flowTo(fabric.UDP, port)
		outer.Src = netip.AddrPortFrom(here, outerPort)
		d.move(t, overPath, outer)

		packet := wrap(outer, header, inside)
		moved := redirects(t, d.objects.LightpathOut, packet)
		sample, _ := d.Sample(outer)
		if moved != (inner.Dst.Port() != 22) || sample.Inner != inner {
			t.Fatalf("moved is %v, and the inner flow %v", moved, sample.Inner)
		}
		// One that is cut short anywhere is still only passed or moved.
		redirects(t, d.objects.LightpathOut, packet[:rapid.IntRange(42, len(packet)).Draw(t, "cut")])
	})
}

// Were the inner headers counted once, the rest would pass for other traffic on the port.
func TestAnOverlaysSegmentsAreCountedAsOnTheWire(t *testing.T) {
	const segments, segment, headers = 3, 1000, 42 + 8 + 54
	d := loadWithOverlays(t)
	outer := flowTo(fabric.UDP, vxlanPort)
	d.move(t, overPath, outer)
	packet := wrap(outer, make([]byte, 8), packetOf(flowTo(fabric.TCP, 9), 0, segments*segment))
	// It is a struct __sk_buff, with only gso_size set.
	context := make([]byte, 192)
	binary.NativeEndian.PutUint32(context[176:], segment)
	_, err := d.objects.LightpathOut.Run(&ebpf.RunOptions{Data: packet, Context: context})
	check(t, err)
	want := fabric.Counters{SentPackets: segments, SentBytes: segments * (headers + segment)}
	if d.Carried(1) != want {
		t.Errorf("the path has carried %+v, want %+v", d.Carried(1), want)
	}
}

func TestNoCheckLeavesInTheNameOfAGuestThatHasLeft(t *testing.T) {
	const dropped = 2
	d := load(t, Settings{})
	frame := packetOf(flowTo(fabric.UDP, 9), 0, 40)
	context := make([]byte, 192)
	binary.NativeEndian.PutUint32(context[8:], OwnMark)
	want := func(drop bool, when string) {
		verdict, err := d.objects.LightpathOut.Run(&ebpf.RunOptions{Data: frame, Context: context})
		check(t, err)
		if (verdict == dropped) != drop {
			t.Errorf("%s, the verdict is %d", when, verdict)
		}
	}
	want(true, "before the guest has sent anything")
	d.send(t, flowTo(fabric.UDP, 8), 100, 1)
	want(false, "once it has")
	redirects(t, d.objects.LightpathWatch, slices.Concat(fabric.Broadcast[:], frame[6:]))
	want(true, "after its broadcast from elsewhere")
}
