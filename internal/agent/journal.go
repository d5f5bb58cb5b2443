package agent

import (
	"log/slog"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// journal logs each change of a path or a spare NIC, and each warning, once.
type journal struct {
	log      *slog.Logger
	logged   []peer.Path
	warnings health.Log
	// uses holds why `--port auto` has not taken each NIC, and nothing for those that it has.
	uses map[string]string
}

func (j *journal) paths(paths []peer.Path) {
	before := map[fabric.PathID]peer.Path{}
	for _, path := range j.logged {
		before[path.ID] = path
	}
	j.logged = paths
	for _, path := range paths {
		old, known := before[path.ID]
		delete(before, path.ID)
		if path.State != old.State && (known || path.State != peer.Probing) {
			j.log.Info("path", "port", path.Port.Name, "peer", path.PeerPort, "state", path.State, "by_peer", path.ByPeer)
		}
	}
	for _, path := range before {
		j.log.Info("path", "port", path.Port.Name, "peer", path.PeerPort, "state", "gone")
	}
}

func (j *journal) nics(found host.Host) {
	before := j.uses
	j.uses = map[string]string{}
	for _, port := range found.Ports {
		why, known := before[port.Name]
		if port.Found && (!known || why != "") {
			j.log.Info("NIC taken as a port", "nic", port.Name)
		}
		j.uses[port.Name] = ""
	}
	for _, nic := range found.Skipped {
		if before[nic.Name] != nic.Why {
			j.log.Info("NIC not taken", "nic", nic.Name, "why", nic.Why)
		}
		j.uses[nic.Name] = nic.Why
	}
}
