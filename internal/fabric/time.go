package fabric

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads a moment: with a zone as in RFC 3339; in now's zone as 2027-01-31 22:00, or as 22:00 for the next
// such; or as +10m.
func ParseTime(text string, now time.Time) (time.Time, error) {
	written := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	ahead, err := ParseDuration(strings.TrimPrefix(strings.TrimSpace(text), "+"))
	if err == nil {
		return now.Add(ahead), nil
	}
	if written == "NOW" {
		return now, nil
	}

	for _, clock := range []string{"15:04:05", "15:04"} {
		moment, err := time.Parse("2006-01-02T"+clock+"Z07:00", written)
		if err == nil {
			return moment, nil
		}
		wall, err := time.Parse("2006-01-02T"+clock, written)
		if err == nil {
			return inZone(text, wall, now.Location())
		}
		wall, err = time.Parse("2006-01-02T"+clock, now.Format("2006-01-02T")+written)
		if err == nil {
			if wall.Format(time.TimeOnly) < now.Truncate(time.Minute).Format(time.TimeOnly) {
				wall = wall.AddDate(0, 0, 1)
			}
			return inZone(text, wall, now.Location())
		}
	}
	return time.Time{}, fmt.Errorf(
		"%q is not a time; write it like 22:00, \"2027-01-31 22:00\", 2027-01-31T22:00:00Z or +10m", text)
}

// ParsePast reads a moment that has been: as 7d for so long ago, as a date, today or yesterday for the start of that
// day, as 22:00 for the last such, or as ParseTime does.
func ParsePast(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "now":
		return now, nil
	case "today":
		text = now.Format(time.DateOnly)
	case "yesterday":
		text = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}

	ago, err := ParseDuration(strings.TrimPrefix(text, "-"))
	if err == nil && !strings.HasPrefix(text, "+") {
		return now.Add(-ago), nil
	}
	day, err := time.ParseInLocation(time.DateOnly, text, now.Location())
	if err == nil {
		return day, nil
	}
	moment, err := ParseTime(text, now)
	if err == nil && strings.Contains(text, "-") {
		return moment, nil
	}

	wall, isClock := clockOn(now, text)
	if !isClock {
		return time.Time{}, fmt.Errorf(
			"%q is not a time; write it like 7d, 22:00, 2026-01-31, \"2026-01-31 22:00\" or 2026-01-31T22:00:00Z", text)
	}
	if wall.Format(time.TimeOnly) > now.Format(time.TimeOnly) {
		wall = wall.AddDate(0, 0, -1)
	}
	return inZone(text, wall, now.Location())
}

// ParseEnd is ParsePast for the end of a period.
// A time of day is the first such after its start, or now if that is to come.
func ParseEnd(text string, start, now time.Time) (time.Time, error) {
	wall, isClock := clockOn(start, strings.TrimSpace(text))
	if !isClock || start.IsZero() {
		return ParsePast(text, now)
	}
	if wall.Format(time.TimeOnly) <= start.Format(time.TimeOnly) {
		wall = wall.AddDate(0, 0, 1)
	}
	end, err := inZone(text, wall, start.Location())
	return Earliest(end, now), err
}

// clockOn reads a time of day, as the clocks show it on some day.
func clockOn(day time.Time, text string) (wall time.Time, isClock bool) {
	for _, clock := range []string{"15:04:05", "15:04"} {
		wall, err := time.Parse("2006-01-02T"+clock, day.Format("2006-01-02T")+text)
		if err == nil {
			return wall, true
		}
	}
	return time.Time{}, false
}

// inZone refuses what a change of the clocks skips or repeats.
func inZone(text string, wall time.Time, zone *time.Location) (time.Time, error) {
	moment := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, zone)
	shows := func(t time.Time) bool { return t.Format(time.DateTime) == wall.Format(time.DateTime) }
	if !shows(moment) || shows(moment.Add(time.Hour)) || shows(moment.Add(-time.Hour)) {
		return time.Time{}, fmt.Errorf("the clocks change at %q, so it is ambiguous; add the zone, as in %s+01:00",
			text, wall.Format("2006-01-02T15:04"))
	}
	return moment, nil
}
