// Package mesh lets the sites of a campaign ask each other for their latest results, over TLS with the mesh's key.
package mesh

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/campaign/report"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/wire"
)

const (
	route       = "/mesh/v1/sites"
	timeout     = 10 * time.Second
	mostClients = 64
	mostBytes   = 16 << 20
)

// answer names its site, so that a wrong address cannot put one site's results into another's row.
type answer struct {
	Site  string        `json:"site"`
	Sites []report.Site `json:"sites"`
}

func tlsOf(p *plan.Plan) (*tls.Config, error) {
	keys, err := config.ReadKeys(p.Mesh.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("mesh: %w", err)
	}
	return keys.SiteTLS()
}

// Listen opens the mesh's port. The function that it returns answers there until its context ends.
func Listen(p *plan.Plan) (serve func(context.Context) error, _ error) {
	secure, err := tlsOf(p)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(p.Mesh.Port))
	if err != nil {
		return nil, fmt.Errorf("mesh: %w; give the mesh another `port`, at all sites", err)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) {
		var span history.Span
		// An end that is missing stays open.
		span.From, _ = time.Parse(time.RFC3339Nano, r.FormValue("from"))
		span.To, _ = time.Parse(time.RFC3339Nano, r.FormValue("to"))
		sites, err := ownResults(r.Context(), p, span)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(answer{p.Mesh.Self, sites})
	})
	return func(ctx context.Context) error {
		return daemon.Serve(ctx, tls.NewListener(netutil.LimitListener(listener, mostClients), secure), mux)
	}, nil
}

func ownResults(ctx context.Context, p *plan.Plan, span history.Span) ([]report.Site, error) {
	reader, err := report.Open(ctx, p, "", span)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	summary, err := reader.Summary(ctx)
	return summary.Sites, err
}

// Gather asks all sites that run the campaign at once. What goes wrong with one is in its entry.
func Gather(ctx context.Context, p *plan.Plan, span history.Span) ([]report.Tester, error) {
	secure, err := tlsOf(p)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Timeout: timeout, Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
	members := slices.DeleteFunc(slices.Clone(p.Mesh.Members), func(s plan.Site) bool { return s.Passive })
	testers := make([]report.Tester, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			tester := &testers[i]
			tester.Name = member.Name
			if member.Name == p.Mesh.Self {
				tester.Sites, tester.Err = ownResults(ctx, p, span)
				return
			}
			address := net.JoinHostPort(member.Server.Host, strconv.Itoa(p.Mesh.Port))
			tester.Sites, tester.Err = ask(ctx, client, address, member.Name, span)
		})
	}
	asking.Wait()
	return testers, ctx.Err()
}

func ask(ctx context.Context, client *http.Client, address, name string, span history.Span) ([]report.Site, error) {
	query := url.Values{}
	for key, end := range map[string]time.Time{"from": span.From, "to": span.To} {
		if !end.IsZero() {
			query.Set(key, end.Format(time.RFC3339Nano))
		}
	}

	target := url.URL{Scheme: "https", Host: address, Path: route, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	switch {
	case errors.Is(err, wire.ErrWrongKey):
		return nil, errors.New("it has another key; copy the mesh's key to all sites")
	case errors.Is(err, syscall.ECONNREFUSED):
		const remedy = "run `lightpath campaign run FILE` there, or mark the site `passive`"
		return nil, fmt.Errorf("nothing listens at %s; %s", address, remedy)
	case err != nil:
		return nil, fmt.Errorf("%w; check the site, and the firewalls for %s", errors.Unwrap(err), address)
	}
	defer response.Body.Close()
	var a answer
	body, err := io.ReadAll(io.LimitReader(response.Body, mostBytes))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusOK || json.Unmarshal(body, &a) != nil:
		return nil, fmt.Errorf("it answers %.200q; look at its log, and run the same release at all sites", body)
	case a.Site != name:
		return nil, fmt.Errorf("it calls itself %q; give all sites the same file", a.Site)
	}
	return a.Sites, nil
}
