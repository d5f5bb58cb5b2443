package history

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/agent/tally"
	"lightpath/internal/database"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRecorder(t *testing.T) *Recorder {
	return NewRecorder(filepath.Join(t.TempDir(), "history.db"))
}

func moved(peer string, bytes fabric.Size) Records {
	return Records{Rows: []Row{{Subject: Subject{Peer: peer}, Amount: tally.Amount{Moved: bytes}}}}
}

// everything is what a reader gets while the agent runs.
func everything(t *testing.T, r *Recorder) Records {
	t.Helper()
	return readAll(t, r.path, r.Unwritten())
}

func readAll(t *testing.T, path string, unwritten []Batch) Records {
	t.Helper()
	records, err := Read(t.Context(), path, unwritten, epoch.AddDate(-10, 0, 0), epoch.AddDate(50, 0, 0))
	must(t, err)
	return records
}

func total(rows []Row) (sum tally.Amount) {
	for _, row := range rows {
		sum = sum.Plus(row.Amount)
	}
	return sum
}

func wantMoved(t *testing.T, records Records, want fabric.Size) {
	t.Helper()
	got := total(records.Rows).Moved
	if got != want {
		t.Fatalf("%d bytes are recorded, and not %d", got, want)
	}
}

func wantWarnings(t *testing.T, r *Recorder, want ...health.Code) {
	t.Helper()
	var got []health.Code
	for _, warning := range r.Warnings() {
		got = append(got, warning.Code)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("want the warnings %v, got %v", want, r.Warnings())
	}
}

// obstruct makes writes fail, by a directory in the file's place.
func obstruct(t *testing.T, r *Recorder) (mend func()) {
	kept := r.path + ".kept"
	_ = os.Rename(r.path, kept)
	must(t, os.Mkdir(r.path, 0o700))
	return func() {
		must(t, os.Remove(r.path))
		_ = os.Rename(kept, r.path)
	}
}

func TestEachByteIsCountedOnceWheneverItIsRead(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRecorder(t)
		now := epoch
		var want fabric.Size
		for range rapid.IntRange(1, 8).Draw(rt, "steps") {
			now = now.Add(rapid.SampledFrom([]time.Duration{time.Second, time.Hour, 5 * day, -time.Hour}).Draw(rt, "wait"))
			bytes := fabric.Size(rapid.IntRange(1, 1<<40).Draw(rt, "bytes"))
			r.Add(now, moved(rapid.SampledFrom([]string{"b", "c"}).Draw(rt, "peer"), bytes))
			want += bytes
			// A reader asks the agent first, and a write may come before it reads the file.
			asked := r.Unwritten()
			switch rapid.IntRange(0, 2).Draw(rt, "write") {
			case 1:
				r.Write(t.Context(), now)
			case 2:
				mend := obstruct(t, r)
				r.Write(t.Context(), now)
				mend()
			}
			for _, unwritten := range [][]Batch{asked, r.Unwritten()} {
				got := total(readAll(t, r.path, unwritten).Rows).Moved
				if got != want {
					rt.Fatalf("%d bytes are recorded, and not %d", got, want)
				}
			}
		}
	})
}

func TestNinetyDaysAreKeptAndOlderOnesInLongerPeriods(t *testing.T) {
	r := newRecorder(t)
	now := epoch
	for range 2 * 100 {
		now = now.Add(12 * time.Hour)
		r.Add(now, moved("b", 1))
		r.Write(t.Context(), now)
	}
	recent, err := Read(t.Context(), r.path, nil, now.Add(-90*day), now.Add(time.Second))
	must(t, err)
	wantMoved(t, recent, 2*90+1)
	for _, row := range everything(t, r).Rows {
		age := now.Sub(time.Unix(row.Start, 0))
		want := time.Hour
		switch {
		case age > 92*day:
			t.Errorf("a row of %v ago is kept", age)
		case age == 0:
			want = time.Minute
		case age > 14*day:
			want = day
		}
		if row.Span != int64(want.Seconds()) {
			t.Errorf("a row of %v ago spans %d s", age, row.Span)
		}
	}
}

