package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/throughput"
)

// served builds two hosts without agents, with our server on b. It takes iperf3's port, so that one is on 5202.
func (b *bench) served(link lab.Link) (*lab.Lab, error) {
	l, err := b.build(cable, noAgents, func(o *lab.Options) { o.Primary = link })
	if err != nil {
		return nil, err
	}
	_, err = l.Start("b", nil, nil, "iperf3", "-s", "-p", "5202")
	return l, cmp.Or(err, l.Serve(b.ctx, "b"), l.AwaitListener(b.ctx, "b", 5202))
}

// throughput runs our client on a, for the usual time unless the arguments give another.
func (b *bench) throughput(l *lab.Lab, args ...string) (result throughput.Result, megabits float64, err error) {
	err = l.RunJSON(b.ctx, "a", &result,
		append([]string{"measure", "throughput", "b", "-t", fmt.Sprint(b.runTime.Seconds())}, args...)...)
	if err != nil {
		return result, 0, err
	}
	return result, float64(*result.Goodput) / 1e6, nil
}

func measure(b *bench) error {
	l, err := b.served(lab.Link{})
	if err != nil {
		return err
	}
	rates := b.table("Unshaped links, Mb/s", 0)
	for _, streams := range []int{1, 8} {
		for _, length := range []string{"128K", "1500"} {
			args := []string{"-t", "2", "-P", strconv.Itoa(streams), "-l", length}
			row := "`" + strings.Join(args[2:], " ") + "`"
			if !b.only.MatchString(row) {
				continue
			}
			err := interleave(2*b.runs, func() error {
				report, err := b.iperf3(l, append(args, "-p", "5202")...)
				rates.add(row, "iperf3", report.megabits())
				return err
			}, func() error {
				_, megabits, err := b.throughput(l, args...)
				rates.add(row, ours, megabits)
				return err
			})
			if err != nil {
				return err
			}
			b.atLeast(1, rates.median(row, ours)/rates.median(row, "iperf3"), "%s: against iperf3", row)
		}
	}
	return b.accuracy()
}

func (b *bench) accuracy() error {
	const title = "Readings on known links"
	if !b.only.MatchString(title) {
		return nil
	}
	readings := b.table(title, 2)
	var worstRate, worstDelay float64
	for _, link := range []lab.Link{
		{Rate: 5 * fabric.Mbit},
		{Rate: 100 * fabric.Mbit, Delay: 20 * time.Millisecond},
		{Rate: fabric.Gbit, Delay: 5 * time.Millisecond},
		{Rate: 50 * fabric.Mbit, Delay: 50 * time.Millisecond, Loss: 0.02},
	} {
		l, err := b.served(link)
		if err != nil {
			return err
		}
		// TCP cannot fill a lossy link, so that gets UDP, whose frames have fewer headers.
		row := fmt.Sprintf("%v, %v, %v loss", link.Rate, link.Delay, link.Loss)
		args := []string{"-O", "1", "-t", "3", "-C", "cubic"}
		headers := 66.0
		if link.Loss > 0 {
			args = []string{"-O", "1", "-t", "3", "-u", "-b", "49M"}
			headers = 42
		}
		expected := float64(link.Rate) / 1e6 * 1448 / (1448 + headers) * float64(1-link.Loss)
		readings.add(row, "Payload that fits, Mb/s", expected)
		for range b.runs {
			var pings latency.Result
			result, megabits, err := b.throughput(l, args...)
			err = cmp.Or(err, l.RunJSON(b.ctx, "a", &pings, "measure", "latency", "b", "-c", "50", "-i", "0.01", "-W", "0.2"))
			if err != nil {
				return err
			}
			readings.add(row, "Goodput", megabits)
			readings.add(row, "Round trip, ms", *pings.P50*1000)
			udp := result.Transfers[0].UDP
			if udp != nil {
				readings.add(row, "Lost on the way, %", 100*float64(*udp.LostOnTheWay)/float64(udp.Packets))
			}
		}
		worstRate = max(worstRate, 100*math.Abs(readings.median(row, "Goodput")/expected-1))
		worstDelay = max(worstDelay, math.Abs(readings.median(row, "Round trip, ms")-milliseconds(link.Delay)))
	}
	b.atMost(2, worstRate, "The largest error of a rate, %%")
	b.atMost(1, worstDelay, "The largest error of a delay, ms")
	return nil
}
