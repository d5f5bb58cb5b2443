// Package api is the controller's HTTP interface for operators.
package api

import (
	"context"
	"crypto/subtle"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"lightpath/internal/config"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Status is what `lightpath status` shows of a controller.
type Status struct {
	Role     daemon.Role               `json:"role"`
	Listen   string                    `json:"listen"`
	Uptime   float64                   `json:"uptime_s"`
	Hosts    []reconcile.HostStatus    `json:"hosts"`
	Switches []reconcile.SwitchStatus  `json:"switches"`
	Circuits []reconcile.CircuitStatus `json:"circuits"`
	Warnings []health.Warning          `json:"warnings"`
}

// Flows is what `lightpath flows` shows of a controller.
type Flows struct {
	Demand []reconcile.DemandStatus `json:"demand"`
}

// Routes serves the API without asking who calls.
func Routes(status func(context.Context) (Status, error), flows func(context.Context) (Flows, error)) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+daemon.StatusRoute, daemon.Reply(status))
	mux.Handle("GET "+daemon.FlowsRoute, daemon.Reply(flows))
	return mux
}

// Token reads the operators' token from the state directory, and makes one at the first start.
func Token(stateDir string) (string, error) {
	path := filepath.Join(stateDir, "token")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := wire.WriteKeyFile(path); err != nil {
			return "", err
		}
	}
	return config.ReadSecret(path)
}

// RequireToken lets through only requests that carry the token.
func RequireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing or wrong; it is in the file `token` in the controller's state_dir", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
