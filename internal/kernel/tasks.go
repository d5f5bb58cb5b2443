package kernel

import (
	"fmt"
	"os"
	"time"
)

// Demand is how long a thread has run or waited for a core. It is zero if the thread has gone.
func Demand(pid, thread int) time.Duration {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/schedstat", pid, thread))
	var ran, waited time.Duration
	_, _ = fmt.Sscan(string(text), &ran, &waited)
	return ran + waited
}
