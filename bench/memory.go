package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// peakMemory is a running process's, in MB.
func peakMemory(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, badNumber := fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6, errors.Join(err, badNumber)
}

// runForPeakMemory keeps looking while the command runs.
// The peak that wait4 reports would start from this process's own.
func runForPeakMemory(cmd *exec.Cmd) (peak float64, _ error) {
	err := cmd.Start()
	if err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for look := time.Tick(5 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return peak, err
		case <-look:
			megabytes, err := peakMemory(cmd.Process.Pid)
			if err == nil {
				peak = max(peak, megabytes)
			}
		}
	}
}
