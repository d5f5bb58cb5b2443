package latency

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Ping translates its words, but not these.
var (
	headerPattern   = regexp.MustCompile(`\bPING6? ?(?:\(\S+ bytes\) \S+ --> )?([^\s(]+)`)
	sequencePattern = regexp.MustCompile(`(?i)(?:seq|req)[= ](\d{1,9})\b`)
	// The unit is "ms", or a word of another script in any encoding.
	tripPattern  = regexp.MustCompile(`[=<] ?(\d{1,9}(?:[.,]\d+)?)\s?(?:ms|[^\x00-\x7f]+ *(?:$|\())`)
	stampPattern = regexp.MustCompile(`^\s*\[(\d{9,10}[.,]\d+)\]`)
	countPattern = regexp.MustCompile(`^\s*(\d{1,9}) \D+, (\d{1,9}) .*%(?:.* (\d+) ?(?:ms|[^\x00-\x7f]))?`)
)

// Recording is what ping printed.
type Recording struct {
	Host string
	// Bounded says that some times are only upper bounds, as Windows' "<1ms" is.
	Bounded bool
	// Notes say where the lines and the summary disagree.
	Notes []string
	// Series has an Interval of zero if the text does not tell.
	Series
}

type stamp struct {
	position int
	at       float64
}

// summary is what ping itself has counted. Its duration is zero if it does not tell.
type summary struct {
	sent, received int
	duration       float64
}

// parser reads the pings that number their requests: all but that of Windows.
type parser struct {
	Recording
	// first is the number of the first request, and newest the highest so far. They count on where ping's wrap.
	first, newest   int
	started, headed bool
	stamps          []stamp
	summary         *summary
}

// Parse reads the output of one run of ping on Linux, BusyBox, macOS, BSD or Windows.
// It skips lines that are not ping's.
func Parse(name string, text io.Reader) (Recording, error) {
	var p parser
	var windows windowsParser
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		// A terminal's capture may part lines with carriage returns alone.
		for line := range strings.SplitSeq(strings.TrimRight(lines.Text(), "\r"), "\r") {
			line = withoutClock(plain(line))
			err := p.take(line)
			if err == nil && !p.started {
				err = windows.take(line)
			}
			if err != nil {
				return Recording{}, fmt.Errorf("%s:%d: %w", name, number, err)
			}
		}
	}

	err := lines.Err()
	if err != nil {
		return Recording{}, fmt.Errorf("%s: %w; give the text that ping printed", name, err)
	}
	recording := &p.Recording
	if p.started {
		p.reconcile(p.summary, p.headed, 0)
		p.Interval = p.interval()
	} else if windows.summary != nil || windows.Host != "" || windows.Summary().Received > 0 {
		recording = &windows.Recording
		windows.reconcile(windows.summary, windows.headed, windows.errors)
	}
	if len(recording.Trips) == 0 {
		return Recording{}, fmt.Errorf(
			"%s holds no reply to a ping; save ping's output without -q or -f, as in `ping -D HOST > FILE`", name)
	}
	return *recording, nil
}

// reconcile checks the lines against the summary, if there is one. Errors are replies only to the summary of Windows.
func (r *Recording) reconcile(s *summary, headed bool, errors int) {
	if s == nil {
		return
	}
	received := r.Summary().Received
	if len(r.Trips) == 0 && s.received > 0 {
		return
	}

	// Most pings print nothing for a loss.
	// A text that has lost its start says nothing of how many followed the last reply.
	agrees := s.received >= received && s.received <= received+errors
	if headed && agrees && s.sent <= MaxPings {
		r.extend(s.sent)
	}
	if !agrees || s.sent != len(r.Trips) {
		const text = "ping's summary says %d sent and %d received, but the file's lines show %d and %d; " +
			"the figures come from the lines"
		r.Notes = append(r.Notes, fmt.Sprintf(text, s.sent, s.received, len(r.Trips), received))
	} else if s.received > received {
		const text = "ping's summary counts routers' ICMP errors as replies (%d of them); here they count as lost"
		r.Notes = append(r.Notes, fmt.Sprintf(text, s.received-received))
	}
}

