package softswitch

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/softswitch/management"
)

// appliance is what the consoles share.
type appliance struct {
	config Config
	log    *slog.Logger
	table  *table
	gate   gate

	// mode is held for reading by a change to one connection, and for writing by a change to all.
	mode  sync.RWMutex
	cycle *cycle

	// management is nil without --mgmt. bound is the one address that the console listens on, if it is one.
	management *management.Interface
	bound      netip.Addr
	ipChange   sync.Mutex

	saving sync.Mutex
	stored state
}

type cycle struct {
	// before is the connections to return to.
	before []fabric.Circuit
	// stop ends it and waits.
	stop func()
}

func newAppliance(config Config, table *table, password string, log *slog.Logger) *appliance {
	return &appliance{
		config: config, table: table, log: log, gate: gate{password: password, failures: map[netip.Prefix]failure{}},
	}
}

func (a *appliance) unlessCycling(change func() error) error {
	a.mode.RLock()
	defer a.mode.RUnlock()
	if a.cycle != nil {
		return errors.New("the cycle has all ports; `no connection cycle` stops it")
	}
	return change()
}

// replace ends a cycle, and leaves just the given connections.
func (a *appliance) replace(ctx context.Context, circuits []fabric.Circuit) error {
	a.mode.Lock()
	defer a.mode.Unlock()
	return a.replaceLocked(ctx, circuits)
}

func (a *appliance) replaceLocked(ctx context.Context, circuits []fabric.Circuit) error {
	if a.cycle != nil {
		a.cycle.stop()
		a.cycle = nil
	}
	return a.table.replace(ctx, circuits)
}

func (a *appliance) endCycle(ctx context.Context) error {
	a.mode.Lock()
	defer a.mode.Unlock()
	if a.cycle == nil {
		return nil
	}
	return a.replaceLocked(ctx, a.cycle.before)
}

func (a *appliance) beginCycle() {
	a.mode.Lock()
	defer a.mode.Unlock()
	if a.cycle != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	a.cycle = &cycle{before: a.table.list(), stop: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			err := a.table.replace(ctx, fabric.Tournament(a.table.ports, round))
			if err != nil {
				a.log.Warn("cannot make a pairing of the cycle", "error", err)
			}
			daemon.Sleep(ctx, a.config.LinkUp+a.config.CycleTime)
		}
	})
}
