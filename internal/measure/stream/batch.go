package stream

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// batchSize is the data that wakes a fast receiver. A slow one is woken by every packet.
	batchSize = 128 << 10
	// A stream is slow if a batch takes longer than batchTime. So no byte is counted later than that.
	batchTime = 500 * time.Microsecond
)

// batcher reads a TCP socket. Each wake-up of a reader costs the core that delivers the packets an interrupt to
// another, and that core is the limit of a single fast stream.
type batcher struct {
	fd, flags int
	// allowed is false where the buffer is under test, since a batch takes up a part of it.
	allowed  bool
	batching bool
}

func (b *batcher) read(block []byte) (int, error) {
	if b.batching {
		return b.readBatch(block)
	}
	size, err := receive(b.fd, block, b.flags)
	if b.allowed && size >= batchSize {
		b.batching = unix.SetsockoptInt(b.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, batchSize) == nil
	}
	return size, err
}

// readBatch waits in poll. A read that waits would hide what it has taken so far from the end of the test.
func (b *batcher) readBatch(block []byte) (int, error) {
	socket := []unix.PollFd{{Fd: int32(b.fd), Events: unix.POLLIN}}
	timeout := unix.NsecToTimespec(batchTime.Nanoseconds())
	ready, err := unix.Ppoll(socket, &timeout, nil)
	if err != nil {
		return 0, err
	}
	if ready == 0 {
		b.batching = false
		err = unix.SetsockoptInt(b.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
		if err != nil {
			return 0, err
		}
	}
	return receive(b.fd, block, b.flags|unix.MSG_DONTWAIT)
}
