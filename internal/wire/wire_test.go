package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	oldKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	newKey = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE="
)

func keysOf(t testing.TB, lines ...string) *Keys {
	keys, err := ParseKeys("k", []byte(strings.Join(lines, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func sampleGreeting() Frame {
	return Frame{Dst: fabric.Broadcast, Src: fabric.MAC{2, 0, 0, 0, 0, 1}, Version: 1, Greeting: &Greeting{
		Versions: SpokenOnPorts, From: 7, Revision: 1, Name: "a", Port: "eth1", PortMTU: 1500, PortSpeed: fabric.Gbit,
		Primaries: []fabric.Primary{{Name: "eth0", MAC: fabric.MAC{2, 1}, MTU: 1500, Speed: fabric.Gbit}},
	}}
}

func seal(t testing.TB, keys *Keys, frame Frame) []byte {
	data, err := keys.Seal(frame)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// signedBody wraps any body in a frame with a good tag, as a faulty or later agent might.
func signedBody(keys *Keys, kind byte, body []byte) []byte {
	data := append(make([]byte, 12), 0x88, 0xb5, 'L', 'P', 1, kind)
	data = append(append(binary.BigEndian.AppendUint16(data, uint16(len(body))), 0, 0), body...)
	return append(data, sign(keys.frame[0], data)...)
}

func TestKeyFileErrorsNameTheLineButNotTheText(t *testing.T) {
	_, err := ParseKeys("k", []byte("# fabric\n"+oldKey+"\nhunter2\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "k:3:") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
	_, err = ParseKeys("k", []byte("\n# none\n"))
	if err == nil {
		t.Error("a file without keys was accepted")
	}
}

func TestFirstKeySignsAndAllVerify(t *testing.T) {
	data := seal(t, keysOf(t, newKey, oldKey), sampleGreeting())
	got, err := keysOf(t, oldKey, newKey).Open(data)
	if err != nil || !reflect.DeepEqual(got, sampleGreeting()) {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = keysOf(t, oldKey).Open(data)
	if !errors.Is(err, ErrWrongKey) {
		t.Errorf("got %v", err)
	}
}

func TestAnyChangeToAFrameIsNoticed(t *testing.T) {
	keys := keysOf(t, oldKey)
	data := seal(t, keys, sampleGreeting())
	for bit := range len(data) * 8 {
		data[bit/8] ^= 1 << (bit % 8)
		_, err := keys.Open(data)
		if err == nil {
			t.Fatalf("bit %d can be flipped", bit)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}

func TestProbesSurviveTheTripButNotTruncation(t *testing.T) {
	keys := keysOf(t, oldKey)
	rapid.Check(t, func(r *rapid.T) {
		number := func(name string) uint64 { return rapid.Uint64().Draw(r, name) }
		want := Frame{Version: 1, PadTo: rapid.IntRange(0, 9000).Draw(r, "pad"), Probe: &Probe{
			From: Instance(number("from")), Sequence: number("sequence"), Nonce: number("nonce"), Echo: number("echo"),
			Loaded: rapid.Bool().Draw(r, "loaded"), ReceivedPackets: number("received"),
		}}
		data := seal(t, keys, want)
		got, err := keys.Open(data)
		if err != nil || !reflect.DeepEqual(got, want) || len(data) < 14+want.PadTo {
			r.Fatalf("got %+v, %v", got, err)
		}
		_, err = keys.Open(data[:rapid.IntRange(0, len(data)-1).Draw(r, "cut")])
		if err == nil {
			r.Fatal("a truncated frame was accepted")
		}
	})
}

func TestTheLargestGreetingFitsAFrame(t *testing.T) {
	long := strings.Repeat("x", 15)
	greeting := &Greeting{Versions: Versions{255, 255}, From: math.MaxUint64, Revision: math.MaxUint32,
		Name: strings.Repeat("x", 64), Port: long, PortMTU: 65535, PortSpeed: 800 * fabric.Gbit}
	for range MaxPrimaries {
		primary := fabric.Primary{Name: long, MTU: 65535, Speed: 800 * fabric.Gbit}
		greeting.Primaries = append(greeting.Primaries, primary)
	}
	data := seal(t, keysOf(t, oldKey), Frame{Greeting: greeting})
	if len(data) > 1514 {
		t.Errorf("%d bytes", len(data))
	}
}

func TestTheLargestMessagesFitAFrame(t *testing.T) {
	const most = math.MaxUint64
	answer := Answer{Serial: most, Refusal: strings.Repeat("x", 40), Routed: true, Received: most}
	setup := &Setup{Serial: most, MTU: math.MaxUint16, Loaded: true}
	for i := range fabric.MaxHops + 1 {
		setup.Stops = append(setup.Stops, Stop{Host: Instance(most - uint64(i)), In: longPort, Out: longPort})
	}
	setup.Stops[0].In = ""
	setup.Stops[fabric.MaxHops].Out = ""
	others := Others{Taken: math.MaxInt64, Flows: 1 << 30, Floor: math.MaxInt64}
	setup.Others = slices.Repeat([]Others{others}, 2*(fabric.MaxHops-1))
	for _, frame := range []Frame{
		{Setup: setup},
		{Answers: &Answers{From: most, To: most, List: slices.Repeat([]Answer{answer}, MaxAnswers)}},
	} {
		keys := keysOf(t, oldKey)
		got, err := keys.Open(seal(t, keys, frame))
		if err != nil || !reflect.DeepEqual(got, frame) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

var longPort = strings.Repeat("x", 15)

func TestNoChangeIsLargerThanItsSize(t *testing.T) {
	const most, fastest = math.MaxUint64, math.MaxInt64
	primary := fabric.Primary{Name: longPort, MTU: 1 << 20, Speed: fastest, Capacity: fastest, VLAN: 4095}
	prefix := netip.MustParsePrefix("2001:2::1/128")
	for _, change := range []Change{
		{Host: &Host{Name: strings.Repeat("x", 64), Primaries: slices.Repeat([]fabric.Primary{primary}, MaxPrimaries)}},
		{Host: &Host{Name: strings.Repeat("x", 64), NoRelay: true}},
		{Removed: true, Endpoint: &Endpoint{VLAN: 4095, Prefix: prefix, Primary: 255}},
		{Removed: true, Link: &Link{
			Port: longPort, Peer: most, PeerPort: longPort, Objection: strings.Repeat("x", 40),
			MTU: math.MaxUint16, Speed: fastest, Load: fastest,
		}},
	} {
		change.Version = most
		delta := Delta{Host: most, After: most - 1, Through: most, Latest: most, Forgotten: most, Changes: []Change{change}}
		encodedChange, _ := cbor.Marshal(change)
		encodedDelta, _ := cbor.Marshal(delta)
		size := DeltaSize + change.Size()
		if len(encodedChange) > change.Size() || len(encodedDelta) > size || size > UpdateRoom {
			t.Errorf("%+v takes %d bytes, and its size is %d", change, len(encodedChange), change.Size())
		}
		keys, frame := keysOf(t, oldKey), Frame{Update: &Update{Deltas: []Delta{delta}}}
		got, err := keys.Open(seal(t, keys, frame))
		if err != nil || !reflect.DeepEqual(got, frame) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestRelaysMayChangeOnlyTheHopAndTheDestination(t *testing.T) {
	keys := keysOf(t, oldKey)
	sealed := seal(t, keys, Frame{Src: fabric.Label(7).MAC(false, 1), Relayed: true, Probe: &Probe{Nonce: 1}})
	for bit := range 8 * len(sealed) {
		data := slices.Clone(sealed)
		data[bit/8] ^= 1 << (bit % 8)
		_, err := keys.Open(data)
		if (err == nil) != (bit < 6*8 || (bit/8 == 11 && bit%8 < 4)) {
			t.Errorf("with bit %d changed: %v", bit, err)
		}
	}
}

func TestASetupForALoopIsRefused(t *testing.T) {
	keys := keysOf(t, oldKey)
	for third, want := range map[Instance]error{3: nil, 1: ErrMalformed} {
		stops := Stops{{Host: 1, Out: "p"}, {Host: 2, In: "p", Out: "q"}, {Host: third, In: "q"}}
		_, err := keys.Open(seal(t, keys, Frame{Setup: &Setup{Stops: stops, MTU: 1500, Uses: make([]Use, 2)}}))
		if !errors.Is(err, want) {
			t.Errorf("%v: %v", stops, err)
		}
	}
}

func TestUnknownFieldsAreIgnored(t *testing.T) {
	keys := keysOf(t, oldKey)
	body, _ := cbor.Marshal(map[int]any{1: 5, 4: 9, 99: []string{"later"}})
	got, err := keys.Open(signedBody(keys, kindProbe, body))
	if err != nil || got.Probe.Nonce != 9 {
		t.Errorf("got %+v, %v", got, err)
	}
	message, err := decodeMessage([]byte(`{"leave":{"port":"eth1","why":"later"},"later":1}`))
	if err != nil || message.Leave.Port != "eth1" {
		t.Errorf("got %+v, %v", message, err)
	}
}

func connect(
	t *testing.T,
	agentKeys, controllerKeys *Keys,
	versions Versions,
) (agent, controller *Conn, agentErr, controllerErr error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		var raw net.Conn
		raw, controllerErr = listener.Accept()
		if controllerErr == nil {
			controller, controllerErr = Accept(context.Background(), raw, controllerKeys, Hello{Versions: Spoken})
		}
	}()
	agent, agentErr = Dial(
		t.Context(),
		listener.Addr().String(),
		agentKeys,
		Hello{Versions: versions, Name: "a", Instance: 7},
	)
	<-done
	for _, conn := range []*Conn{agent, controller} {
		if conn != nil {
			t.Cleanup(conn.Close)
		}
	}
	return agent, controller, agentErr, controllerErr
}

func TestBothSidesAuthenticate(t *testing.T) {
	impostor := keysOf(t, oldKey)
	impostor.controller = impostor.agent
	for name, test := range map[string]struct {
		agent, controller *Keys
		versions          Versions
		want              error
	}{
		"same key":               {keysOf(t, oldKey), keysOf(t, oldKey), Spoken, nil},
		"during a change of key": {keysOf(t, newKey, oldKey), keysOf(t, oldKey, newKey), Spoken, nil},
		"later agent":            {keysOf(t, oldKey), keysOf(t, oldKey), Versions{1, 9}, nil},
		"much later agent":       {keysOf(t, oldKey), keysOf(t, oldKey), Versions{8, 9}, ErrNoSharedVersion},
		"unknown controller":     {keysOf(t, oldKey), keysOf(t, newKey, oldKey), Spoken, ErrWrongKey},
		"unknown agent":          {keysOf(t, newKey, oldKey), keysOf(t, oldKey), Spoken, ErrWrongKey},
		"key of the other role":  {keysOf(t, oldKey), impostor, Spoken, ErrWrongKey},
	} {
		agent, controller, agentErr, controllerErr := connect(t, test.agent, test.controller, test.versions)
		if !errors.Is(agentErr, test.want) || (controllerErr == nil) != (test.want == nil) {
			t.Errorf("%s: agent: %v; controller: %v", name, agentErr, controllerErr)
		} else if test.want == nil && (agent.Peer.Versions != Spoken || controller.Peer.Name != "a") {
			t.Errorf("%s: the agent sees %+v, and the controller %+v", name, agent.Peer, controller.Peer)
		}
	}
}

func TestEndlessMessageEndsTheConnection(t *testing.T) {
	ours, theirs := net.Pipe()
	go func() { _, _ = theirs.Write(make([]byte, 2*maxMessage)) }()
	err := newConn(ours, ours).Exchange(t.Context(), nil, func(Message) { t.Error("delivered") })
	if !errors.Is(err, bufio.ErrTooLong) {
		t.Errorf("got %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	keys := keysOf(f, oldKey)
	greeting, _ := cbor.Marshal(sampleGreeting().Greeting)
	f.Add(byte(kindGreeting), greeting)
	f.Add(byte(kindProbe), []byte{0xa1, 4, 9})
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		_, _ = keys.Open(body)
		frame, err := keys.Open(signedBody(keys, kind, body))
		if err != nil {
			return
		}
		again, err := keys.Seal(frame)
		if err == nil {
			_, err := keys.Open(again)
			if err != nil {
				t.Errorf("%+v does not open again: %v", frame, err)
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte(`{"hello":{"versions":{"min":1,"max":1},"name":"a","instance":"7"}}`))
	f.Add(
		[]byte(
			`{"report":{"ports":[{"name":"eth1","paths":[{"peer":"b/eth1"}]}],` +
				`"demand":[{"dst":"::1","next_hop":"02:00:00:00:00:01"}]}}`,
		),
	)
	f.Fuzz(func(t *testing.T, line []byte) {
		message, err := decodeMessage(line)
		if err == nil {
			again, _ := json.Marshal(message)
			_, err := decodeMessage(again)
			if err != nil {
				t.Errorf("%s does not decode again: %v", again, err)
			}
		}
	})
}
