package accelerator

import (
	"strings"
	"testing"

	"lightpath/internal/controller/driver/line/linetest"
)

func saying(text string) *Console {
	return New(linetest.Saying("login: password: OK\r\nlightpath> " + text))
}

func TestListing(t *testing.T) {
	got, err := saying("show connections\r\n% a notice\r\n1 <-> 2\r\nOK\r\n").List(t.Context())
	if len(got) != 2 {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{
		"1 <-> 2\r\n", "1 -> 2\r\nOK\r\n", "ERROR\r\n", strings.Repeat("1", 2000) + "\r\nOK\r\n",
	} {
		got, err := saying(text).List(t.Context())
		if err == nil {
			t.Errorf("%.20q gave %v", text, got)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add("1 <-> 2\r\n4 <-> 3\r\nOK\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := saying(text).List(t.Context())
		if err == nil && (len(got) > 2*strings.Count(text, "<->") || !strings.Contains(text, "OK")) {
			t.Errorf("got %v", got)
		}
	})
}
