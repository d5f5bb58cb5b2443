package main

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

const (
	classRules = `shape: true
rules:
  - {match: {dst_port: 7001}, class: scavenge}
  - {match: {dst_port: 7002}, class: reserve, rate: 400mbit}
  - {match: {dst_port: 7003}, class: reserve, rate: 50mbit, ceil: 50mbit}
`
	// payloadShare is TCP's over IPv4, in standard frames.
	payloadShare = 1448.0 / 1514
	settleTime   = 500 * time.Millisecond
)

func megabitsOf(rates ...fabric.Rate) (sum float64) {
	for _, rate := range rates {
		sum += float64(rate) / 1e6
	}
	return sum
}

// steady returns the rates of some transfers once they have settled.
func (b *bench) steady(l *lab.Lab, routes ...lab.Route) ([]fabric.Rate, error) {
	transfers, finish, err := l.StartTransfers(b.ctx, routes...)
	if err != nil {
		return make([]fabric.Rate, len(routes)), err
	}
	b.sleep(settleTime)
	return lab.Rates(b.ctx, b.runTime/2, transfers...), finish()
}

func classes(b *bench) error {
	plain, err := b.build(cable, noAgents)
	if err != nil {
		return err
	}
	l, err := b.build(cable, noAgents)
	if err != nil {
		return err
	}

	err = l.SetRules(b.ctx, "a", classRules)
	if err != nil {
		return err
	}
	const (
		alone     = "Normal flow alone, no agent"
		scavenger = "Scavenger alone"
		normal    = "Normal flow beside a scavenger"
		yielded   = "That scavenger"
		gap       = "Its longest wait between two reads, ms"
		back      = "Its time back to 90% of the link, ms"
		reserved  = "400 Mb/s reserved, against eight flows, with headers"
		capped    = "Ceiling of 50 Mb/s, on an idle link, with headers"
	)
	t := b.table("Mb/s, unless named", 1)
	for _, congestion := range congestions {
		to := func(port uint16) lab.Route {
			return lab.Route{From: "a", To: "b", Port: port, Congestion: strings.ToLower(congestion)}
		}
		first := func(row string, l *lab.Lab, share float64, routes ...lab.Route) func() error {
			return func() error {
				rates, err := b.steady(l, routes...)
				t.add(row, congestion, megabitsOf(rates[0])/share)
				return err
			}
		}
		err := interleave(b.runs, first(alone, plain, 1, to(0)), func() error {
			background, err := l.StartTransfer(b.ctx, to(7001))
			if err != nil {
				return err
			}
			b.sleep(settleTime)
			full := lab.Rates(b.ctx, b.runTime/2, background)[0]
			foreground, err := l.StartTransfer(b.ctx, to(0))
			if err != nil {
				return errors.Join(err, background.Finish())
			}
			b.sleep(settleTime)
			rates := lab.Rates(b.ctx, b.runTime/2, foreground, background)
			t.add(scavenger, congestion, megabitsOf(full))
			t.add(normal, congestion, megabitsOf(rates[0]))
			t.add(yielded, congestion, megabitsOf(rates[1]))
			t.add(gap, congestion, milliseconds(background.LongestGap()))
			err = foreground.Finish()
			ended := time.Now()
			for rate := fabric.Rate(0); rate < full*9/10 && time.Since(ended) < waitTimeout && b.ctx.Err() == nil; {
				rate = lab.Rates(b.ctx, 50*time.Millisecond, background)[0]
			}
			t.add(back, congestion, milliseconds(time.Since(ended)))
			return errors.Join(err, background.Finish())
		}, first(reserved, l, payloadShare, append([]lab.Route{to(7002)}, slices.Repeat([]lab.Route{to(0)}, 8)...)...),
			first(capped, l, payloadShare, to(7003)))
		if err != nil {
			return err
		}
		of := func(row string) float64 { return t.median(row, congestion) }
		b.atLeast(0.97, of(scavenger)/of(alone), "%s: a scavenger alone, against the link", congestion)
		b.atLeast(0.97, of(normal)/of(alone), "%s: a normal flow beside it, against alone", congestion)
		b.atMost(1000, of(back), "%s: the scavenger has the link back, ms", congestion)
		b.atMost(2, 100*math.Abs(of(reserved)/400-1), "%s: the reservation is off by, %%", congestion)
		b.atMost(2, 100*math.Abs(of(capped)/50-1), "%s: the ceiling is off by, %%", congestion)
	}
	return nil
}

func gateways(b *bench) error {
	const row = "Four connections from site to site"
	route := lab.Route{From: "c", To: "d", Addr: lab.Sites[1].Addr(0), Congestion: "cubic"}
	rates := b.table("Mb/s", 0)
	labs := map[string]*lab.Lab{}
	var turns []func() error
	for _, mode := range []string{noHelp, "offload", "balance"} {
		l, err := b.build(lab.TwoSites)
		if err != nil {
			return err
		}
		labs[mode] = l
		err = l.MakeSites()
		if err == nil && mode != noHelp {
			err = l.StartGateways(b.ctx, "--mode", mode, "--max-backoff", "1s")
		}
		if err != nil {
			return err
		}
		turns = append(turns, func() error {
			got, err := b.steady(l, route, route, route, route)
			rates.add(row, mode, megabitsOf(got...))
			return err
		})
	}

	err := interleave(b.runs, turns...)
	if err != nil {
		return err
	}
	b.atLeast(1.9, rates.median(row, "balance")/rates.median(row, noHelp), "Balance mode against the LAN alone")

	transfer, err := labs["offload"].StartTransfer(b.ctx, route)
	if err != nil {
		return err
	}
	gaps := b.table("Longest wait between two reads, ms", 0)
	longest := 0.0
	for _, fault := range slices.Repeat([]string{"cut a", "silent a", "kill a", "kill b"}, 3) {
		gap, failed := b.strike(labs["offload"], transfer, fault)
		gaps.add("`"+fault+"`", "offload", milliseconds(gap))
		longest = max(longest, milliseconds(gap))
		err = cmp.Or(err, failed)
	}
	b.atMost(500, longest, "The longest of all, ms")
	return errors.Join(err, transfer.Finish())
}
