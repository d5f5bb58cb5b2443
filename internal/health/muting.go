package health

import "slices"

var (
	portFaults = []Code{PortMissing, PortDown, PortUnfit, NoCarrier, AttachFailed}
	// fabricFaults keep a circuit from working, whoever wants it.
	fabricFaults = []Code{SwitchUnreachable, SwitchPortUnfit, HostAbsent, UnknownPort, NameConflict, CableBad}
)

// causes lists for each code those that can bring it about. One of them mutes it if the two warnings have a subject
// in common, or if it holds everywhere.
var causes = map[Code][]Code{
	AttachFailed: {NoTCX},
	NoPeer:       portFaults,
	NoAnswer:     portFaults,
	Silent:       portFaults,
	Lossy:        portFaults,
	FullSizeLost: portFaults,
	DataLost:     portFaults,
	PeerObjects:  portFaults,

	ControllerUnreachable: {NoLeader},
	EtcdMemberDown:        {NoLeader},
	CircuitRefused:        {SwitchUnreachable, SwitchPortUnfit},
	CircuitUnproven:       fabricFaults,
	BookingUnmet:          append([]Code{StoreFailed, CircuitRefused, CircuitUnproven}, fabricFaults...),
}

// mute marks the warnings that another one explains. Marks that came with them stay, since subjects are not sent.
func mute(warnings []Warning) {
	type trouble struct {
		code    Code
		subject string
	}
	present := map[trouble]bool{}
	for _, w := range warnings {
		for _, subject := range w.subjects {
			present[trouble{w.Code, subject}] = true
		}
		if slices.Contains(everywhere, w.Code) {
			present[trouble{code: w.Code}] = true
		}
	}
	for i, w := range warnings {
		for _, code := range causes[w.Code] {
			shares := func(subject string) bool { return present[trouble{code, subject}] }
			if warnings[i].MutedBy == "" && (shares("") || slices.ContainsFunc(slices.Concat(w.subjects, w.setting), shares)) {
				warnings[i].MutedBy = code
			}
		}
	}
}

// everywhere are the causes that hold for all subjects.
var everywhere = []Code{NoTCX, NoLeader, StoreFailed}

// Shown leaves out the muted ones.
func Shown(warnings []Warning) []Warning {
	return slices.DeleteFunc(slices.Clone(warnings), func(w Warning) bool { return w.MutedBy != "" })
}
