package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"lightpath/internal/daemon"
)

const (
	// probeTime is how long a main loop may take over a probe. A prober must wait longer to hear the reason.
	probeTime    = 2 * time.Second
	mostScrapers = 8
)

// Source is a daemon as scrapers and probers see it.
type Source struct {
	// Fill adds the values of one scrape.
	Fill func(context.Context, *Set) error
	// Healthy fails if a restart would help, and Ready while the daemon cannot do its work.
	// Both return when their context ends. One that is nil has no route.
	Healthy, Ready func(context.Context) error
}

// Register adds /metrics, /healthz and /readyz.
func (s Source) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /metrics", s.scrape)
	if s.Healthy != nil {
		mux.Handle("GET /healthz", probe(s.Healthy))
	}
	if s.Ready != nil {
		mux.Handle("GET /readyz", probe(s.Ready))
	}
}

// Serve answers those routes, and nothing else, until the context ends.
func Serve(ctx context.Context, listener net.Listener, source Source) {
	mux := http.NewServeMux()
	source.Register(mux)
	closing := func(w http.ResponseWriter, r *http.Request) {
		// Idle scrapers would hold all the connections, and a probe that fails gets the daemon killed.
		w.Header().Set("Connection", "close")
		mux.ServeHTTP(w, r)
	}
	_ = daemon.Serve(ctx, netutil.LimitListener(listener, mostScrapers), http.HandlerFunc(closing))
}

// scrape serves what Fill adds, the build, and the usual figures of a process.
func (s Source) scrape(w http.ResponseWriter, r *http.Request) {
	var set Set
	err := s.Fill(r.Context(), &set)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	version, commit := daemon.Build()
	build := Labels{"version": version, "commit": commit, "goversion": runtime.Version()}
	set.Gauge("build_info", "Always 1. The labels say which build runs.", 1, build)

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, metric := range set {
			out <- metric
		}
	}))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTime)
		defer cancel()
		err := check(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("the main loop has not answered within %v; if that lasts, restart the daemon", probeTime)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
