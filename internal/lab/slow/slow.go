// Package slow builds transfers that are slow for a known reason, and asks Lightpath for its verdict.
// Tests and benchmarks share it.
package slow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/running"
	"lightpath/internal/measure/throughput"
)

// Case is a path, two hosts and a load, with the one thing that limits them.
type Case struct {
	Name       string
	Truth      diagnose.Cause
	SetBy      string
	Congestion string
	Link       lab.Link
	// Hidden moves the link's rate limit from the hosts, which could read it, into the switch.
	Hidden bool
	// The ceilings are ample unless given.
	SendCeiling, ReceiveCeiling fabric.Size
	// BlackHole gives both hosts jumbo frames, which the switch drops.
	BlackHole bool
	Seconds   int

	// Program, if set, is judged by `why` on the host named by Asked. Otherwise `measure throughput` runs, with the Flags.
	Program *Program
	Asked   string
	Flags   []string
}

func (c Case) String() string {
	return fmt.Sprintf("%s (%s, %v, %v, hidden %v, %+v on %q, %v)",
		c.Name, c.Congestion, c.Link.Rate, c.Link.Delay, c.Hidden, c.Program, c.Asked, c.Flags)
}

// TruthAt is the cause of a run that reached some rate. Reordering slows BBR down in some runs, and not in others.
func (c Case) TruthAt(rate fabric.Rate) diagnose.Cause {
	if c.Link.Reorder > 0 && rate > 0 && rate < c.Link.Rate/2 {
		return diagnose.Reordering
	}
	return c.Truth
}

// Finding is a verdict, with the rate that it is about.
type Finding struct {
	diagnose.Limit
	Rate fabric.Rate
}

