package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"lightpath/internal/config"
	"lightpath/internal/fabric"
)

// Cron is a schedule as crontab has them.
type Cron struct{ schedule cron.Schedule }

// Set parses a config value.
func (c *Cron) Set(text string) (err error) {
	// The library panics at a zone that nothing follows.
	text = strings.TrimSpace(text)
	if strings.Contains(text, " ") || !strings.Contains(text, "TZ=") {
		c.schedule, err = cron.ParseStandard(text)
	}
	_, onTheClock := c.schedule.(*cron.SpecSchedule)
	if err != nil || !onTheClock || c.schedule.Next(time.Now()).IsZero() {
		return fmt.Errorf(
			"%q is not a schedule, or never comes; give minute, hour, day, month and weekday, like \"7 * * * *\"", text)
	}
	return nil
}

// Retention is how long results are kept. Zero is for ever.
type Retention time.Duration

// Set parses a config value.
func (r *Retention) Set(text string) error {
	*r = 0
	if strings.EqualFold(text, "forever") {
		return nil
	}
	if strings.EqualFold(strings.TrimLeft(text, "0123456789. "), "m") {
		return fmt.Errorf("%q could mean months or minutes; write it like 180d or 6h", text)
	}
	length, err := fabric.ParseDuration(text)
	*r = Retention(length)
	if err != nil {
		return fmt.Errorf("%q is not a length of time; write it like 90d, 2y or forever", text)
	}
	return nil
}

// Schedule is when some tests run together: by Cron if that is set.
type Schedule struct {
	Every time.Duration
	Cron  Cron
}

// ScheduleOf is the campaign's, unless the test has its own.
func (p *Plan) ScheduleOf(test Test) Schedule {
	if test.Every > 0 {
		return Schedule{Every: test.Every}
	}
	return Schedule{p.Every, p.Cron}
}

// Schedules has the names of the tests that each one starts.
func (p *Plan) Schedules() map[Schedule][]string {
	names := map[Schedule][]string{}
	for _, test := range p.Tests {
		names[p.ScheduleOf(test)] = append(names[p.ScheduleOf(test)], test.Name)
	}
	return names
}

// Next is when the round after the last is due. Those that were missed are never made up for.
// With `every`, tests that have had no round start now.
func (s Schedule) Next(last, now time.Time) time.Time {
	switch {
	case s.Cron.schedule != nil:
		// A schedule without a zone of its own goes by its argument's.
		return s.Cron.schedule.Next(now.Local()).In(now.Location())
	case last.IsZero():
		return now
	}
	// The last round lies ahead if the clock has been set back.
	intoPeriod := (now.Sub(last)%s.Every + s.Every) % s.Every
	return now.Add(s.Every - intoPeriod)
}

// Overdue reports whether three rounds have been due since one, with some time for the last to start and to end.
func (p *Plan) Overdue(test Test, round, now time.Time) bool {
	schedule := p.ScheduleOf(test)
	for range 3 {
		round = schedule.Next(round, round)
	}
	return now.After(round.Add(p.JitterOf(schedule) + 10*time.Minute))
}

// JitterOf is the longest by which a round starts late. It leaves half the time between two rounds for the tests.
func (p *Plan) JitterOf(schedule Schedule) time.Duration {
	if p.Jitter != nil {
		return min(*p.Jitter, schedule.interval()/2)
	}
	// The sites of a mesh share one schedule, and would all start at once.
	if p.Mesh != nil {
		return min(schedule.interval()/10, 5*time.Minute)
	}
	return 0
}

// interval is the least time between two rounds.
func (s Schedule) interval() time.Duration {
	if s.Cron.schedule == nil {
		return s.Every
	}
	least := 366 * 24 * time.Hour
	for i, due := 0, s.Cron.schedule.Next(time.Now()); i < 60; i++ {
		next := s.Cron.schedule.Next(due)
		least = min(least, next.Sub(due).Abs())
		due = next
	}
	return least
}

// checkSchedules refuses a campaign that would keep the network full all the time, or forget a result before the next.
func (p *Plan) checkSchedules(file *config.File) error {
	var busy float64
	for i, test := range p.Tests {
		key := fmt.Sprintf("tests[%d].every", i)
		if !file.Has(key) {
			key = "every"
			if file.Has("cron") {
				key = "cron"
			}
		}
		schedule := p.ScheduleOf(test)
		interval := schedule.interval()
		round := p.lengthOf(p.Schedules()[schedule])
		switch {
		case p.Keep != 0 && time.Duration(p.Keep) < interval:
			return file.Errorf("keep", "keep is shorter than the time between two rounds; write it like 90d or 2y")
		case interval < max(round, time.Second):
			const text = "the tests of one round take %v, and a round is due every %v; test less often, or shorten their `time`"
			return file.Errorf(key, text, round, interval)
		}
		busy += p.lengthOf([]string{test.Name}).Seconds() / interval.Seconds()
	}
	if busy > 1.0001 && len(p.Schedules()) > 1 {
		const text = "the tests take turns, and together need %v of the time; test less often, or shorten their `time`"
		return file.Errorf("tests", text, fabric.Share(busy))
	}
	return nil
}

// lengthOf is the time that a round of some tests takes.
func (p *Plan) lengthOf(tests []string) (round time.Duration) {
	var longest time.Duration
	for _, site := range p.Sites {
		var own time.Duration
		for _, test := range site.Tests {
			if slices.Contains(tests, test.Name) {
				own += test.Time + test.WarmUp
			}
		}
		round += own
		longest = max(longest, own)
	}
	switch {
	case p.AtOnce:
		return longest
	case p.Mesh != nil:
		// No site tests itself, and each spends as long again on the others' tests.
		return 2 * (round - round/time.Duration(len(p.Sites)))
	}
	return round
}
