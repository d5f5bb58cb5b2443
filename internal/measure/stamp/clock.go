package stamp

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Clock is how far a host's time can be trusted.
type Clock struct {
	// Synchronized says that it follows UTC, and Error to within how much.
	Synchronized bool
	Error        time.Duration
}

// ReadClock asks the kernel what NTP or PTP has told it.
func ReadClock() Clock {
	var state unix.Timex
	result, err := unix.Adjtimex(&state)
	if err != nil || result == unix.TIME_ERROR {
		// That is what the kernel itself says of a clock that nothing sets.
		return Clock{Error: 16 * time.Second}
	}
	// systemd-timesyncd gives no estimate, which leaves the kernel's bound.
	microseconds := cmp.Or(state.Esterror, state.Maxerror, 1)
	return Clock{Synchronized: true, Error: time.Duration(microseconds) * time.Microsecond}
}

// The error estimate has two flags, a scale of 6 bits and a multiplier of 8. It counts in 2^-32 s (RFC 4656, 4.1.2).
const (
	synchronized = 0x8000
	ptpFormat    = 0x4000
)

func (c Clock) encode() uint16 {
	multiplier := math.Ldexp(c.Error.Seconds(), 32)
	scale := 0
	for multiplier > math.MaxUint8 {
		multiplier /= 2
		scale++
	}
	estimate := uint16(scale)<<8 | uint16(max(1, math.Ceil(multiplier)))
	if c.Synchronized {
		estimate |= synchronized
	}
	return estimate
}

func decodeClock(estimate uint16) Clock {
	const longest = 1e6
	seconds := math.Ldexp(float64(estimate&0xff), int(estimate>>8&0x3f)-32)
	return Clock{
		Synchronized: estimate&synchronized != 0,
		Error:        time.Duration(math.Ceil(min(seconds, longest) * 1e9)),
	}
}

// ntpEpoch is the number of seconds from 1900 to 1970.
const ntpEpoch = 2208988800

func putTime(field []byte, at time.Time) {
	binary.BigEndian.PutUint32(field, uint32(at.Unix()+ntpEpoch))
	// Rounding up here and down on reading gives the same nanosecond back.
	binary.BigEndian.PutUint32(field[4:], uint32((uint64(at.Nanosecond())<<32+1e9-1)/1e9))
}

// ntpTime reads seconds that wrap every 136 years, first in 2036.
func ntpTime(field []byte, now time.Time) time.Time {
	ahead := int32(binary.BigEndian.Uint32(field) - uint32(now.Unix()+ntpEpoch))
	nanoseconds := uint64(binary.BigEndian.Uint32(field[4:])) * 1e9 >> 32
	return time.Unix(now.Unix()+int64(ahead), int64(nanoseconds))
}

// ptpTime reads TAI, which has been 37 s ahead of UTC since 2017.
func ptpTime(field []byte) time.Time {
	const leapSeconds = 37
	return time.Unix(int64(binary.BigEndian.Uint32(field))-leapSeconds, int64(binary.BigEndian.Uint32(field[4:])))
}
