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

// pauseFiles keep a pause, so that neither a restart nor a reboot ends it during maintenance. Only the first is
// written. The second is where the first release stored a pause.
func (a *agent) pauseFiles() []string {
	return []string{
		filepath.Join(daemon.LastingDir(a.config.StateDir), "paused"),
		filepath.Join(a.config.StateDir, "paused"),
	}
}

func (a *agent) wasPaused() bool {
	return slices.ContainsFunc(a.pauseFiles(), func(file string) bool {
		_, err := os.Stat(file)
		return err == nil
	})
}

func (a *agent) storePause(paused bool) error {
	const unwritable = "cannot change %s; let the agent write to its directory"
	files := a.pauseFiles()
	if paused {
		err := errors.Join(os.MkdirAll(filepath.Dir(files[0]), 0o700), os.WriteFile(files[0], nil, 0o600))
		if err != nil {
			return fmt.Errorf(unwritable, files[0])
		}
		return nil
	}
	for _, file := range files {
		err := os.Remove(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf(unwritable, file)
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