func TestAClockThatIsYearsAheadErasesNothing(t *testing.T) {
	r := newRecorder(t)
	for _, now := range []time.Time{epoch, epoch.Add(day), epoch.AddDate(20, 0, 0), epoch.Add(2 * day)} {
		r.Add(now, moved("b", 1))
		r.Write(t.Context(), now)
	}
	wantMoved(t, readAll(t, r.path, nil), 4)
}

func TestAnIdleHostWritesNothingAndALastingFaultOnceAnHour(t *testing.T) {
	r := newRecorder(t)
	r.Add(epoch, Records{})
	r.Write(t.Context(), epoch)
	_, err := os.Stat(r.path)
	if err == nil {
		t.Fatal("a file was made with nothing to record")
	}
	writes := 0
	var last []byte
	for now := epoch; now.Before(epoch.Add(150 * time.Minute)); now = now.Add(WriteInterval) {
		fault := tally.Fault{Start: epoch, End: now, Lasts: true, Port: "eth1", Peer: "b/eth1", Times: 1}
		r.Add(now, Records{Faults: []tally.Fault{fault}})
		r.Write(t.Context(), now)
		file, err := os.ReadFile(r.path)
		must(t, err)
		if !bytes.Equal(file, last) {
			writes++
		}
		last = file
	}
	faults := everything(t, r).Faults
	if writes != 3 || len(faults) != 1 || !faults[0].Lasts {
		t.Errorf("%d writes recorded %+v", writes, faults)
	}
}

func TestWhatCannotBeWrittenWaitsInBoundedMemory(t *testing.T) {
	r := newRecorder(t)
	mend := obstruct(t, r)
	const minutes, peers = 150, 90
	now := epoch
	for range minutes {
		now = now.Add(time.Minute)
		var records Records
		for peer := range peers {
			records.add(moved(fmt.Sprint(peer), 1))
		}
		r.Add(now, records)
		r.Write(t.Context(), now)
	}
	wantWarnings(t, r, health.HistoryFailed)
	if len(r.open.Rows) > mostWaitingRows {
		t.Errorf("%d rows wait", len(r.open.Rows))
	}
	mend()
	r.Write(t.Context(), now)
	wantWarnings(t, r)
	wantMoved(t, readAll(t, r.path, nil), minutes*peers)
}

func TestADamagedFileIsSetAsideAndANewOneBegun(t *testing.T) {
	damages := map[string]func(file []byte) []byte{
		"text":      func([]byte) []byte { return []byte(strings.Repeat("no database\n", 1000)) },
		"cut short": func(file []byte) []byte { return file[:5000] },
		"foreign":   func(file []byte) []byte { return slices.Replace(file, 68, 69, 0) },
		"renamed":   func(file []byte) []byte { return bytes.ReplaceAll(file, []byte("last_batch"), []byte("lost_batch")) },
		"scribbled": func(file []byte) []byte { return append(file[:4096], bytes.Repeat([]byte{7}, len(file)-4096)...) },
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t)
			r.Add(epoch, moved("b", 1))
			r.Write(t.Context(), epoch)
			file, err := os.ReadFile(r.path)
			must(t, err)
			file = damage(file)
			must(t, os.WriteFile(r.path, file, 0o600))
			r.Add(epoch, moved("b", 2))
			records, err := Read(t.Context(), r.path, r.Unwritten(), epoch, epoch.Add(day))
			if err == nil || !strings.Contains(err.Error(), "is damaged") {
				t.Errorf("a reader got %v", err)
			}
			wantMoved(t, records, 2)

			r.Write(t.Context(), epoch)
			wantMoved(t, readAll(t, r.path, nil), 2)
			wantWarnings(t, r, health.HistoryDamaged)
			kept, err := os.ReadFile(r.damagedPath())
			if !bytes.Equal(kept, file) {
				t.Errorf("the damaged file was not kept: %v", err)
			}
			must(t, os.Remove(r.damagedPath()))
			r.Write(t.Context(), epoch)
			wantWarnings(t, r)
		})
	}
}

