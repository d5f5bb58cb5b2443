package datapath

import (
	"errors"
	"fmt"

	"lightpath/internal/kernel"
)

// AttachUplink starts steering what leaves by an interface, and watching what reaches it.
// Others' programs see a packet before it is taken, and after it is handed over.
func (d *Datapath) AttachUplink(index int) (egress, ingress *kernel.Hook, err error) {
	egress, err = kernel.AttachEgress(d.objects.LightpathOut, index)
	if err != nil {
		return nil, nil, err
	}
	ingress, err = kernel.AttachIngressFirst(d.objects.LightpathWatch, index)
	if err != nil {
		return nil, nil, errors.Join(err, egress.Close())
	}
	return egress, ingress, nil
}

// AttachPort starts handing over what peers send to an interface.
func (d *Datapath) AttachPort(index int) (*kernel.Hook, error) {
	return kernel.AttachIngress(d.objects.LightpathIn, index)
}

// SetCounting says whether Seen is kept up, which costs each packet a lookup.
func (d *Datapath) SetCounting(counting bool) error { return d.objects.CountingPackets.Set(counting) }

// Seen is what has reached our program on an uplink's way out, or on a port's way in.
func (d *Datapath) Seen(index int, egress bool) (packets, bytes uint64) {
	key := bpfHook{Ifindex: uint32(index)}
	if egress {
		key.Egress = 1
	}
	var byCPU []bpfHookCount
	_ = d.objects.SeenByHook.Lookup(&key, &byCPU) // A hook that has seen nothing has no entry.
	for _, count := range byCPU {
		packets += count.Packets
		bytes += count.Bytes
	}
	return packets, bytes
}

// Unmovable counts the bytes that uplinks have sent to peers and that are neither TCP nor
// UDP, by the name of their protocol.
func (d *Datapath) Unmovable() (map[string]uint64, error) {
	const notIP = 256
	names := map[int]string{
		1: "ICMP", 4: "IP-in-IP", 41: "IPv6-in-IP", 47: "GRE", 50: "IPsec (ESP)", 51: "IPsec (AH)", 58: "ICMPv6", 132: "SCTP",
		notIP: "frames that are not plain IP, such as MACsec, MPLS or double VLAN tags",
	}
	var byProtocol [notIP + 1]uint64
	err := d.objects.UnmovableBytes.Get(&byProtocol)
	if err != nil {
		return nil, err
	}
	counts := map[string]uint64{}
	for protocol, bytes := range byProtocol {
		if bytes == 0 {
			continue
		}
		name, named := names[protocol]
		if !named {
			name = fmt.Sprintf("IP protocol %d", protocol)
		}
		counts[name] = bytes
	}
	return counts, nil
}
