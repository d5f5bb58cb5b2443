package peer

import (
	"fmt"
	"strings"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Warnings lists what is wrong with the peers and paths.
func (t *Table) Warnings() []health.Warning {
	var warnings []health.Warning
	for prefix, claimants := range t.claims.contestedPrefixes {
		about := health.About{Peer: strings.Join(claimants, " and "), Detail: fabric.FormatPrefix(prefix)}
		warnings = append(warnings, health.AddressConflict.Warn(about))
	}
	for _, p := range t.paths {
		if code, detail := t.trouble(p); code != "" {
			warnings = append(warnings, code.Warn(health.About{Interface: p.port.Name, Peer: p.greeting.Name, Detail: detail}))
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
		return p.outage, ""
	case t.claims.contestedNames[p.greeting.Name]:
		return health.NameConflict, ""
	case p.outage != "":
		return p.outage, ""
	case p.record.fault != "":
		return p.record.fault, fmt.Sprintf(" (failure %d; it is kept off until its probes pass again)", p.record.strikes)
	case p.published.ByPeer && p.peerObjects() && !p.peerLeaving():
		return health.PeerObjects, p.remote.Objection
	}
	return "", ""
}
