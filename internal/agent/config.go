package agent

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/wire"
)

const maxAdvertised = 32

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
	Advertised    []fabric.Prefix  `yaml:"advertise"`
	Routed        bool             `yaml:"routed"`
	NoRelay       bool             `yaml:"no_relay"`
	Observe       bool             `yaml:"observe"`
	BypassFilters bool             `yaml:"bypass_filters"`
	Metrics       config.Address   `yaml:"metrics"`
	StateDir      string           `yaml:"state_dir"`

	ElephantSize   fabric.Size   `yaml:"elephant_size"`
	ElephantWindow time.Duration `yaml:"elephant_window"`
	ElephantHold   time.Duration `yaml:"elephant_hold"`
	MaxBackoff     time.Duration `yaml:"max_backoff"`
	InterfaceWait  time.Duration `yaml:"interface_wait"`

	// SIGHUP reloads these three.
	Rules          []fabric.Rule `yaml:"rules"`
	Shape          bool          `yaml:"shape"`
	ScavengerFloor fabric.Share  `yaml:"scavenger_floor"`

	origin config.Origin
	file   *config.File
	// again reads the same file and flags once more.
	again func() (Config, error)
}

// DefaultConfig holds the settings that need not be given.
func DefaultConfig() Config {
	detection := fabric.DefaultDetection
	return Config{
		ElephantSize: detection.Bytes, ElephantWindow: detection.Window, ElephantHold: detection.Hold,
		ScavengerFloor: 0.01, Mode: placement.Offload, MaxBackoff: 30 * time.Second, InterfaceWait: 5 * time.Second,
	}
}

// Speeds holds the speeds that replace what NICs report, by interface.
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
	c, err := loadConfig(path, flags, given)
	nothingToDo := len(c.Ports) == 0 && len(c.Rules) == 0 && !c.Shape && !c.Observe
	// A file without a key is there for its rules, which a reload may add.
	awaitsRules := path != "" && c.KeyFile == "" && !c.file.Empty()
	if err == nil && nothingToDo && !awaitsRules {
		err = c.origin.Errorf(
			"port",
			"no port is given; name a spare NIC, write auto to use every spare NIC, or give --config with rules",
		)
	}
	return c, err
}

func loadConfig(path string, flags Config, given []string) (Config, error) {
	c := DefaultConfig()
	if path != "" {
		c.again = func() (Config, error) { return loadConfig(path, flags, given) }
		var err error
		c.file, err = config.Load(path, &c)
		if err != nil {
			return Config{}, err
		}
		c.KeyFile = c.file.Resolve(c.KeyFile)
		c.StateDir = c.file.Resolve(c.StateDir)
	}
	c.origin = config.Overlay(&c, c.file, flags, given)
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
	guest, sharesHostName := kernel.GuestNamespace()
	if sharesHostName {
		return guest
	}
	name, _ := os.Hostname()
	short, _, _ := strings.Cut(name, ".")
	return short
}

func (c Config) check() error {
	blame := c.origin.Errorf
	switch {
	case c.KeyFile == "" && len(c.Ports) > 0:
		return blame("key_file", "no key file is given; make one with `lightpath keygen FILE`, and give it to every host")
	case len(c.Ports) == 0 && len(c.Controllers)+len(c.Advertised) > 0:
		return blame("port", "no port is given; name a spare NIC, or write auto to use every spare NIC")
	case len(c.Advertised) > maxAdvertised:
		return blame("advertise", "more than %d prefixes; aggregate some into shorter prefixes", maxAdvertised)
	case slices.ContainsFunc(c.Advertised, coversIPv4):
		return blame(
			"advertise",
			"an IPv6 prefix includes the IPv4-mapped range; give IPv4 prefixes separately, and 2000::/3 for all of IPv6",
		)
	case c.ScavengerFloor > 0.5 || c.ScavengerFloor == 0:
		return blame(
			"scavenger_floor",
			"%v is out of range; give more than 0%% and up to 50%%",
			c.ScavengerFloor,
		)
	case len(c.Ports) > fabric.MaxPorts:
		return blame("port", "more than %d ports; give fewer", fabric.MaxPorts)
	case fabric.CheckName(c.Name) != nil:
		return blame("name", "%w", fabric.CheckName(c.Name))
	case c.ElephantSize < 16*fabric.KiB || c.ElephantSize > 16*fabric.GiB:
		return blame("elephant_size", "%v is out of range; give 16KiB to 16GiB, or use a `move: always` rule", c.ElephantSize)
	case c.ElephantWindow < 100*time.Millisecond || c.ElephantWindow > time.Minute:
		return blame("elephant_window", "%v is out of range; give 100ms to 1m", c.ElephantWindow)
	case c.ElephantHold < 0 || c.ElephantHold > time.Hour:
		return blame("elephant_hold", "%v is out of range; give 0s to 1h", c.ElephantHold)
	case c.Headroom > 0.9:
		return blame("headroom", "%v leaves too little for bulk transfers; give up to 90%%, or use offload mode", c.Headroom)
	case c.MaxBackoff < time.Second || c.MaxBackoff > time.Hour:
		return blame("max_backoff", "%v is out of range; give 1s to 1h", c.MaxBackoff)
	}
	err := c.checkInterfaces()
	if err != nil {
		return err
	}
	return c.checkRules()
}

