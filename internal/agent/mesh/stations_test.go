package mesh

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

func station(number int) fabric.Station {
	return fabric.Station{VLAN: uint16(1 + number%2), MAC: fabric.MAC{2, byte(number >> 9), byte(number >> 1)}}
}

func TestAPeerEndsWithTheSameStationsWhateverIsLost(t *testing.T) {
	const numbers = 3000
	rapid.Check(t, func(t *rapid.T) {
		l := drawChain(t)
		for range rapid.IntRange(1, 4).Draw(t, "changes") {
			first := rapid.IntRange(0, numbers/2).Draw(t, "first")
			count := rapid.SampledFrom([]int{1, 40, numbers / 2}).Draw(t, "count")
			for number := first; number < first+count; number++ {
				l.owner.Learn(l.now, Local{Station: station(number), CameInBy: number})
			}
			l.run(rapid.IntRange(0, 20).Draw(t, "rounds"))
			below := rapid.IntRange(0, numbers).Draw(t, "gone below")
			l.owner.Forget(func(local Local) bool { return local.CameInBy < below })
		}
		l.settle()
		for number := range numbers {
			_, here := l.owner.Local(station(number))
			_, known := l.reader.stations.Find(station(number))
			if here != known {
				t.Fatalf("station %d: here is %v, and known %v", number, here, known)
			}
		}
		l.reader.SetPaths(nil)
		l.reader.Advance(l.now.Add(time.Second))
		l.reader.Advance(l.now.Add(time.Second + forgetTime))
		if len(l.reader.stations) > 0 {
			t.Fatalf("%d stations outlast their host", len(l.reader.stations))
		}
	})
}

func TestAFloodOfAddressesPushesOutNoGuestThatSends(t *testing.T) {
	table := NewTable(Host{Instance: 1, Name: "a"})
	now := time.Unix(1e9, 0)
	learn := func(number int) bool {
		table.Learn(now, Local{Station: station(number)})
		_, known := table.Local(station(number))
		return known
	}
	for number := range fabric.MaxStations {
		learn(number)
	}
	if learn(fabric.MaxStations) {
		t.Error("the table has no limit")
	}
	now = now.Add(crowdedTime + time.Second)
	learn(0)
	table.Advance(now)
	if len(table.Locals()) != 1 || !learn(fabric.MaxStations) {
		t.Errorf("%d stations are left", len(table.Locals()))
	}
	table.Advance(now.Add(stationTime + time.Second))
	if len(table.Locals()) != 0 {
		t.Errorf("%d silent stations are kept", len(table.Locals()))
	}
}
