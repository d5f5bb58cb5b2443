package kernel

import (
	"encoding/binary"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Attribute follows a path of nested netlink attributes. It returns nil for one that is missing.
func Attribute(data []byte, path ...uint16) []byte {
	for _, kind := range path {
		data = findAttribute(data, kind)
	}
	return data
}

// findAttribute runs for each notice about each guest, so it does without the library, which would list them all.
func findAttribute(data []byte, kind uint16) []byte {
	for len(data) >= unix.NLA_HDRLEN {
		length := int(binary.NativeEndian.Uint16(data))
		if length < unix.NLA_HDRLEN || length > len(data) {
			return nil
		}
		if binary.NativeEndian.Uint16(data[2:])&nl.NLA_TYPE_MASK == kind {
			return data[unix.NLA_HDRLEN:length]
		}
		padded := (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
		data = data[min(padded, len(data)):]
	}
	return nil
}
