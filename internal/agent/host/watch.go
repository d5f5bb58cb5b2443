package host

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Watcher tells when links, addresses, routes or filters may have changed.
type Watcher struct {
	// Changed holds at most one notice, however much has happened.
	Changed chan struct{}
	socket  *os.File
	done    chan struct{}
}

// Watch starts listening to the kernel.
func Watch() (*Watcher, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("watch the interfaces: %w", err)
	}
	w := &Watcher{Changed: make(chan struct{}, 1), socket: os.NewFile(uintptr(fd), "netlink"), done: make(chan struct{})}
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_TC |
		unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return nil, errors.Join(fmt.Errorf("watch the interfaces: %w", err), w.socket.Close())
	}
	go func() {
		defer close(w.done)
		// What a message says does not matter, and an overflow is news too.
		for {
			if _, err := w.socket.Read(make([]byte, 1)); errors.Is(err, os.ErrClosed) {
				return
			}
			w.Notify()
		}
	}()
	return w, nil
}

// Notify adds a notice from outside.
func (w *Watcher) Notify() {
	select {
	case w.Changed <- struct{}{}:
	default:
	}
}

// Close stops listening.
func (w *Watcher) Close() {
	_ = w.socket.Close()
	<-w.done
}
