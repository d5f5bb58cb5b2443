package main

import (
	"bytes"
	"os/exec"
	"runtime"
	"testing"
)

func TestACommandsPeakMemoryLeavesOursOut(t *testing.T) {
	const ballastMB = 100
	ballast := bytes.Repeat([]byte{1}, ballastMB*1e6)
	defer runtime.KeepAlive(ballast)
	peak, err := runForPeakMemory(exec.CommandContext(t.Context(), "sleep", "2"))
	if err != nil || peak <= 0 || peak >= ballastMB {
		t.Errorf("the peak of sleep is %v MB: %v", peak, err)
	}
}
