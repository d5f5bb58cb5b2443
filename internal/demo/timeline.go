package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// TimelineStep is the time between two of a timeline's rates.
const TimelineStep = 500 * time.Millisecond

// Timeline is the rates of some senders, before and after one change.
type Timeline struct {
	Step float64 `json:"step_s"`
	// Change is when it was made.
	Change  float64  `json:"change_s"`
	Senders []Sender `json:"senders"`
	// Assumption is what the lab was told, and so does not show.
	Assumption string `json:"assumption"`
}

// Sender is one host's transfer. Before and After are means over the last 2 s of each part.
type Sender struct {
	Host   string        `json:"host"`
	Before fabric.Rate   `json:"before_bps"`
	After  fabric.Rate   `json:"after_bps"`
	Rates  []fabric.Rate `json:"rates_bps"`
}

// scenario is an experiment with one change half way.
type scenario struct {
	options          lab.Options
	prepare, change  func(*lab.Lab) error
	routes           []lab.Route
	before, after    time.Duration
	lab, first, then string
	assumption       string
}

func (s scenario) perform(ctx context.Context, binary string, progress Progress) (timeline Timeline, err error) {
	s.options.Name = fmt.Sprintf("demo-%d", os.Getpid())
	s.options.Binary = binary
	progress("Building a lab", s.lab)
	l, err := lab.Up(ctx, s.options)
	if err != nil {
		return timeline, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	err = s.prepare(l)
	if err != nil {
		return timeline, err
	}

	transfers, finish, err := l.StartTransfers(ctx, s.routes...)
	if err != nil {
		return timeline, err
	}
	defer func() { err = errors.Join(err, finish(), ctx.Err()) }()
	timeline = Timeline{
		Step:       TimelineStep.Seconds(),
		Change:     s.before.Seconds(),
		Senders:    make([]Sender, len(transfers)),
		Assumption: s.assumption,
	}

	watch := func(step string, duration time.Duration, mean func(*Sender) *fabric.Rate) {
		const averaged = 4
		for left := duration / TimelineStep; left > 0 && ctx.Err() == nil; left-- {
			var news []string
			for i, rate := range lab.Rates(ctx, TimelineStep, transfers...) {
				sender := &timeline.Senders[i]
				sender.Host = s.routes[i].From
				sender.Rates = append(sender.Rates, rate)
				news = append(news, fmt.Sprintf("%s %-10v", sender.Host, rate))
				if left <= averaged {
					*mean(sender) += rate / averaged
				}
			}
			progress(step, strings.TrimSpace(strings.Join(news, " ")))
		}
	}

	watch(s.first, s.before, func(sender *Sender) *fabric.Rate { return &sender.Before })
	err = s.change(l)
	if err != nil {
		return timeline, err
	}
	watch(s.then, s.after, func(sender *Sender) *fabric.Rate { return &sender.After })
	return timeline, nil
}

// PerformScavenger repeats SLAC's experiment at SC2001: a, b and c send to d, and a is marked half way.
func PerformScavenger(ctx context.Context, binary string, progress Progress) (Timeline, error) {
	s := scenario{
		options: lab.DefaultOptions(),
		before:  5 * time.Second,
		after:   5 * time.Second,
		lab:     "a, b and c send to d, through one link of 1 Gb/s",
		first:   "Nothing is marked",
		then:    "a is marked CS1",
		assumption: "the bottleneck honours the mark, here through an agent with `shape: true`; " +
			"most switches and routers must be set up for that",
		prepare: func(l *lab.Lab) error {
			return errors.Join(l.SetRules(ctx, lab.Network, "shape: true\nprimary: d-eth0\n"),
				l.SetRules(ctx, "a", "rules: []\n"))
		},
		change: func(l *lab.Lab) error { return l.SetRules(ctx, "a", "rules: [{class: scavenge, mark: cs1}]\n") },
	}
	s.options.Hosts = 4
	s.options.Wiring = lab.SecondSwitch
	s.options.Idle = s.options.HostNames()
	for _, host := range []string{"a", "b", "c"} {
		s.routes = append(s.routes, lab.Route{From: host, To: "d", Congestion: "cubic"})
	}
	return s.perform(ctx, binary, progress)
}

// PerformWAN has a's flow to b leave a path that loses packets, and that c also uses, for a clean circuit.
func PerformWAN(ctx context.Context, binary string, progress Progress) (Timeline, error) {
	command := func(name string) func(*lab.Lab) error {
		return func(l *lab.Lab) error {
			_, err := l.Run(ctx, "a", "lightpath", name)
			return err
		}
	}
	s := scenario{
		options: lab.DefaultOptions(),
		before:  5 * time.Second,
		after:   12 * time.Second,
		prepare: command("pause"),
		change:  command("resume"),
		routes:  []lab.Route{{From: "a", To: "b", Congestion: "cubic"}, {From: "c", To: "b", Congestion: "bbr"}},
		lab:     "a and c send to b, over 20 ms at 200 Mb/s",
		first:   "On the primary",
		then:    "a may use a circuit",
		assumption: "the primary loses 0.1% of packets and the circuit none. " +
			"The lab is set up that way, and since a uses CUBIC, that loss decides the result",
	}

	clean := lab.Link{Rate: 200 * fabric.Mbit, Delay: 20 * time.Millisecond}
	s.options.Ports[0] = clean
	s.options.Primary = clean
	s.options.Primary.Loss = 0.001
	s.options.Idle = []string{"c"}
	// A flow that is starved needs lower thresholds.
	s.options.AgentArgs = []string{"--elephant-size", "64KiB"}
	s.options.ControllerConfig = "min_rate: 200kbit\n"
	return s.perform(ctx, binary, progress)
}