var colourPattern = regexp.MustCompile(`\x1b\[[\d;]*[mK]`)

// plain undoes what a terminal's capture or a web page has done to a line.
func plain(line string) string {
	return strings.ReplaceAll(colourPattern.ReplaceAllString(line, ""), "\u00a0", " ")
}

func decimal(text string) float64 {
	number, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return number
}

var errSecondRun = errors.New("a second run of ping starts here; put each run into a file of its own")

func (p *parser) take(line string) error {
	sequence := sequencePattern.FindStringSubmatch(line)
	var trip []string
	if sequence != nil {
		_, rest, _ := strings.Cut(line, sequence[0])
		trip = tripPattern.FindStringSubmatch(rest)
	}

	switch {
	case sequence != nil && trip == nil && strings.Contains(line, "ttl="):
		return nil // A reply whose line was cut short is no loss.
	case sequence != nil:
		position, err := p.place(int(decimal(sequence[1])), trip != nil)
		if err == nil && position >= 0 && trip != nil && math.IsNaN(p.Trips[position]) {
			p.Trips[position] = decimal(trip[1]) / 1000
			at := stampPattern.FindStringSubmatch(line)
			if at != nil {
				p.stamps = append(p.stamps, stamp{position, decimal(at[1]) - p.Trips[position]})
			}
		}
		return err
	}

	header := headerPattern.FindStringSubmatch(line)
	if header != nil && strings.ContainsAny(line, "0123456789") &&
		strings.HasPrefix(line, "PING") && !strings.HasPrefix(line, "PING:") {
		if len(p.Trips) > 0 {
			return errSecondRun
		}
		// Linux counts from 1, and the others, whose header differs, from 0.
		p.Host = header[1]
		p.headed = true
		p.started = true
		p.first = 1
		if strings.Contains(line, "): ") || strings.Contains(line, "PING6") {
			p.first = 0
		}
		p.newest = p.first
	} else {
		count := countPattern.FindStringSubmatch(line)
		if count != nil {
			p.summary = &summary{int(decimal(count[1])), int(decimal(count[2])), decimal(count[3]) / 1000}
		}
	}
	return nil
}

// place finds a request in the series, which it extends as far. The position is negative for one before the start.
func (p *parser) place(sequence int, answered bool) (position int, err error) {
	if !p.started || (len(p.Trips) == 0 && sequence < p.first) {
		p.started = true
		p.first = sequence
		p.newest = sequence
	}
	// Numbers wrap at 65,536, and only a little lateness is taken for that of a reply.
	const latest = 4096
	number := p.newest - latest + int(uint16(sequence-p.newest+latest))
	position = number - p.first
	// A reply repeats only as a duplicate, which follows closely.
	if answered && position >= 0 && position < len(p.Trips) && !math.IsNaN(p.Trips[position]) &&
		(p.summary != nil || (position == 0 && len(p.Trips) > 10)) {
		return 0, errSecondRun
	}

	err = checkLength(position + 1)
	if err != nil {
		return 0, err
	}
	p.newest = max(p.newest, number)
	p.extend(position + 1)
	return position, nil
}

func checkLength(length int) error {
	if length > MaxPings {
		return fmt.Errorf("there are more than %d pings; split the file", MaxPings)
	}
	return nil
}

func (r *Recording) extend(length int) {
	r.Trips = append(r.Trips, slices.Repeat([]float64{math.NaN()}, max(0, length-len(r.Trips)))...)
}

func (p *parser) interval() float64 {
	if len(p.stamps) > 1 {
		byPosition := func(a, b stamp) int { return cmp.Compare(a.position, b.position) }
		first := slices.MinFunc(p.stamps, byPosition)
		last := slices.MaxFunc(p.stamps, byPosition)
		return max(0, last.at-first.at) / float64(last.position-first.position)
	}
	if p.summary == nil {
		return 0
	}
	return p.summary.duration / float64(max(1, p.summary.sent-1))
}
