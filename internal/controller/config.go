package controller

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"lightpath/internal/campaign/plan"
	"lightpath/internal/config"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// maxSwitches bounds the connections and programs that a controller keeps.
const maxSwitches = 1024

// Config is a controller's config file.
type Config struct {
	Listen      config.Address `yaml:"listen"`
	KeyFile     string         `yaml:"key_file"`
	StateDir    string         `yaml:"state_dir"`
	API         APIConfig      `yaml:"api"`
	Etcd        EtcdConfig     `yaml:"etcd"`
	MinRate     fabric.Rate    `yaml:"min_rate"`
	IdleTimeout time.Duration  `yaml:"idle_timeout"`
	KeepIdle    bool           `yaml:"keep_idle"`
	MaxWait     time.Duration  `yaml:"max_wait"`
	MaxBackoff  time.Duration  `yaml:"max_backoff"`
	Switches    []SwitchConfig `yaml:"switches"`
	Campaign    string         `yaml:"campaign"`

	// Trace, unless nil, is given the conversations with the switches.
	Trace io.Writer

	file *config.File
	// campaign is nil without one.
	campaign *plan.Plan
}

// LoadConfig reads and checks a config file, and the password files that it names.
func LoadConfig(path string) (c Config, err error) {
	policy := schedule.DefaultPolicy
	c = Config{
		MinRate: policy.MinRate, IdleTimeout: policy.IdleTimeout, MaxWait: policy.MaxWait, MaxBackoff: 30 * time.Second,
	}
	c.API.Listen = "127.0.0.1:7401"
	c.Etcd.Prefix = "/lightpath"
	c.Etcd.Lease = 2 * time.Second
	c.file, err = config.Load(path, &c)
	if err != nil {
		return Config{}, err
	}
	c.KeyFile = c.file.Resolve(c.KeyFile)
	c.StateDir = cmp.Or(c.file.Resolve(c.StateDir), daemon.Controller.DefaultStateDir())
	blame := c.file.Errorf
	switch {
	case c.Listen == "":
		return Config{}, blame("listen", "`listen` is missing; give the address for agents, like 192.0.2.1:7400")
	case c.KeyFile == "":
		return Config{}, blame("key_file", "`key_file` is missing; make one with `lightpath keygen FILE`")
	case c.MinRate <= 0:
		return Config{}, blame("min_rate", "min_rate must be above zero; write it like 50mbit")
	case c.IdleTimeout < time.Second:
		return Config{}, blame("idle_timeout", "idle_timeout is so short that a TCP timeout would look idle; give 1s or more")
	case c.MaxWait < 4*time.Second:
		return Config{}, blame("max_wait",
			"max_wait is so short that circuits would do little but change hands; give 4s or more")
	case c.MaxBackoff < time.Second:
		return Config{}, blame("max_backoff", "max_backoff is too short; give 1s or more")
	case len(c.Switches) > maxSwitches:
		return Config{}, blame("switches", "there are more than %d switches, which is the limit; split the fabric",
			maxSwitches)
	case len(c.Switches) == 0 && c.Campaign == "":
		return Config{}, blame("switches", "`switches` is missing; list one, or run the agents without a controller")
	}
	err = cmp.Or(c.API.complete(section{c.file, "api."}), c.Etcd.complete(section{c.file, "etcd."}))
	if err != nil {
		return Config{}, err
	}
	if c.Campaign != "" {
		c.campaign, err = plan.Load(c.file.Resolve(c.Campaign))
		if err != nil {
			return Config{}, blame("campaign", "campaign: %w", err)
		}
	}
	taken := claims{names: map[string]bool{}, places: map[string]bool{}, ends: map[fabric.HostPort]bool{}}
	for i := range c.Switches {
		in := section{c.file, fmt.Sprintf("switches[%d].", i)}
		err = c.Switches[i].complete(in)
		if err == nil {
			err = taken.add(c.Switches[i], in)
		}
		if err != nil {
			return Config{}, err
		}
	}
	return c, nil
}

// claims are what no two switches can share.
type claims struct {
	names, places map[string]bool
	ends          map[fabric.HostPort]bool
}

func (c claims) add(sw SwitchConfig, in section) error {
	if c.names[sw.Name] {
		return in.blame("name", "two switches are named %s; rename one", sw.Name)
	}
	// A program is told which switch is meant.
	if c.places[sw.place()] && sw.Command == nil {
		return in.blame("address", "two switches are at %s; list all of a switch's ports in one entry", sw.place())
	}
	c.names[sw.Name] = true
	c.places[sw.place()] = true
	for _, text := range slices.Sorted(maps.Keys(sw.Ports)) {
		end := sw.Ports[text]
		if c.ends[end] && end != circuits.Nobody {
			return in.blame("ports."+text, "%v is on two switch ports; remove one", end)
		}
		c.ends[end] = true
	}
	return nil
}

func (c Config) settings() reconcile.Settings {
	settings := reconcile.Settings{
		Policy:     schedule.Policy{MinRate: c.MinRate, IdleTimeout: c.IdleTimeout, KeepIdle: c.KeepIdle, MaxWait: c.MaxWait},
		MaxBackoff: c.MaxBackoff, Shared: c.Etcd.shared != nil,
	}
	for _, sw := range c.Switches {
		settings.Switches = append(settings.Switches, circuits.Config{
			Name:          sw.Name,
			Plugs:         sw.ports,
			LinkUpTimeout: sw.LinkUpTimeout,
			PollInterval:  sw.PollInterval,
			NoTrials:      sw.NoTrials,
		})
	}
	return settings
}
