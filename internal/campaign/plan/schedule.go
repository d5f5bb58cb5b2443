package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"lightpath/internal/fabric"
)

// Cron is a schedule as crontab has them.
type Cron struct{ schedule cron.Schedule }

// Set parses a config value.
func (c *Cron) Set(text string) (err error) {
	// The library panics at a zone that nothing follows.
	if text = strings.TrimSpace(text); strings.Contains(text, " ") || !strings.Contains(text, "TZ=") {
		c.schedule, err = cron.ParseStandard(text)
	}
	if _, onTheClock := c.schedule.(*cron.SpecSchedule); err != nil || !onTheClock || c.schedule.Next(time.Now()).IsZero() {
		return fmt.Errorf("%q is not a schedule, or never comes; give minute, hour, day, month and weekday, like \"7 * * * *\"", text)
	}
	return nil
}

// Retention is how long results are kept. Zero is for ever.
type Retention time.Duration

// Set parses a config value.
func (r *Retention) Set(text string) error {
	if *r = 0; strings.EqualFold(text, "forever") {
		return nil
	} else if strings.EqualFold(strings.TrimLeft(text, "0123456789. "), "m") {
		return fmt.Errorf("%q could mean months or minutes; write it like 180d or 6h", text)
	}
	length, err := fabric.ParseDuration(text)
	if *r = Retention(length); err != nil {
		return fmt.Errorf("%q is not a length of time; write it like 90d, 2y or forever", text)
	}
	return nil
}

// Next is when the round after the last is due. Those that were missed are never made up for.
// With `every`, a campaign that has had no round starts now.
func (p *Plan) Next(last, now time.Time) time.Time {
	switch {
	case p.Cron.schedule != nil:
		return p.Cron.schedule.Next(now)
	case last.IsZero():
		return now
	}
	// The last round lies ahead if the clock has been set back.
	intoPeriod := (now.Sub(last)%p.Every + p.Every) % p.Every
	return now.Add(p.Every - intoPeriod)
}

// Overdue reports whether three rounds have been due since one, with some minutes for the last to end.
func (p *Plan) Overdue(round, now time.Time) bool {
	for range 3 {
		round = p.Next(round, round)
	}
	return now.After(round.Add(10 * time.Minute))
}

// interval is the least time between two rounds.
func (p *Plan) interval() time.Duration {
	if p.Cron.schedule == nil {
		return p.Every
	}
	least := 366 * 24 * time.Hour
	for i, due := 0, p.Cron.schedule.Next(time.Now()); i < 60; i++ {
		next := p.Cron.schedule.Next(due)
		least, due = min(least, next.Sub(due).Abs()), next
	}
	return least
}
