package placement

import (
	"testing"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

func TestOnlyWhatIsBulkAloneOrQueuesLongerTakesALongerPath(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		grouping      fabric.Grouping
		delay, queued time.Duration
		moved         bool
	}{
		{fabric.Alone, 10 * ms, 0, true},
		{fabric.ByService, ms, 0, true},
		{fabric.ByService, 10 * ms, 20 * ms, false},
		{fabric.ByAggregate, 10 * ms, 5 * ms, false},
		{fabric.ByAggregate, 10 * ms, 20 * ms, true},
	} {
		r := newRig(Offload, fabric.Gbit, 10*fabric.Gbit)
		r.setPaths(func(route *mesh.Route) { route.Delay = test.delay })
		e := r.elephants[r.start(fabric.TCP, 1)]
		e.GroupedBy = test.grouping
		e.RoundTrip = ms / 10
		e.SmoothedRoundTrip = test.queued
		r.place()
		if e.Moved() != test.moved {
			t.Errorf("%+v: the reason is %s", test, e.Reason)
		}

		// The path has no queue, which must not send the flow back.
		e.MovedPackets++
		e.SmoothedRoundTrip = test.delay * 9 / 10
		r.place()
		if e.Moved() != test.moved {
			t.Errorf("%+v: later, the reason is %s", test, e.Reason)
		}
	}
}

func TestAnIdleServiceKeepsOffAPortThatOthersNeed(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, fabric.Gbit)
	service := r.elephants[r.start(fabric.TCP, 0)]
	if !service.Moved() || service.Baseline() != 0 {
		t.Fatalf("on a free port, the reason is %s and the baseline %v", service.Reason, service.Baseline())
	}
	r.setPaths(func(route *mesh.Route) { route.Far().Others = wire.Others{Taken: fabric.Gbit, Floor: fabric.Gbit} })
	r.place()
	if service.Reason != PortFull {
		t.Errorf("on a full port, the reason is %s", service.Reason)
	}
}
