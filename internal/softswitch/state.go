package softswitch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/softswitch/management"
)

const stateVersion = 1

// state is what survives a restart. During a cycle, the connections are those from before it.
type state struct {
	Version     int      `json:"version"`
	Connections [][2]int `json:"connections"`
	Cycle       bool     `json:"cycle"`
	// IP is by interface, so that a start without --mgmt, or with another, loses nothing.
	IP map[string]management.Settings `json:"ip"`
}

func (c Config) statePath() string { return filepath.Join(c.StateDir, "softswitch.json") }

func (s state) circuits() (circuits []fabric.Circuit) {
	for _, ports := range s.Connections {
		circuits = append(circuits, fabric.Join(ports[0], ports[1]))
	}
	return circuits
}

func (s *state) setCircuits(circuits []fabric.Circuit) {
	s.Connections = [][2]int{}
	for _, circuit := range circuits {
		s.Connections = append(s.Connections, [2]int{circuit.A, circuit.B})
	}
}

// loadState takes the state directory, if there is one, until release is called.
// A first start has the default connections.
func (c Config) loadState() (stored state, release func(), _ error) {
	stored = state{Version: stateVersion, IP: map[string]management.Settings{}}
	stored.setCircuits(c.Defaults)
	if c.StateDir == "" {
		return stored, func() {}, nil
	}
	dir, err := daemon.TakeStateDir(c.StateDir, "switch")
	if err != nil {
		return state{}, nil, err
	}
	text, err := os.ReadFile(c.statePath())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	} else if err == nil {
		err = stored.parse(text, c.portNumbers())
	}
	if err != nil {
		_ = dir.Close()
		return state{}, nil, fmt.Errorf("%s: %w; correct that, or move the file away to start afresh", c.statePath(), err)
	}
	return stored, func() { _ = dir.Close() }, nil
}

func (s *state) parse(text []byte, ports []int) error {
	s.Version = 0
	err := json.Unmarshal(text, s)
	if s.Version > stateVersion {
		return errors.New("a later release of Lightpath wrote it")
	}
	if err != nil || s.Version < 1 || s.IP == nil {
		return errors.New("it is not the state of a software switch")
	}
	for _, settings := range s.IP {
		err = errors.Join(err, settings.Check())
	}
	return errors.Join(err, checkFree(ports, nil, s.circuits()))
}

func (a *appliance) restore(ctx context.Context, stored state) error {
	a.stored = stored
	if a.management != nil {
		settings, set := stored.IP[a.management.Name]
		if set {
			err := a.management.Set(settings)
			if err != nil {
				return err
			}
		}
	}
	err := a.replace(ctx, stored.circuits())
	if err != nil || !stored.Cycle {
		return err
	}
	a.beginCycle()
	return nil
}

// save writes the connections, and the interface's settings if a console has just changed them.
func (a *appliance) save(ipChanged bool) error {
	if a.config.StateDir == "" {
		return nil
	}
	a.saving.Lock()
	defer a.saving.Unlock()
	a.mode.RLock()
	a.stored.Cycle = a.cycle != nil
	if a.stored.Cycle {
		a.stored.setCircuits(a.cycle.before)
	} else {
		a.stored.setCircuits(a.table.list())
	}

	a.mode.RUnlock()
	if ipChanged {
		settings := a.management.Settings()
		if settings.DHCP {
			settings = management.Settings{DHCP: true, Bits: management.DefaultBits}
		}
		a.stored.IP[a.management.Name] = settings
	}
	text, err := json.Marshal(a.stored)
	if err == nil {
		err = renameio.WriteFile(a.config.statePath(), append(text, '\n'), 0o600, renameio.WithTempDir(a.config.StateDir))
	}
	if err != nil {
		return fmt.Errorf("the change is made, but will not survive a restart: %w", err)
	}
	return nil
}
