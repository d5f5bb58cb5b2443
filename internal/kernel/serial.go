package kernel

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// DefaultBaud is the speed of both ends of a serial line, unless a setting names another.
const DefaultBaud = 38400

// OpenSerial takes a serial line for this process: raw, 8N1, with no flow control. The serial libraries wait in
// select(2), which fails in a process with many connections; a File has deadlines, and Close interrupts it.
func OpenSerial(path string, baud int) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("serial line %s: %w; %s", path, err, serialRemedy(err))
	}
	mode := unix.Termios{
		Cflag: unix.CS8 | unix.CREAD | unix.CLOCAL | unix.BOTHER, Ispeed: uint32(baud), Ospeed: uint32(baud),
	}
	mode.Cc[unix.VMIN] = 1
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		err = fmt.Errorf("another program uses the serial line %s; stop it first", path)
	} else {
		err = errors.Join(unix.IoctlSetTermios(fd, unix.TCSETS2, &mode), unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIOFLUSH))
		if err != nil {
			err = fmt.Errorf("%s is not a serial line that takes %d baud; name one like /dev/ttyUSB0", path, baud)
		}
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), path), nil
}

// serialRemedy tells a control group's list of devices, which gives EPERM, from the file's mode, which gives EACCES.
func serialRemedy(err error) string {
	switch {
	case errors.Is(err, unix.EPERM):
		return "allow the device, as with DeviceAllow= in the systemd unit"
	case errors.Is(err, unix.EACCES):
		return "add this user to the device's group, which is usually dialout"
	}
	return "plug it in, or name one like /dev/ttyUSB0"
}
