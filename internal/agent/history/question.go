package history

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"lightpath/internal/fabric"
)

// Complete reads the end of the question's time, which starts a day earlier unless From is set, and checks it.
func (q *Question) Complete(until string, now time.Time) (err error) {
	q.To, err = fabric.ParseEnd(until, q.From, now)
	if err != nil {
		return fmt.Errorf("--until: %w", err)
	}
	q.From = cmp.Or(q.From, q.To.Add(-24*time.Hour))
	if !q.From.Before(q.To) {
		return fmt.Errorf("--since (%s) must be before --until (%s)", FormatMinute(q.From), FormatMinute(q.To))
	}
	if q.Transfers < 0 {
		return errors.New("--transfers cannot be negative; give 0 or more")
	}
	return nil
}

// FormatMinute shows a moment as finely as the history knows it, in this host's zone.
func FormatMinute(moment time.Time) string { return moment.Local().Format("2006-01-02 15:04") }
