package fabric

import "time"

// Backoff is the wait after a number of failures in a row: first, then twice as long each time, up to limit.
func Backoff(failures int, first, limit time.Duration) time.Duration {
	wait := first
	for ; failures > 1 && wait < limit; failures-- {
		wait *= 2
	}
	return min(wait, limit)
}

// Earliest returns the first of some deadlines. The zero time stands for none.
func Earliest(deadlines ...time.Time) time.Time {
	var first time.Time
	for _, deadline := range deadlines {
		if !deadline.IsZero() && (first.IsZero() || deadline.Before(first)) {
			first = deadline
		}
	}
	return first
}
