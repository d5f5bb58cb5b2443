package impair

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// A frame that is not segmented yet has 64 KiB, and comes with a header that says so.
	largestFrame = 1<<16 + 256
	// A line holds this many frames, and its tap as many again as a reader can fall behind.
	lineFrames = 1 << 17
	tapFrames  = 1 << 13
	chunkSize  = 4 << 20
	// Taps share one map with the cables of all namespaces, so the kernel must not choose their indexes.
	tapIndexes = 1 << 20
)

// DelayLine holds frames back for a fixed time.
// They go to a tap, wait in this process, and return through the same tap.
type DelayLine struct {
	tap     *os.File
	index   int
	hook    link.Link
	running sync.WaitGroup
}

type waiting struct {
	frame []byte
	due   time.Time
	// last, if set, is the memory that is free once this frame has gone.
	last []byte
}

// NewDelayLine makes a line for the cable that ends at an interface of the calling thread's namespace.
// It is used once a Damage names it.
func (c *Cables) NewDelayLine(cable int, delay time.Duration) (_ *DelayLine, err error) {
	d := &DelayLine{index: tapIndexes + cable}
	d.tap, err = openTap(fmt.Sprint("delay", cable), d.index)
	if err != nil {
		return nil, fmt.Errorf("make a tap for the delay: %w; check that /dev/net/tun exists", err)
	}
	err = c.objects.Cables.Put(uint32(d.index), &bpfDamage{Detour: uint32(cable)})
	if err == nil {
		d.hook, err = link.AttachTCX(link.TCXOptions{
			Program: c.objects.LabDelayed, Interface: d.index, Attach: ebpf.AttachTCXIngress,
		})
	}
	if err != nil {
		return nil, errors.Join(err, d.tap.Close())
	}
	queue := make(chan waiting, lineFrames)
	spare := make(chan []byte, 64)
	d.running.Go(func() { d.read(queue, spare, delay) })
	d.running.Go(func() { d.write(queue, spare) })
	return d, nil
}

func openTap(name string, index int) (*os.File, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	request, _ := unix.NewIfreq(name)
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	const offloads = unix.TUN_F_CSUM | unix.TUN_F_TSO4 | unix.TUN_F_TSO6 | unix.TUN_F_TSO_ECN
	err = errors.Join(unix.IoctlSetPointerInt(fd, unix.TUNSETIFINDEX, index),
		unix.IoctlIfreq(fd, unix.TUNSETIFF, request), unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, offloads))
	tap := os.NewFile(uintptr(fd), name)
	var device netlink.Link
	if err == nil {
		device, err = netlink.LinkByName(name)
	}
	if err == nil {
		const largestMTU = 65521
		err = errors.Join(netlink.LinkSetMTU(device, largestMTU),
			netlink.LinkSetTxQLen(device, tapFrames), netlink.LinkSetUp(device))
	}
	if err != nil {
		return nil, errors.Join(err, tap.Close())
	}
	return tap, nil
}

// read packs frames into large chunks that are used again, since a fast line would keep the garbage collector busy.
func (d *DelayLine) read(queue chan<- waiting, spare <-chan []byte, delay time.Duration) {
	defer close(queue)
	for {
		var chunk []byte
		select {
		case chunk = <-spare:
		default:
			chunk = make([]byte, chunkSize)
		}
		for room := chunk; len(room) >= largestFrame; {
			size, err := d.tap.Read(room[:largestFrame])
			if err != nil {
				return
			}
			next := waiting{frame: room[:size], due: time.Now().Add(delay)}
			room = room[size:]
			if len(room) < largestFrame {
				next.last = chunk
			}
			queue <- next
		}
	}
}

func (d *DelayLine) write(queue <-chan waiting, spare chan<- []byte) {
	for next := range queue {
		// Go's own timers can be a millisecond late.
		for wait := time.Until(next.due); wait > 0; wait = time.Until(next.due) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(wait.Nanoseconds())), nil)
		}
		_, _ = d.tap.Write(next.frame) // A frame that cannot be written is lost, as on a link.
		if next.last != nil && len(spare) < cap(spare) {
			spare <- next.last
		}
	}
}

// Close drops what still waits, and removes the tap.
func (d *DelayLine) Close() error {
	err := errors.Join(d.hook.Close(), d.tap.Close())
	d.running.Wait()
	return err
}
