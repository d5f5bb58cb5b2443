package health

import "slices"

// Severity says how soon someone should look.
type Severity string

const (
	// Error means that something has failed: a host, a link, a switch or a store.
	Error Severity = "error"
	// Warn means that Lightpath does less than it could, or has lost a reserve.
	Warn Severity = "warning"
	// Notice means that it is as someone chose, or has been repaired.
	Notice Severity = "notice"
)

// Severities lists them, the worst first.
var Severities = []Severity{Error, Warn, Notice}

func (s Severity) rank() int { return slices.Index(Severities, s) }

var severities = bySeverity(map[Severity][]Code{
	Error: {
		NoAgent, NoTCX, NoPrimary, AttachFailed, ProgramInTheWay,
		PortMissing, PortUnfit, NoCarrier, ARPFlux,
		NoAnswer, Silent, Lossy, FullSizeLost, DataLost, RouteFailed, NameConflict, VersionMismatch, PeerLost,
		ControllerUnreachable, SwitchUnreachable, SwitchPortUnfit, CircuitRefused, CircuitUnproven, CableBad, Miswired,
		StoreFailed, BookingUnmet, NoLeader, CampaignStopped,
	},
	Notice: {Paused, Observing, PortDown, PeerStopped, ProgramDisplaced, HistoryDamaged, RoutedOverPort, NotTCPOrUDP},
})

func bySeverity(lists map[Severity][]Code) map[Code]Severity {
	table := map[Code]Severity{}
	for severity, codes := range lists {
		for _, code := range codes {
			table[code] = severity
		}
	}
	return table
}

// Severity is Warn for most codes, and for those of a later release.
func (c Code) Severity() Severity {
	severity, listed := severities[c]
	if !listed {
		return Warn
	}
	return severity
}
