package softswitch

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"lightpath/internal/softswitch/management"
)

var errLeased = errors.New("the DHCP server sets that; first give `no ip address dhcp`, or a fixed address")

func orNone(addr netip.Addr) string {
	if !addr.IsValid() {
		return "none"
	}
	return addr.String()
}

func (c *console) setAddress(_ context.Context, arguments []string) ([]string, error) {
	settings := c.management.Settings()
	if len(arguments) == 0 {
		shown := orNone(settings.Address)
		if settings.DHCP {
			shown += " (dhcp)"
		}
		return []string{shown}, nil
	}
	return c.changeIP(func(next *management.Settings) (err error) {
		address, netmask, hasNetmask := strings.Cut(strings.Join(arguments, "/"), "/")
		next.DHCP = address == "dhcp" && !hasNetmask
		if next.DHCP {
			return nil
		}
		next.Address, err = management.ParseAddress(address)
		if err == nil && hasNetmask {
			next.Bits, err = management.ParseNetmask(netmask)
		}
		return err
	})
}

func (c *console) stopDHCP(context.Context, []string) ([]string, error) {
	return c.changeIP(func(next *management.Settings) error {
		next.DHCP = false
		return nil
	})
}

func (c *console) removeAddress(context.Context, []string) ([]string, error) {
	return c.changeIP(func(next *management.Settings) error {
		*next = management.Settings{Bits: next.Bits}
		return nil
	})
}

func (c *console) setNetmask(_ context.Context, arguments []string) ([]string, error) {
	if len(arguments) == 0 {
		return []string{c.management.Settings().Netmask()}, nil
	}
	return c.changeFixed(func(next *management.Settings) (err error) {
		next.Bits, err = management.ParseNetmask(strings.Join(arguments, " "))
		return err
	})
}

func (c *console) resetNetmask(context.Context, []string) ([]string, error) {
	return c.changeFixed(func(next *management.Settings) error {
		next.Bits = management.DefaultBits
		return nil
	})
}

func (c *console) setGateway(_ context.Context, arguments []string) ([]string, error) {
	if len(arguments) == 0 {
		return []string{orNone(c.management.Settings().Gateway)}, nil
	}
	return c.changeFixed(func(next *management.Settings) (err error) {
		next.Gateway, err = management.ParseAddress(strings.Join(arguments, " "))
		if err == nil && !next.Reaches(next.Gateway) {
			return fmt.Errorf("%v is no other host of the switch's network; set the address and the netmask first", next.Gateway)
		}
		return err
	})
}

func (c *console) removeGateway(context.Context, []string) ([]string, error) {
	return c.changeFixed(func(next *management.Settings) error {
		next.Gateway = netip.Addr{}
		return nil
	})
}

func (c *console) showInterface(ctx context.Context, _ []string) ([]string, error) {
	settings := c.management.Settings()
	address, err := c.setAddress(ctx, nil)
	return []string{
		"interface       " + c.management.Name + ", " + c.management.Describe(),
		"address         " + address[0],
		"netmask         " + settings.Netmask(),
		"default-gateway " + orNone(settings.Gateway),
	}, err
}

func (c *console) changeFixed(edit func(*management.Settings) error) ([]string, error) {
	return c.changeIP(func(next *management.Settings) error {
		if next.DHCP {
			return errLeased
		}
		return edit(next)
	})
}

func (c *console) changeIP(edit func(*management.Settings) error) (notes []string, _ error) {
	c.ipChange.Lock()
	defer c.ipChange.Unlock()
	old := c.management.Settings()
	next := old
	err := edit(&next)
	if err != nil {
		return nil, err
	}

	err = next.Check()
	if err != nil {
		return nil, err
	}
	moves := next.Address != old.Address
	if (moves || next.DHCP) && old.Address.IsValid() && c.bound == old.Address {
		return nil, fmt.Errorf(
			"the console listens on %v alone, and would be out of reach; start the switch with --listen :7423", c.bound)
	}
	if next.Prefix() != old.Prefix() && next.Gateway.IsValid() && !next.Reaches(next.Gateway) {
		notes = append(notes, fmt.Sprintf("the gateway %v is not on the new network, and is removed", next.Gateway))
		next.Gateway = netip.Addr{}
	}
	if next.DHCP && !old.DHCP && old.Address.IsValid() && c.local == old.Address {
		c.last = func() {}
		notes = append(notes, "this connection ends, since the lease may bring another address")
	}
	if !moves || !old.Address.IsValid() || c.local != old.Address {
		return notes, c.applyIP(next)
	}

	// The reply has to leave while this connection's address exists.
	c.last = func() {
		c.ipChange.Lock()
		defer c.ipChange.Unlock()
		err := c.applyIP(next)
		if err != nil {
			c.log.Error("cannot change the address", "error", err)
		}
	}
	return append(notes, "this connection ends, and the new address is "+orNone(next.Address)), nil
}

func (c *console) applyIP(next management.Settings) error {
	err := c.management.Set(next)
	if err != nil {
		return err
	}
	c.log.Info("changed the ip settings")
	return c.save(true)
}
