package openflow

import (
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line/linetest"
)

func saying(text string, id DatapathID) *Switch {
	features := encode(typeFeaturesRequest+1, 1, pack(uint64(0xa1), [16]byte{}))
	return New(linetest.Saying(encode(typeHello, 9, nil)+features+text), id, AnyTable)
}

// listed is an entry of a listing, for table 0.
func listed(owner uint64, matchAndInstructions []byte) []byte {
	length := uint16(48 + len(matchAndInstructions))
	return pack(length, [10]byte{}, uint16(priority), [10]byte{}, owner, [16]byte{}, matchAndInstructions)
}

// joining has the match and the instructions of the change that made it.
func joining(owner uint64, from, to int) []byte {
	return listed(owner, flowMod(commandAdd, 0, driver.Fibre{From: from, To: to})[40:])
}

// extended is a flow from port 1 with one of Open vSwitch's own actions.
func extended(action []byte) []byte {
	action = pack(uint16(actionExperimenter), uint16(8+len(action)), uint32(vendorNicira), action)
	match := flowMod(commandDeleteStrict, 0, driver.Fibre{From: 1})[40:]
	return listed(0, pack(match, uint16(instructionApply), uint16(8+len(action)), uint32(0), action))
}

func part(more uint16, flows []byte) string {
	return encode(typeMultipartRequest+1, 2, pack(uint16(partFlows), more, uint32(0), flows))
}

func TestListing(t *testing.T) {
	var trace []string
	unasked := encode(typeEchoRequest, 77, []byte{5}) + encode(12, 0, nil)
	device := saying(part(1, joining(cookie, 1, 2))+unasked+part(0, joining(1, 3, 0xfffffffd)), 0xa1)
	device.line.Trace = func(text string) { trace = append(trace, text) }
	got, err := device.List(t.Context())
	want := []driver.Entry{{Fibre: driver.Fibre{From: 1, To: 2}}, {Fibre: driver.Fibre{From: 3}, Foreign: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if !slices.Contains(trace, "> echo reply (type 3, id 77) 05") {
		t.Errorf("the echo request was not answered: %v", trace)
	}
}

func TestABadListingIsAnError(t *testing.T) {
	for _, text := range []string{
		part(1, joining(cookie, 1, 2)),
		part(0, joining(cookie, 1, 2)[:80]),
		part(0, extended(nil)),
		part(0, extended(pack(uint16(niciraBundle), [6]byte{}))),
		part(0, extended(pack(uint16(niciraBundle), [10]byte{}, uint16(5), [18]byte{}))),
		encode(typeError, 2, []byte{0, 1, 0, 2}),
	} {
		got, err := saying(text, 0).List(t.Context())
		if err == nil {
			t.Errorf("%x gave %v", text, got)
		}
	}
}

func TestAnotherBridgeIsRefused(t *testing.T) {
	_, err := saying(part(0, nil), 0xb2).List(t.Context())
	if err == nil || !strings.Contains(err.Error(), "00000000000000a1") {
		t.Errorf("got %v", err)
	}
}

func FuzzListing(f *testing.F) {
	f.Add([]byte(part(0, joining(cookie, 1, 2))))
	f.Add([]byte(part(0, extended(pack(uint16(niciraBundle), [10]byte{}, uint16(4), [18]byte{})))))
	f.Add([]byte(part(0, extended(pack(uint16(niciraResubmitTable), uint16(niciraSamePort), uint32(3<<24))))))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := saying(string(data), 0).List(t.Context())
		// A bundle names a port in two bytes.
		if err == nil && len(got) > len(data)/2 {
			t.Errorf("got %v", got)
		}
	})
}
