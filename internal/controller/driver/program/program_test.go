package program

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
)

func running(command ...string) Program {
	return Program{Settings: line.Settings{Timeout: time.Minute}, Switch: "robot", Command: command}
}

func TestABadListingIsNoEmptyOne(t *testing.T) {
	for _, text := range []string{
		"", "{}", "[]", `{"circuits": null}`, `{"circuits": [{"from": 1, "to": 2}]}`,
		`{"circuits": [{"a": "1"}]}`, `hello {"circuits": []}`,
	} {
		got, err := running("echo", text).List(t.Context())
		if err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
	got, err := running("yes").List(t.Context())
	if err == nil {
		t.Errorf("endless output gave %v", got)
	}
}

func TestTheRequestIsJSONAndTheArgumentsAreText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b;$(c)")
	refusal, err := running("tee", path).Connect(t.Context(), []driver.Fibre{{From: 2, To: 1}, {From: 1, To: 2}})
	if refusal != "" || err != nil {
		t.Fatal(refusal, err)
	}
	const want = `{"version":1,"switch":"robot","action":"connect","circuits":[{"a":1,"b":2}]}` + "\n"
	got, err := os.ReadFile(path)
	if string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
