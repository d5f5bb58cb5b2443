package latency

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"lightpath/internal/fabric"
)

// ReadFile judges what ping printed. The path - is standard input. An interval above zero replaces the file's.
func ReadFile(path string, interval time.Duration) (Result, error) {
	file := os.Stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return Result{}, fmt.Errorf("%w; check --from", err)
		}
		defer opened.Close()
		file = opened
	}

	recording, err := Parse(file.Name(), file)
	if err != nil {
		return Result{}, err
	}
	told := cmp.Or(interval.Seconds(), recording.Interval)
	recording.Interval = cmp.Or(told, 1)
	result := recording.Result(fabric.Printable(cmp.Or(recording.Host, path)))
	if told == 0 {
		result.Notes = append(result.Notes, "the file does not say how far apart the pings were, "+
			"so ping's usual 1 s is assumed; if that is wrong, give --interval")
	}

	result.Notes = append(result.Notes, recording.Notes...)
	if recording.Bounded {
		const note = "times that the file gives as <1ms count as 1 ms, so the figures are upper bounds"
		result.Notes = append(result.Notes, note)
	}
	return result, nil
}
