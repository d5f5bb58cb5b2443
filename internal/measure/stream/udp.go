package stream

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// MinDatagram holds iperf3's header: the time in seconds and microseconds, and a sequence number of 4 or 8 bytes.
const MinDatagram = 16

// MaxDatagram is the largest payload of UDP over IPv4.
const MaxDatagram = 65507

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
	d.transit = transit
	if sequence > d.Packets {
		d.Lost = d.Lost + sequence - d.Packets - 1
		d.Packets = sequence
	} else {
		d.Lost = max(0, d.Lost-1)
		d.OutOfOrder++
	}
}

// fromICMP is true of the errors that report on an earlier datagram.
// The control connection decides whether the peer has gone.
func fromICMP(err error) bool {
	return errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EHOSTUNREACH) ||
		errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EMSGSIZE)
}

// batchLength is the number of datagrams in one write.
func (o Options) batchLength() int {
	if !o.GSO {
		return 1
	}
	// Older kernels take no more segments than this.
	const mostSegments = 64
	most := min(mostSegments, MaxDatagram/o.Length)
	if o.Rate == 0 {
		return most
	}
	// A slow stream must not turn into rare bursts.
	perMillisecond := int(o.Rate/8000) / o.Length
	return max(1, min(most, perMillisecond))
}

func (s *stream) sendUDP() error {
	batch := bytes.Repeat(s.newBlock(), s.batchLength())
	pace := s.newPacer(s.Rate)
	var sequence uint64
	for unpaced := 0; ; {
		size, err := s.nextBlock(batch)
		if size == 0 {
			return err
		}
		// A receiver expects whole datagrams, so the last is filled up.
		count := (size + s.Length - 1) / s.Length
		datagrams := batch[:count*s.Length]
		for datagram := range slices.Chunk(datagrams, s.Length) {
			sequence++
			s.number(datagram, sequence)
		}
		dropped, err := s.sendDatagrams(datagrams)
		if err != nil {
			return err
		}
		s.advance(size)
		s.mu.Lock()
		s.bytes.Add(int64(len(datagrams)))
		s.datagrams.Packets += int64(count)
		if dropped {
			s.datagrams.Dropped += int64(count)
		}
		s.mu.Unlock()
		unpaced += count
		if unpaced >= s.Burst {
			pace.spend(unpaced * s.Length)
			unpaced = 0
		}
	}
}

func (s *stream) number(datagram []byte, sequence uint64) {
	if s.WideCounters {
		binary.BigEndian.PutUint64(datagram[8:], sequence)
	} else {
		binary.BigEndian.PutUint32(datagram[8:], uint32(sequence))
	}
}

func (s *stream) sendDatagrams(datagrams []byte) (dropped bool, err error) {
	for failures := 0; !s.stopped.Load(); {
		now := time.Since(s.opened)
		for datagram := range slices.Chunk(datagrams, s.Length) {
			binary.BigEndian.PutUint64(datagram, uint64(now/time.Second)<<32|uint64(now%time.Second/time.Microsecond))
		}
		_, err := unix.Write(s.FD, datagrams)
		switch {
		case err == nil || errors.Is(err, unix.ENOBUFS):
			return err != nil, nil
		case interrupted(err):
		case fromICMP(err) && failures < 100:
			failures++
		case errors.Is(err, unix.EMSGSIZE):
			return false, fmt.Errorf("datagrams of %d bytes do not fit the path's MTU whole; lower --length", s.Length)
		default:
			return false, fmt.Errorf("send datagrams of %d bytes: %w", s.Length, err)
		}
	}
	return false, errStopped
}

func (s *stream) receiveUDP() error {
	block := make([]byte, s.Length)
	control := make([]byte, 128)
	if s.GRO {
		block = make([]byte, math.MaxUint16)
	}
	for !s.stopped.Load() {
		size, controlSize, err := receiveMessage(s.FD, block, control)
		if err != nil && !interrupted(err) && !fromICMP(err) {
			return err
		}
		if err != nil || size < MinDatagram {
			continue
		}
		more, err := s.takeDatagrams(block[:size], readControl(control[:controlSize]))
		if !more {
			return err
		}
	}
	return nil
}

func (s *stream) takeDatagrams(batch []byte, arrived arrival) (more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for datagram := range slices.Chunk(batch, cmp.Or(arrived.segment, len(batch))) {
		if len(datagram) < MinDatagram {
			continue
		}
		seconds := binary.BigEndian.Uint32(datagram)
		microseconds := binary.BigEndian.Uint32(datagram[4:])
		sent := time.Duration(seconds)*time.Second + time.Duration(microseconds)*time.Microsecond
		s.datagrams.arrive(s.sequenceOf(datagram), arrived.at-sent)
	}
	s.tos = arrived.tos
	return s.keep(batch)
}

func (s *stream) sequenceOf(block []byte) int64 {
	if s.WideCounters {
		return int64(binary.BigEndian.Uint64(block[8:]) & math.MaxInt64)
	}
	// The nearest number with these low bits, since 32 of them last only an hour at 10 Gb/s.
	return s.datagrams.Packets + int64(int32(binary.BigEndian.Uint32(block[8:])-uint32(s.datagrams.Packets)))
}
