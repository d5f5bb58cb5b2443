package e2e

import (
	"bytes"
	"encoding/binary"
	"math"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"lightpath/internal/lab"
	"lightpath/internal/measure/oneway"
	"lightpath/internal/testenv"
)

func (b *testbed) oneway(args string) (result oneway.Result) {
	b.t.Helper()
	must(b.t, b.RunJSON(bounded(b.t), "a", &result, append([]string{"measure", "oneway"}, strings.Fields(args)...)...))
	return result
}

// A host's link delays what the host sends by half of its Delay. All hosts of a lab have one clock.
func TestOneWayPutsDelayAndLossInTheirDirection(t *testing.T) {
	b := up(t, noAgents, func(o *lab.Options) {
		o.Primaries = map[string]lab.Link{"a": {Rate: testRate, Delay: 80 * time.Millisecond, Loss: 0.1}}
	})
	must(t, b.Serve(bounded(t), "b", "--reflect"))
	b.background("a", "lightpath", "measure", "serve", "--reflect")
	must(t, b.AwaitListener(bounded(t), "a", lab.MeasurePort))
	got := b.oneway("b -c 1000 -i 2ms --clock-error 1us")
	var mirrored oneway.Result
	must(t, b.RunJSON(bounded(t), "b", &mirrored, "measure",
		"oneway", "a6", "-c", "1000", "-i", "2ms", "--clock-error", "1us"))
	for _, ways := range [][2]oneway.Direction{{got.Forward, got.Backward}, {mirrored.Backward, mirrored.Forward}} {
		bad := ways[0]
		good := ways[1]
		if bad.Delay.Min < 0.04 || bad.Delay.Min > 0.06 || good.Delay.Min > 0.02 ||
			math.Abs(*bad.LossShare-0.1) > 0.06 || *good.Lost != 0 {
			t.Errorf("from a: %+v and %v lost; to a: %+v and %v lost", bad.Delay, *bad.LossShare, good.Delay, *good.LossShare)
		}
	}
}

func TestOneWayNeedsOnlyOurServer(t *testing.T) {
	b := up(t, noAgents, func(o *lab.Options) {
		o.Primaries = map[string]lab.Link{"b": {Rate: testRate, Delay: 40 * time.Millisecond, Reorder: 0.2}}
	})
	b.tryMeasure("oneway b").wantRefusal(t, 1, "nothing reflects on UDP port 862", "lightpath measure serve")
	must(t, b.Serve(bounded(t), "b"))
	// A request's number follows UDP's header.
	b.nft("b", "table inet t { chain c { type filter hook input priority 0; "+
		"udp length 72 @th,64,32 { 20, 30, 40 } drop; }; }")
	got := b.oneway("b -c 200 -i 2ms -W 1")
	if got.Address != "198.18.0.2:5201" || *got.Forward.Lost != 3 || *got.Backward.Lost != 0 || *got.Hops != 0 ||
		got.Backward.Reordered < 20 || got.Forward.Reordered > got.Backward.Reordered/4 ||
		got.Backward.Variation.P50 < 0.015 {
		t.Errorf("got %+v", got)
	}
}

func TestOneWayDoesNotBlameThePathForAServerThatEnds(t *testing.T) {
	b := up(t, noAgents)
	server := b.background("b", "lightpath", "measure", "serve")
	must(t, b.AwaitListener(bounded(t), "b", lab.MeasurePort))
	wire := b.capture("b", "eth0", 64)
	ended := make(chan outcome)
	go func() { ended <- b.tryMeasure("oneway b -t 600") }()
	b.await(func() error { return errorIf(wire.count(toUDPPort(lab.MeasurePort)) < 20, "it has not begun") })
	must(t, server.Stop())
	(<-ended).wantFailure(t, "(PARTIAL)", "Round trip: 0 lost", "the server has ended")
}

