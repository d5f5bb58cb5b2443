package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
	"lightpath/internal/wire"
)

// stopTime bounds the wait for packets that are on their way when the agent stops.
const stopTime = 500 * time.Millisecond

// inbox is what the other goroutines feed to the loop.
type inbox struct {
	frames    chan receivedFrame
	detected  chan fabric.Sample
	sightings chan forwarding.Sighting
	snapshots chan snapshot
}

type receivedFrame struct {
	port     string
	frame    wire.Frame
	wrongKey bool
}

// receive runs on a port's goroutine. Like a link, it drops what the loop has no room for.
func (a *agent) receive(port string, data []byte) {
	frame, err := a.keys.Load().Open(data)
	if err != nil && !errors.Is(err, wire.ErrWrongKey) {
		return
	}
	select {
	case a.inbox.frames <- receivedFrame{port, frame, err != nil}:
	default:
	}
}

// loop alone uses the core. An error ends it, which leaves every flow on the LAN.
func (a *agent) loop(ctx context.Context) error {
	timer, err := kernel.NewTimer()
	if err != nil {
		return err
	}
	defer timer.Close()
	timer.Reset(time.Now())
	stop := ctx.Done()
	var stopBy time.Time
	for {
		select {
		case <-stop:
			stop = nil
			stopBy = time.Now().Add(stopTime)
			a.core.Stop()
		case received := <-a.inbox.frames:
			a.hear(received)
		case sample := <-a.inbox.detected:
			a.core.Detected(time.Now(), sample)
		case sighting := <-a.inbox.sightings:
			a.see(sighting)
		case current := <-a.inbox.snapshots:
			a.setHost(current)
		case indexes := <-a.hostWatcher.changes.GuestsLeft:
			a.core.GuestsLeft(time.Now(), indexes)
		case call := <-a.calls:
			call()
		case <-timer.C:
		}
		a.drainInbox()

		now := time.Now()
		work := a.core.Advance(now)
		err := a.carryOut(now, work)
		if err != nil {
			return err
		}
		if stop == nil && (a.core.Drained(now) || now.After(stopBy)) {
			a.log.Info("agent stopped")
			return nil
		}
		timer.Reset(fabric.Earliest(work.Next, stopBy))
	}
}

// drainInbox lets answers that are already here count before any path is judged.
func (a *agent) drainInbox() {
	for range len(a.inbox.frames) {
		a.hear(<-a.inbox.frames)
	}
	for range len(a.inbox.detected) {
		a.core.Detected(time.Now(), <-a.inbox.detected)
	}
	for range len(a.inbox.sightings) {
		a.see(<-a.inbox.sightings)
	}
}

func (a *agent) hear(received receivedFrame) {
	if received.wrongKey {
		a.core.HearWrongKey(time.Now(), received.port, received.frame.Src)
	} else {
		a.core.Hear(time.Now(), received.port, received.frame)
	}
}

func (a *agent) see(sighting forwarding.Sighting) {
	if !sighting.IsCheck {
		a.core.DatagramSeen(sighting.Flow)
		return
	}
	token, err := a.keys.Load().OpenToken(sighting.Flow, sighting.Token)
	if err == nil {
		check := wire.Check{Token: token, Flow: sighting.Flow, Header: sighting.Header, Template: sighting.Template}
		a.core.Checked(time.Now(), check)
	}
}

func (a *agent) setHost(current snapshot) {
	a.host = current
	a.journal.nics(current.Host.Host)
	a.core.SetHost(time.Now(), current.Host)
}

func (a *agent) carryOut(now time.Time, work core.Output) error {
	err := a.datapath.Apply(work.Kernel)
	if err != nil {
		return fmt.Errorf("update the kernel: %w", err)
	}
	err = a.sendFrames(work)
	if err != nil {
		return err
	}
	for _, port := range work.Left {
		a.controllers.followed.post(wire.Message{Left: &wire.PortNotice{Port: port}})
	}
	if work.Placed || a.controllers.reported == nil {
		a.report(now)
	}
	a.controllers.stationsDue = a.controllers.stationsDue || work.StationsChanged
	a.reportStations(now)
	if work.Kernel.Topology != nil {
		a.journal.paths(a.core.Paths())
	}
	if work.Sampled {
		warnings := a.warnings(now)
		a.journal.warnings.Update(a.log, warnings)
		a.core.TellWarnings(health.Shown(warnings))
		a.watched.Store(a.core.Watched(now))
	}
	if work.OwnersChanged {
		a.hostWatcher.setPeerPrefixes(a.core.PeerPrefixes())
	}
	return nil
}

func (a *agent) sendFrames(work core.Output) error {
	keys := a.keys.Load()
	for _, frame := range work.Frames {
		data, err := keys.Seal(frame.Frame)
		if err != nil {
			return err
		}
		if a.host.ports[frame.Port].send(data) {
			a.core.Sent(frame.Port, len(data))
		} else {
			a.core.Unsent(frame)
		}
	}
	for _, check := range work.Checks {
		// One that cannot go is repeated, like one that is lost.
		socket := a.host.uplinks[check.Header.Interface]
		if socket != nil {
			socket.send(keys.SealCheck(check))
		}
	}
	return nil
}
