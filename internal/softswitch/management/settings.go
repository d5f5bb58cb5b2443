package management

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// DefaultBits is the length of the netmask until another is set.
const DefaultBits = 24

// Settings are an interface's IPv4 address and way out. Under DHCP the others are the lease's.
type Settings struct {
	DHCP    bool       `json:"dhcp"`
	Address netip.Addr `json:"address,omitzero"`
	Bits    int        `json:"netmask_bits"`
	Gateway netip.Addr `json:"gateway,omitzero"`
}

// Prefix is the address with its netmask. It is not valid without an address.
func (s Settings) Prefix() netip.Prefix { return netip.PrefixFrom(s.Address, s.Bits) }

// Netmask gives the dotted form.
func (s Settings) Netmask() string { return net.IP(net.CIDRMask(s.Bits, 32)).String() }

// Reaches reports whether an address is another host of the network.
func (s Settings) Reaches(addr netip.Addr) bool {
	return s.Prefix().Contains(addr) && addr != s.Address && s.isHost(addr)
}

// isHost rules out a network's first and last address, which /31 and /32 do not set aside.
func (s Settings) isHost(addr netip.Addr) bool {
	hostBits := uint32(1<<(32-s.Bits) - 1)
	host := binary.BigEndian.Uint32(addr.AsSlice()) & hostBits
	return s.Bits > 30 || (host != 0 && host != hostBits)
}

// Check says what is wrong with the settings, if anything is.
func (s Settings) Check() error {
	switch {
	case s.Bits < 1 || s.Bits > 32 || (s.Address.IsValid() && !s.Address.Is4()) ||
		(s.Gateway.IsValid() && !s.Gateway.Is4()):
		return errors.New("these are no IPv4 settings")
	case s.Address.IsValid() && !s.isHost(s.Address):
		return fmt.Errorf(
			"%v is the first or last address of %v; give the address and its netmask together, as in `ip address 192.0.2.9/22`",
			s.Address, s.Prefix().Masked())
	}
	return nil
}

// ParseAddress reads a host's IPv4 address.
func ParseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is4() || (!addr.IsGlobalUnicast() && !addr.IsLinkLocalUnicast()) {
		return netip.Addr{}, fmt.Errorf("%+q is not a host's IPv4 address; write it like 192.0.2.9", text)
	}
	return addr, nil
}

// ParseNetmask reads 255.255.252.0, /22 or 22.
func ParseNetmask(text string) (bits int, _ error) {
	addr, err := netip.ParseAddr(text)
	if err == nil && addr.Is4() {
		bits, _ = net.IPMask(addr.AsSlice()).Size()
	} else {
		bits, _ = strconv.Atoi(strings.TrimPrefix(text, "/"))
	}
	if bits < 1 || bits > 32 {
		return 0, fmt.Errorf("%+q is not a netmask; write it like 255.255.252.0 or /22", text)
	}
	return bits, nil
}
