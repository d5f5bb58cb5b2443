package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// MinDatagram holds iperf3's header: the time in seconds and microseconds, and a sequence number of 4 or 8 bytes.
const MinDatagram = 16

// Datagrams is iperf3's account of a UDP stream.
type Datagrams struct {
	// Packets is the highest sequence number: what was sent, or what was received or lost.
	Packets, Lost, OutOfOrder int64
	// Dropped is what this host's own queue or socket had no room for.
	Dropped int64
	Jitter  time.Duration

	transit time.Duration
}

// arrive counts a datagram. Its transit time includes the unknown difference between the clocks.
func (d *Datagrams) arrive(sequence int64, transit time.Duration) {
	if d.Packets > 0 {
		d.Jitter += ((transit - d.transit).Abs() - d.Jitter) / 16
	}
	if d.transit = transit; sequence > d.Packets {
		d.Lost, d.Packets = d.Lost+sequence-d.Packets-1, sequence
	} else {
		d.Lost, d.OutOfOrder = max(0, d.Lost-1), d.OutOfOrder+1
	}
}

// fromICMP is true of the errors that report on an earlier datagram. The control connection decides whether the peer has gone.
func fromICMP(err error) bool {
	return errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EHOSTUNREACH) || errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EMSGSIZE)
}

func (s *stream) sendUDP() error {
	block, pace := s.newBlock(), s.newPacer(s.Rate)
	for sequence := uint64(1); ; sequence++ {
		// A receiver expects whole datagrams, so the last is filled up.
		size, err := s.nextBlock(block)
		if size == 0 {
			return err
		}
		binary.BigEndian.PutUint32(block[8:], uint32(sequence))
		if s.WideCounters {
			binary.BigEndian.PutUint64(block[8:], sequence)
		}
		dropped, err := s.sendDatagram(block)
		if err != nil {
			return err
		}
		s.advance(size)
		s.mu.Lock()
		s.bytes.Add(int64(len(block)))
		if s.datagrams.Packets++; dropped {
			s.datagrams.Dropped++
		}
		s.mu.Unlock()
		if burst := max(1, s.Burst); sequence%uint64(burst) == 0 {
			pace.spend(burst * len(block))
		}
	}
}

func (s *stream) sendDatagram(block []byte) (dropped bool, err error) {
	for failures := 0; !s.stopped.Load(); {
		now := time.Since(s.opened)
		binary.BigEndian.PutUint64(block, uint64(now/time.Second)<<32|uint64(now%time.Second/time.Microsecond))
		switch _, err := unix.Write(s.fd, block); {
		case err == nil || errors.Is(err, unix.ENOBUFS):
			return err != nil, nil
		case interrupted(err):
		case fromICMP(err) && failures < 100:
			failures++
		default:
			return false, fmt.Errorf("send %d bytes of UDP: %w", len(block), err)
		}
	}
	return false, errStopped
}

func (s *stream) receiveUDP() error {
	block, control := make([]byte, s.Length), make([]byte, 128)
	for !s.stopped.Load() {
		size, controlSize, err := receiveMessage(s.fd, block, control)
		if err != nil && !interrupted(err) && !fromICMP(err) {
			return err
		} else if err != nil || size < MinDatagram {
			continue
		}
		sent := time.Duration(binary.BigEndian.Uint32(block))*time.Second + time.Duration(binary.BigEndian.Uint32(block[4:]))*time.Microsecond
		arrived, tos := readControl(control[:controlSize])
		s.mu.Lock()
		s.datagrams.arrive(s.sequenceOf(block), arrived-sent)
		s.tos = tos
		more, err := s.keep(block[:size])
		s.mu.Unlock()
		if !more {
			return err
		}
	}
	return nil
}

func (s *stream) sequenceOf(block []byte) int64 {
	if s.WideCounters {
		return int64(binary.BigEndian.Uint64(block[8:]) & math.MaxInt64)
	}
	// The nearest number with these low bits, since 32 of them last only an hour at 10 Gb/s.
	return s.datagrams.Packets + int64(int32(binary.BigEndian.Uint32(block[8:])-uint32(s.datagrams.Packets)))
}