func coversIPv4(prefix fabric.Prefix) bool {
	return prefix.Overlaps(netip.MustParsePrefix("::ffff:0:0/96"))
}

func (c Config) checkInterfaces() error {
	named := map[string][]string{"port": c.Ports, "primary": c.Primaries, "speed": slices.Collect(maps.Keys(c.Speeds))}
	for key, names := range named {
		seen := map[string]bool{}
		for _, name := range names {
			err := fabric.CheckInterfaceName(name)
			if err != nil {
				return c.origin.Errorf(key, "%w", err)
			}
			if seen[name] {
				return c.origin.Errorf(key, "%s is given twice; remove one", name)
			}
			seen[name] = true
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
		return c.origin.Errorf("rules", "more than %d rules; merge some, using prefixes and port ranges", fabric.MaxRules)
	}
	for i, rule := range c.Rules {
		err := rule.Check()
		if err != nil {
			return c.origin.Errorf(fmt.Sprintf("rules[%d]", i), "%w", err)
		}
		key := fmt.Sprintf("rules[%d].match.elephant", i)
		if c.file.Has(key) && !rule.Match.Elephant {
			return c.origin.Errorf(
				key,
				"false could mean all flows or the small ones; remove it, or put a rule with `elephant: true` before this one",
			)
		}
	}
	return nil
}

func (c Config) detection() fabric.Detection {
	return fabric.Detection{Bytes: c.ElephantSize, Window: c.ElephantWindow, Hold: c.ElephantHold}
}

func (c Config) core(instance wire.Instance, kernel forwarding.Counters) core.Config {
	return core.Config{
		Settings: placement.Settings{
			Detection: c.detection(),
			Mode:      c.Mode,
			Headroom:  c.Headroom,
			Routed:    c.Routed,
			Observe:   c.Observe,
		},
		Instance:   instance,
		Name:       c.Name,
		NoRelay:    c.NoRelay,
		MaxBackoff: c.MaxBackoff,
		Nonce:      nonce,
		Kernel:     kernel,
	}
}

func (c Config) datapath(instance wire.Instance) datapath.Settings {
	settings := datapath.Settings{Instance: instance, Detection: c.detection(), Striping: c.Mode == placement.Stripe}
	if c.policy().Headroom > 0 {
		settings.BulkPriority = shaper.BulkPriority
	}
	return settings
}

// policy has no headroom, no shaping and no marks for an agent that only observes.
func (c Config) policy() shaper.Policy {
	if !c.Observe {
		return shaper.Policy{Headroom: c.Headroom, Shape: c.Shape, Floor: c.ScavengerFloor, Rules: c.Rules}
	}
	var policy shaper.Policy
	for _, rule := range c.Rules {
		policy.Rules = append(policy.Rules, fabric.Rule{Match: rule.Match, Move: rule.Verdict()})
	}
	return policy
}

func (c Config) choices() host.Choices {
	choices := host.Choices{
		Ports:         c.Ports,
		Declined:      map[int]bool{},
		Primaries:     c.Primaries,
		Speeds:        c.Speeds,
		BypassFilters: c.BypassFilters,
		Observe:       c.Observe,
	}
	for _, prefix := range c.Advertised {
		choices.Advertised = append(choices.Advertised, prefix.Prefix)
	}
	return choices
}
