package kernel

import (
	"os"
	"strconv"
	"strings"

	"lightpath/internal/fabric"
)

// SysctlPath is the file of a setting such as net.ipv4.tcp_rmem.
func SysctlPath(name string) string { return "/proc/sys/" + strings.ReplaceAll(name, ".", "/") }

// Sysctl reads a setting's numbers. It has none if this kernel or namespace lacks it.
func Sysctl(name string) (numbers []int64) {
	text, _ := os.ReadFile(SysctlPath(name))
	for field := range strings.FieldsSeq(string(text)) {
		number, _ := strconv.ParseInt(field, 10, 64)
		numbers = append(numbers, number)
	}
	return numbers
}

// BufferLimits are the size at which a TCP buffer starts, that to which the kernel tunes it, and the most that a
// program may ask for.
type BufferLimits struct{ Initial, Ceiling, Cap fabric.Size }

// SocketBuffers reads the limits of both directions.
func SocketBuffers() (send, receive BufferLimits) {
	read := func(memory string) BufferLimits {
		tuning := append(Sysctl("net.ipv4.tcp_"+memory), 0, 0, 0)
		most := append(Sysctl("net.core."+memory+"_max"), 0)
		return BufferLimits{fabric.Size(tuning[1]), fabric.Size(tuning[2]), fabric.Size(most[0])}
	}
	return read("wmem"), read("rmem")
}
