package host

import (
	"errors"

	"github.com/vishvananda/netlink"
)

// usualPacketSize is the kernel's default for each of PacketSizes.
const usualPacketSize = 1 << 16

// PacketSizes are the largest packets that the kernel passes to and from an interface. BIG TCP raises them.
type PacketSizes struct{ GSO, GSOIPv4, GRO, GROIPv4 uint32 }

func packetSizesOf(attrs *netlink.LinkAttrs) PacketSizes {
	return PacketSizes{attrs.GSOMaxSize, attrs.GSOIPv4MaxSize, attrs.GROMaxSize, attrs.GROIPv4MaxSize}
}

// SizesFor gives a port the uplinks' BIG TCP, as far as its NIC can. Otherwise the processor would cut up every
// moved packet. Sizes that someone has set on the port stay.
func (h Host) SizesFor(port Port) PacketSizes {
	sizes := port.Sizes
	raise := func(size *uint32, own, wanted uint32) {
		if own == usualPacketSize {
			*size = max(*size, wanted)
		}
	}
	for _, uplink := range h.Uplinks {
		raise(&sizes.GSO, port.Sizes.GSO, min(uplink.Sizes.GSO, port.LargestTSO))
		raise(&sizes.GSOIPv4, port.Sizes.GSOIPv4, min(uplink.Sizes.GSOIPv4, port.LargestTSO))
		raise(&sizes.GRO, port.Sizes.GRO, uplink.Sizes.GRO)
		raise(&sizes.GROIPv4, port.Sizes.GROIPv4, uplink.Sizes.GROIPv4)
	}
	return sizes
}

// SetSizes changes those of an interface. IPv4's come last, since setting the others can change them too.
func SetSizes(index int, sizes PacketSizes) error {
	link := linkOf(index)
	return errors.Join(
		netlink.LinkSetGSOMaxSize(link, int(sizes.GSO)),
		netlink.LinkSetGROMaxSize(link, int(sizes.GRO)),
		netlink.LinkSetGSOIPv4MaxSize(link, int(sizes.GSOIPv4)),
		netlink.LinkSetGROIPv4MaxSize(link, int(sizes.GROIPv4)))
}
