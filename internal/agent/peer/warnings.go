package peer

import (
	"fmt"

	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Warnings lists what is wrong with the neighbours and the paths to them.
func (t *Table) Warnings() []health.Warning {
	var warnings []health.Warning
	for _, p := range t.paths {
		code, detail := t.trouble(p)
		if code != "" && !p.relayed() {
			about := health.About{Interface: p.port.Name, Peer: p.greeting.Name, Detail: detail}
			warnings = append(warnings, code.Warn(about))
		}
	}
	return warnings
}

func (t *Table) trouble(p *path) (code health.Code, detail string) {
	switch {
	case p.greeting.Versions.Max < wire.SpokenOnPorts.Min:
		return health.VersionMismatch, p.greeting.Name
	case p.greeting.Versions.Min > wire.SpokenOnPorts.Max:
		return health.VersionMismatch, t.config.Name
	case !p.proven():
		return p.liveness.outage(), ""
	case t.nameContested(p):
		return health.NameConflict, ""
	case !p.liveness.works():
		return p.liveness.outage(), ""
	case p.record.fault != "":
		detail = fmt.Sprintf(" (failure %d; it is not used until its probes pass again)", p.record.failures)
		return p.record.fault, detail
	case p.published.ByPeer && p.peerObjects() && !p.peerLeaving():
		return health.PeerObjects, p.remote.Objection
	}
	return "", ""
}
