package openflow

import (
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line/linetest"
)

func saying(text string, id DatapathID) *Switch {
	return New(linetest.Saying(encode(typeHello, 9, nil)+encode(typeFeaturesRequest+1, 1, pack(uint64(0xa1), [16]byte{}))+text), id)
}

// flow is an entry of a listing, whose match and instructions are those of the change that made it.
func flow(owner uint64, from, to int) []byte {
	return pack(uint16(88), [10]byte{}, uint16(priority), [10]byte{}, owner, [16]byte{}, flowMod(commandAdd, driver.Fibre{From: from, To: to})[40:])
}

func part(more uint16, flows []byte) string {
	return encode(typeMultipartRequest+1, 2, pack(uint16(partFlows), more, uint32(0), flows))
}

func TestListing(t *testing.T) {
	var trace []string
	device := saying(part(1, flow(cookie, 1, 2))+encode(typeEchoRequest, 77, []byte{5})+encode(12, 0, nil)+part(0, flow(1, 3, 0xfffffffd)), 0xa1)
	device.line.Trace = func(text string) { trace = append(trace, text) }
	got, err := device.List(t.Context())
	if want := []driver.Entry{{Fibre: driver.Fibre{From: 1, To: 2}}, {Fibre: driver.Fibre{From: 3}, Foreign: true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if !slices.Contains(trace, "> echo reply (type 3, id 77) 05") {
		t.Errorf("the echo request was not answered: %v", trace)
	}
	for _, text := range []string{part(1, flow(cookie, 1, 2)), part(0, flow(cookie, 1, 2)[:80]), encode(typeError, 2, []byte{0, 1, 0, 2})} {
		if got, err := saying(text, 0).List(t.Context()); err == nil {
			t.Errorf("%x gave %v", text, got)
		}
	}
	if _, err := saying(part(0, nil), 0xb2).List(t.Context()); err == nil || !strings.Contains(err.Error(), "00000000000000a1") {
		t.Errorf("another bridge gave %v", err)
	}
}

func FuzzListing(f *testing.F) {
	f.Add([]byte(part(0, flow(cookie, 1, 2))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := saying(string(data), 0).List(t.Context()); err == nil && len(got) > len(data)/8 {
			t.Errorf("got %v", got)
		}
	})
}
