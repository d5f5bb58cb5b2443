package fabric

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTimesAsPeopleWriteThem(t *testing.T) {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	now := time.Date(2027, 1, 31, 12, 0, 30, 0, berlin)
	for text, want := range map[string]string{
		"22:00":                  "2027-01-31T21:00:00Z",
		"6:30":                   "2027-02-01T05:30:00Z",
		"12:00":                  "2027-01-31T11:00:00Z",
		"+10m":                   "2027-01-31T11:10:30Z",
		"1d2h":                   "2027-02-01T13:00:30Z",
		"2027-07-01 08:00":       "2027-07-01T06:00:00Z",
		"2027-07-01t08:00:01z":   "2027-07-01T08:00:01Z",
		"2027-07-01T08:00-04:00": "2027-07-01T12:00:00Z",
		"2027-03-28 02:30":       "clocks change",
		"2027-10-31 02:30":       "clocks change",
		"2027-02-30 10:00":       "not a time",
		"01/02/2027 10:00":       "not a time",
		"10":                     "not a time",
	} {
		got, err := ParseTime(text, now)
		if (err == nil && got.UTC().Format(time.RFC3339) != want) || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestATimeOfDayInThePastIsTheLastSuch(t *testing.T) {
	now := time.Date(2027, 1, 1, 8, 0, 30, 0, time.UTC)
	for text, want := range map[string]string{
		"22:00": "2026-12-31 22:00:00", "6:30": "2027-01-01 06:30:00", "08:00": "2027-01-01 08:00:00",
		"08:00:31":  "2026-12-31 08:00:31",
		"Yesterday": "2026-12-31 00:00:00",
		"today":     "2027-01-01 00:00:00",
		"now":       "2027-01-01 08:00:30",
	} {
		got, err := ParsePast(text, now)
		if err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestAPeriodEndsAtTheFirstSuchTimeAfterItsStart(t *testing.T) {
	now := time.Date(2027, 1, 1, 8, 0, 30, 0, time.UTC)
	for texts, want := range map[[2]string]string{
		{"18:00", "06:00"}:      "2027-01-01 06:00:00",
		{"07:00", "09:00"}:      "2027-01-01 08:00:30",
		{"2026-12-24", "06:00"}: "2026-12-24 06:00:00",
		{"7d", "1d"}:            "2026-12-31 08:00:30",
	} {
		start, _ := ParsePast(texts[0], now)
		got, err := ParseEnd(texts[1], start, now)
		if err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%q gave %v, %v", texts, got, err)
		}
	}
	got, err := ParsePast("+5m", now)
	if err == nil {
		t.Errorf("+5m gave %v", got)
	}
}
