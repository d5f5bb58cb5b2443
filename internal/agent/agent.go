// Package agent runs on each host. It is the shell around the packages that decide (peer, reach and
// placement): it feeds them frames, elephants and time, and carries out what they return.
package agent

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/reach"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/metrics"
	"lightpath/internal/wire"
)

// agent's fields below calls belong to the main loop.
type agent struct {
	config      Config
	log         *slog.Logger
	instance    wire.Instance
	started     time.Time
	keys        atomic.Pointer[wire.Keys]
	datapath    *datapath.Datapath
	hostWatcher *hostWatcher
	// scrapes is nil unless metrics are served over the network.
	scrapes net.Listener

	frames    chan receivedFrame
	detected  chan fabric.Sample
	sightings chan datapath.Sighting
	snapshots chan snapshot
	calls     daemon.Calls

	peers       *peer.Table
	reach       *reach.Table
	elephants   *placement.Table
	host        snapshot
	paths       []peer.Path
	meters      map[fabric.PathID]meter
	unmovable   unmovableMeter
	controllers controllerLinks
	// controller is the one that the agent follows.
	controller controllerLink
	// portMeters and carried, the totals of moved flows, are by the ports' names.
	carried    map[string]*fabric.Counters
	portMeters map[string]*portMeter
	reported   *wire.Report
	// named are the elephants that reports list, as of namedAt.
	named     []wire.Elephant
	namedAt   time.Time
	strangers map[string]stranger
	warned    health.Log
	// rules are those in force, and reloadFailure why the file's are not.
	rules         []fabric.Rule
	reloadFailure error

	paused, stopping                 bool
	hostChanged, placeDue, reportDue bool
	// placeAfter holds placement back while it would take more than its share of the loop.
	placeAfter, sampled time.Time
}

// Run moves elephants until the context ends, and then leaves the host as it found it.
// A value on reload makes it read the key file and the rules again.
func Run(ctx context.Context, settings Config, reload <-chan os.Signal, log *slog.Logger) error {
	a := newAgent(settings, log)
	if settings.KeyFile != "" {
		keys, err := config.ReadKeys(settings.KeyFile)
		if err != nil {
			return err
		}
		a.keys.Store(keys)
	}
	if err := Privileges(); err != nil {
		return err
	}
	if err := settings.awaitInterfaces(ctx); err != nil {
		return err
	}
	conn, err := a.checkControllers(ctx)
	if err != nil {
		return err
	} else if conn != nil {
		defer conn.Close()
	}
	if a.datapath, err = datapath.Load(settings.datapath(a.instance)); err != nil {
		return err
	}
	defer a.datapath.Close()
	watcher, err := host.Watch()
	if err != nil {
		return err
	}
	defer watcher.Close()
	listener, err := daemon.Listen(daemon.Agent, settings.StateDir)
	if err != nil {
		return err
	}
	defer listener.Release()
	if settings.Metrics != "" {
		if a.scrapes, err = settings.Metrics.Listen(); err != nil {
			return settings.origin.Errorf("metrics", "%w", err)
		}
		defer a.scrapes.Close()
	}

	a.hostWatcher = &hostWatcher{
		choices: settings.choices(), datapath: a.datapath, changes: watcher,
		receive: a.receive, log: log, attached: map[target]*attachment{},
	}
	if err := a.adopt(settings.policy(), settings.Rules); err != nil {
		return err
	}
	defer a.hostWatcher.restore()
	first, err := a.hostWatcher.reconcile()
	if err != nil {
		return err
	}
	a.paused = a.wasPaused()
	a.setHost(time.Now(), first)
	raisePriority()
	// The agent mostly waits. Waking a second thread for each frame would cost more than the frame.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	log.Info("agent started", "name", settings.Name, "primaries", a.primaryNames(), "ports", settings.Ports)
	daemon.Ready()
	return a.serve(ctx, listener, conn, reload)
}

func newAgent(settings Config, log *slog.Logger) *agent {
	a := &agent{
		config: settings, log: log, instance: wire.Instance(nonce()), started: time.Now(),
		frames: make(chan receivedFrame, 1024), detected: make(chan fabric.Sample, 256),
		sightings: make(chan datapath.Sighting, 1024),
		snapshots: make(chan snapshot), calls: make(daemon.Calls),
		strangers: map[string]stranger{}, portMeters: map[string]*portMeter{}, carried: map[string]*fabric.Counters{},
	}
	for _, port := range settings.Ports {
		a.portMeters[port], a.carried[port] = &portMeter{}, &fabric.Counters{}
	}
	a.peers = peer.NewTable(peer.Config{
		Instance: a.instance, Name: settings.Name, MaxBackoff: settings.MaxBackoff, Nonce: nonce,
		Counters: func(id fabric.PathID) fabric.Counters { return a.datapath.Counters(id) },
	})
	a.unmovable = unmovableMeter{read: a.started, bulk: map[string]time.Time{}}
	a.reach = reach.NewTable(reach.Config{
		Instance: a.instance, Routed: settings.Routed,
		Received: func(flow fabric.Flow) uint64 { return a.datapath.Received(flow) },
	})
	a.elephants = placement.NewTable(placement.Settings{
		Detection: settings.detection(), Routed: settings.Routed, Observe: settings.Observe,
		Mode: settings.Mode, Headroom: settings.Headroom,
	}, a.reach.Verdict)
	return a
}

// serve runs the main loop and the goroutines that feed it. They outlast ctx, since a clean stop still needs them.
func (a *agent) serve(ctx context.Context, listener *daemon.Listener, conn *wire.Conn, reload <-chan os.Signal) error {
	feeding, stop := context.WithCancel(context.WithoutCancel(ctx))
	var feeders sync.WaitGroup
	defer feeders.Wait()
	defer a.datapath.StopReports()
	defer stop()

	feeders.Go(func() { a.hostWatcher.run(feeding, a.snapshots) })
	feeders.Go(func() { feed(feeding, a.detected, a.datapath.NextElephant) })
	feeders.Go(func() { feed(feeding, a.sightings, a.datapath.NextSighting) })
	feeders.Go(func() {
		if err := daemon.Serve(feeding, listener, a.routes()); err != nil {
			a.log.Error("status can no longer be asked", "error", err)
		}
	})
	if a.scrapes != nil {
		feeders.Go(func() { metrics.Serve(feeding, a.scrapes, a.fillMetrics) })
	}
	feeders.Go(func() { config.OnSignal(feeding, reload, func() { a.reload(feeding) }) })
	for i, address := range a.config.Controllers {
		a.controllers.all = append(a.controllers.all, controllerLink{address: address, failure: errors.New("not connected yet")})
		first := conn
		feeders.Go(func() { a.keepConnected(feeding, i, first) })
		a.controller, conn = a.controllers.all[0], nil
	}
	if len(a.config.Controllers) > 0 {
		feeders.Go(func() { a.watchCounters(feeding) })
	}
	return a.loop(ctx)
}

func feed[T any](ctx context.Context, channel chan<- T, next func() (T, error)) {
	for {
		value, err := next()
		if err != nil {
			return
		}
		send(ctx, channel, value)
	}
}

func nonce() uint64 {
	var random [8]byte
	rand.Read(random[:])
	return binary.NativeEndian.Uint64(random[:]) | 1
}

// raisePriority keeps probes on time on a busy host. Without the privilege the agent still works.
// Linux keeps a priority for each thread, and new threads inherit it.
func raisePriority() {
	const niceness = -15
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Setpriority(unix.PRIO_PROCESS, id, niceness)
		}
	}
}
