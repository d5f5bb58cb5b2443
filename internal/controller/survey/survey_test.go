package survey

import (
	"testing"

	"lightpath/internal/fabric"
)

func TestTwinsThatATrialContradictsAreDropped(t *testing.T) {
	end := func(host string) fabric.HostPort { return fabric.HostPort{Host: host, Port: "eth1"} }
	unknown := func(int) fabric.HostPort { return fabric.HostPort{} }
	q := New(1)
	q.Learn([]fabric.Circuit{fabric.Join(1, 2)}, []Sighting{{end("x"), end("y")}}, unknown)
	q.Learn([]fabric.Circuit{fabric.Join(1, 3)}, []Sighting{{end("a"), end("c")}}, unknown)
	// x is on port 4, and must not be taken for a twin that has met a third host.
	for _, finding := range q.Learn([]fabric.Circuit{fabric.Join(1, 4)}, []Sighting{{end("a"), end("x")}}, unknown) {
		want := map[int]string{1: "a", 3: "c", 4: "x"}[finding.Port]
		if finding.End.Host != want || finding.Guess {
			t.Errorf("got %+v", finding)
		}
	}
	if q.Narrowing() {
		t.Error("nothing was found")
	}
}
