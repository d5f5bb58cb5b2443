package daemon

import (
	"cmp"
	"runtime/debug"
)

// The Makefile sets these.
var version, commit string

// Build names this program: the version of its package, and its commit.
func Build() (string, string) {
	info, ok := debug.ReadBuildInfo()
	if ok && version == "" {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return info.Main.Version, setting.Value
			}
		}
	}
	return cmp.Or(version, "devel"), cmp.Or(commit, "unknown")
}

// Version is the first of those.
func Version() string {
	version, _ := Build()
	return version
}
