package host

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Watcher tells when links, addresses, routes, filters or IPsec policies may have changed.
type Watcher struct {
	// Changed holds at most one notice, however much has happened.
	Changed chan struct{}
	sockets []*os.File
	readers sync.WaitGroup
}

// Watch starts listening to the kernel.
func Watch() (*Watcher, error) {
	const (
		routeGroups = unix.RTMGRP_LINK | unix.RTMGRP_TC |
			unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
		nftablesGroup    = 1 << (unix.NFNLGRP_NFTABLES - 1)
		ipsecPolicyGroup = 8
	)
	w := &Watcher{Changed: make(chan struct{}, 1)}
	for protocol, groups := range map[int]uint32{
		unix.NETLINK_ROUTE: routeGroups, unix.NETLINK_NETFILTER: nftablesGroup, unix.NETLINK_XFRM: ipsecPolicyGroup,
	} {
		err := w.listen(protocol, groups)
		// A kernel may be built without nftables or IPsec.
		if err != nil && !errors.Is(err, unix.EPROTONOSUPPORT) {
			w.Close()
			return nil, fmt.Errorf("watch the interfaces: %w", err)
		}
	}
	return w, nil
}

func (w *Watcher) listen(protocol int, groups uint32) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "netlink")
	w.sockets = append(w.sockets, socket)
	err = unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
	if err != nil {
		return err
	}
	w.readers.Go(func() {
		// What a message says does not matter, and an overflow is news too.
		for {
			_, err := socket.Read(make([]byte, 1))
			if errors.Is(err, os.ErrClosed) {
				return
			}
			w.Notify()
		}
	})
	return nil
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
	for _, socket := range w.sockets {
		_ = socket.Close()
	}
	w.readers.Wait()
}
