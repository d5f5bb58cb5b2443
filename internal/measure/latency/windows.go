package latency

import (
	"math"
	"net/netip"
	"regexp"
	"strings"
)

// Windows numbers nothing and translates all, so its lines are told by their shapes.
// Each shape rests on ASCII alone, which every code page has.
var (
	// A reply ends in its time, or in that and its TTL. Only the summary has a space after its equals signs.
	windowsReply = regexp.MustCompile(`([=<])(\d{1,9}) ?[^\s\d=<]{1,12}(?: +TTL ?= ?\d+)?$`)
	// A request without a reply gets a sentence. In some code pages, the full stop's second byte is that of a letter.
	windowsSentence = regexp.MustCompile(`^(?:[^=%]|%\d)+(?:\.|[^\x00-\x7f][@-~]?)$`)
	windowsHeading  = regexp.MustCompile(`\d.*(?::|：)$`)
	windowsSummary  = regexp.MustCompile(`= (\d{1,9})[^\w=][^\d=]*= (\d{1,9})`)
	addressPattern  = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|[[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:]*[[:xdigit:]]`)
)

// windowsParser takes each line between the heading and the summary for one request.
type windowsParser struct {
	Recording
	summary *summary
	headed  bool
	// errors counts the requests that a router answered, which the summary has as received.
	errors int
	// heading is the line before, if that was one. Started says that the run's own has been seen, or a reply.
	heading string
	started bool
	// leading counts the sentences just before the first reply of a text that has lost its start.
	leading int
	// summing is true from a summary's counts to its end.
	summing bool
}

func (p *windowsParser) take(line string) error {
	heading := p.heading
	p.heading = ""
	reply := windowsReply.FindStringSubmatch(line)
	counts := windowsSummary.FindStringSubmatch(line)
	switch {
	case line == "":
		p.leading = 0
		p.summing = false
	case reply != nil:
		p.Bounded = p.Bounded || reply[1] == "<"
		return p.add(decimal(reply[2])/1000, heading)
	case counts != nil && heading != "" && !p.summing:
		p.summary = &summary{sent: int(decimal(counts[1])), received: int(decimal(counts[2]))}
		p.summing = true
	case windowsHeading.MatchString(line):
		p.heading = line
	case !windowsSentence.MatchString(line):
		p.leading = 0
	case !p.started && heading == "":
		p.leading++
	case p.summary == nil || p.summing || heading != "":
		// After Ctrl-Break, the requests go on right below the summary. Other text below it is the user's.
		if addressIn(line) != "" {
			p.errors++
		}
		return p.add(math.NaN(), heading)
	}
	return nil
}

// add takes the heading that stood just above a request, if any.
func (p *windowsParser) add(trip float64, heading string) error {
	if heading != "" && p.started {
		return errSecondRun
	}
	if heading != "" {
		p.Host = addressIn(heading)
		p.headed = true
	}
	if !p.started {
		p.extend(p.leading)
		p.started = true
	}
	p.Trips = append(p.Trips, trip)
	// A summary from Ctrl-Break covers only the requests above it.
	p.summary = nil
	p.summing = false
	return checkLength(len(p.Trips))
}

// addressIn passes over what only looks like one, such as a time of day.
func addressIn(line string) string {
	for _, found := range addressPattern.FindAllString(line, -1) {
		_, err := netip.ParseAddr(found)
		if err == nil {
			return found
		}
	}
	return ""
}

// clockPattern is a time of day at a line's start, as scripts put it there, with any date before it.
var clockPattern = regexp.MustCompile(
	`^[\[\s]*(?:\S{2,4} )?(?:[\d./\-, ]*[ T])?\d{1,2}:\d\d:\d\d(?:[.,]\d+)?` +
		`(?:Z|[+-]\d\d:?\d\d| ?[AP]M)?(?:[\]\s|>-]+|:\s+|$)`)

func withoutClock(line string) string {
	return strings.TrimSpace(clockPattern.ReplaceAllString(line, ""))
}
