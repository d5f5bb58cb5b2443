package agent

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

const maxPorts = 16

// Config is an agent's settings. Each key but rules is also a flag.
type Config struct {
	KeyFile       string           `yaml:"key_file"`
	Ports         []string         `yaml:"port"`
	Primaries     []string         `yaml:"primary"`
	Controllers   []config.Address `yaml:"controller"`
	Name          string           `yaml:"name"`
	Mode          placement.Mode   `yaml:"mode"`
	Headroom      fabric.Share     `yaml:"headroom"`
	Speeds        Speeds           `yaml:"speed"`
	Routed        bool             `yaml:"routed"`
	Observe       bool             `yaml:"observe"`
	BypassFilters bool             `yaml:"bypass_filters"`
	StateDir      string           `yaml:"state_dir"`

	ElephantSize   fabric.Size   `yaml:"elephant_size"`
	ElephantWindow time.Duration `yaml:"elephant_window"`
	ElephantHold   time.Duration `yaml:"elephant_hold"`
	MaxBackoff     time.Duration `yaml:"max_backoff"`
	InterfaceWait  time.Duration `yaml:"interface_wait"`

	Rules []fabric.Rule `yaml:"rules"`

	origin config.Origin
}

// DefaultConfig holds the settings that need not be given.
func DefaultConfig() Config {
	detection := fabric.DefaultDetection
	return Config{
		ElephantSize: detection.Bytes, ElephantWindow: detection.Window, ElephantHold: detection.Hold,
		Mode: placement.Offload, MaxBackoff: 30 * time.Second, InterfaceWait: 5 * time.Second,
	}
}

// Speeds holds the speeds that replace what cards report, by interface.
type Speeds map[string]fabric.Rate

// Set adds one, in the form eth1=1gbit.
func (s *Speeds) Set(text string) error {
	name, rateText, found := strings.Cut(text, "=")
	if !found {
		return fmt.Errorf("%q is not IFACE=RATE; write it like eth1=1gbit", text)
	}
	rate, err := fabric.ParseRate(rateText)
	if err != nil {
		return err
	}
	if *s == nil {
		*s = Speeds{}
	}
	(*s)[strings.TrimSpace(name)] = rate
	return nil
}

func (Speeds) String() string { return "" }

// Type names the value in help texts.
func (*Speeds) Type() string { return "iface=rate" }

// LoadConfig reads a config file, if path names one, and lays over it the settings in flags whose keys are given.
func LoadConfig(path string, flags Config, given []string) (Config, error) {
	c := DefaultConfig()
	var file *config.File
	if path != "" {
		var err error
		if file, err = config.Load(path, &c); err != nil {
			return Config{}, err
		}
		c.KeyFile, c.StateDir = file.Resolve(c.KeyFile), file.Resolve(c.StateDir)
	}
	c.origin = config.Overlay(&c, file, flags, given)
	if c.StateDir == "" {
		c.StateDir = daemon.Agent.DefaultStateDir()
	}
	if c.Name == "" {
		c.Name = defaultName()
	}
	return c, c.check()
}

// defaultName is the host's name without its domain. Namespaces that share it go by their own names.
func defaultName() string {
	if guest, sharesHostName := kernel.GuestNamespace(); sharesHostName {
		return guest
	}
	name, _ := os.Hostname()
	short, _, _ := strings.Cut(name, ".")
	return short
}

func (c Config) check() error {
	blame := c.origin.Errorf
	switch {
	case c.KeyFile == "":
		return blame("key_file", "no key file is given; make one with `lightpath keygen FILE`, and give it to every host")
	case len(c.Ports) == 0:
		return blame("port", "no port is given; name the spare interface, which `ip link` lists")
	case len(c.Ports) > maxPorts:
		return blame("port", "more than %d ports; give fewer", maxPorts)
	case fabric.CheckName(c.Name) != nil:
		return blame("name", "%w", fabric.CheckName(c.Name))
	case c.ElephantSize < 16*fabric.KiB || c.ElephantSize > 16*fabric.GiB:
		return blame("elephant_size", "%v is out of range; give 16KiB to 16GiB, or use a `move: always` rule", c.ElephantSize)
	case c.ElephantWindow < 100*time.Millisecond || c.ElephantWindow > time.Minute:
		return blame("elephant_window", "%v is out of range; give 100ms to 1m", c.ElephantWindow)
	case c.ElephantHold < 0 || c.ElephantHold > time.Hour:
		return blame("elephant_hold", "%v is out of range; give 0s to 1h", c.ElephantHold)
	case c.Headroom > 0.9:
		return blame("headroom", "%v leaves bulk next to nothing; give up to 90%%, or use the mode offload", c.Headroom)
	case c.MaxBackoff < time.Second || c.MaxBackoff > time.Hour:
		return blame("max_backoff", "%v is out of range; give 1s to 1h", c.MaxBackoff)
	}
	if err := c.checkInterfaces(); err != nil {
		return err
	}
	return c.checkRules()
}

func (c Config) checkInterfaces() error {
	for key, names := range map[string][]string{"port": c.Ports, "primary": c.Primaries, "speed": slices.Collect(maps.Keys(c.Speeds))} {
		for i, name := range names {
			if err := fabric.CheckInterfaceName(name); err != nil {
				return c.origin.Errorf(key, "%w", err)
			}
			if slices.Contains(names[:i], name) {
				return c.origin.Errorf(key, "%s is given twice; remove one", name)
			}
		}
	}
	for _, name := range c.Ports {
		if slices.Contains(c.Primaries, name) {
			return c.origin.Errorf("port", "%s is also the primary; a port must be a spare interface", name)
		}
	}
	return nil
}

func (c Config) checkRules() error {
	if len(c.Rules) > fabric.MaxRules {
		return c.origin.Errorf("rules", "more than %d rules; join some, with prefixes and port ranges", fabric.MaxRules)
	}
	for i, rule := range c.Rules {
		key, src, dst := fmt.Sprintf("rules[%d]", i), rule.Match.Src, rule.Match.Dst
		if rule.Move == "" {
			return c.origin.Errorf(key, "this rule does nothing; add `move: never` or `move: always`")
		}
		if src.IsValid() && dst.IsValid() && src.Addr().Is4() != dst.Addr().Is4() {
			return c.origin.Errorf(key, "this rule mixes IPv4 and IPv6, and can never match; write one rule for each")
		}
	}
	return nil
}

func (c Config) detection() fabric.Detection {
	return fabric.Detection{Bytes: c.ElephantSize, Window: c.ElephantWindow, Hold: c.ElephantHold}
}

func (c Config) datapath() datapath.Settings {
	settings := datapath.Settings{Detection: c.detection(), Striping: c.Mode == placement.Stripe}
	if c.headroom() > 0 {
		settings.BulkPriority = shaper.BulkPriority
	}
	return settings
}

// headroom is none for an agent that only observes.
func (c Config) headroom() fabric.Share {
	if c.Observe {
		return 0
	}
	return c.Headroom
}

func (c Config) choices() host.Choices {
	return host.Choices{Ports: c.Ports, Primaries: c.Primaries, Speeds: c.Speeds}
}