func TestAFileOfALaterReleaseIsLeftAlone(t *testing.T) {
	r := newRecorder(t)
	later := database.Schema{ID: schema.ID, Migrations: append(slices.Clone(schema.Migrations), "CREATE TABLE later (x)")}
	db, err := later.Open(t.Context(), r.path)
	must(t, err)
	must(t, db.Close())
	before, err := os.ReadFile(r.path)
	must(t, err)
	r.Add(epoch, moved("b", 1))
	r.Write(t.Context(), epoch)
	wantWarnings(t, r, health.HistoryFailed)
	after, err := os.ReadFile(r.path)
	if !bytes.Equal(before, after) {
		t.Errorf("the file has changed: %v", err)
	}
}

func TestTheFileKeepsToItsSizeByDroppingTheOldestDays(t *testing.T) {
	r := newRecorder(t)
	// Such names fill in days what real ones do not fill in 90.
	name := strings.Repeat("x", 20_000)
	now := epoch
	for range 32 {
		now = now.Add(day)
		var records Records
		for peer := range 90 {
			records.add(moved(fmt.Sprint(peer, name), 1))
		}
		r.Add(now, records)
		r.Write(t.Context(), now)
	}
	wantWarnings(t, r)
	info, err := os.Stat(r.path)
	must(t, err)
	if info.Size() > 50e6 || info.Size() < 40e6 {
		t.Errorf("the file has %d bytes", info.Size())
	}
	recent, err := Read(t.Context(), r.path, nil, now.Add(-9*day), now.Add(time.Second))
	must(t, err)
	wantMoved(t, recent, 10*90)
}

func TestATransferThatGoesOnIsListedOnceWithItsLastSize(t *testing.T) {
	r := newRecorder(t)
	for step := range 3 {
		now := epoch.Add(time.Duration(step) * time.Minute)
		transfer := Transfer{Start: epoch, End: now, Flow: "one", Guest: "'; DROP TABLE transfers", Moved: fabric.Size(step)}
		r.Add(now, Records{Transfers: []Transfer{transfer}})
		got := everything(t, r).Transfers
		if len(got) != 1 || got[0].Moved != transfer.Moved || got[0].Guest != transfer.Guest {
			t.Fatalf("got %+v", got)
		}
		r.Write(t.Context(), now)
	}
}

func TestFoldingLosesNoByteAndNoReason(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		name := rapid.StringMatching("[a-h]")
		amounts := map[Subject]tally.Amount{}
		want := map[string]fabric.Size{}
		for range rapid.IntRange(1, 200).Draw(rt, "subjects") {
			subject := Subject{name.Draw(rt, "peer"), name.Draw(rt, "guest"), name.Draw(rt, "service"), name.Draw(rt, "why")}
			stayed := fabric.Size(rapid.IntRange(1, 1000).Draw(rt, "bytes"))
			amounts[subject] = amounts[subject].Plus(tally.Amount{Stayed: stayed})
			want[subject.Reason] += stayed
		}
		most := rapid.IntRange(2, 100).Draw(rt, "most")
		folded := fold(amounts, most)
		if len(folded) > most+len(want) {
			rt.Fatalf("%d subjects are left", len(folded))
		}
		largest := largestFirst(amounts)[0]
		if folded[largest] != amounts[largest] {
			rt.Fatalf("the largest, %v, was folded", largest)
		}
		for subject, amount := range folded {
			want[subject.Reason] -= amount.Stayed
		}
		for reason, left := range want {
			if left != 0 {
				rt.Fatalf("%s is off by %d", reason, left)
			}
		}
	})
}
