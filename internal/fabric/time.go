package fabric

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads a moment: with a zone as in RFC 3339; in now's zone as 2027-01-31 22:00, or as 22:00 for the next such; or as +10m.
func ParseTime(text string, now time.Time) (time.Time, error) {
	written := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	if ahead, err := ParseDuration(strings.TrimPrefix(strings.TrimSpace(text), "+")); err == nil {
		return now.Add(ahead), nil
	} else if written == "NOW" {
		return now, nil
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		if moment, err := time.Parse("2006-01-02T"+clock+"Z07:00", written); err == nil {
			return moment, nil
		} else if wall, err := time.Parse("2006-01-02T"+clock, written); err == nil {
			return inZone(text, wall, now.Location())
		} else if wall, err := time.Parse("2006-01-02T"+clock, now.Format("2006-01-02T")+written); err == nil {
			if wall.Format(time.TimeOnly) < now.Truncate(time.Minute).Format(time.TimeOnly) {
				wall = wall.AddDate(0, 0, 1)
			}
			return inZone(text, wall, now.Location())
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write it like 22:00, \"2027-01-31 22:00\", 2027-01-31T22:00:00Z or +10m", text)
}

// ParsePast reads a moment that has been: as 7d for so long ago, as a date for the start of that day, as 22:00 for the
// last such, or as ParseTime does.
func ParsePast(text string, now time.Time) (time.Time, error) {
	if ago, err := ParseDuration(strings.TrimPrefix(text, "-")); err == nil {
		return now.Add(-ago), nil
	} else if day, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		return day, nil
	} else if moment, err := ParseTime(text, now); err == nil && strings.Contains(text, "-") {
		return moment, nil
	} else if clock, err := time.Parse("15:04", text); err == nil {
		wall := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), 0, 0, time.UTC)
		if clock.Format("15:04") > now.Format("15:04") {
			wall = wall.AddDate(0, 0, -1)
		}
		return inZone(text, wall, now.Location())
	}
	return time.Time{}, fmt.Errorf("%q is not a clear time; write it like 7d, 22:00, 2026-01-31, \"2026-01-31 22:00\" or 2026-01-31T22:00:00Z", text)
}

// inZone refuses what a change of the clocks skips or repeats.
func inZone(text string, wall time.Time, zone *time.Location) (time.Time, error) {
	moment := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, zone)
	shows := func(t time.Time) bool { return t.Format(time.DateTime) == wall.Format(time.DateTime) }
	if !shows(moment) || shows(moment.Add(time.Hour)) || shows(moment.Add(-time.Hour)) {
		return time.Time{}, fmt.Errorf("the clocks change at %q, which makes it unclear; add the zone, as in %s+01:00", text, wall.Format("2006-01-02T15:04"))
	}
	return moment, nil
}