// The stand-in for a router copies the request's number, has a clock of 1970, and cuts its replies short.
// It sends some twice.
func TestOneWayAgainstAStatelessTWAMPLightReflector(t *testing.T) {
	b := up(t, noAgents)
	var conn net.PacketConn
	must(t, b.Do("b", func() (err error) {
		conn, err = net.ListenPacket("udp", ":20001")
		return err
	}))
	defer conn.Close()
	go func() {
		booted := time.Now()
		for request := make([]byte, 2000); ; {
			_, from, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			now := binary.BigEndian.AppendUint64(nil, 2208988800<<32+uint64(time.Since(booted).Seconds()*(1<<32)))
			reply := bytes.Join([][]byte{request[:4], now, {0, 1, 0, 0}, now, request[:14], {0, 0, 254}}, nil)
			copies, special := map[byte]int{20: 0, 21: 0, 30: 2}[request[3]]
			if !special {
				copies = 1
			}
			for range copies {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
	got := b.oneway("b:20001 -c 50 -i 2ms -W 1")
	if got.Stateful || got.Lost != 2 || got.Forward.Lost != nil ||
		got.Forward.Delay != nil || got.Backward.Duplicates != 1 || *got.Hops != 1 ||
		got.RoundTrip.Min <= 0 || got.RoundTrip.Min > 0.1 || len(got.Notes) != 2 {
		t.Errorf("got %+v", got)
	}
}

// writePcap is in the oldest format, with Ethernet frames and no times.
func (b *testbed) writePcap(frames [][]byte) string {
	file, _ := binary.Append(nil, binary.LittleEndian, []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 65535, 1})
	for _, frame := range frames {
		file, _ = binary.Append(file, binary.LittleEndian, []uint32{0, 0, uint32(len(frame)), uint32(len(frame))})
		file = append(file, frame...)
	}
	return b.write("capture.pcap", string(file))
}

func TestTsharkReadsOurSTAMP(t *testing.T) {
	testenv.NeedPrograms(t, "tshark")
	b := up(t, noAgents)
	b.sh("b", "ip address add 198.18.0.22/32 dev eth0")
	must(t, b.Serve(bounded(t), "b", "--reflect"))
	wire := b.capture("b", "eth0", 200)
	started := time.Now().Truncate(time.Second)
	b.oneway("198.18.0.22 -c 5 --dscp ef")
	isSTAMP := func(frame []byte) bool { return len(frame) == 14+20+8+64 && frame[23] == 17 }
	b.await(func() error { return errorIf(wire.count(isSTAMP) < 14, "the capture is not complete") })
	fields := "ip.src ip.dsfield.dscp twamp.test.seq_number twamp.test.timestamp twamp.test.error_estimate.multiplier " +
		"twamp.test.receive_timestamp " +
		"twamp.test.sender_seq_number twamp.test.sender_timestamp twamp.test.sender_ttl _ws.malformed"
	printed := b.sh("a", "TZ=UTC tshark -n -r %s -d udp.port==862,twamp.test -T fields -E occurrence=f -e %s 2>/dev/null",
		b.writePcap(wire.matching(isSTAMP)), strings.ReplaceAll(fields, " ", " -e "))
	timeOf := func(text string) time.Time {
		at, err := time.Parse("Jan _2, 2006 15:04:05.999999999 MST", text)
		must(t, err)
		return at
	}
	requests := map[string]time.Time{}
	replies := 0
	for line := range strings.Lines(printed) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		sent := timeOf(f[3])
		if f[1] != "46" || f[4] == "0" || f[9] != "" || sent.Before(started) || sent.After(time.Now()) {
			t.Errorf("tshark reads %q", f)
		}
		if f[0] != "198.18.0.22" {
			requests[f[2]] = sent
			continue
		}
		asked := timeOf(f[7])
		received := timeOf(f[5])
		if f[2] != strconv.Itoa(replies) || !asked.Equal(requests[f[6]]) ||
			received.Before(asked) || sent.Before(received) || f[8] != "255" {
			t.Errorf("tshark reads reply %d as %q", replies, f)
		}
		replies++
	}
	if replies < 7 {
		t.Errorf("tshark found %d replies in %s", replies, printed)
	}
}
