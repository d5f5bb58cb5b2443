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
	tripPattern     = regexp.MustCompile(`[=<] ?(\d{1,9}(?:[.,]\d+)?)\s?(?:ms|мс|毫秒|ミリ秒)`)
	stampPattern    = regexp.MustCompile(`^\s*\[(\d{9,10}[.,]\d+)\]`)
	countPattern    = regexp.MustCompile(`^\s*(\d{1,9}) \D+, \d+ .*%(?:.* (\d+) ?(?:ms|мс))?`)
	// Windows numbers nothing: each line is one request.
	windowsReply = regexp.MustCompile(`^(?:Reply from|Antwort von|Réponse de|Respuesta desde) |^Request timed out|TTL=\d+\s*$`)
	windowsLoss  = regexp.MustCompile(`^(?:General failure|PING: transmit failed|Zeitüberschreitung|Délai d|Tiempo de espera)`)
)

// Recording is what ping printed.
type Recording struct {
	Host string
	// Bounded says that some times are only upper bounds, as Windows' "<1ms" is.
	Bounded bool
	// Series has an Interval of zero if the text does not tell.
	Series
}

type stamp struct {
	position int
	at       float64
}

type parser struct {
	Recording
	// first is the number of the first request, and newest the highest so far. They count on where ping's wrap.
	first, newest    int
	started, headed  bool
	stamps           []stamp
	declared         int
	declaredDuration float64
}

// Parse reads the output of one run of ping on Linux, BusyBox, macOS, BSD or Windows. It skips lines that are not ping's.
func Parse(name string, text io.Reader) (Recording, error) {
	var p parser
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		// A terminal's capture may part lines with carriage returns alone.
		for line := range strings.SplitSeq(lines.Text(), "\r") {
			if err := p.take(plain(line)); err != nil {
				return Recording{}, fmt.Errorf("%s:%d: %w", name, number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return Recording{}, fmt.Errorf("%s: %w; give the text that ping printed", name, err)
	} else if len(p.Trips) == 0 {
		return Recording{}, fmt.Errorf("%s holds no reply to a ping; save ping's output without -q or -f, as in `ping -D HOST > FILE`", name)
	}
	// A text that has lost its start says nothing of how many requests followed the last reply.
	if p.headed && p.declared <= MaxPings {
		p.extend(p.declared)
	}
	p.Interval = p.interval()
	return p.Recording, nil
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
	sequence, trip := sequencePattern.FindStringSubmatch(line), tripPattern.FindStringSubmatch(line)
	switch {
	case sequence != nil && trip == nil && strings.Contains(line, "ttl="):
		return nil // A reply whose line was cut short is no loss.
	case sequence != nil:
		position, err := p.place(int(decimal(sequence[1])), trip != nil)
		if err == nil && position >= 0 && trip != nil && math.IsNaN(p.Trips[position]) {
			p.Trips[position] = decimal(trip[1]) / 1000
			if at := stampPattern.FindStringSubmatch(line); at != nil {
				p.stamps = append(p.stamps, stamp{position, decimal(at[1]) - p.Trips[position]})
			}
		}
		return err
	case windowsReply.MatchString(line) || windowsLoss.MatchString(line):
		if p.extend(len(p.Trips) + 1); trip != nil {
			p.Trips[len(p.Trips)-1], p.Bounded = decimal(trip[1])/1000, p.Bounded || trip[0][0] == '<'
		}
		return p.checkLength(len(p.Trips))
	}
	if header := headerPattern.FindStringSubmatch(line); header != nil && strings.ContainsAny(line, "0123456789") && strings.HasPrefix(strings.TrimSpace(line), "PING") {
		if len(p.Trips) > 0 {
			return errSecondRun
		}
		// Linux counts from 1, and the others, whose header differs, from 0.
		if p.Host, p.headed, p.started, p.first = header[1], true, true, 1; strings.Contains(line, "): ") || strings.Contains(line, "PING6") {
			p.first = 0
		}
		p.newest = p.first
	} else if count := countPattern.FindStringSubmatch(line); count != nil {
		p.declared, p.declaredDuration = int(decimal(count[1])), decimal(count[2])/1000
	}
	return nil
}

// place finds a request in the series, which it extends as far. The position is negative for one before the start.
func (p *parser) place(sequence int, answered bool) (position int, err error) {
	if !p.started || (len(p.Trips) == 0 && sequence < p.first) {
		p.started, p.first, p.newest = true, sequence, sequence
	}
	// Numbers wrap at 65,536, and only a little lateness is taken for that of a reply.
	const latest = 4096
	number := p.newest - latest + int(uint16(sequence-p.newest+latest))
	position = number - p.first
	// A reply repeats only as a duplicate, which follows closely.
	if answered && position >= 0 && position < len(p.Trips) && !math.IsNaN(p.Trips[position]) && (p.declared > 0 || (position == 0 && len(p.Trips) > 10)) {
		return 0, errSecondRun
	} else if err := p.checkLength(position + 1); err != nil {
		return 0, err
	}
	p.newest = max(p.newest, number)
	p.extend(position + 1)
	return position, nil
}

func (p *parser) checkLength(length int) error {
	if length > MaxPings {
		return fmt.Errorf("there are more than %d pings; split the file", MaxPings)
	}
	return nil
}

func (p *parser) extend(length int) {
	p.Trips = append(p.Trips, slices.Repeat([]float64{math.NaN()}, max(0, length-len(p.Trips)))...)
}

func (p *parser) interval() float64 {
	if len(p.stamps) > 1 {
		byPosition := func(a, b stamp) int { return cmp.Compare(a.position, b.position) }
		first, last := slices.MinFunc(p.stamps, byPosition), slices.MaxFunc(p.stamps, byPosition)
		return max(0, last.at-first.at) / float64(last.position-first.position)
	}
	return p.declaredDuration / float64(max(1, p.declared-1))
}
