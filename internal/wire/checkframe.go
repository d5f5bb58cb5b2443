package wire

import (
	"encoding/binary"
	"slices"

	"lightpath/internal/fabric"
)

const (
	etherTypeIPv4 = 0x0800
	etherTypeIPv6 = 0x86dd
)

// checkFrame builds a packet that no program ever reads, even if no agent is there to take it.
// In TCP it has no data. In UDP its checksum is wrong.
func checkFrame(check Check, token []byte) []byte {
	segment := udpSegment(check.Flow, token)
	if check.Flow.Protocol == fabric.TCP {
		segment = tcpSegment(check, token)
	}
	frame := slices.Concat(check.Header.Dst[:], check.Header.Src[:])
	if check.Header.VLANType != 0 {
		frame = binary.BigEndian.AppendUint16(frame, check.Header.VLANType)
		frame = binary.BigEndian.AppendUint16(frame, check.Header.VLANTag)
	}
	if check.Flow.Src.Addr().Is4() {
		frame = binary.BigEndian.AppendUint16(frame, etherTypeIPv4)
		return slices.Concat(frame, ipv4Header(check, len(segment)), segment)
	}
	frame = binary.BigEndian.AppendUint16(frame, etherTypeIPv6)
	return slices.Concat(frame, ipv6Header(check, len(segment)), segment)
}

func ipv4Header(check Check, payloadSize int) []byte {
	const size, dontFragment = 20, 0x40
	header := make([]byte, size)
	header[0] = 4<<4 | size/4
	header[1] = byte(check.Template.DSCP) << 2
	binary.BigEndian.PutUint16(header[2:], uint16(size+payloadSize))
	header[6] = dontFragment
	header[8] = check.TTL
	header[9] = byte(check.Flow.Protocol)
	copy(header[12:], addresses(check.Flow))
	binary.BigEndian.PutUint16(header[10:], checksum(header))
	return header
}

func ipv6Header(check Check, payloadSize int) []byte {
	header := binary.BigEndian.AppendUint32(nil, 6<<28|uint32(check.Template.DSCP)<<22)
	header = binary.BigEndian.AppendUint16(header, uint16(payloadSize))
	header = append(header, byte(check.Flow.Protocol), check.TTL)
	return append(header, addresses(check.Flow)...)
}

func tcpSegment(check Check, token []byte) []byte {
	const size, flagACK = 20, 0x10
	segment := append(withPorts(check.Flow, size), token...)
	binary.BigEndian.PutUint32(segment[4:], check.Template.Sequence)
	binary.BigEndian.PutUint32(segment[8:], check.Template.Acknowledged)
	segment[12] = (size + TokenSize) / 4 << 4
	segment[13] = flagACK
	binary.BigEndian.PutUint16(segment[14:], check.Template.Window)
	binary.BigEndian.PutUint16(segment[16:], transportChecksum(check.Flow, segment))
	return segment
}

func udpSegment(flow fabric.Flow, token []byte) []byte {
	const size = 8
	segment := append(withPorts(flow, size), token...)
	binary.BigEndian.PutUint16(segment[4:], size+TokenSize)
	// Zero would mean that there is no checksum, and 0xffff is the same number.
	wrong := uint16(1)
	if transportChecksum(flow, segment) == wrong {
		wrong++
	}
	binary.BigEndian.PutUint16(segment[6:], wrong)
	return segment
}

func withPorts(flow fabric.Flow, size int) []byte {
	header := make([]byte, size)
	binary.BigEndian.PutUint16(header, flow.Src.Port())
	binary.BigEndian.PutUint16(header[2:], flow.Dst.Port())
	return header
}

func addresses(flow fabric.Flow) []byte {
	return append(flow.Src.Addr().AsSlice(), flow.Dst.Addr().AsSlice()...)
}

// transportChecksum's pseudo-header adds up the same for IPv4 and IPv6.
func transportChecksum(flow fabric.Flow, segment []byte) uint16 {
	protocolAndLength := []byte{0, byte(flow.Protocol), 0, byte(len(segment))}
	return checksum(slices.Concat(addresses(flow), protocolAndLength, segment))
}

// checksum is that of RFC 1071, over an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
