package controller

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/wire"
)

// serviceDir is where the packaged service looks for its config.
// It runs as serviceUser, with the default state directory.
const serviceDir, serviceUser = "/etc/lightpath", "lightpath"

// Draft is a config with one switch, before it is written.
type Draft struct {
	Listen, Name, Driver, Protocol string
	// Values holds those of DraftKeys that are given. Paths are relative to the working directory.
	Values map[string]string
	// Arguments follow the program that Values has as command.
	Arguments []string
	// Password, unless empty, is saved beside the config in place of a given password_file.
	Password string
	// Ports are like 1=a/eth1, or like 1 and 1-8 where trials are to find the hosts.
	Ports []string
}

// DraftKeys are the switch's keys that a Draft can have.
var DraftKeys = []string{"address", "serial", "socket", "command", "user", "password_file", "identity_file", "host_key"}

// Meaning explains one of DraftKeys.
func Meaning(key string) string { return meanings[key] }

// Missing lists the keys that the draft's driver still needs.
func (d Draft) Missing() ([]string, error) {
	k, _, err := findKind(d.Driver, d.Protocol)
	if err != nil {
		return nil, err
	}
	return k.missing(func(key string) bool { return d.Values[key] != "" }), nil
}

// CheckPorts refuses what would not make a list of ports.
func (d Draft) CheckPorts() error {
	var ports Ports
	for _, port := range d.Ports {
		err := ports.Set(port)
		if err != nil {
			return err
		}
	}
	return nil
}

// Write makes the config, the password's file if there is a password, and the key unless one is there.
// It overwrites nothing, and leaves nothing if the controller would refuse the result.
func (d Draft) Write(path string) (written []string, err error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	var created []string
	defer func() {
		for i := 0; err != nil && i < len(created); i++ {
			_ = os.Remove(created[i])
		}
	}()
	create := func(path, text string) error {
		err := wire.WriteNewFile(path, text)
		if err == nil {
			created = append(created, path)
		}
		owner, unknown := user.Lookup(serviceUser)
		if err == nil && unknown == nil && dir == serviceDir {
			uid, _ := strconv.Atoi(owner.Uid)
			err = os.Chown(path, uid, -1)
		}
		return err
	}
	passwordFile := filepath.Join(filepath.Dir(path), "switch.password")
	keyFile := filepath.Join(filepath.Dir(path), "fabric.key")
	if d.Password != "" {
		d.Values["password_file"] = passwordFile
	}
	err = create(path, d.text(dir))
	if err == nil && d.Password != "" {
		err = create(passwordFile, d.Password+"\n")
	}
	_, absent := os.Lstat(keyFile)
	if err == nil && absent != nil {
		err = create(keyFile, wire.NewKey()+"\n")
	}
	if err != nil {
		return nil, err
	}
	_, err = LoadConfig(path)
	if err != nil {
		// The file is not kept, so its line is no help.
		return nil, errors.New(regexp.MustCompile(`^`+regexp.QuoteMeta(path)+`(:\d+)?: `).ReplaceAllString(err.Error(), ""))
	}
	return created, nil
}

var plainPattern = regexp.MustCompile(`^[\w/][\w/.+=-]*(:[\w/.+=-]+)?$`)

// scalar keeps any text one YAML value.
func scalar(text string) string {
	if plainPattern.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

// relative writes a path as the config in dir has to.
func relative(dir, path string) string {
	absolute, err := filepath.Abs(path)
	inside, found := strings.CutPrefix(absolute, dir+"/")
	if err == nil && found {
		return "./" + inside
	}
	return absolute
}

func (d Draft) text(dir string) string {
	var text strings.Builder
	setting := func(line, comment string) {
		fmt.Fprintln(&text, strings.TrimRight(fmt.Sprintf("%-35s # %s", line, comment), " #"))
	}
	setting("# Lightpath's controller. Paths are relative to this file.", "")
	setting("listen: "+scalar(d.Listen), "where agents connect")
	setting("key_file: fabric.key", "every agent needs a copy")
	if dir != serviceDir {
		setting("state_dir: state", "the records of circuits, and the API's token")
	}
	setting("# min_rate: 50mbit", "the demand between two hosts that earns a circuit")
	setting("# keep_idle: false", "true keeps an idle circuit until one of its ports is wanted")
	setting("switches:", "")
	setting("  - name: "+scalar(d.Name), "")
	setting("    driver: "+scalar(d.Driver), "")
	if d.Protocol != "" {
		setting("    protocol: "+scalar(d.Protocol), "")
	}
	for _, key := range DraftKeys {
		value := d.Values[key]
		if value == "" {
			continue
		}
		if key == "command" && strings.Contains(value, "/") {
			value = relative(dir, value)
		} else if slices.Contains([]string{"serial", "socket", "password_file", "identity_file"}, key) {
			value = strings.TrimPrefix(relative(dir, value), "./")
		}
		value = scalar(value)
		if key == "command" {
			for _, argument := range d.Arguments {
				value += ", " + scalar(argument)
			}
			value = "[" + value + "]"
		}
		setting(fmt.Sprintf("    %s: %s", key, value), meanings[key])
	}
	setting("    # link_up_timeout: 10s", "how long links may take to come up on a new circuit")
	if slices.ContainsFunc(d.Ports, func(port string) bool { return !strings.Contains(port, "=") }) {
		setting("    ports:", "trials find who is on each; no other port is ever touched")
		for _, port := range d.Ports {
			setting("      - "+scalar(port), "")
		}
		return text.String()
	}
	setting("    ports:", "switch port: host/interface; no other port is ever touched")
	for _, port := range d.Ports {
		number, end, _ := strings.Cut(port, "=")
		setting(fmt.Sprintf("      %s: %s", scalar(number), scalar(end)), "")
	}
	return text.String()
}
