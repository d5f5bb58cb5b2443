package agent

import (
	"log/slog"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// journal logs each change of a path, and each warning, once.
type journal struct {
	log      *slog.Logger
	logged   []peer.Path
	warnings health.Log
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
