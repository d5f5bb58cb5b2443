package main

import (
	"cmp"
	"fmt"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// largeBuffers ends the name of a case in which all contenders get them. The kernel's usual send buffer of 4 MiB
// holds only half of what two links of 1 Gb/s carry in 30 ms.
const largeBuffers = ", 32 MiB buffers"

// delayCases stripe one connection over two links of one speed, of which either has the longer round trip.
func delayCases() []linkCase {
	judge := func(b *bench, row string, rate map[string]float64) {
		noWorse(b, row, rate)
		b.atLeast(0.95, rate[ours]/rate[multipath], "%s: against MPTCP", row)
	}
	near := lab.Link{Rate: fabric.Gbit}
	var cases []linkCase
	for _, delay := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 30 * time.Millisecond} {
		far := lab.Link{Rate: fabric.Gbit, Delay: delay}
		longer := fmt.Sprintf("%d ms longer", delay.Milliseconds())
		cases = append(cases,
			linkCase{"1 + 1 Gb/s, port " + longer, "stripe", 1, near, far, judge},
			linkCase{"1 + 1 Gb/s, primary " + longer, "stripe", 1, far, near, judge})
	}
	far := lab.Link{Rate: fabric.Gbit, Delay: 30 * time.Millisecond}
	return append(cases, linkCase{"1 + 1 Gb/s, primary 30 ms longer" + largeBuffers, "stripe", 1, far, near, judge})
}

func enlargeBuffers(l *lab.Lab) error {
	const ceiling = 32 * fabric.MiB
	return cmp.Or(l.SetCeilings("a", ceiling, ceiling), l.SetCeilings("b", ceiling, ceiling))
}
