package overview

import (
	"fmt"
	"maps"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Warning is one of any host, or about a cable. Host is empty for the latter.
type Warning struct {
	health.Warning
	Host  string `json:"host,omitempty"`
	Cable string `json:"cable,omitempty"`
}

// cableWarnings has one for each bad cable, or for a host that is lost on several.
func cableWarnings(hosts []Host, cables []Cable) []Warning {
	warnings := []Warning{}
	lost := map[string]int{}
	for _, host := range hosts {
		if host.State == Lost {
			lost[host.Name] = 0
		}
	}
	lostEnd := func(cable Cable) (host string) {
		for _, end := range cable.Ends {
			_, isLost := lost[end.Host]
			if isLost {
				host = end.Host
			}
		}
		return host
	}
	for _, cable := range cables {
		if lostEnd(cable) != "" {
			lost[lostEnd(cable)]++
		}
	}
	for _, host := range hosts {
		about := health.About{Peer: host.Name, Detail: fmt.Sprint(lost[host.Name])}
		switch {
		case host.State == Stopped:
			warnings = append(warnings, Warning{Warning: health.PeerStopped.Warn(about), Host: host.Name})
		case lost[host.Name] > 1:
			warnings = append(warnings, Warning{Warning: health.PeerLost.Warn(about), Host: host.Name})
		}
	}
	for _, cable := range cables {
		if cable.State == Bad && lost[lostEnd(cable)] < 2 {
			warnings = append(warnings, Warning{Warning: cableWarning(cable, lostEnd(cable)), Cable: cable.ID})
		}
	}
	return warnings
}

// cableWarning takes the host that is lost behind a bad cable, if there is one.
func cableWarning(cable Cable, lost string) health.Warning {
	const replace = "check that it is plugged in at both ends; if it is, replace the cable or its transceivers"
	at := cable.noticed
	warning := health.Code(cable.Code).Warn(health.About{Interface: at.Port, Peer: cable.other.Host})
	switch warning.Code {
	case health.Silent:
		warning.Cause = cable.Title() + " carries nothing"
		warning.Remedy = replace
	case health.NoCarrier:
		warning.Cause = cable.Title() + " has no link"
		warning.Remedy = replace
	case health.Lossy:
		warning.Cause = cable.Title() + " loses packets"
		warning.Remedy = fmt.Sprintf("clean or replace the cable or its transceivers; "+
			"`ip -s link show %s` on %s counts errors",
			cable.Ends[0].Port, cable.Ends[0].Host)
	default:
		warning.Cause = fmt.Sprintf("%s is out of use: on %s, %s", cable.Title(), at.Host, warning.Cause)
		warning.Remedy = fmt.Sprintf("on %s, %s", at.Host, warning.Remedy)
		return warning
	}
	if lost != "" {
		warning.Remedy = fmt.Sprintf("check that %s is up and its agent runs. If so, the cable is at fault: %s",
			lost, warning.Remedy)
	}
	return warning
}

var portFaults = []health.Code{health.PortDown, health.PortMissing}

// hostWarnings leaves out what a cable's state or another host's warning says better.
func hostWarnings(cables []Cable, notes map[string][]*wire.Note) (warnings []Warning) {
	codeAt := map[fabric.HostPort]string{}
	for _, cable := range cables {
		for _, end := range cable.Ends {
			codeAt[end] = cable.Code
		}
	}
	for _, host := range slices.SortedFunc(maps.Keys(notes), fabric.CompareNames) {
		var own []health.Warning
		for _, note := range notes[host] {
			w := note.Warning
			if w == nil {
				continue
			}
			code := health.Code(wire.Text(w.Code, textLimit))
			ofCable, cabled := codeAt[fabric.HostPort{Host: host, Port: w.Interface}]
			said := cabled && (code.OfCable() || ofCable == w.Code && slices.Contains(portFaults, code))
			if !said && code != health.PeerObjects {
				own = append(own, health.Warning{
					Code:     code,
					Severity: code.Severity(),
					Cause:    wire.Text(w.Cause, textLimit),
					Remedy:   wire.Text(w.Remedy, textLimit),
				})
			}
		}
		for _, warning := range health.Tidy(own) {
			warnings = append(warnings, Warning{Warning: warning, Host: host})
		}
	}
	return warnings
}
