package fabric

import "net/netip"

// Side is the end of a TCP connection that sends a flow.
type Side uint8

// The sides. A flow that stands for no service has neither.
const (
	Neither Side = iota
	Client
	Server
)

// Service stands for all the connections like this one, with zero in place of the client's port.
func (f Flow) Service(sender Side) Flow { return f.withClientPort(sender, 0) }

// IsService tells a service from a flow.
func (f Flow) IsService() bool { return f.Side() != Neither }

// Side is the end of a service that sends.
func (f Flow) Side() Side {
	switch {
	case f.Protocol == TCP && f.Src.Port() == 0:
		return Client
	case f.Protocol == TCP && f.Dst.Port() == 0:
		return Server
	}
	return Neither
}

// Connection is one of a service's. Any other flow is its own.
func (f Flow) Connection(clientPort uint16) Flow { return f.withClientPort(f.Side(), clientPort) }

// ClientPort is zero for Neither.
func (f Flow) ClientPort(sender Side) uint16 {
	switch sender {
	case Client:
		return f.Src.Port()
	case Server:
		return f.Dst.Port()
	}
	return 0
}

func (f Flow) withClientPort(sender Side, port uint16) Flow {
	switch sender {
	case Client:
		f.Src = netip.AddrPortFrom(f.Src.Addr(), port)
	case Server:
		f.Dst = netip.AddrPortFrom(f.Dst.Addr(), port)
	}
	return f
}
