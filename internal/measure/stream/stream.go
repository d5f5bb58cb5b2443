package stream

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

const longestRequest = time.Minute

// ErrNoCore means that the CPU of the options does not exist.
var ErrNoCore = errors.New("there is no core")

// stream is one socket, and the thread that works it.
type stream struct {
	*Group
	Socket
	opened time.Time
	// offset is how far the file has been sent.
	offset int64
	thread atomic.Int64
	bytes  atomic.Int64
	ended  atomic.Bool

	mu        sync.Mutex
	datagrams Datagrams
	tos       int
	times     *hdrhistogram.Histogram

	history history
}

// work ends its thread with it, since that has been changed.
func (s *stream) work() error {
	runtime.LockOSThread()
	s.thread.Store(int64(unix.Gettid()))
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	if s.CPU != nil {
		var cores unix.CPUSet
		cores.Set(*s.CPU)
		if unix.SchedSetaffinity(0, &cores) != nil {
			return fmt.Errorf("%w %d to run on; `nproc` counts them, from 0", ErrNoCore, *s.CPU)
		}
	}

	switch {
	case s.Role == Ask:
		return s.ask()
	case s.Role == Answer:
		return s.answer()
	case s.Role == Send && s.UDP:
		return s.sendUDP()
	case s.Role == Send:
		return s.sendTCP()
	case s.UDP:
		return s.receiveUDP()
	}
	return s.receiveTCP()
}

func (s *stream) newPacer(rate fabric.Rate) *pacer { return &pacer{rate: rate, stopped: &s.stopped} }

// newBlock is random unless a repeating payload was asked for, so that no link compresses it.
func (o Options) newBlock() []byte {
	block := make([]byte, o.Length)
	rand.Read(block)
	for i := 0; o.RepeatingPayload && i < len(block); i++ {
		block[i] = '0' + byte(i%10)
	}
	return block
}

// nextBlock prepares what is sent next. A size of zero is the end.
func (s *stream) nextBlock(block []byte) (size int, err error) {
	size = len(block)
	if s.File != nil && s.ZeroCopy {
		size = int(min(int64(size), s.fileSize-s.offset))
	} else if s.File != nil {
		size, err = s.File.ReadAt(block, s.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	return s.claim(&s.ToSend, size), nil
}

func (s *stream) advance(size int) {
	if s.File != nil {
		s.offset += int64(size)
	}
}

// keep counts what has arrived, and reports whether more is wanted.
func (s *stream) keep(data []byte) (more bool, err error) {
	// Asked before the claim, so that no byte of the warm-up is kept for the budget.
	budgeted := s.ToReceive.Limit > 0 && s.counting.Load()
	wanted := len(data)
	if budgeted {
		wanted = s.claim(&s.ToReceive, wanted)
	}
	s.bytes.Add(int64(wanted))
	if s.File != nil {
		_, err = s.File.Write(data[:wanted])
	}
	if budgeted {
		s.ToReceive.kept.Add(int64(wanted))
	}
	return err == nil && !s.ToReceive.spent(), err
}

// openSource gives zero-copy streams something to send from.
func (g *Group) openSource() (err error) {
	source := g.File
	if source == nil {
		fd, err := unix.MemfdCreate("payload", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		g.payload = os.NewFile(uintptr(fd), "payload")
		_, err = g.payload.Write(g.newBlock())
		if err != nil {
			return err
		}
		source = g.payload
	}
	g.sourceFD = int(source.Fd())
	g.fileSize, err = source.Seek(0, io.SeekEnd)
	return err
}
