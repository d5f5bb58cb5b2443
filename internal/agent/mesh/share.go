package mesh

import (
	"cmp"
	"slices"

	"lightpath/internal/fabric"
)

// Demand is some flows, and the most that they can get together elsewhere. A Rate of zero is no limit.
type Demand struct {
	Flows int
	Rate  fabric.Rate
}

// FairShares says what each group of flows could get from a link, as TCP shares one: all flows alike, except that
// the other groups take no more than their Rate. A group's own Rate is left out, since the answer goes to the
// link that set it. When the two ends keep telling each other, they arrive at the max-min fair rates.
func FairShares[K comparable](capacity fabric.Rate, demands map[K]Demand) map[K]fabric.Rate {
	var limited []K
	flows := 0
	for key, demand := range demands {
		flows += demand.Flows
		if demand.Rate > 0 && demand.Flows > 0 {
			limited = append(limited, key)
		}
	}
	perFlow := func(key K) fabric.Rate { return demands[key].Rate / fabric.Rate(demands[key].Flows) }
	slices.SortFunc(limited, func(a, b K) int { return cmp.Compare(perFlow(a), perFlow(b)) })

	shares := make(map[K]fabric.Rate, len(demands))
	for key, own := range demands {
		if own.Flows == 0 {
			continue
		}
		left, sharing := capacity, flows
		for _, other := range limited {
			if perFlow(other) >= left/fabric.Rate(sharing) {
				break
			}
			if other != key {
				left -= demands[other].Rate
				sharing -= demands[other].Flows
			}
		}
		// Rounding keeps the two ends from trading the last few bits for ever.
		const step = 10 * fabric.Kbit
		shares[key] = (left*fabric.Rate(own.Flows)/fabric.Rate(sharing) + step/2) / step * step
	}
	return shares
}
