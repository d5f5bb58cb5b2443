package recording

import (
	"bytes"
	"testing"
	"time"
)

func TestTheRecorderSplitsAtPausesAndSkipsThePast(t *testing.T) {
	var out bytes.Buffer
	r := NewRecorder(&out)
	for i, sent := range [][2]uint64{{500, 0}, {600, 70}, {600, 90}, {600, 0}, {650, 0}} {
		readings := []Reading{{Key: "old", Src: "a", Dst: "b", Bytes: sent[0], Age: time.Hour}}
		if sent[1] > 0 {
			readings = append(readings, Reading{Key: "new", Src: "a", Dst: "c", Bytes: sent[1], Age: time.Second / 4})
		}
		err := r.Add(time.Unix(100+int64(i), 0), readings)
		if err != nil {
			t.Fatal(err)
		}
	}
	err := r.Finish()
	if err != nil || out.String() != "start_s,src,dst,bytes\n100.000,a,b,100\n100.750,a,c,90\n103.000,a,b,50\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}
