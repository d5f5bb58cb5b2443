package api

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"lightpath/internal/config"
	"lightpath/internal/wire"
)

// Tokens are what operators show.
type Tokens struct{ full, readOnly string }

// LoadTokens reads them from the state directory, and makes those that are missing.
func LoadTokens(stateDir string) (Tokens, error) {
	full, fullErr := loadToken(filepath.Join(stateDir, "token"))
	readOnly, readOnlyErr := loadToken(filepath.Join(stateDir, "read-token"))
	if err := cmp.Or(fullErr, readOnlyErr); err != nil {
		return Tokens{}, err
	} else if full == readOnly {
		return Tokens{}, errors.New("token and read-token in state_dir are the same, so a reader could change things; remove read-token")
	}
	return Tokens{full, readOnly}, nil
}

func loadToken(path string) (string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := wire.WriteKeyFile(path); err != nil {
			return "", err
		}
	}
	return config.ReadSecret(path)
}

// readOnly marks the context of a request that came with that token.
type readOnly struct{}

// Require lets through only requests that their token allows.
func (t Tokens) Require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		is := func(known string) bool {
			return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(known)) == 1
		}
		switch {
		case is(t.full):
			next.ServeHTTP(w, r)
		case !is(t.readOnly):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "the token is missing or wrong; it is in the file `token` in the controller's state_dir")
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			refuse(w, http.StatusForbidden, "this token may only read; use the one in the file `token` in the controller's state_dir")
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), readOnly{}, true)))
		}
	})
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail))
}
