package throughput

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lightpath/internal/fabric"
)

func TestContradictingOptionsAreRefused(t *testing.T) {
	dir := t.TempDir()
	empty := filepath.Join(dir, "empty")
	err := os.WriteFile(empty, nil, 0o600)
	if err != nil {
		t.Fatal(err)
	}

	for _, test := range []struct {
		change func(*Options)
		hosts  int
		want   string
	}{
		{func(o *Options) { o.Omit = 1500 * time.Millisecond }, 1, "whole seconds"},
		{func(o *Options) {
			o.UDP = true
			o.Length = 15
		}, 1, "--length is out of range for UDP"},
		{func(o *Options) {
			o.UDP = true
			o.Length = 16
		}, 1, ""},
		{func(o *Options) {
			o.UDP = true
			o.ZeroCopy = true
		}, 1, "are for TCP"},
		{func(o *Options) {
			o.File = empty
			o.Reverse = true
		}, 2, "one direction and one host"},
		{func(o *Options) {
			o.File = empty
			o.Reverse = true
		}, 1, ""},
		{func(o *Options) { o.File = empty }, 1, "is empty"},
		{func(o *Options) { o.File = dir }, 1, "a directory"},
		{func(o *Options) { o.File = "/dev/zero" }, 2, ""},
	} {
		var options Options
		test.change(&options)
		err := options.Check(test.hosts)
		if (err == nil) != (test.want == "") || (err != nil && !strings.Contains(err.Error(), test.want)) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestUDPIsSlowUnlessARateIsGivenAndASizeEndsTheTimeLimit(t *testing.T) {
	for given, want := range map[bool]fabric.Rate{false: 1 << 20, true: 0} {
		var options Options
		options.UDP = true
		options.Duration = time.Second
		options.Bytes = 1
		options.FillDefaults(given)
		if options.Rate != want || options.Duration != 0 {
			t.Errorf("with a rate given: %t, got %v for %v", given, options.Rate, options.Duration)
		}
	}
}
