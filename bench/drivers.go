package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/controller"
	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/lab/rig"
	"lightpath/internal/wire"
)

func drivers(b *bench) error {
	setUps := b.table("A set-up, ms", 2)
	batches := b.table("160 circuits", 0)
	for _, kind := range rig.Kinds {
		if !kind.Network || !b.only.MatchString(kind.Name) {
			continue
		}
		l, err := b.build(rig.Options)
		if err != nil {
			return err
		}
		r := rig.New(l)
		err = r.Build(kind)
		if err == nil && r.Batches {
			err = b.timeBatches(l, r, func(column string, value float64) { batches.add(kind.Name, column, value) })
		}
		if err == nil {
			err = b.timeSetUps(l, r, func(column string, value float64) { setUps.add(kind.Name, column, value) })
		}
		r.Close()
		err = errors.Join(err, b.closeLabs())
		if err != nil {
			return fmt.Errorf("%s: %w", kind.Name, err)
		}
		b.atMost(5, setUps.median(kind.Name, ownShare), "%s: the controller's own share, ms", kind.Name)
		if r.Batches {
			b.atMost(1, batches.median(kind.Name, "Orders"), "%s: orders for 160 circuits", kind.Name)
		}
	}
	return nil
}

const ownShare = "The controller"

func (b *bench) timeBatches(l *lab.Lab, r *rig.Rig, record func(column string, value float64)) error {
	ports := map[int]string{}
	circuits := []fabric.Circuit(nil)
	for n := 1; n < rig.Ports; n += 2 {
		ports[n] = fmt.Sprintf("h%d/eth1", n)
		ports[n+1] = fmt.Sprintf("h%d/eth2", n)
		circuits = append(circuits, fabric.Join(n, n+1))
	}

	err := r.WriteConfig(ports, "")
	if err != nil {
		return err
	}
	settings, err := controller.LoadConfig(l.Path("controller.yaml"))
	if err != nil {
		return err
	}

	device := settings.Switches[0].Open(nil)
	defer device.Close()
	return l.Do(lab.Controller, func() error {
		for range b.runs {
			_, err := device.List(b.ctx)
			if err != nil {
				return err
			}
			r.Set(rig.None)
			started := time.Now()
			_, table, err := device.Apply(b.ctx, driver.Batch{Add: circuits})
			took := time.Since(started)
			orders, busy := r.Counts()
			err = errors.Join(err, r.Clear())
			if err != nil || len(table) != len(circuits) {
				return errors.Join(err, fmt.Errorf("the switch made %d circuits", len(table)))
			}
			record("Orders", float64(orders))
			record("ms in all", milliseconds(took))
			record("ms in the switch", milliseconds(busy))
		}
		return nil
	})
}

// timeSetUps runs from the demand leaving an agent to the notice of its circuit arriving there.
func (b *bench) timeSetUps(l *lab.Lab, r *rig.Rig, record func(column string, value float64)) error {
	err := r.WriteConfig(map[int]string{1: "a/eth1", 2: "b/eth1"}, "")
	if err != nil {
		return err
	}
	err = l.StartDaemon(b.ctx, lab.Controller)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(b.ctx, 5*waitTimeout)
	defer cancel()
	sender, senderErr := scriptAgent(ctx, l, "a")
	receiver, receiverErr := scriptAgent(ctx, l, "b")
	err = errors.Join(senderErr, receiverErr)
	if err != nil {
		return err
	}

	receiver.report("", nil)
	for range 8 * b.runs {
		sender.report("", nil)
		err := b.await(func() error { return circuitsAreGone(ctx, l) })
		if err != nil {
			return err
		}
		b.sleep(100 * time.Millisecond)
		r.Set(rig.None)
		started := time.Now()
		sender.report("", []wire.Demand{{Dst: l.Addr("b"), Rate: fabric.Gbit}})
		select {
		case arrived := <-sender.expected:
			_, busy := r.Counts()
			record(ownShare, milliseconds(arrived.Sub(started)-busy))
			record("The switch", milliseconds(busy))
		case <-ctx.Done():
			return errors.New("no circuit came")
		}
		sender.report(health.Paused, nil)
		err = b.await(func() error { return circuitsAreGone(ctx, l) })
		if err != nil {
			return err
		}
	}
	return nil
}

func circuitsAreGone(ctx context.Context, l *lab.Lab) error {
	status, err := l.ControllerStatus(ctx)
	if err != nil || len(status.Circuits) > 0 || !status.Switches[0].Reachable {
		return errors.Join(err, errors.New("the switch is not ready"))
	}
	return nil
}

// scriptedAgent speaks for a host on a real connection.
type scriptedAgent struct {
	addr     netip.Addr
	outbox   chan wire.Message
	expected chan time.Time
}

func scriptAgent(ctx context.Context, l *lab.Lab, host string) (*scriptedAgent, error) {
	keys, err := config.ReadKeys(l.Path("fabric.key"))
	if err != nil {
		return nil, err
	}
	var conn *wire.Conn
	err = l.Do(host, func() (err error) {
		conn, err = wire.Dial(ctx, l.ControllerAddress(), keys, wire.Hello{Versions: wire.Spoken, Name: host, Instance: 1})
		return err
	})
	if err != nil {
		return nil, err
	}

	agent := &scriptedAgent{addr: l.Addr(host), outbox: make(chan wire.Message, 16), expected: make(chan time.Time, 1000)}
	go func() {
		_ = conn.Exchange(ctx, agent.outbox, func(message wire.Message) {
			if message.Expect != nil {
				agent.expected <- time.Now()
			} else if message.Leave != nil {
				agent.outbox <- wire.Message{Left: message.Leave}
			}
		})
	}()
	return agent, nil
}

func (a *scriptedAgent) report(problem health.Code, demand []wire.Demand) {
	a.outbox <- wire.Message{Report: &wire.Report{
		Primaries: []fabric.Primary{{Name: lab.Primary, MTU: 1500, Prefixes: []netip.Prefix{netip.PrefixFrom(a.addr, 32)}}},
		Ports:     []wire.PortReport{{Name: "eth1", Problem: string(problem)}}, Demand: demand,
	}}
}
