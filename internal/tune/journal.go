package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
)

const (
	journalName    = "tune.json"
	journalVersion = 1
	// PersistName sorts after the files of distributions, and before the administrator's 99-sysctl.conf.
	PersistName   = "90-lightpath.conf"
	persistHeader = "# Written by `lightpath tune --persist`. `lightpath tune --revert` removes it.\n"
)

// record is on disk before anything that it names is changed.
type record struct {
	Version int `json:"version"`
	// Boot and Namespace say whose settings these are.
	Boot      string `json:"boot_id"`
	Namespace uint64 `json:"netns_cookie"`
	// Changes lead from the values before the first run to those of the last.
	Changes []Change `json:"changes"`
	File    string   `json:"persisted_file,omitempty"`
}

// Journal changes sysctls so that they can be changed back. It holds a lock until it is closed.
type Journal struct {
	record
	path string
	lock *os.File
	// rebooted says that the record is from an earlier boot.
	rebooted bool
}

// OpenJournal reads what earlier runs have recorded in a state directory, which it makes if need be.
func OpenJournal(dir string) (_ *Journal, err error) {
	j := &Journal{path: filepath.Join(dir, journalName)}
	err = os.MkdirAll(dir, 0o700)
	if err == nil {
		j.lock, err = os.OpenFile(j.path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("the old values cannot be recorded: %w; use sudo, or give another --state-dir", err)
	}
	err = unix.Flock(int(j.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		err = errors.New("another `lightpath tune` is running; wait for it to finish")
	} else {
		err = j.load()
	}
	if err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// Close releases the lock.
func (j *Journal) Close() { _ = j.lock.Close() }

func (j *Journal) load() error {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	now := record{Version: journalVersion, Boot: strings.TrimSpace(string(boot)), Namespace: kernel.NamespaceCookie()}
	text, err := os.ReadFile(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		j.record = now
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, &j.record)
	}

	hasUnknownName := slices.ContainsFunc(j.Changes, func(c Change) bool { return !slices.Contains(Names, c.Name) })
	switch {
	case err != nil || (hasUnknownName && j.Version == journalVersion):
		return fmt.Errorf("%s is damaged; set the values under \"from\" by hand, and remove it", j.path)
	case j.Version != journalVersion:
		return fmt.Errorf("%s was written by a later release; use that one", j.path)
	case j.Boot == now.Boot && j.Namespace != now.Namespace:
		return fmt.Errorf("%s belongs to another network namespace; "+
			"give this one its own --state-dir, or remove the file if that namespace no longer exists", j.path)
	}
	j.rebooted = j.Boot != now.Boot
	j.Boot = now.Boot
	j.Namespace = now.Namespace
	return nil
}

// forgetUndone drops the changes that a reboot has ended, whose old values may be out of date.
func (j *Journal) forgetUndone() (kept []Change) {
	if !j.rebooted {
		return nil
	}
	j.rebooted = false
	for i := range j.Changes {
		j.Changes[i].Status = Applied // By the boot, if it still holds.
	}
	j.Changes = slices.DeleteFunc(j.Changes, func(c Change) bool {
		current := kernel.Sysctl(c.Name)
		if slices.Equal(current, c.To) {
			return false
		}
		kept = append(kept, Change{c.Name, current, current, "the change was already undone by a reboot", Kept})
		return true
	})
	return kept
}

// note records changes as Applied, or if they are only persisted, as Proposed.
func (j *Journal) note(changes []Change, status Status) error {
	j.forgetUndone()
	for _, change := range changes {
		i := slices.IndexFunc(j.Changes, func(c Change) bool { return c.Name == change.Name })
		switch {
		case change.Status == ReadOnly:
		case i < 0:
			change.Status = status
			j.Changes = append(j.Changes, change)
		case j.Changes[i].Status == Applied:
			j.Changes[i].To = change.To
		default:
			j.Changes[i].From = change.From
			j.Changes[i].To = change.To
			j.Changes[i].Status = status
		}
	}

	text, err := json.MarshalIndent(j.record, "", "  ")
	if err == nil {
		err = renameio.WriteFile(j.path, append(text, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("the old values cannot be recorded, so nothing was changed: %w; check the state directory", err)
	}
	return nil
}

func write(name string, values Values) error {
	err := os.WriteFile(kernel.SysctlPath(name), []byte(values.String()), 0)
	if err != nil {
		return fmt.Errorf("set %s: %w", name, err)
	}
	return nil
}

// Apply makes all changes that are not read-only, or none, and updates their statuses.
func (j *Journal) Apply(changes []Change) error {
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Status == Proposed }) {
		return nil
	}
	err := j.note(changes, Applied)
	if err != nil {
		return err
	}

	for i, change := range changes {
		if change.Status != Proposed {
			continue
		}
		err := write(change.Name, change.To)
		if err != nil {
			for _, made := range changes[:i] {
				if made.Status == Applied {
					err = errors.Join(err, write(made.Name, made.From))
				}
			}
			return fmt.Errorf("%w; run as root, with CAP_NET_ADMIN", err)
		}
		changes[i].Status = Applied
	}
	return nil
}

func checkOurs(file string) error {
	text, err := os.ReadFile(file)
	if err == nil && !strings.HasPrefix(string(text), persistHeader) {
		return fmt.Errorf("%s was not written by Lightpath; move it away", file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; check --sysctl-dir", err)
	}
	return nil
}

// CheckPersist says why Persist would fail, and changes nothing.
func (j *Journal) CheckPersist(dir string) error {
	file := filepath.Join(dir, PersistName)
	err := unix.Access(dir, unix.W_OK)
	if err != nil {
		return fmt.Errorf("%s: %w; use sudo, or give another --sysctl-dir", dir, err)
	}
	if j.File != "" && j.File != file {
		return fmt.Errorf("the settings are already kept in %s; use that directory, or --revert first", j.File)
	}
	return checkOurs(file)
}

// Persist writes these changes and those of earlier runs into a directory that is read at boot.
// It returns the file, if one was needed.
func (j *Journal) Persist(dir string, changes []Change) (string, error) {
	j.forgetUndone()
	if len(j.Changes) == 0 && !slices.ContainsFunc(changes, func(c Change) bool { return c.Status != ReadOnly }) {
		return "", nil
	}
	j.File = filepath.Join(dir, PersistName)
	for i, change := range j.Changes {
		j.Changes[i].To = change.To.atLeast(kernel.Sysctl(change.Name)) // Someone may have raised it further.
	}

	err := j.note(changes, Proposed)
	if err != nil {
		return "", err
	}
	text := persistHeader
	for _, change := range j.Changes {
		text += fmt.Sprintf("%s = %v\n", change.Name, change.To)
	}

	err = renameio.WriteFile(j.File, []byte(text), 0o644)
	if err != nil {
		return "", fmt.Errorf("%w; check --sysctl-dir", err)
	}
	return j.File, nil
}

// Revert restores the old values and removes the persisted file, which it names.
// The record goes last, so a crash loses nothing.
func (j *Journal) Revert() (changes []Change, file string, err error) {
	changes = append([]Change{}, j.forgetUndone()...)
	for _, change := range j.Changes {
		current := kernel.Sysctl(change.Name)
		if change.Status == Applied && !slices.Equal(current, change.From) {
			err := write(change.Name, change.From)
			if err != nil {
				return nil, "", fmt.Errorf("%w; run --revert again as root", err)
			}
			changes = append(changes, Change{change.Name, current, change.From, "restored to its value before tuning", Reverted})
		}
	}
	if j.File != "" && checkOurs(j.File) == nil {
		err := os.Remove(j.File)
		if err == nil {
			file = j.File
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, "", fmt.Errorf("%w; run --revert again as root", err)
		}
	}

	err = os.Remove(j.path)
	if !errors.Is(err, fs.ErrNotExist) && err != nil {
		return nil, "", err
	}
	return changes, file, nil
}
