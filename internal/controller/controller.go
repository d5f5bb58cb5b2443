// Package controller makes circuits appear where agents report demand. It is the shell around package
// reconcile, which decides: it holds the connections to agents and switches, and the records.
package controller

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"lightpath/internal/config"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/web"
	"lightpath/internal/wire"
)

// controller is what lasts while the lead comes and goes.
type controller struct {
	config      Config
	log         *slog.Logger
	started     time.Time
	keys        atomic.Pointer[wire.Keys]
	certificate atomic.Pointer[tls.Certificate]
	local       *store.SQLite
	// etcd is nil for a controller that works alone.
	etcd    *store.Cluster
	journal *api.Journal
	// url is that of the API.
	url  string
	role atomic.Pointer[role]
	// campaignTrouble is nil while the campaign runs.
	campaignTrouble atomic.Pointer[health.Warning]
	// siteTrouble is nil while none of its sites fails or has dropped.
	siteTrouble atomic.Pointer[health.Warning]
}

// Run serves until the context ends. It leaves its circuits standing, for the next run to adopt.
// A value on reload makes it read the key file and the API's certificate again.
func Run(ctx context.Context, settings Config, reload <-chan os.Signal, log *slog.Logger) error {
	c := &controller{config: settings, log: log, started: time.Now(), journal: api.NewJournal(log)}
	// A collection delays all orders while it runs, so memory is spent to make it rare.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(400))
	}
	keys, err := config.ReadKeys(settings.KeyFile)
	if err != nil {
		return settings.file.Errorf("key_file", "%w", err)
	}
	c.keys.Store(keys)
	agents, err := settings.Listen.Listen()
	if err != nil {
		return settings.file.Errorf("listen", "%w", err)
	}
	defer agents.Close()
	operators, err := c.listenForOperators()
	if err != nil {
		return settings.file.Errorf("api.listen", "api.listen: %w", err)
	}
	defer operators.Close()
	commands, err := daemon.Listen(daemon.Controller, settings.StateDir)
	if err != nil {
		return settings.file.Errorf("state_dir", "%w", err)
	}
	defer commands.Release()
	c.local, err = store.Open(ctx, settings.StateDir)
	if err != nil {
		return err
	}
	defer c.local.Close()
	if settings.Etcd.shared != nil {
		c.etcd = settings.Etcd.shared.Connect()
		defer c.etcd.Close()
	}
	return c.serve(ctx, agents, operators, commands, reload)
}

func (c *controller) listenForOperators() (net.Listener, error) {
	err := c.loadCertificate()
	if err != nil {
		return nil, err
	}
	listener, err := c.config.API.Listen.Listen()
	if err != nil {
		return nil, err
	}
	if c.certificate.Load() == nil {
		c.url = "http://" + listener.Addr().String()
		return listener, nil
	}
	c.url = "https://" + listener.Addr().String()
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.certificate.Load(), nil },
	}), nil
}

func (c *controller) loadCertificate() error {
	if c.config.API.CertFile == "" {
		return nil
	}
	certificate, err := readCertificate(c.config.API.CertFile, c.config.API.KeyFile)
	if err == nil {
		c.certificate.Store(certificate)
	}
	return err
}

func (c *controller) reload() {
	config.ReloadKeys(c.config.KeyFile, &c.keys, c.log)
	err := c.loadCertificate()
	if err != nil {
		c.log.Error("keeping the API's old certificate", "error", err)
	}
}

func (c *controller) serve(
	ctx context.Context, agents, operators, commands net.Listener, reload <-chan os.Signal,
) error {
	tokens, err := api.LoadTokens(c.config.StateDir)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	work, err := c.takeRole(ctx)
	if err != nil {
		return err
	}
	c.log.Info("controller started", "agents", agents.Addr().String(), "api", c.url)
	routes := api.Routes(c, c.journal, c.config.campaign)
	group.Go(func() error { return daemon.Serve(ctx, commands, routes) })
	group.Go(func() error { return daemon.Serve(ctx, operators, web.Beside(tokens.Require(routes))) })
	group.Go(func() error {
		daemon.Accept(ctx, agents, maxAgents, c.serveAgent)
		return nil
	})
	group.Go(func() error {
		config.OnSignal(ctx, reload, c.reload)
		return nil
	})
	if c.config.campaign != nil {
		group.Go(func() error {
			c.runCampaign(ctx)
			return nil
		})
		group.Go(func() error {
			c.watchSites(ctx)
			return nil
		})
	}
	group.Go(func() error {
		c.reviewWarnings(ctx)
		return nil
	})
	group.Go(func() error {
		work()
		return nil
	})
	daemon.Ready()
	defer c.log.Info("controller stopped")
	return group.Wait()
}
