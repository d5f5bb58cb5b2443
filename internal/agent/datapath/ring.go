package datapath

import (
	"errors"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// ring reads records of one type from the kernel. It waits in Go's poller, where the library would block a thread.
type ring[T any] struct {
	reader *ringbuf.Reader
	file   *os.File
	record ringbuf.Record
}

func openRing[T any](buffer *ebpf.Map) (*ring[T], error) {
	fd, err := unix.FcntlInt(uintptr(buffer.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	r := &ring[T]{file: os.NewFile(uintptr(fd), "ring buffer")}
	if err == nil {
		r.reader, err = ringbuf.NewReader(buffer)
	}
	if err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	return r, nil
}

// next waits for a record. It fails only after stop.
func (r *ring[T]) next() (value T, err error) {
	raw, err := r.file.SyscallConn()
	if err != nil {
		return value, err
	}
	err = raw.Read(func(uintptr) bool { return r.reader.AvailableBytes() > 0 })
	if err != nil {
		return value, err
	}
	err = r.reader.ReadInto(&r.record)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)), r.record.RawSample)
	return value, err
}

// stop ends a waiting next.
func (r *ring[T]) stop() { _ = r.file.Close() }

// close is for when nobody calls next any more.
func (r *ring[T]) close() {
	if r != nil {
		r.stop()
		_ = r.reader.Close()
	}
}
