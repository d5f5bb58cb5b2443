package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

// Address is a TCP address, HOST:PORT. The host may be empty in one to listen on.
type Address string

// Set parses a flag or a config value.
func (a *Address) Set(text string) error {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not HOST:PORT; write it like 192.0.2.1:7400 or [2001:db8::1]:7400", text)
	}
	*a = Address(text)
	return nil
}

func (a Address) String() string { return string(a) }

// Type names the value in help texts.
func (*Address) Type() string { return "host:port" }

// Loopback says that the address cannot be reached from another host.
func (a Address) Loopback() bool {
	host, _, _ := net.SplitHostPort(string(a))
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// Listen opens the address, with a remedy if it cannot be had.
func (a Address) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", string(a))
	if err != nil {
		return nil, fmt.Errorf("%w; choose an address of this host and a free port", err)
	}
	return listener, nil
}
