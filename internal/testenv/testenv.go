// Package testenv lets tests say what they need. Where that is missing they skip, unless `make test` runs them.
package testenv

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"lightpath/internal/kernel"
)

var skipped = struct {
	sync.Mutex
	byLack map[string]int
}{byLack: map[string]int{}}

// NeedRoot is for tests that load eBPF programs or make namespaces.
func NeedRoot(t testing.TB) {
	t.Helper()
	// `make quick` is to be quick for root too.
	if os.Getenv("LIGHTPATH_TEST_QUICK") != "" || kernel.Require("this test", kernel.SysAdmin, kernel.NetAdmin) != nil {
		lack(t, "root")
	} else if kernel.CheckTCX() != nil {
		lack(t, "a kernel with TCX")
	}
}

// NeedPrograms is for tests that run other programs.
func NeedPrograms(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := exec.LookPath(name)
		if err != nil {
			lack(t, name)
		}
	}
}

// NeedVariable is for tests that need something which the Makefile prepares, and names in the environment.
func NeedVariable(t testing.TB, name string) {
	t.Helper()
	if os.Getenv(name) == "" {
		lack(t, name)
	}
}

func lack(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("LIGHTPATH_TEST_STRICT") != "" {
		t.Fatalf("this test needs %s", what)
	}
	skipped.Lock()
	defer skipped.Unlock()
	skipped.byLack[what]++
	t.Skipf("needs %s", what)
}

// Main runs a package's tests, says what was skipped, and fails on leaked goroutines.
func Main(m *testing.M, name string) int {
	status := m.Run()
	var lacks []string
	for _, what := range slices.Sorted(maps.Keys(skipped.byLack)) {
		lacks = append(lacks, fmt.Sprintf("%d tests that need %s", skipped.byLack[what], what))
	}
	if len(lacks) > 0 {
		announce(fmt.Sprintf("%s: skipped %s; `make test` runs them\n", name, strings.Join(lacks, " and ")))
	}
	err := goleak.Find()
	if status == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}

// announce writes to the go command's own stderr, since that hides what a passing package prints.
func announce(line string) {
	out, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		fmt.Print(line)
		return
	}
	defer out.Close()
	_, _ = out.WriteString(line)
}
