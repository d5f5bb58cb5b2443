// Package health names all that can be wrong, with a stable code, a cause and a remedy.
// docs/troubleshooting.md lists the codes.
package health

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// Code names a kind of trouble. Scripts rely on the spellings.
type Code string

// Warning is one finding.
type Warning struct {
	Code   Code   `json:"code"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
	// Interface is the one that it is about, if any.
	Interface string `json:"-"`
}

// About fills the blanks in a code's texts.
type About struct{ Interface, Peer, Detail string }

// Warn words a finding.
func (c Code) Warn(about About) Warning {
	text, known := catalog[c]
	if !known {
		text = texts{"{peer} objects to the path on {interface}: " + string(c), "run `lightpath status` on {peer}"}
	}
	fill := strings.NewReplacer("{interface}", about.Interface, "{peer}", about.Peer, "{detail}", about.Detail)
	return Warning{Code: c, Cause: fill.Replace(text.cause), Remedy: fill.Replace(text.remedy), Interface: about.Interface}
}

// OfCable says that the trouble lies between two ports, and on neither host.
func (c Code) OfCable() bool {
	return slices.Contains([]Code{NoCarrier, NoPeer, NoAnswer, Silent, Lossy, FullSizeLost, DataLost}, c)
}

// Codes lists every code.
func Codes() []Code { return slices.Sorted(maps.Keys(catalog)) }

// Compare orders warnings by code, and then by cause.
func Compare(a, b Warning) int {
	return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Cause, b.Cause))
}

// Tidy sorts warnings and drops repeats. The result is never nil, so that JSON shows a list.
func Tidy(warnings []Warning) []Warning {
	slices.SortFunc(warnings, Compare)
	return append([]Warning{}, slices.Compact(warnings)...)
}

// Log writes the warning to a daemon's log.
func (w Warning) Log(log *slog.Logger) { log.Warn(w.Cause, "code", w.Code, "remedy", w.Remedy) }

// Log writes each warning to a daemon's log once, when it appears.
type Log struct{ shown []Warning }

// Update takes the warnings that hold now.
func (l *Log) Update(log *slog.Logger, current []Warning) {
	for _, warning := range current {
		if !slices.Contains(l.shown, warning) {
			warning.Log(log)
		}
	}
	l.shown = current
}
