package core

import (
	"testing"
	"time"

	"lightpath/internal/fabric"
)

func TestMovedBytesThatWaitedInTheQueueAreNoOtherTraffic(t *testing.T) {
	const million = 1_000_000
	var d direction
	for _, reading := range []struct {
		counted, moved uint64
		want           fabric.Rate
	}{
		{million, million, 0},
		{90 * million, 100 * million, 0},
		{200 * million, 200 * million, 0},
		{305 * million, 300 * million, 40 * fabric.Mbit},
		// A reading fails.
		{0, 300 * million, 0},
		{306 * million, 300 * million, 0},
		{307 * million, 300 * million, 8 * fabric.Mbit},
	} {
		_, other := d.read(time.Second, reading.counted, reading.moved, 0)
		if other != reading.want {
			t.Errorf("%+v: got %v", reading, other)
		}
	}
}

func TestOtherTrafficOnAFullPortGetsOneReadingToShowWhatItWants(t *testing.T) {
	var d direction
	for i, reading := range []struct{ all, other, want fabric.Rate }{
		{1000, 0, 0},
		{1000, 200, 0},
		{1000, 200, 1000},
		{300, 300, 300},
		// The moved flows are back, and squeeze it again.
		{1000, 200, 300},
		{1000, 200, 300},
		{1000, 200, 300},
		{1000, 0, 0},
	} {
		d.judge(1000, reading.all, reading.other)
		if d.other != reading.want {
			t.Errorf("reading %d, %+v: got %v", i, reading, d.other)
		}
	}
}
