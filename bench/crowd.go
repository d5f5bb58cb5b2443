package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/rig"
)

func crowd(b *bench) error {
	err := errors.Join(b.scriptedCrowd(), b.closeLabs())
	if err != nil {
		return err
	}
	return b.realCrowd()
}

// stopwatch times demand until a switch is ordered to connect its sender.
type stopwatch struct {
	mu      sync.Mutex
	started map[int]time.Time
	took    []float64
}

func (s *stopwatch) start(host int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started[host] = time.Now()
}

func (s *stopwatch) stop(host int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	started, running := s.started[host]
	if running {
		s.took = append(s.took, milliseconds(time.Since(started)))
		delete(s.started, host)
	}
}

func (b *bench) scriptedCrowd() error {
	const hosts, reportsPerSecond, pairsPerSecond, life = 1000, 5000, 50, 2 * time.Second
	l, err := b.build(rig.Options)
	if err != nil {
		return err
	}
	r := rig.New(l)
	watch := &stopwatch{started: map[int]time.Time{}}
	defer r.Close()
	c, err := r.Crowd(hosts, watch.stop)
	if err != nil {
		return err
	}

	b.sleep(2 * time.Second)
	// Pauses of this process would count against the controller.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	random := rand.New(rand.NewPCG(1, 1))
	busyUntil := make([]time.Time, hosts)
	began := time.Now()
	length := time.Duration(b.runs) * 6 * time.Second
	reports := 0
	pairs := 0
	for now := began; now.Sub(began) < length && b.ctx.Err() == nil; now = time.Now() {
		for ; reports < int(now.Sub(began).Seconds()*reportsPerSecond); reports++ {
			c.Report(reports % hosts)
		}
		for pairs < int(now.Sub(began).Seconds()*pairsPerSecond) {
			from := random.IntN(hosts)
			to := from - from%rig.HostsOnSwitch + random.IntN(rig.HostsOnSwitch)
			if from != to && !slices.ContainsFunc([]int{from, to}, func(host int) bool {
				return now.Before(busyUntil[host]) || c.Mate(host) >= 0
			}) {
				busyUntil[from] = now.Add(life + time.Second)
				busyUntil[to] = now.Add(life + time.Second)
				pairs++
				watch.start(from)
				c.Send(from, to, fabric.Gbit)
				time.AfterFunc(life, func() { c.Send(from, to, 0) })
			}
		}
		time.Sleep(time.Millisecond)
	}

	b.sleep(time.Second)
	memory, err := peakMemory(l.Daemon(lab.Controller).PID())
	watch.mu.Lock()
	defer watch.mu.Unlock()
	if err != nil || len(watch.took) != pairs {
		return errors.Join(err, fmt.Errorf("%d of %d pairs got a circuit", len(watch.took), pairs))
	}

	table := b.table("1,000 scripted agents", 1)
	row := "From demand to the switch's order, ms"
	table.add(row, "Median", median(watch.took))
	table.add(row, "99th percentile", percentile(99, watch.took))
	table.add(row, "Longest", slices.Max(watch.took))
	table.add(row, "Circuits", float64(pairs))
	b.atMost(20, percentile(99, watch.took), "From demand to order, 99th percentile, ms")
	b.atMost(300, memory, "The controller's peak memory, MB")
	return nil
}

func (b *bench) realCrowd() error {
	const hosts, senders = 50, 16
	l, err := b.build(func(o *lab.Options) {
		o.Hosts = hosts
		o.Primary.Rate = 100 * fabric.Mbit
		o.Ports[0].Rate = 100 * fabric.Mbit
		o.ControllerConfig = "min_rate: 10mbit\nmax_wait: 4s\n"
	})
	if err != nil {
		return err
	}

	end := time.Now().Add(time.Duration(b.runs) * 6 * time.Second)
	names := l.HostNames()
	failures := make([]error, senders)
	var sending sync.WaitGroup
	for i := range senders {
		sending.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(i), 2)); time.Now().Before(end) && failures[i] == nil; {
				// Ten popular hosts make for contention.
				route := lab.Route{From: names[10+random.IntN(hosts-10)], To: names[random.IntN(10)]}
				_, finish, err := l.StartTransfers(b.ctx, route)
				failures[i] = err
				if err == nil {
					b.sleep(time.Duration(500+random.IntN(4000)) * time.Millisecond)
					failures[i] = finish()
				}
			}
		})
	}

	var clashes, looks int
	for ; time.Now().Before(end) && err == nil; looks++ {
		var found int
		found, err = b.countClashes(l, names[looks%10])
		clashes += found
		b.sleep(20 * time.Millisecond)
	}

	sending.Wait()
	err = errors.Join(err, errors.Join(failures...))
	if err != nil {
		return err
	}
	count := func(node, pattern string) float64 {
		return float64(len(regexp.MustCompile(pattern).FindAllString(l.Log(node), -1)))
	}
	table := b.table("50 real agents", 0)
	row := "Under shifting demand"
	table.add(row, "Circuits made", count(lab.Switch, `msg="connected`))
	table.add(row, "Made way for another", count(lab.Controller, `reason="it makes way`))
	table.add(row, "Looks", float64(looks))
	b.atMost(0, float64(clashes)+count(lab.Controller, `is in use`), "Ports seen in two circuits, or ordered while in one")
	return nil
}

// countClashes looks at the controller's list, and at the peers that one host has on its port.
func (b *bench) countClashes(l *lab.Lab, host string) (clashes int, _ error) {
	status, err := l.ControllerStatus(b.ctx)
	held := map[int]bool{}
	for _, c := range status.Circuits {
		if held[c.Ports[0]] || held[c.Ports[1]] || c.State == circuits.Foreign {
			clashes++
		}
		held[c.Ports[0]] = true
		held[c.Ports[1]] = true
	}
	agent, agentErr := l.AgentStatus(b.ctx, host)
	return clashes + max(0, agent.PathsUp()-1), errors.Join(err, agentErr)
}
