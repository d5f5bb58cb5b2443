package stream

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

var errStopped = errors.New("the test has ended")

func interrupted(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// repeat calls a read or a write, with the bytes done so far, until it has done all.
func (s *stream) repeat(size int, call func(done int) (int, error)) error {
	for done := 0; done < size; {
		count, err := call(done)
		switch {
		case s.stopped.Load():
			return errStopped
		case err != nil && !interrupted(err):
			return err
		case err == nil && count == 0:
			return io.ErrUnexpectedEOF
		case err == nil:
			done += count
			s.bytes.Add(int64(count))
		}
	}
	return nil
}

func (s *stream) write(data []byte) error {
	return s.repeat(len(data), func(done int) (int, error) { return unix.Write(s.FD, data[done:]) })
}

func (s *stream) read(data []byte) error {
	return s.repeat(len(data), func(done int) (int, error) { return unix.Read(s.FD, data[done:]) })
}

func (s *stream) sendTCP() error {
	block := s.newBlock()
	pace := s.newPacer(s.Rate)
	for writes := 1; ; writes++ {
		size, err := s.nextBlock(block)
		if size == 0 {
			return err
		}
		if s.ZeroCopy {
			err = s.repeat(size, func(done int) (int, error) {
				return unix.Sendfile(s.FD, s.sourceFD, new(s.offset+int64(done)), size-done)
			})
		} else {
			err = s.write(block[:size])
		}
		if err != nil {
			return err
		}
		s.advance(size)
		burst := max(1, s.Burst)
		if writes%burst == 0 {
			pace.spend(burst * size)
		}
	}
}

func (s *stream) receiveTCP() error {
	block := make([]byte, s.Length)
	pace := s.newPacer(s.ReadRate)
	socket := batcher{fd: s.FD, allowed: s.Window == 0 && s.ReadRate == 0}
	if s.SkipCopy {
		socket.flags = unix.MSG_TRUNC
	}

	for !s.stopped.Load() {
		size, err := socket.read(block)
		switch {
		case interrupted(err):
		case err != nil:
			return err
		case size == 0:
			return io.ErrUnexpectedEOF
		default:
			more, err := s.keep(block[:size])
			if !more {
				return err
			}
			pace.spend(size)
		}
	}
	return nil
}

func (s *stream) ask() error {
	request := s.newBlock()
	response := make([]byte, s.Response)
	for s.claim(&s.ToSend, len(request)) > 0 {
		asked := time.Now()
		err := s.write(request)
		if err != nil {
			return err
		}
		err = s.read(response)
		if err != nil {
			return err
		}
		took := time.Since(asked)
		s.mu.Lock()
		_ = s.times.RecordValue(min(took, longestRequest).Nanoseconds())
		s.mu.Unlock()
	}
	return nil
}

func (s *stream) answer() error {
	request := make([]byte, s.Length)
	response := make([]byte, s.Response)
	pace := s.newPacer(s.ReadRate)
	for {
		err := s.read(request)
		if err != nil {
			return err
		}
		err = s.write(response)
		if err != nil {
			return err
		}
		pace.spend(len(request) + len(response))
	}
}
