package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

func open(t *testing.T, dir string) *SQLite {
	t.Helper()
	store, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestRecordsOutlastARestartAndChangeAllOrNone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd? #name%20")
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	err := os.Mkdir(dir, 0o700)
	if err != nil {
		t.Fatal(err)
	}
	ends := [2]fabric.HostPort{{Host: "a", Port: "eth1"}, {Host: "b", Port: "e'1"}}
	kept := []record.Record{
		record.Booking{ID: 1, Ends: ends, Start: now, Note: "'; DROP TABLE records"},
		record.Cable{Switch: "ocs", Port: 1, End: ends[0], Guess: true},
		record.Circuit{Switch: "o'cs", Ports: [2]int{1, 2}, Ordered: now},
		record.Demand{Name: "job", Hosts: [2]string{"a", "b"}, Rate: 1, End: now},
		record.LastBooking{ID: 9},
	}
	dropped := []record.Record{record.Circuit{Switch: "ocs"}}
	impossible := []record.Record{record.Circuit{Switch: "impossible"}}
	store := open(t, dir)
	_, err = store.db.Exec(
		"CREATE TRIGGER fail BEFORE INSERT ON records WHEN NEW.key LIKE '%impossible%' BEGIN SELECT RAISE(FAIL, 'no'); END")
	if err != nil {
		t.Fatal(err)
	}
	for i, change := range []record.Change{
		{Put: slices.Concat(kept, dropped)}, {Drop: dropped}, {Drop: kept, Put: impossible},
	} {
		err := store.Write(t.Context(), change)
		if (err != nil) != (i == 2) {
			t.Fatalf("step %d: %v", i, err)
		}
	}
	store.Close()
	got, err := open(t, dir).Load(t.Context())
	if err != nil || !slices.Equal(got, kept) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestALaterSchemaOrAnotherFileIsRefused(t *testing.T) {
	later, other := t.TempDir(), t.TempDir()
	_, err := open(t, later).db.Exec("PRAGMA user_version = 99")
	if err != nil {
		t.Fatal(err)
	}
	err = os.WriteFile(filepath.Join(other, FileName), []byte(strings.Repeat("not a database\n", 99)), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{later: "later release", other: "restore it"} {
		_, err := Open(t.Context(), dir)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFileThatWasCutShortIsRefusedAndLeftAlone(t *testing.T) {
	for _, size := range []int64{0, 1, 100, 4096} {
		dir := t.TempDir()
		store, path := open(t, dir), filepath.Join(dir, FileName)
		err := errors.Join(store.Write(t.Context(), record.Change{Put: []record.Record{record.LastBooking{ID: 1}}}),
			store.Close(), os.Truncate(path, size))
		if err != nil {
			t.Fatal(err)
		}
		store, err = Open(t.Context(), dir)
		if err == nil {
			_, err = store.Load(t.Context())
			store.Close()
		}
		info, _ := os.Stat(path)
		if err == nil || !strings.Contains(err.Error(), "restore it") || info.Size() != size {
			t.Errorf("%d bytes gave %v, and are now %d", size, err, info.Size())
		}
		// That is the remedy.
		err = os.Rename(path, path+".lost")
		if err != nil {
			t.Fatal(err)
		}
		got, err := open(t, dir).Load(t.Context())
		if err != nil || len(got) > 0 {
			t.Errorf("a new start gave %v, %v", got, err)
		}
	}
}

// etcd counts the operations of a transaction, and those of the one that is nested in it, and so on.
func TestNoChangeHasMoreOperationsThanEtcdAllows(t *testing.T) {
	var count func([]clientv3.Op) (deepest, all int)
	count = func(operations []clientv3.Op) (deepest, all int) {
		for _, operation := range operations {
			inner, leaves := 0, 1
			if operation.IsTxn() {
				_, then, _ := operation.Txn()
				inner, leaves = count(then)
			}
			deepest, all = max(deepest, inner), all+leaves
		}
		return deepest + len(operations), all
	}
	operations := slices.Repeat([]clientv3.Op{clientv3.OpDelete("key")}, record.MaxChange)
	for size := range record.MaxChange + 1 {
		const receipt = 1
		deepest, all := count(nest(operations[:size]))
		if deepest+receipt > 128 || all != size {
			t.Fatalf("%d operations became %d, which etcd counts as %d", size, all, deepest)
		}
	}
}
