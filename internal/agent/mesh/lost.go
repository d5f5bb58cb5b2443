package mesh

import (
	"time"

	"lightpath/internal/fabric"
)

// A host that is out of reach is soon forgotten. Its name is kept, so that the history can tell a broken cable from
// a missing one.

const (
	// LostMemory is how long people are told of a host or a cable that has gone.
	LostMemory = 7 * 24 * time.Hour
	mostLost   = 2 * fabric.MaxStations
)

type lostHost struct {
	name  string
	since time.Time
}

func (t *Table) rememberLost(r *record) {
	if len(t.lost) > mostLost {
		clear(t.lost)
	}
	for _, change := range r.log {
		if change.Endpoint != nil && !change.Removed {
			t.lost[change.Endpoint.MAC] = lostHost{r.Name, r.lost}
		}
	}
}

// LostOwner names the forgotten host that a MAC address lived behind, if there is one.
func (t *Table) LostOwner(now time.Time, mac fabric.MAC) string {
	host := t.lost[mac]
	if now.Sub(host.since) > LostMemory {
		return ""
	}
	return host.name
}
