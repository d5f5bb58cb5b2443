package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"lightpath/internal/agent"
	"lightpath/internal/daemon"
	"lightpath/internal/lab"
)

const waitTimeout = time.Minute

// bench is one run: its settings, the result of the current suite, and that suite's labs.
type bench struct {
	ctx               context.Context
	binary, workloads string
	runs              int
	runTime           time.Duration
	only              *regexp.Regexp

	result *Result
	labs   []*lab.Lab
}

type option func(*lab.Options)

func cable(o *lab.Options) {
	o.Hosts = 2
	o.Wiring = lab.Cables
}
func noAgents(o *lab.Options) { o.Idle = o.HostNames() }
func unshaped(o *lab.Options) {
	o.Primary.Rate = 0
	o.Ports[0].Rate = 0
}

func agentArgs(args ...string) option {
	return func(o *lab.Options) { o.AgentArgs = append(o.AgentArgs, args...) }
}

// up builds a lab with an iperf3 server on b. It stays until closeLabs.
func (b *bench) up(options ...option) (*lab.Lab, error) {
	l, err := b.build(options...)
	if err != nil {
		return nil, err
	}
	return l, l.ServeIperf3(b.ctx, "b")
}

func (b *bench) build(options ...option) (*lab.Lab, error) {
	o := lab.DefaultOptions()
	o.Name = fmt.Sprintf("bench-%d-%d", os.Getpid(), len(b.labs))
	o.Binary = b.binary
	for _, apply := range options {
		apply(&o)
	}
	l, err := lab.Up(b.ctx, o)
	if err != nil {
		return nil, err
	}
	b.labs = append(b.labs, l)
	return l, nil
}

func (b *bench) closeLabs() (err error) {
	for _, l := range b.labs {
		err = errors.Join(err, l.Close())
	}
	b.labs = nil
	return err
}

func (b *bench) sleep(duration time.Duration) { daemon.Sleep(b.ctx, duration) }

func (b *bench) await(condition func() error) error {
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	return lab.Await(ctx, condition)
}

// awaitMoved waits until a's port has sent some megabytes more.
func (b *bench) awaitMoved(l *lab.Lab) error {
	before, _ := l.Traffic("a", "eth1")
	return b.await(func() error {
		now, err := l.Traffic("a", "eth1")
		if err != nil || now.SentBytes < before.SentBytes+16<<20 {
			return errors.Join(err, errors.New("nothing is moved"))
		}
		return nil
	})
}

func (b *bench) status(l *lab.Lab) (agent.Status, error) { return l.AgentStatus(b.ctx, "a") }

func (b *bench) sh(l *lab.Lab, node, format string, args ...any) error {
	_, err := l.Run(b.ctx, node, "sh", "-ec", fmt.Sprintf(format, args...))
	return err
}

// interleave takes turns among some measurements, starting each round with another,
// so that the machine's moods hit all alike.
func interleave(rounds int, measurements ...func() error) error {
	for round := range rounds {
		for i := range measurements {
			err := measurements[(i+round)%len(measurements)]()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

type iperf3Sum struct {
	Rate        float64 `json:"bits_per_second"`
	Bytes       float64 `json:"bytes"`
	Seconds     float64 `json:"seconds"`
	Retransmits float64 `json:"retransmits"`
	Packets     float64 `json:"packets"`
	Lost        float64 `json:"lost_packets"`
}

// iperf3Report is the end of iperf3's JSON.
type iperf3Report struct {
	Sent     iperf3Sum `json:"sum_sent"`
	Received iperf3Sum `json:"sum_received"`
	Reverse  iperf3Sum `json:"sum_received_bidir_reverse"`
	CPU      struct {
		Sender   float64 `json:"host_total"`
		Receiver float64 `json:"remote_total"`
	} `json:"cpu_utilization_percent"`
}

func (r iperf3Report) megabits() float64 { return r.Received.Rate / 1e6 }

func (r iperf3Report) resentPercent() float64 {
	const segment = 1448
	return 100 * r.Sent.Retransmits * segment / r.Sent.Bytes
}

// iperf3 runs the client on a, for the usual time unless the arguments give another.
func (b *bench) iperf3(l *lab.Lab, args ...string) (iperf3Report, error) {
	return b.runIperf3(l, []string{"iperf3"}, args...)
}

func (b *bench) runIperf3(l *lab.Lab, program []string, args ...string) (iperf3Report, error) {
	var report struct {
		End   iperf3Report
		Error string
	}
	// The server listens anew after each test.
	b.sleep(100 * time.Millisecond)
	command := append(append(program, "-J", "-c", "b", "-i", "0", "-t", strconv.Itoa(int(b.runTime.Seconds()))), args...)
	output, err := l.Run(b.ctx, "a", command...)
	err = errors.Join(err, json.Unmarshal([]byte(output), &report))
	if err == nil && report.Error != "" {
		err = errors.New(report.Error)
	}
	return report.End, err
}
