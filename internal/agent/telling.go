package agent

import (
	"context"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/overview"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// tellInterval is how often the mesh hears of this host's transfers while someone looks.
const tellInterval = time.Second

// tell keeps this host's notes and history up to date.
// It runs outside the main loop, since names take files and netlink.
func (a *agent) tell(ctx context.Context) {
	ticker := time.NewTicker(tellInterval)
	defer ticker.Stop()
	for tick, wasWatched := 0, true; ; tick++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		watched := a.watched.Load()
		slow := tick%int(batchInterval/tellInterval) == 0
		if slow {
			a.takeBatch(ctx)
		}
		if slow || watched || wasWatched {
			a.tellGuestsAndTransfers(ctx)
		}
		wasWatched = watched
	}
}

func (a *agent) tellGuestsAndTransfers(ctx context.Context) {
	type present struct {
		guests    []fabric.Guest
		transfers []core.Transfer
	}
	here, err := daemon.Ask(ctx, a.calls, func() present { return present{a.core.Guests(), a.core.Transfers(time.Now())} })
	if err != nil {
		return
	}
	var names []string
	for _, guest := range here.guests {
		names = append(names, a.names.of(guest))
	}
	for i := range here.transfers {
		transfer := &here.transfers[i]
		transfer.Guest = a.names.of(transfer.Sender)
		// A guest that the host routes for is known only by its transfers.
		if transfer.Guest != "" && transfer.Sender.MAC == (fabric.MAC{}) {
			names = append(names, transfer.Guest)
		}
	}
	a.calls.Post(ctx, func() {
		a.core.TellGuests(names)
		a.core.TellTransfers(here.transfers)
	})
}

func (a *agent) askView(ctx context.Context) (overview.Overview, error) {
	describe, err := daemon.Ask(ctx, a.calls, func() func() overview.Overview {
		a.core.Watch(time.Now())
		a.watched.Store(true)
		return a.core.Overview()
	})
	if err != nil {
		return overview.Overview{}, err
	}
	return describe(), nil
}
