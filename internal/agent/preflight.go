package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/config"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
	"lightpath/internal/wire"
)

// Privileges fails unless an agent could run in this process, on this kernel.
func Privileges() error {
	err := kernel.Require("the agent", kernel.BPF, kernel.Perfmon, kernel.NetAdmin, kernel.NetRaw)
	if err != nil {
		return err
	}
	return kernel.CheckTCX()
}

// preflight holds all that the start refuses before it takes anything over. CheckStart runs it too.
// It returns the connection to the first controller, if it got one.
func (a *agent) preflight(ctx context.Context, skip skippedChecks) (*wire.Conn, error) {
	if a.config.KeyFile != "" {
		keys, err := config.ReadKeys(a.config.KeyFile)
		if err != nil {
			return nil, err
		}
		a.keys.Store(keys)
	}
	if !skip.privileges {
		err := Privileges()
		if err != nil {
			return nil, err
		}
	}
	found, err := a.config.awaitInterfaces(ctx)
	if err != nil {
		return nil, err
	}
	if !skip.claims {
		err = checkUnclaimed(found)
		if err != nil {
			return nil, err
		}
	}
	return a.checkControllers(ctx)
}

// skippedChecks are those that say nothing of the settings when another process than the agent makes them.
type skippedChecks struct{ privileges, claims bool }

// errNotYet marks a fault that may pass: USB and Thunderbolt NICs appear late, and so do leases.
type errNotYet struct{ error }

// awaitInterfaces waits a little for the host to fit the settings, and changes nothing.
func (c Config) awaitInterfaces(ctx context.Context) (host.Host, error) {
	deadline := time.Now().Add(c.InterfaceWait)
	for {
		found, all, err := host.Survey(c.choices())
		if err != nil {
			return host.Host{}, err
		}
		err = c.checkHost(found, all)
		_, passing := errors.AsType[errNotYet](err)
		if !passing || !time.Now().Before(deadline) {
			return found, err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return host.Host{}, ctx.Err()
		}
	}
}

func (c Config) checkHost(found host.Host, all host.Interfaces) error {
	for _, port := range found.Ports {
		if port.Problem == health.PortUnfit {
			return c.origin.Blame(
				"port",
				fmt.Errorf("%s cannot be a port: %s; name a spare Ethernet interface", port.Name, port.Detail),
			)
		}
	}
	for _, setting := range []struct {
		key   string
		names []string
	}{{"port", c.Ports}, {"primary", c.Primaries}, {"speed", slices.Sorted(maps.Keys(c.Speeds))}} {
		for _, name := range setting.names {
			i, present := all.Named(name)
			if setting.key == "port" && name == host.Auto {
				continue
			}
			if !present {
				return errNotYet{
					c.origin.Blame(setting.key, fmt.Errorf("there is no interface %s; choose from %s", name, ethernetNames(all))),
				}
			}
			if !i.Ethernet {
				return c.origin.Blame(
					setting.key,
					fmt.Errorf("%s is not an Ethernet interface; choose from %s", name, ethernetNames(all)),
				)
			}
		}
	}
	if len(found.Primaries) == 0 {
		return errNotYet{
			errors.New("no primary was found; bring up the LAN interface with an address, or name it with --primary"),
		}
	}
	return c.checkPolicy(found)
}

func (c Config) checkPolicy(found host.Host) error {
	key := "rules"
	if c.Shape {
		key = "shape"
	} else if c.Headroom > 0 {
		key = "headroom"
	}
	for _, uplink := range found.Uplinks {
		if uplink.GuestsOnly {
			continue
		}
		err := shaper.Check(uplink.Index, uplink.Capacity, c.policy())
		if err != nil {
			return c.origin.Blame(key, fmt.Errorf("%s: %w", uplink.Name, err))
		}
	}
	return nil
}

func checkUnclaimed(found host.Host) error {
	var claims []io.Closer
	defer func() {
		for _, claim := range claims {
			_ = claim.Close()
		}
	}()
	for _, want := range wantedAttachments(found) {
		claim, err := kernel.ClaimInterface(want.name, want.index)
		if err != nil {
			return err
		}
		claims = append(claims, claim)
	}
	return nil
}

func ethernetNames(all host.Interfaces) string {
	const most = 12
	var names []string
	for _, i := range all {
		if i.Ethernet {
			names = append(names, i.Name)
		}
	}
	if len(names) == 0 || len(names) > most {
		return "those in `ip link`"
	}
	return strings.Join(names, ", ")
}
