package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/report"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

const siteCount = 25

// campaign runs the real schedule for six rounds, and halves one site's link after the third.
func campaign(b *bench) error {
	const halved, payloadShare = "m", 1448.0 / 1514
	l, err := b.build(func(o *lab.Options) {
		o.Hosts = siteCount + 1
		o.Wiring = lab.SecondSwitch
		o.Primaries = map[string]lab.Link{"a": {}}
		o.Idle = o.HostNames()
		for i, site := range o.HostNames()[1:] {
			o.Primaries[site] = lab.Link{
				Rate: fabric.Rate(10+i*7%siteCount*10) * fabric.Mbit, Delay: time.Duration(1+2*i) * time.Millisecond,
			}
		}
	})
	if err != nil {
		return err
	}

	sites := l.HostNames()[1:]
	for i, site := range sites {
		if i%2 == 0 {
			err = cmp.Or(err, l.Serve(b.ctx, site))
		} else {
			err = cmp.Or(err, l.ServeIperf3(b.ctx, site))
		}
		err = cmp.Or(err, l.SetCeilings(site, 32*fabric.MiB, 32*fabric.MiB))
	}

	file := l.Path("campaign.yaml")
	text := fmt.Sprintf("{every: 100s, tests: {kind: throughput, time: 2s, warm_up: 1s, congestion: bbr}, sites: [%s]}",
		strings.Join(sites, ", "))
	err = cmp.Or(err, l.SetCeilings("a", 32*fabric.MiB, 32*fabric.MiB), os.WriteFile(file, []byte(text), 0o600))
	if err != nil {
		return err
	}

	runner, err := l.Start("a", nil, nil, "lightpath", "campaign", "run", file)
	if err != nil {
		return err
	}
	var whole report.Whole
	for _, rounds := range []int{3, 6} {
		// The log would tell sooner, but this is what a user would ask.
		for ; len(whole.Results) < rounds*siteCount; _ = l.RunJSON(b.ctx, "a", &whole, "campaign", "report", file) {
			b.sleep(4 * time.Second)
			if b.ctx.Err() != nil || runner.Ended() {
				return errors.New("the campaign has ended")
			}
		}
		err := l.SetRate(halved, l.Primaries[halved].Rate/2)
		if err != nil {
			return err
		}
	}

	shares := b.table("Goodput, % of the link's rate", 1)
	worst := 0.0
	flaggedAfter := math.Inf(1)
	others := 0.0
	for i, r := range whole.Results {
		round := i/siteCount + 1
		link := l.Primaries[r.Site]
		if r.Goodput == nil {
			return fmt.Errorf("%s: %s", r.Site, r.Reason)
		}
		if r.Site == halved && round > 3 {
			link.Rate /= 2
		}
		share := float64(*r.Goodput) / float64(lab.Inbound(link.Rate))
		shares.add("25 sites of 10 to 250 Mb/s and 1 to 49 ms", "6 rounds", 100*share)
		worst = max(worst, 100*math.Abs(share/payloadShare-1))
		if r.Status == history.Dropped && r.Site == halved {
			flaggedAfter = min(flaggedAfter, float64(round-3))
		} else if r.Status == history.Dropped {
			others++
		}
	}

	b.atMost(5, worst, "The worst of 150 results: %% off the payload that its link can carry")
	memory, err := peakMemory(runner.PID())
	b.atMost(60, memory, "The campaign's peak: resident, MB")
	b.atMost(3, min(flaggedAfter, 99), "Rounds until the halved site is flagged")
	b.atMost(0, others, "Flags on steady sites")
	return err
}
