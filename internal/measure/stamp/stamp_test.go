package stamp

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"lightpath/internal/kernel"
	"lightpath/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "stamp")) }

func TestAReplyHoldsWhatTheReflectorSaw(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// These years lie on both sides of 2036.
		at := time.Unix(0, rapid.Int64Range(1.7e18, 2.5e18).Draw(t, "time"))
		request := Request{Sequence: rapid.Uint32().Draw(t, "sequence"), Sent: at}
		packet := request.Marshal(rapid.IntRange(RequestSize, 200).Draw(t, "size"))
		s := session{next: rapid.Uint32().Draw(t, "count"), last: FollowUp{7, at.Add(-time.Second)}}
		reply := bytes.Clone(packet)
		s.fill(reply, Arrival{Packet: packet, At: at, ttl: 250})
		got, ok := ParseReply(reply, at)
		if !ok || got.Sequence != s.next || got.RequestSequence != request.Sequence || !got.Received.Equal(at) ||
			got.TTL != 250 || got.FollowUp.Sequence != 7 || !got.FollowUp.Sent.Equal(s.last.Sent) {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestAClocksErrorIsNeverUnderstated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clock := Clock{rapid.Bool().Draw(t, "synchronized"), time.Duration(rapid.Int64Range(1, 1e11).Draw(t, "error"))}
		got := decodeClock(clock.encode())
		if got.Synchronized != clock.Synchronized || got.Error < clock.Error || got.Error > clock.Error*101/100+1 {
			t.Fatalf("%+v came back as %+v", clock, got)
		}
	})
}

func TestARoutersReplyMayHavePTPTimesAndNoTLVs(t *testing.T) {
	packet := make([]byte, leastReply)
	binary.BigEndian.PutUint16(packet[errorAt:], synchronized|ptpFormat|1)
	binary.BigEndian.PutUint64(packet[receivedAt:], 1_800_000_037<<32|5)
	got, ok := ParseReply(packet, time.Now())
	if !ok || !got.Received.Equal(time.Unix(1_800_000_000, 5)) || got.FollowUp != nil {
		t.Errorf("got %+v", got)
	}
	got, _ = ParseReply(Request{}.Marshal(RequestSize), time.Now())
	if got.FollowUp != nil {
		t.Error("a TLV that came back as padding was believed")
	}
}

func TestAnyBytesAreAnsweredOrIgnored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		packet := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 7, 16, 255}), baseSize, 100).Draw(t, "packet")
		reply := bytes.Clone(packet)
		new(session).fill(reply, Arrival{Packet: packet, At: time.Now()})
		got, ok := ParseReply(reply, time.Now())
		if !ok || got.RequestSequence != binary.BigEndian.Uint32(packet) {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestPaddingMakesNoSessionsAndAFullTableLocksNobodyOut(t *testing.T) {
	r := reflector{sessions: map[sessionKey]*session{}}
	now := time.Now()
	from := func(port int, packet []byte) *session {
		return r.session(Arrival{Packet: packet, At: now, from: &unix.SockaddrInet4{Port: port}})
	}
	if from(1, bytes.Repeat([]byte{1}, 60)) != from(1, bytes.Repeat([]byte{2}, 60)) {
		t.Error("padding was taken for a session's identifier")
	}
	for port := range maxSessions + 5 {
		from(port, Request{}.Marshal(RequestSize))
	}
	if from(60000, Request{Sequence: 7}.Marshal(RequestSize)).next != 7 || len(r.sessions) != maxSessions {
		t.Errorf("there are %d sessions", len(r.sessions))
	}
	from(1, Request{}.Marshal(RequestSize)).next = 10
	now = now.Add(time.Minute)
	if from(1, Request{}.Marshal(RequestSize)).next != 0 {
		t.Error("a sender that starts anew has its old count")
	}
}

func TestTheReflectorAnswersOnlyAllowedRequests(t *testing.T) {
	socket, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	name, _ := unix.Getsockname(socket.fd)
	var reflecting sync.WaitGroup
	reflecting.Go(func() { Reflect(t.Context(), socket, []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}) })
	t.Cleanup(socket.Close)
	t.Cleanup(reflecting.Wait)
	dial := func(from net.IP) net.Conn {
		conn, err := net.DialUDP("udp", &net.UDPAddr{IP: from}, net.UDPAddrFromAddrPort(kernel.AddrPort(name)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	stranger := dial(net.IP{127, 0, 0, 2})
	sender := dial(net.IP{127, 0, 0, 1})
	exchange := func(sequence uint32, size int) []byte {
		_, _ = sender.Write(Request{Sequence: sequence, Sent: time.Now()}.Marshal(RequestSize)[:size])
		reply := make([]byte, 100)
		size, _ = sender.Read(reply)
		return reply[:size]
	}
	_, _ = stranger.Write(Request{}.Marshal(RequestSize))
	first := exchange(50, leastRequest)
	// A reply that comes back, and what is too short, get none.
	_, _ = sender.Write(first)
	_, _ = sender.Write(first[:leastRequest-1])
	second, _ := ParseReply(exchange(51, RequestSize), time.Now())
	if len(first) != baseSize || second.Sequence != 1 || second.RequestSequence != 51 || second.FollowUp == nil {
		t.Errorf("got %x, and then %+v", first, second)
	}

	_ = stranger.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	size, _ := stranger.Read(make([]byte, 100))
	if size > 0 {
		t.Error("a stranger got an answer")
	}
}
