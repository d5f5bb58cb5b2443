package store

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestRecordsOutlastARestartAndChangeAllOrNone(t *testing.T) {
	dir, now := filepath.Join(t.TempDir(), "odd? #name%20"), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	kept, dropped := schedule.Circuit{Switch: "o'cs", Circuit: fabric.Join(1, 2)}, schedule.Circuit{Switch: "ocs", Circuit: fabric.Join(1, 2)}
	impossible := schedule.Circuit{Switch: "ocs", Circuit: fabric.Join(3, 3)}
	store := open(t, dir)
	for i, step := range [][2][]schedule.Circuit{{nil, {kept, dropped}}, {{dropped}, nil}, {{kept}, {impossible}}} {
		if err := store.Update(t.Context(), step[0], step[1], now); (err != nil) != (i == 2) {
			t.Fatalf("step %d: %v", i, err)
		}
	}
	store.Close()
	if got, err := open(t, dir).Circuits(t.Context()); err != nil || !maps.Equal(got, map[schedule.Circuit]time.Time{kept: now}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestALaterSchemaOrAnotherFileIsRefused(t *testing.T) {
	later, other := t.TempDir(), t.TempDir()
	if _, err := open(t, later).db.Exec("PRAGMA user_version = 99"); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(other, FileName), []byte(strings.Repeat("not a database\n", 99)), 0o600); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{later: "later release", other: "restore it"} {
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
