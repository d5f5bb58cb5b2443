package shaper

import "lightpath/internal/fabric"

// Usage is what one class may have, and what has passed it. All counts are of frames, headers included.
type Usage struct {
	Interface string `json:"interface"`
	// Class is normal, bulk, scavenge or reserve, and Rule the number of a reservation's.
	Class   string      `json:"class"`
	Rule    int         `json:"rule"`
	Rate    fabric.Rate `json:"rate_bps"`
	Ceil    fabric.Rate `json:"ceil_bps"`
	Sent    uint64      `json:"sent_bytes"`
	Dropped uint32      `json:"dropped_packets"`
}

// Read lists the classes of an interface, which has none without a shaper.
func Read(name string, index int) (usage []Usage) {
	classes, _ := listClasses(index)
	for _, c := range classes {
		u := Usage{
			Interface: name,
			Rate:      fabric.Rate(8 * c.Rate),
			Ceil:      fabric.Rate(8 * c.Ceil),
			Sent:      c.Statistics.Basic.Bytes,
			Dropped:   c.Statistics.Queue.Drops,
		}
		switch c.Handle {
		case linkClass:
			continue
		case NormalPriority:
			u.Class, u.Rate = "normal", 0
		case BulkPriority:
			u.Class, u.Rate = "bulk", 0
		case ScavengerPriority:
			u.Class = string(fabric.Scavenge)
		default:
			u.Class = string(fabric.Reserve)
			u.Rule = int(c.Handle-firstReservation)/classStep + 1
		}
		usage = append(usage, u)
	}
	return usage
}
