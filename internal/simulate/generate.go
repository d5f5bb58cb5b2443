package simulate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/fabric"
)

// Workload says how flows are drawn from a table of sizes. They arrive at random, between hosts picked at random.
type Workload struct {
	Hosts int
	// Peers, unless zero, keeps traffic within groups of a host and so many others.
	Peers int
	// Rate is what each host sends on average.
	Rate   fabric.Rate
	Length time.Duration
	Seed   uint64
}

// DefaultLoad is the part of the packet network's speed that makes a workload's Rate.
const DefaultLoad fabric.Share = 0.5

// DefaultWorkload lacks its Rate.
var DefaultWorkload = Workload{Hosts: 32, Length: time.Minute, Seed: 1}

// Check refuses what is out of range.
func (w Workload) Check() error {
	if w.Rate == 0 {
		return errors.New("--load must be above zero")
	}
	if w.Hosts < 2 || w.Hosts > MaxHosts || w.Peers < 0 {
		return fmt.Errorf("--hosts goes from 2 to %d, and --peers from 1", MaxHosts)
	}
	return nil
}

// point says that a share of all flows have up to a size.
type point struct{ size, share float64 }

var (
	errFormat = errors.New(
		"this is neither a trace nor a table of flow sizes; start it with the header start_s,src,dst,bytes")
	pointPattern = regexp.MustCompile(`^"?\d[^,;\t]*"?([,;\t])[^;\t]*$`)
)

func parseSizes(text []byte) (points []point, _ error) {
	s := sheet{text: text}
	for ; s.separator == 0; s.skipped++ {
		line, rest, more := bytes.Cut(s.text, []byte("\n"))
		match := pointPattern.FindSubmatch(bytes.Trim(line, " \t,;"))
		if match != nil && (match[1][0] != ',' || bytes.Count(bytes.TrimRight(line, ", "), match[1]) == 1) {
			s.separator = rune(match[1][0])
			break
		}
		s.text = rest
		if !more || s.skipped == titleLines {
			return nil, errFormat
		}
	}

	lastLine := 0
	err := s.rows(func(line int, cells []string) error {
		if len(cells) < 2 || strings.Join(cells[2:], "") != "" {
			return atLine(line,
				"a table of flow sizes has two cells a row; write bytes, and then the share of flows up to that size")
		}
		size, badSize := parseCount(cells[0], s.separator)
		written, percent := strings.CutSuffix(cells[1], "%")
		share, badShare := parseDecimal(strings.TrimSpace(written), s.separator)
		if percent {
			share /= 100
		}
		err := cmp.Or(badSize, badShare)
		if err != nil {
			return lineError{line, err}
		}
		last := len(points) - 1
		if share > 1 || (last >= 0 && (size < points[last].size || share < points[last].share)) {
			return atLine(line, "sizes and shares must rise, the shares up to 1; sort the rows, and give cumulative shares")
		}
		points = append(points, point{size, share})
		lastLine = line
		return nil
	})
	if err == nil && (len(points) == 0 || points[len(points)-1].share < 0.999 || points[len(points)-1].size == 0) {
		return nil, atLine(lastLine, "the table ends before the share of 1; complete it")
	}
	return points, err
}

func (t *Trace) generate(points []point, load Workload) error {
	points = slices.Insert(points, 0, point{points[0].size, 0})
	points[len(points)-1].share = 1
	var mean float64
	for i, p := range points[1:] {
		mean += (p.share - points[i].share) * (p.size + points[i].size) / 2
	}

	perSecond := float64(load.Hosts) * bytesPerSecond(load.Rate) / mean
	count := perSecond * load.Length.Seconds()
	if count > MaxFlows {
		return fmt.Errorf("that would be %.0f flows, and the limit is %d; lower --time, --hosts or --load", count, MaxFlows)
	}
	group := load.Hosts
	if load.Peers > 0 {
		group = min(group, load.Peers+1)
	}

	random := rand.New(rand.NewPCG(load.Seed, 0))
	for start := 0.0; start < load.Length.Seconds(); start += random.ExpFloat64() / perSecond {
		share := 1 - random.Float64()
		i, _ := slices.BinarySearchFunc(points, share, func(p point, share float64) int {
			return cmp.Compare(p.share, share)
		})
		low := points[i-1]
		high := points[i]
		// Hosts that are left over join the last group.
		src := random.IntN(load.Hosts)
		first := min(src/group, load.Hosts/group-1) * group
		size := group
		if first+2*group > load.Hosts {
			size = load.Hosts - first
		}
		dst := first + (src-first+1+random.IntN(size-1))%size
		bytes := math.Round(low.size + (high.size-low.size)*(share-low.share)/(high.share-low.share))
		err := t.add(start, strconv.Itoa(src), strconv.Itoa(dst), bytes)
		if err != nil {
			return err
		}
	}
	return nil
}
