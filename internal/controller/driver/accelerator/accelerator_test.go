package accelerator

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"lightpath/internal/controller/driver"
)

// saying is a console that says the same whatever it is told, and then hangs up or hangs.
func saying(text string, hangs bool) *Console {
	console := New(driver.Settings{Password: "secret"})
	console.Dial = func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		go func() {
			if _, _ = io.WriteString(theirs, "login: password: OK\r\nlightpath> "+text); !hangs {
				theirs.Close()
			}
		}()
		return ours, nil
	}
	return console
}

func TestABadListingIsNoEmptyOne(t *testing.T) {
	for _, text := range []string{"1 <-> 2\r\n", "1 -> 2\r\nOK\r\n", "ERROR\r\n", strings.Repeat("1", 2000) + "\r\nOK\r\n", strings.Repeat("\r\n", 70_000)} {
		if got, err := saying(text, false).List(t.Context()); err == nil {
			t.Errorf("%.20q gave %v", text, got)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if got, err := saying("1 <-> 2\r\n", true).List(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a console that hangs gave %v, %v", got, err)
	}
}

func FuzzListing(f *testing.F) {
	f.Add("1 <-> 2\r\n4 <-> 3\r\nOK\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		console := saying(text, false)
		defer console.Close()
		if got, err := console.List(t.Context()); err == nil && (len(got) > strings.Count(text, "<->") || !strings.Contains(text, "OK")) {
			t.Errorf("got %v", got)
		}
	})
}
