package simulate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"lightpath/internal/config"
)

// The limits of a trace.
const (
	MaxFlows    = 5_000_000
	MaxHosts    = 16384
	maxFileSize = 512 << 20
	maxBytes    = 1e15
)

// Flow is one transfer between two of a trace's hosts.
type Flow struct {
	Start    float64
	Src, Dst int32
	Bytes    float64
}

// Trace is traffic, in order of its start, which is zero for the first flow.
type Trace struct {
	Hosts []string
	Flows []Flow
	// Local counts the flows from a host to itself, which are left out.
	Local int
	// Generated says that the flows were drawn from a table of sizes.
	Generated bool

	numbers map[string]int32
}

func (t *Trace) add(start float64, src, dst string, size float64) error {
	if src == dst {
		t.Local++
		return nil
	}
	t.Flows = append(t.Flows, Flow{start, t.number(src), t.number(dst), size})
	if len(t.Flows) > MaxFlows || len(t.Hosts) > MaxHosts {
		return fmt.Errorf("a trace may have %d flows between %d hosts; simulate a part of it", MaxFlows, MaxHosts)
	}
	return nil
}

func (t *Trace) number(host string) int32 {
	number, known := t.numbers[host]
	if !known {
		number = int32(len(t.Hosts))
		t.numbers[host] = number
		t.Hosts = append(t.Hosts, host)
	}
	return number
}

// lineError blames a line of a file.
type lineError struct {
	line int
	error
}

func atLine(line int, format string, args ...any) error {
	return lineError{line, fmt.Errorf(format, args...)}
}

var coflowPattern = regexp.MustCompile(`^\s*\d+[ \t]+\d+\s*\n\s*\d+[ \t]+\d+[ \t]+\d+[ \t].*:`)

// Load reads one or more files as one trace. From a table of flow sizes it generates the load.
func Load(load Workload, paths ...string) (Trace, error) {
	t := Trace{numbers: map[string]int32{}}
	for _, path := range paths {
		text, err := config.ReadLargeText(path, maxFileSize)
		if err != nil {
			return Trace{}, err
		}
		err = t.parse(text, load)
		blamed, hasLine := errors.AsType[lineError](err)
		if hasLine {
			return Trace{}, fmt.Errorf("%s:%d: %w", path, blamed.line, blamed.error)
		}
		if err != nil {
			return Trace{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(t.Flows) == 0 {
		return Trace{}, fmt.Errorf("%s holds no flow between two hosts; "+
			"record some with `lightpath flows --record FILE`", paths[0])
	}

	slices.SortStableFunc(t.Flows, func(x, y Flow) int { return cmp.Compare(x.Start, y.Start) })
	for i := range slices.Backward(t.Flows) {
		t.Flows[i].Start -= t.Flows[0].Start
	}
	return t, nil
}

func (t *Trace) parse(text []byte, load Workload) error {
	if bytes.HasPrefix(text, []byte("PK\x03\x04")) || bytes.HasPrefix(text, []byte("\x1f\x8b")) {
		return errors.New("this is a workbook or an archive; save or unpack it as CSV")
	}
	if coflowPattern.Match(text) {
		return t.parseCoflows(text)
	}
	sheet, found := findHeader(text)
	if found {
		return t.parseRows(sheet)
	}
	sizes, err := parseSizes(text)
	if err != nil {
		return err
	}
	t.Generated = true
	return t.generate(sizes, load)
}
