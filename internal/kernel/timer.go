package kernel

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Timer is a timerfd. Each of Go's own timers also wakes the runtime's monitor thread, which then polls for a while.
// For a loop that wakes every few milliseconds to do very little, that is a good part of the cost.
type Timer struct {
	// C holds a value when the time has come. It may hold one from before the last Reset.
	C    chan struct{}
	file *os.File
	raw  syscall.RawConn
	done chan struct{}
}

// NewTimer returns a timer that is not set.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a timer: %w", err)
	}
	t := &Timer{C: make(chan struct{}, 1), file: os.NewFile(uintptr(fd), "timer"), done: make(chan struct{})}
	t.raw, _ = t.file.SyscallConn() // It fails only for a nil file.
	go func() {
		defer close(t.done)
		// The poller reports each expiry once. Setting the timer clears it, so it need not be read.
		_ = t.raw.Read(func(uintptr) bool {
			select {
			case t.C <- struct{}{}:
			default:
			}
			return false
		})
	}()
	return t, nil
}

// Reset sets the timer. A time that has passed makes it fire at once.
func (t *Timer) Reset(when time.Time) {
	value := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(time.Until(when))))}
	_ = t.raw.Control(func(fd uintptr) {
		_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&value)), 0, 0, 0)
	})
}

// Close releases the timer.
func (t *Timer) Close() {
	_ = t.file.Close()
	<-t.done
}
