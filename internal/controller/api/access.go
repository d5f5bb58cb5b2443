package api

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"lightpath/internal/config"
	"lightpath/internal/web"
	"lightpath/internal/wire"
)

// Tokens are what operators show.
type Tokens struct{ full, readOnly string }

// LoadTokens reads them from the state directory, and makes those that are missing.
func LoadTokens(stateDir string) (Tokens, error) {
	full, fullErr := loadToken(filepath.Join(stateDir, "token"))
	readOnly, readOnlyErr := loadToken(filepath.Join(stateDir, "read-token"))
	err := cmp.Or(fullErr, readOnlyErr)
	if err != nil {
		return Tokens{}, err
	}
	if full == readOnly {
		return Tokens{}, errors.New(
			"token and read-token in state_dir are the same, so a reader could change things; remove read-token")
	}
	return Tokens{full, readOnly}, nil
}

func loadToken(path string) (string, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err := wire.WriteKeyFile(path)
		if err != nil {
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
		switch {
		case web.Bears(r, t.full):
			next.ServeHTTP(w, r)
		case !web.Bears(r, t.readOnly):
			w.Header().Set("WWW-Authenticate", "Bearer")
			web.Refuse(w, http.StatusUnauthorized,
				"the token is missing or wrong; it is in the file `token` in the controller's state_dir")
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			web.Refuse(w, http.StatusForbidden,
				"this token may only read; use the one in the file `token` in the controller's state_dir")
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), readOnly{}, true)))
		}
	})
}
