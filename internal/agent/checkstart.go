package agent

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/daemon"
)

// CheckStart returns what Run would refuse to start with, by taking the same steps and undoing them.
// An agent that runs in the same state directory counts as the one to be restarted, so what it holds is free.
// Without an agent's privileges, which Examine reports, it leaves out the steps that need them.
func CheckStart(ctx context.Context, settings Config) error {
	_, err := daemon.Connect(daemon.Agent, settings.StateDir)
	restart := err == nil
	privileged := Privileges() == nil
	settings.InterfaceWait = 0
	a := newAgent(settings, slog.New(slog.DiscardHandler))
	conn, err := a.preflight(ctx, skippedChecks{privileges: true, claims: restart || !privileged})
	if conn != nil {
		conn.Close()
	}
	if err != nil || !privileged {
		return err
	}
	programs, err := datapath.Load(settings.datapath(a.instance))
	if err != nil {
		return err
	}
	_ = programs.Close()
	if restart {
		return settings.tryMetrics()
	}
	return settings.tryListening()
}

// tryMetrics takes an address that is in use for the running agent's.
func (c Config) tryMetrics() error {
	scrapes, err := c.listenForScrapes()
	if scrapes != nil {
		return scrapes.Close()
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil
	}
	return err
}

// tryListening removes the directories that it had to make.
func (c Config) tryListening() error {
	missing := missingDirs(c.StateDir)
	listeners, err := c.listen()
	if err == nil {
		listeners.close()
	}
	for _, dir := range missing {
		_ = os.Remove(dir)
	}
	return err
}

// missingDirs lists a directory and its parents, as far as they do not exist.
func missingDirs(dir string) (missing []string) {
	for dir = filepath.Clean(dir); ; dir = filepath.Dir(dir) {
		_, err := os.Lstat(dir)
		if !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return missing
		}
		missing = append(missing, dir)
	}
}
