package throughput

import (
	"errors"
	"fmt"
	"os"
	"time"

	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
)

// usualUDPRate is iperf3's.
const usualUDPRate = 1 << 20

// FillDefaults does as iperf3 does. A rate of zero that was given means no limit.
func (o *Options) FillDefaults(rateGiven bool) {
	if o.UDP && !rateGiven {
		o.Rate = usualUDPRate
	}
	if o.Bytes > 0 || o.Blocks > 0 {
		o.Duration = 0
	}
}

// Check refuses options that contradict each other, in a test against so many hosts.
func (o *Options) Check(hosts int) error {
	switch {
	case o.Omit%time.Second != 0:
		return errors.New("--omit takes whole seconds")
	case o.UDP && o.Length != 0 && (o.Length < stream.MinDatagram || o.Length > iperf3.MaxDatagram):
		return fmt.Errorf("--length is out of range for UDP; give %d to %d bytes", stream.MinDatagram, iperf3.MaxDatagram)
	case o.UDP && (o.Congestion != "" || o.NoDelay || o.MSS > 0 || o.ZeroCopy):
		return errors.New("-C, -N, -M and -Z are for TCP; leave them out with -u")
	case o.File != "" && (o.Bidirectional || (o.Reverse && hosts > 1)):
		return errors.New("--file does not work with --bidir, or with -R and several hosts; test one direction and one host")
	case o.File != "" && !o.Reverse:
		return checkSource(o.File)
	}
	return nil
}

func checkSource(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	isEmpty := info.Mode().IsRegular() && info.Size() == 0
	if isEmpty || info.IsDir() || info.Mode()&os.ModeNamedPipe != 0 {
		return fmt.Errorf("--file: %s is empty, a pipe or a directory; name a file that holds data", path)
	}
	return nil
}
