package recording

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/simulate"
)

// pauseTime is the silence after which a flow's next bytes are a row of their own.
const pauseTime = time.Second

// Reading is what a daemon says of one sender at one moment.
type Reading struct {
	// Key tells it from others between the same hosts.
	Key, Src, Dst string
	Bytes         uint64
	Rate          fabric.Rate
	Age           time.Duration
}

// Recorder writes a trace from repeated readings.
// Starts are in Unix time, so that the files of several hosts fit together.
type Recorder struct {
	// Rows and Bytes count what has been written.
	Rows  int
	Bytes fabric.Size

	out     *csv.Writer
	senders map[string]*sender
	read    time.Time
}

type sender struct {
	Reading
	// pending bytes were sent between began and grew.
	pending     uint64
	began, grew time.Time
}

// NewRecorder writes the header with the first readings.
func NewRecorder(out io.Writer) *Recorder {
	r := &Recorder{out: csv.NewWriter(out), senders: map[string]*sender{}}
	_ = r.out.Write(simulate.Columns) // It is only buffered.
	return r
}

// Add takes all readings of one moment, and writes the flows that have ended or paused.
func (r *Recorder) Add(now time.Time, readings []Reading) error {
	present := map[string]bool{}
	for _, reading := range readings {
		present[reading.Key] = true
		s := r.senders[reading.Key]
		began := cmp.Or(r.read, now)
		if s == nil && r.read.IsZero() {
			s = &sender{Reading: reading} // What it sent before the recording is not part of it.
		} else if s == nil {
			s = &sender{}
			began = now.Add(-min(reading.Age, now.Sub(r.read)+pauseTime))
		}
		grown := reading.Bytes - s.Bytes
		if reading.Bytes < s.Bytes { // It is a sum, of which a part has ended.
			grown = uint64(float64(reading.Rate) / 8 * now.Sub(r.read).Seconds())
		}
		if s.pending == 0 {
			s.began = began
		}
		s.Reading = reading
		s.pending += grown
		r.senders[reading.Key] = s
		if grown > 0 {
			s.grew = now
		}
	}
	r.read = now
	err := r.write(func(s *sender) bool { return !present[s.Key] || now.Sub(s.grew) > pauseTime })
	maps.DeleteFunc(r.senders, func(key string, _ *sender) bool { return !present[key] })
	return err
}

// Finish writes the flows that are still running, as far as they have got.
func (r *Recorder) Finish() error { return r.write(func(*sender) bool { return true }) }

func (r *Recorder) write(due func(*sender) bool) error {
	byStart := func(x, y *sender) int { return x.began.Compare(y.began) }
	for _, s := range slices.SortedFunc(maps.Values(r.senders), byStart) {
		if s.pending > 0 && due(s) {
			start := strconv.FormatFloat(float64(s.began.UnixMilli())/1000, 'f', 3, 64)
			_ = r.out.Write([]string{start, s.Src, s.Dst, strconv.FormatUint(s.pending, 10)})
			r.Rows++
			r.Bytes += fabric.Size(s.pending)
			s.pending = 0
		}
	}
	r.out.Flush()
	return r.out.Error()
}
