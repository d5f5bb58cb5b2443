package host

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// While only guests come and go, their notices are read in batches, at this interval.
	batchTime = 100 * time.Millisecond
	// noticeBuffer holds those of a few hundred guests.
	noticeBuffer = 4 << 20
)

// Watcher tells when links, addresses, routes, filters or IPsec policies may have changed.
type Watcher struct {
	// Changed holds at most one notice, however much has happened.
	Changed chan struct{}
	// GuestsLeft has the indexes of interfaces that have gone, or gone down.
	GuestsLeft chan []int

	// inUse names the interfaces that the agent works with.
	inUse atomic.Pointer[map[string]bool]
	// guests belongs to the reader of the notices about links.
	guests guestFilter
	// stop is a pipe, whose closing ends the readers.
	stop    [2]int
	sockets []int
	readers sync.WaitGroup
}

// source is one kind of notices.
type source struct {
	protocol int
	groups   uint32
	matters  func([]syscall.NetlinkMessage) bool
	endBatch func()
}

// Watch starts listening to the kernel.
func Watch() (*Watcher, error) {
	const (
		routeGroups = unix.RTMGRP_LINK | unix.RTMGRP_TC |
			unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
		nftablesGroup    = 1 << (unix.NFNLGRP_NFTABLES - 1)
		ipsecPolicyGroup = 8
	)
	w := &Watcher{Changed: make(chan struct{}, 1), GuestsLeft: make(chan []int, 64)}
	w.inUse.Store(new(map[string]bool))
	err := unix.Pipe2(w.stop[:], unix.O_CLOEXEC)
	if err != nil {
		return nil, err
	}
	w.guests.links = map[int]linkState{}
	anyHooks := func(all []syscall.NetlinkMessage) bool { return slices.ContainsFunc(all, mayHookInterface) }
	for _, source := range []source{
		{unix.NETLINK_ROUTE, routeGroups, w.sift, w.passOnLeft},
		{unix.NETLINK_NETFILTER, nftablesGroup, anyHooks, func() {}},
		{unix.NETLINK_XFRM, ipsecPolicyGroup, func([]syscall.NetlinkMessage) bool { return true }, func() {}},
	} {
		socket, err := w.open(source.protocol, source.groups)
		// A kernel may be built without nftables or IPsec.
		if errors.Is(err, unix.EPROTONOSUPPORT) {
			continue
		}
		if err != nil {
			w.Close()
			return nil, fmt.Errorf("watch the interfaces: %w", err)
		}
		w.readers.Go(func() { w.listen(socket, source) })
	}
	return w, nil
}

func (w *Watcher) open(protocol int, groups uint32) (int, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return 0, err
	}
	w.sockets = append(w.sockets, socket)
	// In a user namespace this is refused. The usual buffer then overflows sooner, which costs a survey.
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, noticeBuffer)
	return socket, unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
}

// listen waits in a thread of its own, since Go's poller would wake the process for each notice even between batches.
func (w *Watcher) listen(socket int, from source) {
	buffer := make([]byte, 16*os.Getpagesize())
	for w.await(socket) {
		changed := false
		for {
			size, err := unix.Read(socket, buffer)
			if errors.Is(err, unix.EAGAIN) {
				break
			}
			notices, malformed := syscall.ParseNetlinkMessage(buffer[:max(0, size)])
			// An overflow is news too.
			changed = from.matters(notices) || changed || err != nil || malformed != nil
		}
		from.endBatch()
		if changed {
			w.Notify()
		} else {
			time.Sleep(batchTime)
		}
	}
}

// await returns false once the watcher is closed.
func (w *Watcher) await(socket int) bool {
	both := []unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}, {Fd: int32(w.stop[0]), Events: unix.POLLIN}}
	_, _ = unix.Poll(both, -1) // After a signal, the caller finds nothing to read and comes back.
	return both[1].Revents == 0
}

// sift reports whether any of some notices calls for a survey.
func (w *Watcher) sift(notices []syscall.NetlinkMessage) (matters bool) {
	inUse := *w.inUse.Load()
	for _, notice := range notices {
		aboutGuest := w.guests.aboutGuest(notice, inUse)
		matters = matters || !aboutGuest
	}
	return matters
}

// passOnLeft keeps what the channel has no room for until the next batch.
func (w *Watcher) passOnLeft() {
	if len(w.guests.left) == 0 {
		return
	}
	select {
	case w.GuestsLeft <- w.guests.left:
		w.guests.left = nil
	default:
	}
}

// SetInUse takes that of the last survey. It is safe on any goroutine.
func (w *Watcher) SetInUse(names map[string]bool) { w.inUse.Store(&names) }

// Notify adds a notice from outside.
func (w *Watcher) Notify() {
	select {
	case w.Changed <- struct{}{}:
	default:
	}
}

// Close stops listening.
func (w *Watcher) Close() {
	_ = unix.Close(w.stop[1])
	w.readers.Wait()
	for _, socket := range append(w.sockets, w.stop[0]) {
		_ = unix.Close(socket)
	}
}
