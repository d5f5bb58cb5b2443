// Package web is the page of a controller or an agent.
// It holds no secret: it asks for a token, keeps that in its browser tab, and sends it to the API as any client does.
// With no cookie, another site's requests carry no authority.
package web

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"lightpath/internal/campaign/report"
)

//go:embed page
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Beside serves the page, and passes all other requests to the API.
func Beside(api http.Handler) http.Handler {
	page, _ := fs.Sub(files, "page") // The name is valid.
	mux := http.NewServeMux()
	static := http.FileServerFS(page)
	mux.Handle("GET /{$}", static)
	mux.Handle("GET /page/{file}", http.StripPrefix("/page", static))
	mux.HandleFunc("GET /page/chart.css", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "chart.css", time.Time{}, strings.NewReader(report.ChartStyle))
	})
	mux.Handle("/", api)
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		Refuse(w, http.StatusForbidden,
			"the request seems to come from another site; have a proxy serve HTTPS, or pass on the Host header")
	}))
	guarded := protection.Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy,
			"X-Content-Type-Options":  "nosniff",
			"Referrer-Policy":         "no-referrer",
			"Cache-Control":           "no-store",
		} {
			w.Header().Set(name, value)
		}
		guarded.ServeHTTP(w, r)
	})
}
