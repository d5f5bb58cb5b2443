package iperf3

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

// socketSetter changes a socket before it is bound.
type socketSetter func(fd int) error

// prepare makes a Control function for package net.
func prepare(setters ...socketSetter) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) (err error) {
		closed := raw.Control(func(fd uintptr) {
			for _, set := range setters {
				err = cmp.Or(err, set(int(fd)))
			}
		})
		return cmp.Or(closed, err)
	}
}

func reuseAddress(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) }

func (l Local) bindToDevice(fd int) error {
	if l.Device == "" {
		return nil
	}
	err := unix.BindToDevice(fd, l.Device)
	if err != nil {
		return fmt.Errorf("bind to the interface %q: %w", l.Device, err)
	}
	return nil
}

// linkSpeed is that of the interface toward the peer, or zero.
func (l Local) linkSpeed(peer netip.Addr) fabric.Rate {
	if l.Device != "" {
		return kernel.SpeedOf(l.Device)
	}
	egress, _ := kernel.EgressTo(peer)
	return egress.Speed
}

// checkWindow fails as stock iperf3 does, which compares with the kernel's count: twice what it grants.
func (l Local) checkWindow(window int, sockets []stream.Socket) error {
	if l.WholeWindow && min(sockets[0].SendBuffer, sockets[0].ReceiveBuffer) < window {
		return errorf(ErrorSmallBuffer,
			"the kernel grants less than --window; raise net.core.rmem_max and wmem_max, or leave it out")
	}
	return nil
}

// openFile gives a group its file, if there is one. One that is written keeps its content until emptyFile.
func (l Local) openFile(group *stream.Group, receiving bool) (err error) {
	switch {
	case l.File == "":
	case receiving:
		group.File, err = os.OpenFile(l.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	default:
		group.File, err = os.Open(l.File)
	}
	if err != nil {
		return Error{Number: ErrorFile, Text: fmt.Sprintf("%v; check --file", err), Cause: err}
	}
	return nil
}

// emptyFile is for the moment at which the test starts, since one that is refused must cost nothing.
func emptyFile(group *stream.Group, receiving bool) {
	if receiving && group.File != nil {
		_ = group.File.Truncate(0) // A device has no length.
	}
}
