package driver

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"lightpath/internal/fabric"
)

// inspected is a device whose query for states fails while they are nil.
type inspected struct {
	careless
	states  map[int]string
	queries int
}

func (d *inspected) States(context.Context) (map[int]string, error) {
	d.queries++
	if d.states == nil {
		d.unsure = true
		return nil, errors.New("timeout")
	}
	return d.states, nil
}

func newInspected(t *testing.T, states map[int]string) (*inspected, *Switch) {
	device := &inspected{careless: careless{t: t, table: map[int]int{}}, states: states}
	return device, New(device, Layout{Ports: []int{1, 2, 3, 4}, Fibres: map[int]Pair{4: {5, size + 6}}})
}

func wantUnfit(t *testing.T, sw *Switch, want map[int]string) {
	t.Helper()
	_, err := sw.List(t.Context())
	got := sw.Unfit()
	if err != nil || !maps.Equal(got, want) {
		t.Fatalf("got %v, %v, want %v", got, err, want)
	}
	clear(got) // It is the caller's.
}

func TestAPortIsAsUnfitAsItsWorseFibre(t *testing.T) {
	_, sw := newInspected(t, map[int]string{1: Disabled, size + 1: Failed, 2: Failed, size + 2: Disabled, 4: Failed})
	wantUnfit(t, sw, map[int]string{1: Failed, 2: Failed})
	_, sw = newInspected(t, map[int]string{size + 6: Disabled})
	wantUnfit(t, sw, map[int]string{4: Disabled})
}

func TestASwitchThatGivesNoStatesIsSeldomAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device, sw := newInspected(t, nil)
		results, _, err := sw.Apply(t.Context(), Batch{Add: []fabric.Circuit{fabric.Join(1, 2)}})
		if err != nil || results[0].Outcome != Done {
			t.Fatalf("got %v, %v", results, err)
		}
		for range 3600 {
			time.Sleep(time.Second)
			wantUnfit(t, sw, nil)
		}
		if device.queries > 10 {
			t.Errorf("it was asked %d times in an hour", device.queries)
		}
		device.states = map[int]string{3: Failed}
		time.Sleep(longestStatesPause)
		wantUnfit(t, sw, device.states)
	})
}

func TestAStateOutlastsOneLostReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device, sw := newInspected(t, map[int]string{3: Failed})
		wantUnfit(t, sw, map[int]string{3: Failed})
		device.states = nil
		wantUnfit(t, sw, map[int]string{3: Failed})
		time.Sleep(firstStatesPause)
		wantUnfit(t, sw, nil)
	})
}
