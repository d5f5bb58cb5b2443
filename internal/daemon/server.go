// Package daemon is what the daemons have in common: serving connections, passing calls to a main loop,
// and answering commands with JSON over HTTP on a socket in the state directory.
package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
)

// Role is what has a state directory.
type Role string

// The roles. All but Tune are daemons that can be asked.
const (
	Agent      Role = "agent"
	Controller Role = "controller"
	Lab        Role = "lab"
	// Tune's directory is root's alone, while the controller's may belong to a service's user.
	Tune Role = "tune"
)

// StateDirVariable replaces the default state directory of agent, controller and tune.
const StateDirVariable = "LIGHTPATH_STATE_DIR"

// DefaultStateDir is the role's state directory unless a setting names another.
func (r Role) DefaultStateDir() string {
	dir := os.Getenv(StateDirVariable)
	if dir != "" {
		return dir
	}
	if r == Controller {
		return "/var/lib/lightpath"
	}
	// A namespace's state ends with it.
	guest, _ := kernel.GuestNamespace()
	if guest != "" {
		return filepath.Join("/run/lightpath", guest)
	}
	if r == Tune {
		return "/var/lib/lightpath-tune"
	}
	return "/run/lightpath"
}

// LastingDir is where an agent keeps what must outlast a reboot.
// That is its state directory, unless it has the default.
func LastingDir(stateDir string) string {
	if filepath.Clean(stateDir) == "/run/lightpath" {
		return "/var/lib/lightpath-agent"
	}
	return stateDir
}

func (r Role) socketName() string { return string(r) + ".sock" }

// socketPath reaches the socket through the open directory, since a socket's path may have only 107 bytes.
func (r Role) socketPath(dir *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), r.socketName())
}

// Listener is a daemon's socket, and its hold on the state directory.
type Listener struct {
	net.Listener
	dir *os.File
}

// TakeStateDir holds a state directory, making it if need be, until the file is closed.
func TakeStateDir(stateDir string, role Role) (*os.File, error) {
	err := os.MkdirAll(stateDir, 0o700)
	if err != nil {
		return nil, fmt.Errorf("state directory: %w; choose one that this user can write to", err)
	}
	dir, err := os.Open(stateDir)
	if err != nil {
		return nil, fmt.Errorf("state directory: %w; choose one that this user can write to", err)
	}
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		_ = dir.Close()
		return nil, fmt.Errorf("another daemon uses the state directory %s; stop it, or give this %s its own", stateDir, role)
	}
	return dir, nil
}

// Listen takes a state directory, and opens the role's socket there for the owner only.
func Listen(role Role, stateDir string) (*Listener, error) {
	dir, err := TakeStateDir(stateDir, role)
	if err != nil {
		return nil, err
	}
	path := role.socketPath(dir)
	_ = os.Remove(path) // Left by a crash, since we hold the lock.
	listener, err := net.Listen("unix", path)
	if err == nil {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		_ = dir.Close()
		return nil, fmt.Errorf("state directory %s: %w; choose one that this user can write to", stateDir, err)
	}
	return &Listener{listener, dir}, nil
}

// Release removes the socket and frees the directory.
func (l *Listener) Release() {
	_ = l.Close()
	_ = l.dir.Close()
}

// Serve answers requests until the context ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: 16 << 10,
		ErrorLog:    log.New(io.Discard, "", 0), // A client's failed handshake is no news.
		ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(listener)
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Routes that agent and controller answer, and those of the agent alone.
const (
	StatusRoute = "/api/v1/status"
	FlowsRoute  = "/api/v1/flows"
	MeshRoute   = "/api/v1/mesh"
	ViewRoute   = "/api/v1/view"
	RecentRoute = "/api/v1/recent"
	PauseRoute  = "/api/v1/pause"
	ResumeRoute = "/api/v1/resume"
)

// Reply makes a handler of a function that gives a result.
func Reply[T any](result func(context.Context) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := result(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // Only a client that has gone can make this fail.
	}
}
