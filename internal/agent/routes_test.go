package agent

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
)

func TestProbesFailWhileTheMainLoopIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		routes := newAgent(Config{}, slog.New(slog.DiscardHandler)).routes()
		for _, route := range []string{"/healthz", "/readyz"} {
			reply := httptest.NewRecorder()
			routes.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, route, nil))
			if reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), "main loop") {
				t.Errorf("%s: %d %s", route, reply.Code, reply.Body)
			}
		}
	})
}
