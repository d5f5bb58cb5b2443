package simulate

import (
	"errors"
	"strconv"
	"strings"
)

var errCoflow = errors.New("this is not a coflow; write its id, its arrival in ms, " +
	"the number of mappers and their racks, and the number of reducers and their rack:megabytes")

// parseCoflows reads the format of the Coflow-Benchmark:
// a line with the numbers of racks and of coflows, and then a line for each.
func (t *Trace) parseCoflows(text []byte) error {
	racks := 0
	left := 0
	first := 0
	for i, line := range strings.Split(string(text), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if first == 0 {
			first = i + 1
			racks, _ = strconv.Atoi(fields[0])
			left, _ = strconv.Atoi(fields[1])
		} else {
			err := t.parseCoflow(fields, racks)
			if err != nil {
				return lineError{i + 1, err}
			} else {
				left--
			}
		}
	}
	if left != 0 {
		return atLine(first, "the number of coflows is off by %d; correct it, or complete the file", max(left, -left))
	}
	return nil
}

// parseCoflow splits each reducer's bytes evenly over the mappers.
func (t *Trace) parseCoflow(fields []string, racks int) error {
	var bad bool
	number := func(text string, limit int) int {
		value, err := strconv.Atoi(text)
		bad = bad || err != nil || value < 0 || value > limit
		return value
	}
	if len(fields) < 6 {
		return errCoflow
	}

	arrival := number(fields[1], 1<<40)
	mappers := number(fields[2], len(fields)-5)
	if bad || mappers == 0 || number(fields[3+mappers], len(fields)) != len(fields)-4-mappers {
		return errCoflow
	}
	for _, reducer := range fields[4+mappers:] {
		rack, size, _ := strings.Cut(reducer, ":")
		megabytes, err := parseDecimal(size, ' ')
		for _, mapper := range fields[3 : 3+mappers] {
			src := number(mapper, racks)
			dst := number(rack, racks)
			if bad || err != nil || megabytes > maxBytes/(1<<20) {
				return errCoflow
			}
			err := t.add(float64(arrival)/1000, strconv.Itoa(src), strconv.Itoa(dst), megabytes*(1<<20)/float64(mappers))
			if err != nil {
				return err
			}
		}
	}
	return nil
}
