package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"lightpath/internal/daemon"
)

// pauseFiles keep a pause, so that neither a restart nor a reboot ends it during maintenance.
func (a *agent) pauseFiles() []string {
	dirs := slices.Compact([]string{a.config.StateDir, daemon.LastingDir(a.config.StateDir)})
	var files []string
	for _, dir := range dirs {
		files = append(files, filepath.Join(dir, "paused"))
	}
	return files
}

func (a *agent) wasPaused() bool {
	return slices.ContainsFunc(a.pauseFiles(), func(file string) bool {
		_, err := os.Stat(file)
		return err == nil
	})
}

func (a *agent) storePause(paused bool) error {
	for _, file := range slices.Backward(a.pauseFiles()) {
		var err error
		if paused {
			err = errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600))
		} else {
			err = os.Remove(file)
		}
		if err != nil && (paused || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("cannot change %s; let the agent write to its directory", file)
		}
	}
	return nil
}

// setPaused returns, for a pause, once the ports are quiet and can be unplugged.
func (a *agent) setPaused(ctx context.Context, paused bool) (Status, error) {
	err := a.storePause(paused)
	if err != nil {
		return Status{}, err
	}
	a.calls.Post(ctx, func() { a.core.SetPaused(paused) })
	deadline := time.Now().Add(5 * time.Second)
	for drained := !paused; !drained; {
		if time.Now().After(deadline) {
			return Status{}, errors.New("this host is paused, but a peer has not confirmed that it left the ports; " +
				"look at `lightpath status` before you unplug them")
		}
		daemon.Sleep(ctx, 10*time.Millisecond)
		var err error
		drained, err = daemon.Ask(ctx, a.calls, func() bool { return a.core.Drained(time.Now()) })
		if err != nil {
			return Status{}, err
		}
	}
	return a.askStatus(ctx)
}
