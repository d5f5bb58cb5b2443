package main

import (
	"errors"
	"regexp"
	"strconv"
	"time"

	"lightpath/internal/lab"
)

var pingTime = regexp.MustCompile(`time=([\d.]+) ms`)

// ping returns the round trips of a thousand pings from a to b, in milliseconds.
func (b *bench) ping(l *lab.Lab) (trips []float64, err error) {
	output, err := l.Run(b.ctx, "a", "env", "LC_ALL=C", "ping", "-n", "-c", "1000", "-i", "0.002", "b")
	for _, match := range pingTime.FindAllStringSubmatch(output, -1) {
		trip, _ := strconv.ParseFloat(match[1], 64)
		trips = append(trips, trip)
	}
	return trips, err
}

func smallFlows(b *bench) error {
	const idle, offload = "Idle", "offload"
	pings := b.table("Ping, ms", 3)
	rates := b.table("The bulk beside it", 0)
	var turns []func() error
	for _, c := range []struct {
		row, streams string
		option       option
	}{
		{idle, "", agentArgs()}, {noHelp, "1", noAgents}, {offload, "1", agentArgs()},
		{"balance", "4", agentArgs("--mode", "balance")},
		{"balance, headroom 10%", "4", agentArgs("--mode", "balance", "--headroom", "10%")},
		{"stripe", "1", agentArgs("--mode", "stripe")},
		{"stripe, headroom 10%", "1", agentArgs("--mode", "stripe", "--headroom", "10%")},
	} {
		l, err := b.up(cable, c.option)
		if err != nil {
			return err
		}
		turns = append(turns, func() error {
			bulk := make(chan error, 1)
			go func() {
				if c.streams == "" {
					bulk <- nil
					return
				}
				report, err := b.iperf3(l, "-C", "cubic", "-t", "4", "-P", c.streams)
				rates.add(c.row, "Mb/s", report.megabits())
				bulk <- err
			}()
			b.sleep(500 * time.Millisecond)
			trips, err := b.ping(l)
			err = errors.Join(err, <-bulk)
			if err == nil {
				pings.add(c.row, "Median", median(trips))
				pings.add(c.row, "99th percentile", percentile(99, trips))
			}
			return err
		})
	}

	err := interleave(b.runs, turns...)
	if err != nil {
		return err
	}
	b.atMost(1.5, pings.median(offload, "99th percentile")/pings.median(idle, "99th percentile"),
		"99th percentile beside a moved flow, against idle")
	return nil
}
