// Package agent runs on each host. It is the shell around package core: it feeds that frames, elephants
// and time, makes the kernel match what it returns, and answers commands.
package agent

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/history"
	"lightpath/internal/agent/host"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/metrics"
	"lightpath/internal/wire"
)

// agent is the shell. Its fields from core on belong to the main loop.
type agent struct {
	config      Config
	log         *slog.Logger
	instance    wire.Instance
	keys        atomic.Pointer[wire.Keys]
	datapath    *datapath.Datapath
	hostWatcher *hostWatcher
	inbox       inbox
	calls       daemon.Calls
	names       guestNames
	addresses   addresses
	recorder    *history.Recorder
	// taking is held while a batch is on its way to the recorder.
	taking sync.Mutex
	// watched says that someone looks at the mesh.
	watched atomic.Bool

	core        *core.Core
	host        snapshot
	controllers controllerLinks
	journal     journal
	// rules are those in force, and reloadFailure why the file's are not.
	rules         []fabric.Rule
	reloadFailure error
}

// Run moves elephants until the context ends, and then leaves the host as it found it.
// A value on reload makes it read the key file and the rules again.
func Run(ctx context.Context, settings Config, reload <-chan os.Signal, log *slog.Logger) error {
	a := newAgent(settings, log)
	conn, err := a.preflight(ctx, skippedChecks{})
	if err != nil {
		return err
	}
	if conn != nil {
		defer conn.Close()
	}
	a.datapath, err = datapath.Load(settings.datapath(a.instance))
	if err != nil {
		return err
	}
	defer a.datapath.Close()
	changes, err := host.Watch()
	if err != nil {
		return err
	}
	defer changes.Close()
	listeners, err := settings.listen()
	if err != nil {
		return err
	}
	defer listeners.close()

	a.core = core.New(time.Now(), settings.core(a.instance, a.datapath))
	defer a.keepHistory(ctx)()
	a.core.SetPaused(a.wasPaused())
	a.core.SetController(core.Controller{Configured: len(settings.Controllers) > 0})
	a.hostWatcher = &hostWatcher{
		instance: a.instance,
		choices:  settings.choices(),
		relays:   !settings.NoRelay,
		datapath: a.datapath,
		changes:  changes,
		receive:  a.receive,
		log:      log,
		attached: map[target]*attachment{},
	}
	err = a.adopt(settings.policy(), settings.Rules)
	if err != nil {
		return err
	}
	defer a.hostWatcher.restore()
	first, err := a.hostWatcher.reconcile()
	if err != nil {
		return err
	}
	a.setHost(first)
	raisePriority()
	// The agent mostly waits. Waking a second thread for each frame would cost more than the frame.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	log.Info("agent started", "name", settings.Name, "primaries", first.primaryNames(), "ports", first.portNames())
	daemon.Ready()
	return a.serve(ctx, listeners, conn, reload)
}

func newAgent(settings Config, log *slog.Logger) *agent {
	return &agent{
		config:   settings,
		log:      log,
		instance: wire.Instance(nonce()),
		calls:    make(daemon.Calls),
		journal:  journal{log: log},
		recorder: history.NewRecorder(history.Path(settings.StateDir)),
		inbox: inbox{
			frames:    make(chan receivedFrame, 1024),
			detected:  make(chan fabric.Sample, 256),
			sightings: make(chan forwarding.Sighting, 1024),
			snapshots: make(chan snapshot),
		},
	}
}

// serve runs the main loop and the goroutines that feed it. They outlast ctx, since a clean stop still needs them.
func (a *agent) serve(ctx context.Context, listeners listeners, conn *wire.Conn, reload <-chan os.Signal) error {
	feeding, stop := context.WithCancel(context.WithoutCancel(ctx))
	var feeders sync.WaitGroup
	defer feeders.Wait()
	defer a.datapath.StopReports()
	defer stop()

	feeders.Go(func() {
		a.hostWatcher.run(feeding, a.inbox.snapshots, func(found host.Host) { a.readCounters(feeding, found) })
	})
	feeders.Go(func() { feed(feeding, a.inbox.detected, a.datapath.NextElephant) })
	feeders.Go(func() { feed(feeding, a.inbox.sightings, a.datapath.NextSighting) })
	feeders.Go(func() { a.feedStations(feeding) })
	feeders.Go(func() { a.tell(feeding) })
	feeders.Go(func() {
		err := daemon.Serve(feeding, listeners.commands, a.routes())
		if err != nil {
			a.log.Error("the agent no longer answers commands such as status; restart it", "error", err)
		}
	})
	if listeners.scrapes != nil {
		feeders.Go(func() { metrics.Serve(feeding, listeners.scrapes, a.metricsSource()) })
	}
	feeders.Go(func() { config.OnSignal(feeding, reload, func() { a.reload(feeding) }) })
	for i, address := range a.config.Controllers {
		link := controllerLink{address: address, failure: errors.New("not connected yet")}
		a.controllers.all = append(a.controllers.all, link)
		a.controllers.followed = a.controllers.all[0]
		first := conn
		conn = nil
		feeders.Go(func() { a.keepConnected(feeding, i, first) })
	}
	return a.loop(ctx)
}

// feedStations passes news of stations on in batches, so that many guests wake the main loop no more often than few.
func (a *agent) feedStations(ctx context.Context) {
	const batchTime = 100 * time.Millisecond
	for {
		all, err := a.datapath.NextStations()
		if err != nil {
			return
		}
		a.calls.Post(ctx, func() {
			now := time.Now()
			for _, news := range all {
				a.core.StationSeen(now, news)
			}
		})
		daemon.Sleep(ctx, batchTime)
	}
}

// readCounters runs outside the main loop, since netlink may wait for a lock that others hold for long.
func (a *agent) readCounters(ctx context.Context, found host.Host) {
	ports := found.Ports
	counts := make([][2]uint64, len(ports))
	for i, port := range ports {
		counts[i][0], counts[i][1] = host.CountBytes(port)
	}
	sent := map[int]uint64{}
	for _, uplink := range found.Uplinks {
		out, _ := host.Counts(uplink.Index)
		sent[uplink.Index] = out.Bytes
	}
	unmovable, err := a.datapath.Unmovable()
	now := time.Now()
	a.calls.Post(ctx, func() {
		for i, port := range ports {
			a.core.PortCounted(now, port.Name, counts[i][0], counts[i][1])
		}
		a.core.UplinksCounted(now, sent)
		if err == nil {
			a.core.UnmovableCounted(now, unmovable)
		}
	})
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
		id, err := strconv.Atoi(thread.Name())
		if err == nil {
			_ = unix.Setpriority(unix.PRIO_PROCESS, id, niceness)
		}
	}
}
