package latency

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func describe(r Recording) string {
	text := fmt.Sprintf("%s %.3g:", r.Host, r.Interval)
	for _, trip := range r.Trips {
		text += fmt.Sprintf(" %.4g", trip*1000)
	}
	return text
}

var recordings = map[string]string{
	"icmp_seq=1 time=1 ms\ricmp_seq=2 time=2 ms\r": " 0: 1 2",
	`PING b (192.0.2.2) 56(84) bytes of data.
64 bytes from b (192.0.2.2): icmp_seq=2 ttl=64 time=0.045 ms
64 bytes from b (192.0.2.2): icmp_seq=2 ttl=64 time=0.9 ms (DUP!)
no answer yet for icmp_seq=3
From 192.0.2.1 icmp_seq=4 Destination Host Unreachable
64 bytes from b (192.0.2.2): icmp_seq=3 ttl=64 time=1200 ms
^C
--- b ping statistics ---
5 packets transmitted, 2 received, +1 duplicates, +1 errors, 60% packet loss, time 2000ms
rtt min/avg/max/mdev = 0.045/0.1/0.9/0.1 ms`: "b 0.5: NaN 0.045 1200 NaN NaN",
	"\ufeff$ ping -D b\r\nPING b (192.0.2.2) 56(84) Bytes an Daten.\r\n[1700000000,100000] 64 Bytes von b: icmp_seq=1 ttl=64 Zeit=1,5 ms\r\n" +
		"[1700000000,500000] 64 Bytes von b: icmp_seq=3 ttl=64 Zeit=1,5 ms\r\n": "b 0.2: 1.5 NaN 1.5",
	`PING b.local (192.0.2.2): 56 data bytes
Request timeout for icmp_seq 0
12:00:01.123456 64 bytes from 192.0.2.2: icmp_seq=1 ttl=64 time=12.345 ms

--- b.local ping statistics ---
3 packets transmitted, 1 packets received, 66.7% packet loss`: "b.local 0: NaN 12.35 NaN",
	"PING6(56=40+8+8 bytes) fd00::1 --> fd00::2\n16 bytes from fd00::2, icmp_seq=0 hlim=64 time=0.1 ms":                                    "fd00::2 0: 0.1",
	"64 bytes from b: seq=65535 ttl=64 time=1 ms\n64 bytes from b: seq=1 ttl=64 time=2 ms\n70000 packets transmitted, 9 received, 0% loss": " 0: 1 NaN 2",
	"64 байта от b: icmp_seq=7 ttl=64 время=0,5 мс\n64 bytes from b: icmp_seq=8 ttl=64 time=0.":                                            " 0: 0.5",
	"Pinging b with 32 bytes of data:\nReply from 192.0.2.2: bytes=32 time=12ms TTL=64\nRequest timed out.\nReply from fd00::2: time<1ms\n" +
		"    Minimum = 0ms, Maximum = 12ms, Average = 6ms": " 0: 12 NaN 1",
}

func TestPingsOfManySystems(t *testing.T) {
	for text, want := range recordings {
		if got, err := Parse("f", strings.NewReader(text)); err != nil || describe(got) != want {
			t.Errorf("got %q, %v; want %q", describe(got), err, want)
		}
	}
}

func TestColoursAndNoBreakSpacesChangeNothing(t *testing.T) {
	for text, want := range recordings {
		for _, space := range []string{"\u00a0", "\x1b[0m \x1b[01;32m\x1b[K"} {
			if got, err := Parse("f", strings.NewReader(strings.ReplaceAll(text, " ", space))); err != nil || describe(got) != want {
				t.Errorf("with %q: got %q, %v; want %q", space, describe(got), err, want)
			}
		}
	}
}

func TestWhatIsNotOneRunIsRefused(t *testing.T) {
	const run = "PING b (192.0.2.2) 56(84) bytes of data.\nicmp_seq=1 time=1 ms\n"
	for text, want := range map[string]string{"": "holds no reply", "hello\n": "holds no reply", run + run: "f:3: a second run", strings.Repeat("x", 1<<17): "too long"} {
		if _, err := Parse("f", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatPingWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		micros, first := rapid.SliceOfN(rapid.IntRange(0, 3000), 1, 50).Draw(t, "trips"), rapid.SampledFrom([]int{0, 1, 65520}).Draw(t, "first")
		micros[0], micros[len(micros)-1] = 1, 1
		var text string
		for i, trip := range micros {
			if trip > 0 {
				text += fmt.Sprintf("64 bytes from b: icmp_seq=%d ttl=1 time=%d%s%03d ms\n", uint16(first+i), trip/1000, rapid.SampledFrom([]string{".", ","}).Draw(t, "point"), trip%1000)
			}
		}
		got, err := Parse("f", strings.NewReader(text))
		for i, trip := range micros {
			if err != nil || len(got.Trips) != len(micros) || math.IsNaN(got.Trips[i]) != (trip == 0) || math.Abs(got.Trips[i]*1e6-float64(trip)) > 1e-6 {
				t.Fatalf("got %v, %v", got, err)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for text := range recordings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if recording, err := Parse("f", strings.NewReader(text)); err == nil && len(recording.Trips) < 1000 {
			if _, err := json.Marshal(recording.Result("")); err != nil {
				t.Fatal(err)
			}
		}
	})
}
