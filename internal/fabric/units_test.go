package fabric

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestRatesAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{
		"10gbit", "10G", "10g", "10Gbps", "10 Gbit/s", "10Gb/s", "10000mbit", "0.01tbit", " 10 GBIT ",
	} {
		got, err := ParseRate(text)
		if got != 10*Gbit || err != nil {
			t.Errorf("ParseRate(%q) = %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"100": "no unit", "10GB/s": "bytes or bits", "10MB": "bytes or bits", "2,5gbit": "not a rate",
		"-1gbit": "not a rate", "": "not a rate", "fast": "not a rate", "99999999tbit": "too large",
	} {
		_, err := ParseRate(text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRate(%q) failed with %v, want %q", text, err, want)
		}
	}
}

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Size{
		"1MiB": MiB, "1M": MiB, "1 mib": MiB, "1MB": 1e6, "1048576": MiB, "0.5k": 512,
	} {
		got, err := ParseSize(text)
		if got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "1mbit", "-1", "1,024", "9999999T"} {
		_, err := ParseSize(text)
		if err == nil {
			t.Errorf("ParseSize(%q) succeeded", text)
		}
	}
}

func TestPrintedQuantitiesReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.Int64Range(1, 9e14).Draw(t, "value")
		rate, rateErr := ParseRate(Rate(value).String())
		size, sizeErr := ParseSize(Size(value).String())
		for _, got := range []int64{int64(rate), int64(size)} {
			if rateErr != nil || sizeErr != nil || math.Abs(float64(got-value)) > 0.0051*float64(value) {
				t.Fatalf("%d read back as %d (%v, %v)", value, got, rateErr, sizeErr)
			}
		}
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for failures, want := range map[int]int{1: 1, 2: 2, 4: 8, 6: 30, 500: 30} {
		got := Backoff(failures, time.Second, 30*time.Second)
		if got != time.Duration(want)*time.Second {
			t.Errorf("after %d failures: %v", failures, got)
		}
	}
}
