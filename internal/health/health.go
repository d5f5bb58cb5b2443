// Package health names all that can be wrong, with a stable code, a severity, a cause and a remedy.
// docs/reference/warnings.md lists the codes.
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
	Code     Code     `json:"code"`
	Severity Severity `json:"severity" enum:"error,warning,notice"`
	Cause    string   `json:"cause"`
	Remedy   string   `json:"remedy"`
	MutedBy  Code     `json:"muted_by,omitempty" doc:"Another warning that explains this one, and is shown in its place."`
	// Interface is the one that it is about, if any.
	Interface string `json:"-"`
	// subjects are all that it is about, by which Tidy finds its cause.
	subjects []string
	// setting is what it depends on besides. A cause there mutes it, but it mutes nothing for sharing that.
	setting []string
}

// About fills the blanks in a code's texts.
type About struct{ Interface, Peer, Detail string }

// Warn fills in the code's cause and remedy.
func (c Code) Warn(about About) Warning {
	text, known := catalog[c]
	if !known {
		text = texts{"{peer} does not use the path on {interface}: " + string(c), "run `lightpath status` on {peer}"}
	}
	fill := strings.NewReplacer("{interface}", about.Interface, "{peer}", about.Peer, "{detail}", about.Detail)
	warning := Warning{
		Code:      c,
		Severity:  c.Severity(),
		Cause:     fill.Replace(text.cause),
		Remedy:    fill.Replace(text.remedy),
		Interface: about.Interface,
	}
	if about.Interface != "" {
		warning.subjects = []string{about.Interface}
	}
	return warning
}

// Of says what a warning is about, where that is not one interface of this host.
func (w Warning) Of(subjects ...string) Warning {
	w.subjects = subjects
	return w
}

// Within names what else can be at fault, such as the switch that a circuit is on.
func (w Warning) Within(setting ...string) Warning {
	w.setting = setting
	return w
}

// OfCable says that the trouble lies between two ports, and on neither host.
func (c Code) OfCable() bool {
	return slices.Contains([]Code{NoCarrier, NoPeer, NoAnswer, Silent, Lossy, FullSizeLost, DataLost}, c)
}

// Codes lists every code.
func Codes() []Code { return slices.Sorted(maps.Keys(catalog)) }

// Compare orders warnings by severity, the worst first, and then by code and cause.
func Compare(a, b Warning) int {
	bySeverity := a.Code.Severity().rank() - b.Code.Severity().rank()
	return cmp.Or(bySeverity, cmp.Compare(a.Code, b.Code), cmp.Compare(a.Cause, b.Cause))
}

// Same says that two warnings read the same.
func Same(a, b Warning) bool { return Compare(a, b) == 0 && a.Remedy == b.Remedy }

// Tidy sorts warnings, drops repeats, and mutes those that follow from another.
// The result is never nil, so that JSON shows a list.
func Tidy(warnings []Warning) []Warning {
	slices.SortFunc(warnings, Compare)
	warnings = append([]Warning{}, slices.CompactFunc(warnings, Same)...)
	mute(warnings)
	return warnings
}

// Log writes the warning to a daemon's log, unless it is muted.
func (w Warning) Log(log *slog.Logger) {
	if w.MutedBy == "" {
		log.Warn(w.Cause, "code", w.Code, "severity", w.Severity, "remedy", w.Remedy)
	}
}

// Log writes each warning to a daemon's log once, when it appears or is no longer muted.
type Log struct{ before []Warning }

// Update takes the tidy warnings that hold now, and returns those that are news.
func (l *Log) Update(log *slog.Logger, current []Warning) (news []Warning) {
	for _, warning := range current {
		i, known := slices.BinarySearchFunc(l.before, warning, Compare)
		if !known || (l.before[i].MutedBy != "" && warning.MutedBy == "") {
			warning.Log(log)
		}
		if !known {
			news = append(news, warning)
		}
	}
	l.before = current
	return news
}
