package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// keepCoresAwake gives each core of a virtual machine work that yields to everything else. A core with nothing to do
// goes back to the hypervisor and returns milliseconds late, and then the lab's links miss their rate and delay.
func keepCoresAwake() (stop func(), err error) {
	var spinners []*exec.Cmd
	stop = func() {
		for _, spinner := range spinners {
			_ = spinner.Process.Kill()
			_ = spinner.Wait()
		}
	}
	if stolenTime() == 0 {
		return stop, nil
	}

	var allowed unix.CPUSet
	err = unix.SchedGetaffinity(0, &allowed)
	for core := 0; err == nil && len(spinners) < allowed.Count(); core++ {
		if !allowed.IsSet(core) {
			continue
		}
		// The loop ends by itself if the benchmark is killed.
		spinner := exec.Command("sh", "-c", "while kill -0 $PPID; do :; done")
		err = spinner.Start()
		if err == nil {
			spinners = append(spinners, spinner)
			var only unix.CPUSet
			only.Set(core)
			pid := spinner.Process.Pid
			err = cmp.Or(unix.SchedSetAttr(pid, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0), unix.SchedSetaffinity(pid, &only))
		}
	}
	return stop, err
}

// stolenTime is how long, so far, a hypervisor has kept cores that had work from running.
func stolenTime() time.Duration {
	const column, tick = 8, 10 * time.Millisecond
	text, _ := os.ReadFile("/proc/stat")
	ticks, _ := strconv.Atoi(strings.Fields(string(text))[column])
	return time.Duration(ticks) * tick
}

func machine(stolenCores float64) string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info)
	if match != nil {
		processor = string(match[1])
	}
	release := regexp.MustCompile(`^\d+\.\d+`).FindString(unix.ByteSliceToString(name.Release[:]))
	return fmt.Sprintf("%d cores of %s, Linux %s, with %.0f%% of the time withheld",
		runtime.NumCPU(), processor, release, 100*stolenCores/float64(runtime.NumCPU()))
}
