package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// proxy stands before a page, as nginx does by default: it rewrites the Host header, and has its own error page.
type proxy struct {
	link string
	// changes counts the requests that are no GET. They wait while gate is locked.
	changes atomic.Int64
	gate    sync.Mutex
}

// handler serves a link's page under a prefix.
func (p *proxy) handler(target *url.URL, prefix string) http.Handler {
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: target.Scheme, Host: target.Host}) },
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		},
	}
	return http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			p.gate.Lock()
			p.changes.Add(1)
			p.gate.Unlock()
		}
		forward.ServeHTTP(w, r)
	}))
}

// behindProxy serves HTTPS, with the certificate that writeCertificate writes.
func behindProxy(t *testing.T, link, prefix string) *proxy {
	target, err := url.Parse(link)
	must(t, err)
	p := &proxy{}
	server := httptest.NewTLSServer(p.handler(target, prefix))
	t.Cleanup(server.Close)
	p.link = server.URL + prefix + "/#" + target.EscapedFragment()
	return p
}

// holding keeps changes from the server while something is done.
func (p *proxy) holding(do func()) {
	p.gate.Lock()
	defer p.gate.Unlock()
	do()
}

func readCertificate(t *testing.T, file string) *x509.Certificate {
	block, _ := pem.Decode([]byte(readFile(t, file)))
	certificate, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return certificate
}

func TestTheControllersPageWorksOverTLSAndBehindAProxy(t *testing.T) {
	b := up(t, controllerConfig("api: {listen: '127.0.0.1:7401'}"))
	certFile, keyFile := b.writeCertificate()
	plain := b.pageAddress()
	v := visit(t, behindProxy(t, plain, "/noc/fabric").link, readCertificate(t, certFile))
	v.clicks("#new")
	v.fills("#end-a", "a")
	v.fills("#end-b", "b")
	v.clicks("#make")
	v.sees(".picture .circuit.booked", "a/eth1 and b/eth1")
	b.awaitCircuits(fabric.Join(1, 2))
	v.seesJust("html", "location.pathname + location.hash", "/noc/fabric/")
	v.seesJust("header img", "e.naturalWidth > 0", "true")

	must(t, b.StopDaemon(lab.Controller))
	v.sees("#banner", "A proxy answered in its place, with status 502")
	b.editConfig("7401'", fmt.Sprintf("7401', cert_file: %s, key_file: %s", certFile, keyFile))
	b.start(lab.Controller)
	v.goesTo("https" + plain[len("http"):])
	v.opens("bookings")
	v.clicks(`[data-action="remove"]`)
	v.clicks("#confirm-removal")
	v.sees("main", "No bookings")
	b.awaitCircuits()
}
