package config

import (
	"fmt"
	"strings"
	"testing"
)

// numbered repeats a format with the numbers from 1 on.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

func TestFilesBeyondTheLimitsAreRefused(t *testing.T) {
	const tooDeep, tooMany = "nested more than 32 deep; remove", "more than 200000 values; remove"
	repeat := strings.Repeat
	for _, test := range []struct{ name, text, want string }{
		{"brackets", "port: " + repeat("[", 100_000), tooDeep},
		{"braces", "ports: " + repeat("{a: ", 50_000), tooDeep},
		{"dashes", "port:\n" + repeat("- ", 100_000), tooDeep},
		{"indentation", numbered("%[1]*[1]d:\n", 1000), tooDeep},
		{"an alias of itself", "ranges: &a [*a]", tooDeep},
		{"keys", numbered("k%d: v\n", 300_000), "c.yaml:200001: the file has " + tooMany},
		{"a flow list", "port: [" + repeat("a,", 2_000_000) + "]", tooMany},
		{"many deep lists", "port: [" + repeat("[[[[[[[[]]]]]]]],", 100_000) + "]", tooMany},
		{"aliases of a list", "lists: [&a [" + repeat("a,", 1000) + "]" + repeat(",*a", 1000) + "]", tooMany},
		{"ranges", "ranges: [1-99999, 100000-199999, 200000-299999]", tooMany},
		{"aliases of a text", "port: [&a " + repeat("a", 16_000) + repeat(",*a", 1000) + "]", "larger than 4 MiB; remove"},
		{"a value", "name: " + repeat("a", 1<<20), "c.yaml:1: this value is longer than 16 KiB; shorten"},
		{"a key", "? " + repeat("a", 1<<20) + "\n: b", "c.yaml:1: this key is longer than 1024 bytes; shorten"},
		{"directives", numbered("%%TAG !a%d! b\n", 100_000), "c.yaml:101: more than 100 lines start with %; remove"},
		{"loose spellings", "port:\n" + repeat("- 'a'#\n", 10_000), "without preceding whitespace; correct"},
		{"size", repeat("\n", 4<<20+1), "larger than the limit of 4 MiB; check"},
	} {
		_, _, err := load(t, test.text)
		if err == nil || !strings.Contains(err.Error(), test.want) || len(err.Error()) > 400 {
			t.Errorf("%s: got %.400v, want %s", test.name, err, test.want)
		}
	}
}

func TestTheLargestRealFilesFitTogether(t *testing.T) {
	text := "ranges: [1-10000]\nports:\n" + numbered("  %d: host%[1]d/eth1\n", 10_000) +
		"lists:\n" + numbered("  - [a%d/eth1, b%[1]d/eth1]\n", 2047) +
		"inner:\n" + numbered("  - {address: site%d.example.org:5201}\n", 1000)
	got, _, err := load(t, text)
	counts := [4]int{len(got.Ranges), len(got.Ports), len(got.Lists), len(got.Inner)}
	if err != nil || counts != [4]int{10_000, 10_000, 2047, 1000} {
		t.Errorf("got %v entries, %v", counts, err)
	}
}
