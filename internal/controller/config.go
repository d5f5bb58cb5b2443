package controller

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/accelerator"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

var drivers = map[string]func(driver.Settings) driver.Driver{
	"accelerator": func(settings driver.Settings) driver.Driver { return accelerator.New(settings) },
}

// Config is a controller's config file.
type Config struct {
	Listen   config.Address `yaml:"listen"`
	KeyFile  string         `yaml:"key_file"`
	StateDir string         `yaml:"state_dir"`
	API      struct {
		Listen config.Address `yaml:"listen"`
	} `yaml:"api"`
	MinRate     fabric.Rate    `yaml:"min_rate"`
	IdleTimeout time.Duration  `yaml:"idle_timeout"`
	KeepIdle    bool           `yaml:"keep_idle"`
	MaxBackoff  time.Duration  `yaml:"max_backoff"`
	Switches    []SwitchConfig `yaml:"switches"`

	file *config.File
}

// SwitchConfig describes one switch.
type SwitchConfig struct {
	Name          string                  `yaml:"name"`
	Driver        string                  `yaml:"driver"`
	Address       config.Address          `yaml:"address"`
	PasswordFile  string                  `yaml:"password_file"`
	Ports         map[int]fabric.HostPort `yaml:"ports"`
	Timeout       time.Duration           `yaml:"timeout"`
	LinkUpTimeout time.Duration           `yaml:"link_up_timeout"`

	password string
}

// LoadConfig reads and checks a config file, and the password files that it names.
func LoadConfig(path string) (c Config, err error) {
	c = Config{MinRate: schedule.DefaultPolicy.MinRate, IdleTimeout: schedule.DefaultPolicy.IdleTimeout, MaxBackoff: 30 * time.Second}
	c.API.Listen = "127.0.0.1:7401"
	if c.file, err = config.Load(path, &c); err != nil {
		return Config{}, err
	}
	c.KeyFile, c.StateDir = c.file.Resolve(c.KeyFile), cmp.Or(c.file.Resolve(c.StateDir), daemon.Controller.DefaultStateDir())
	blame := c.file.Errorf
	switch {
	case c.Listen == "":
		return Config{}, blame("listen", "`listen` is missing; give the address for agents, like 192.0.2.1:7400")
	case c.KeyFile == "":
		return Config{}, blame("key_file", "`key_file` is missing; make one with `lightpath keygen FILE`")
	case !isLoopback(c.API.Listen):
		return Config{}, blame("api.listen", "api.listen: the token would cross the network in clear; listen on 127.0.0.1, and reach it through ssh -L")
	case c.MinRate <= 0:
		return Config{}, blame("min_rate", "min_rate must be above zero; write it like 50mbit")
	case c.IdleTimeout < time.Second:
		return Config{}, blame("idle_timeout", "idle_timeout is so short that a TCP timeout would look idle; give 1s or more")
	case c.MaxBackoff < time.Second:
		return Config{}, blame("max_backoff", "max_backoff is too short; give 1s or more")
	case len(c.Switches) == 0:
		return Config{}, blame("switches", "`switches` is missing; list one, or run the agents without a controller")
	}
	cabled := map[fabric.HostPort]bool{}
	for i := range c.Switches {
		if err := c.completeSwitch(i, cabled); err != nil {
			return Config{}, err
		}
	}
	return c, nil
}

func isLoopback(address config.Address) bool {
	host, _, _ := net.SplitHostPort(string(address))
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

func (c *Config) completeSwitch(i int, cabled map[fabric.HostPort]bool) (err error) {
	sw := &c.Switches[i]
	blame := func(key, format string, args ...any) error {
		return c.file.Errorf(fmt.Sprintf("switches[%d].%s", i, key), format, args...)
	}
	sw.Timeout, sw.LinkUpTimeout = cmp.Or(sw.Timeout, 5*time.Second), cmp.Or(sw.LinkUpTimeout, 10*time.Second)
	sw.Driver = strings.ToLower(sw.Driver)
	earlier := c.Switches[:i]
	switch {
	case fabric.CheckName(sw.Name) != nil:
		return blame("name", "a switch needs a name: %w", fabric.CheckName(sw.Name))
	case slices.ContainsFunc(earlier, func(other SwitchConfig) bool { return other.Name == sw.Name }):
		return blame("name", "two switches are named %s; rename one", sw.Name)
	case drivers[sw.Driver] == nil:
		return blame("driver", "there is no driver %q; choose from %s", sw.Driver, strings.Join(slices.Sorted(maps.Keys(drivers)), ", "))
	case sw.Address == "":
		return blame("address", "`address` is missing; give that of the switch's console, like 192.0.2.9:7423")
	case slices.ContainsFunc(earlier, func(other SwitchConfig) bool { return other.Address == sw.Address }):
		return blame("address", "two switches have the address %s; list all of a switch's ports in one entry", sw.Address)
	case sw.PasswordFile == "":
		return blame("password_file", "`password_file` is missing; name a file that holds the console's password")
	case len(sw.Ports) < 2:
		return blame("ports", "a switch needs at least two `ports`; write them like {1: a/eth1, 2: b/eth1}")
	}
	for _, number := range slices.Sorted(maps.Keys(sw.Ports)) {
		end, key := sw.Ports[number], fmt.Sprintf("ports.%d", number)
		if number < 1 || number > fabric.MaxSwitchPort {
			return blame(key, "there is no port %d; they go from 1 to %d", number, fabric.MaxSwitchPort)
		} else if cabled[end] {
			return blame(key, "%v is on two switch ports; remove one", end)
		}
		cabled[end] = true
	}
	if sw.password, err = config.ReadSecret(c.file.Resolve(sw.PasswordFile)); err != nil {
		return blame("password_file", "password_file: %w", err)
	}
	return nil
}

func (c Config) settings() reconcile.Settings {
	settings := reconcile.Settings{
		Policy: schedule.Policy{MinRate: c.MinRate, IdleTimeout: c.IdleTimeout, KeepIdle: c.KeepIdle}, MaxBackoff: c.MaxBackoff,
	}
	for _, sw := range c.Switches {
		settings.Switches = append(settings.Switches, reconcile.Switch{Name: sw.Name, Ports: sw.Ports, LinkUpTimeout: sw.LinkUpTimeout})
	}
	return settings
}
