package controller

import (
	"cmp"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"lightpath/internal/config"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/controller/driver/openflow"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

const defaultMaxBatch = 256

var fingerprintPattern = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

// meanings explains the keys that a driver may require, in errors, questions and comments.
var meanings = map[string]string{
	"address":       "the switch's address, as HOST or HOST:PORT",
	"serial":        "the serial line to the switch, like /dev/ttyUSB0",
	"socket":        "the bridge's socket, like /run/openvswitch/br0.mgmt",
	"listen":        "the address that the switch calls, like 192.0.2.1:6653",
	"command":       "the program that drives the switch",
	"user":          "the account on the switch",
	"password_file": "a file that holds the switch's password",
	"identity_file": "a private SSH key without a passphrase",
	"host_key":      "the fingerprint of the switch's SSH key, as `ssh-keyscan -p 830 HOST | ssh-keygen -lf -` prints it",
	"datapath_id":   "the bridge's id, which `ovs-ofctl show` prints as dpid",
}

// SwitchConfig describes one switch. Which keys a driver takes is in kinds.
type SwitchConfig struct {
	Name     string `yaml:"name"`
	Driver   string `yaml:"driver"`
	Protocol string `yaml:"protocol"`

	Address string         `yaml:"address"`
	Serial  string         `yaml:"serial"`
	Baud    int            `yaml:"baud"`
	Socket  string         `yaml:"socket"`
	Listen  config.Address `yaml:"listen"`
	Command []string       `yaml:"command"`

	User         string              `yaml:"user"`
	PasswordFile string              `yaml:"password_file"`
	IdentityFile string              `yaml:"identity_file"`
	HostKey      []string            `yaml:"host_key"`
	DatapathID   openflow.DatapathID `yaml:"datapath_id"`

	Ports    Ports    `yaml:"ports"`
	NoAgent  []string `yaml:"no_agent"`
	NoTrials bool     `yaml:"no_trials"`
	Fibres   map[string]struct {
		Ingress string `yaml:"ingress"`
		Egress  string `yaml:"egress"`
	} `yaml:"fibres"`
	EgressOffset int `yaml:"egress_offset"`
	Table        int `yaml:"table"`

	MaxBatch      int           `yaml:"max_batch"`
	Timeout       time.Duration `yaml:"timeout"`
	PollInterval  time.Duration `yaml:"poll_interval"`
	LinkUpTimeout time.Duration `yaml:"link_up_timeout"`

	kind     kind
	dir      string
	password string
	identity ssh.Signer
	ports    map[int]circuits.Plug
	fibres   map[int]driver.Pair
}

// Open returns the switch, not yet connected. Unless trace is nil, it is given each line of the conversation.
func (sw SwitchConfig) Open(trace func(line string)) *driver.Switch {
	link := line.Settings{
		Address: sw.Address, Serial: sw.Serial, Baud: sw.Baud, Socket: sw.Socket, Listen: string(sw.Listen),
		User: sw.User, Password: sw.password, Timeout: sw.Timeout, Trace: trace,
	}
	return driver.New(sw.kind.open(sw, link), driver.Layout{
		Ports: slices.Sorted(maps.Keys(sw.ports)), Fibres: sw.fibres, MaxBatch: sw.MaxBatch,
	})
}

// place is where the switch is reached.
func (sw SwitchConfig) place() string {
	return cmp.Or(sw.Address, sw.Serial, sw.Socket, string(sw.Listen), strings.Join(sw.Command, " "))
}

// section is one switch's part of the file.
type section struct {
	*config.File
	prefix string
}

func (s section) has(key string) bool { return s.Has(s.prefix + key) }

func (s section) blame(key, format string, args ...any) error {
	return s.Errorf(s.prefix+key, format, args...)
}

// complete checks the switch's settings, fills in the defaults and reads its secrets.
func (sw *SwitchConfig) complete(in section) (err error) {
	err = fabric.CheckName(sw.Name)
	if err != nil {
		return in.blame("name", "a switch needs a name: %w", err)
	}
	var key string
	sw.kind, key, err = findKind(sw.Driver, sw.Protocol)
	if err != nil {
		return in.blame(key, "%w", err)
	}
	for _, step := range []func(section) error{
		sw.checkKeys, sw.completeNumbers, sw.completePlace, sw.readCredentials, sw.parsePorts, sw.parseFibres,
	} {
		err := step(in)
		if err != nil {
			return err
		}
	}
	return nil
}

func (sw *SwitchConfig) checkKeys(in section) error {
	for _, other := range kinds {
		for _, key := range other.keys() {
			if in.has(key) && !slices.Contains(sw.kind.keys(), key) {
				return in.blame(key, "%v takes no `%s`; its keys are %s", sw.kind, key, strings.Join(sw.kind.keys(), ", "))
			}
		}
	}
	ways := slices.DeleteFunc(slices.Clone(sw.kind.ways), func(key string) bool { return !in.has(key) })
	if len(ways) > 1 {
		return in.blame(ways[1], "`%s` and `%s` both say where the switch is; remove one", ways[0], ways[1])
	}
	missing := sw.kind.missing(in.has)
	if len(missing) > 0 {
		return in.blame(missing[0], "`%s` is missing; give %s", missing[0], meanings[missing[0]])
	}
	return nil
}

func (sw *SwitchConfig) completeNumbers(in section) error {
	for key, value := range map[string]int64{
		"baud": int64(sw.Baud), "egress_offset": int64(sw.EgressOffset), "max_batch": int64(sw.MaxBatch),
		"timeout": int64(sw.Timeout), "poll_interval": int64(sw.PollInterval), "link_up_timeout": int64(sw.LinkUpTimeout),
	} {
		if in.has(key) && value <= 0 {
			return in.blame(key, "%s must be above zero; remove it to have the default", key)
		}
	}
	if !in.has("table") {
		sw.Table = openflow.AnyTable
	} else if sw.Table < 0 || sw.Table > openflow.MaxTable {
		return in.blame("table", "there is no table %d; they go from 0 to %d", sw.Table, openflow.MaxTable)
	}
	if slices.Contains(sw.kind.takes, "max_batch") {
		sw.MaxBatch = cmp.Or(sw.MaxBatch, defaultMaxBatch)
	}
	sw.Baud = cmp.Or(sw.Baud, kernel.DefaultBaud)
	sw.Timeout = cmp.Or(sw.Timeout, sw.kind.timeout, 10*time.Second)
	sw.PollInterval = cmp.Or(sw.PollInterval, sw.kind.poll, time.Second)
	sw.LinkUpTimeout = cmp.Or(sw.LinkUpTimeout, 10*time.Second)
	return nil
}

func (sw *SwitchConfig) completePlace(in section) (err error) {
	sw.Serial = in.Resolve(sw.Serial)
	sw.Socket = in.Resolve(sw.Socket)
	if sw.place() == "" {
		return in.blame(sw.kind.ways[0], "the switch's place is empty; give %s", meanings[sw.kind.ways[0]])
	}
	host := strings.Trim(sw.Address, "[]")
	if sw.Address != "" && (!strings.Contains(host, ":") || net.ParseIP(host) != nil) {
		sw.Address = net.JoinHostPort(host, sw.kind.tcpPort)
	}
	err = new(config.Address).Set(sw.Address)
	if sw.Address != "" && err != nil {
		return in.blame("address", "address: %w", err)
	}
	if len(sw.Command) == 0 {
		return nil
	}
	sw.dir, err = filepath.Abs(in.Resolve("."))
	if err == nil && strings.Contains(sw.Command[0], "/") && !filepath.IsAbs(sw.Command[0]) {
		sw.Command[0] = filepath.Join(sw.dir, sw.Command[0])
	}
	_, missing := exec.LookPath(sw.Command[0])
	if cmp.Or(err, missing) != nil {
		return in.blame("command", "command: %w; no shell is used, so give the program alone, and then each argument apart",
			cmp.Or(err, missing))
	}
	return nil
}

func (sw *SwitchConfig) readCredentials(in section) (err error) {
	if in.has("password_file") {
		sw.password, err = config.ReadSecret(in.Resolve(sw.PasswordFile))
		if err != nil {
			return in.blame("password_file", "password_file: %w", err)
		}
	}
	check := sw.kind.checkCredential
	if check != nil {
		err := check(sw.User)
		if err != nil {
			return in.blame("user", "user: %w", err)
		}
		err = check(sw.password)
		if err != nil {
			return in.blame("password_file", "the password: %w", err)
		}
	}
	if in.has("host_key") && (len(sw.HostKey) == 0 ||
		slices.ContainsFunc(sw.HostKey, func(text string) bool { return !fingerprintPattern.MatchString(text) })) {
		return in.blame("host_key", "host_key is not of the form SHA256:...; give %s", meanings["host_key"])
	}
	if !in.has("identity_file") {
		return nil
	}
	text, err := config.ReadText(in.Resolve(sw.IdentityFile))
	if err != nil {
		return in.blame("identity_file", "identity_file: %w", err)
	}
	sw.identity, err = ssh.ParsePrivateKey(text)
	if err != nil {
		return in.blame("identity_file", "identity_file: %w; give %s", err, meanings["identity_file"])
	}
	return nil
}