// Verdict builds the case in a lab of its own.
func (c Case) Verdict(ctx context.Context, name, binary string) (limit Finding, err error) {
	options := lab.DefaultOptions()
	options.Name = name
	options.Binary = binary
	options.Hosts = 2
	options.Wiring = lab.Cables
	options.Primary = c.Link
	options.Idle = options.HostNames()
	l, err := lab.Up(ctx, options)
	if err != nil {
		return limit, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	err = c.prepare(ctx, l)
	if err != nil {
		return limit, err
	}
	if c.Program == nil {
		var result throughput.Result
		err = l.Serve(ctx, "b")
		if err == nil {
			err = l.RunJSON(ctx, "a", &result,
				append([]string{"measure", "throughput", "b", "-t", fmt.Sprint(c.Seconds)}, c.Flags...)...)
		}
		if result.Limit.Cause != "" {
			// A black hole leaves a verdict and no rate.
			return Finding{result.Limit, *cmp.Or(result.Goodput, new(fabric.Rate))}, nil
		}
		return limit, err
	}

	stop, err := c.Program.start(ctx, l)
	if err != nil {
		return limit, err
	}
	defer stop()
	daemon.Sleep(ctx, time.Duration(c.Seconds-2)*time.Second)
	var result running.Result
	err = l.RunJSON(ctx, c.Asked, &result, "why")
	if err != nil || len(result.Groups) == 0 {
		return Finding{Limit: diagnose.Common(nil)}, err
	}
	return Finding{result.Groups[0].Limit, result.Groups[0].Rate}, nil
}

func (c Case) prepare(ctx context.Context, l *lab.Lab) (err error) {
	const ample = 64 * fabric.MiB
	for _, host := range l.HostNames() {
		script := "ip route change 198.18.0.0/24 dev eth0 congctl " + c.Congestion
		if c.Hidden && c.Link.Rate > 0 {
			script += "; tc qdisc del dev eth0 root"
		}
		if c.BlackHole {
			// A veth passes segments of any size that are not yet split.
			script += "; ip link set eth0 mtu 9000 gso_max_segs 1"
		}
		_, failed := l.Run(ctx, host, "sh", "-ec", script)
		err = cmp.Or(err, failed, l.SetCeilings(host, cmp.Or(c.SendCeiling, ample), cmp.Or(c.ReceiveCeiling, ample)))
	}
	return err
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Cases draws one of each kind for an algorithm, cubic or bbr. Each is built well clear of any second limit.
func Cases(random *rand.Rand, congestion string) []Case {
	const ms = time.Millisecond
	far := func() lab.Link {
		return lab.Link{Rate: pick(random, 200*fabric.Mbit, 500*fabric.Mbit), Delay: pick(random, 40*ms, 60*ms, 100*ms)}
	}
	near := func() lab.Link {
		return lab.Link{Rate: pick(random, 50*fabric.Mbit, 100*fabric.Mbit), Delay: pick(random, 2*ms, 10*ms, 20*ms)}
	}
	small := func() fabric.Size { return pick(random, 128*fabric.KiB, 192*fabric.KiB, 256*fabric.KiB) }
	either := func() *Program { return pick(random, nil, &Program{}) }
	// BBR does not slow down for a little loss, and so fills the link. For reordering, see TruthAt.
	unlessBBR := func(cause diagnose.Cause) diagnose.Cause {
		if congestion == "bbr" {
			return diagnose.Link
		}
		return cause
	}

	outOfReach := fabric.Gbit
	if congestion == "bbr" {
		outOfReach = 100 * fabric.Mbit
	}
	lossy := lab.Link{Rate: 100 * fabric.Mbit, Delay: pick(random, 10*ms, 20*ms, 40*ms), Loss: 0.01}
	rarelyLossy := lab.Link{Rate: outOfReach, Delay: 100 * ms, Loss: 0.0001}
	reordering := lab.Link{Rate: outOfReach, Delay: pick(random, 30*ms, 40*ms), Reorder: 0.02}
	cases := []Case{
		{
			Name:    "send buffer set by the program",
			Truth:   diagnose.SendBuffer,
			SetBy:   "program",
			Link:    lab.Link{Rate: fabric.Gbit, Delay: 100 * ms},
			Program: &Program{SendBuffer: 128 << 10},
		},
		{
			Name:        "low ceiling at the sender",
			Truth:       diagnose.SendBuffer,
			SetBy:       "sysctl",
			Link:        far(),
			SendCeiling: small(),
			Program:     either(),
		},
		{
			Name:           "low ceiling at the receiver",
			Truth:          diagnose.ReceiveBuffer,
			SetBy:          "sysctl",
			Link:           far(),
			ReceiveCeiling: small(),
			Flags:          pick(random, nil, []string{"-R"}),
		},
		{
			Name:           "the same, seen by the sender",
			Truth:          diagnose.ReceiveBuffer,
			Link:           far(),
			ReceiveCeiling: small(),
			Program:        &Program{},
		},
		{
			Name:    "receive buffer set by the program",
			Truth:   diagnose.ReceiveBuffer,
			SetBy:   "program",
			Link:    far(),
			Program: &Program{ReceiveBuffer: 128 << 10},
			Asked:   "b",
		},
		{
			Name:           "slow reader",
			Truth:          diagnose.SlowReceiver,
			Link:           near(),
			ReceiveCeiling: 2 * fabric.MiB,
			Program:        &Program{ReadRate: pick(random, 5*fabric.Mbit, 10*fabric.Mbit)},
			Asked:          pick(random, "a", "b"),
		},
		{
			Name:    "waits for a reply to each block",
			Truth:   diagnose.Application,
			Link:    far(),
			Program: &Program{Writes: []int{pick(random, 32<<10, 64<<10, 128<<10)}},
		},
		{
			Name:    "header and body with Nagle on",
			Truth:   diagnose.DelayedAck,
			Link:    lab.Link{Rate: fabric.Gbit, Delay: pick(random, 0, ms, 5*ms)},
			Program: &Program{Writes: []int{pick(random, 16, 100), pick(random, 200, 1000)}, Nagle: true},
		},
		{Name: "1% loss", Truth: unlessBBR(diagnose.Loss), Link: lossy, Program: either()},
		{Name: "0.01% loss at 100 ms", Truth: unlessBBR(diagnose.Loss), Link: rarelyLossy, Seconds: 10},
		{Name: "reordering", Truth: unlessBBR(diagnose.Reordering), Link: reordering, Program: either()},
		{Name: "jumbo frames into a silent hop", Truth: diagnose.MTU, Link: near(), BlackHole: true, Program: either()},
		{
			Name: "paced socket", Truth: diagnose.Pacing, Link: near(), Flags: []string{"--fq-rate", pick(random, "10M", "30M")},
		},
		{Name: "tiny writes", Truth: diagnose.CPU, Link: lab.Link{}, Flags: []string{"-l", pick(random, "16", "64", "200")}},
		{
			Name:    "full link",
			Truth:   diagnose.Link,
			Link:    near(),
			Program: either(),
			Flags:   []string{"-P", pick(random, "1", "4")},
		},
	}

	for i := range cases {
		c := &cases[i]
		c.Congestion = congestion
		c.Hidden = pick(random, false, true)
		c.Seconds = cmp.Or(c.Seconds, 4)
		c.Asked = cmp.Or(c.Asked, "a")
	}
	return cases
}
