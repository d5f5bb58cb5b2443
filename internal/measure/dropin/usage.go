package dropin

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"lightpath/internal/daemon"
)

const shortUsage = "Usage: iperf3 [-s|-c host] [options]\nTry `iperf3 --help' for more information.\n"

// Usage lists the options.
func Usage() string {
	c := &command{}
	var text strings.Builder
	for _, section := range []struct {
		heading string
		options []option
	}{
		{"Server or Client", c.commonOptions()},
		{"Server specific", c.serverOptions()},
		{"Client specific", c.clientOptions()},
	} {
		fmt.Fprintf(&text, "%s:\n", section.heading)
		for _, o := range section.options {
			if o.help != "" {
				fmt.Fprintf(&text, "  %-34s %s\n", o.spelling(), o.help)
			}
		}
		text.WriteString("\n")
	}
	// Scripts look here for the flags that they may use, so those that are refused are not spelled out.
	return text.String() + "SCTP, logins, flow labels and debugging messages are not supported.\n"
}

func (o option) spelling() string {
	spelling := "--" + o.long
	if o.short != "" {
		spelling = "-" + o.short + ", " + spelling
	}
	if o.placeholder != "" && !strings.HasPrefix(o.placeholder, "[") {
		spelling += " "
	}
	return spelling + o.placeholder
}

func longUsage() string {
	return "Usage: iperf3 [-s|-c host] [options]\n       iperf3 [-h|--help] [-v|--version]\n\n" + Usage()
}

func versionText() string {
	ours, _ := daemon.Build()
	const features = "CPU affinity setting, TCP congestion algorithm setting, sendfile / zerocopy, socket pacing, " +
		"bind to device, support IPv4 don't fragment"
	return fmt.Sprintf("%s (Lightpath %s)\n%s\nOptional features available: %s\n", version, ours, systemInfo(), features)
}

func systemInfo() string {
	var names unix.Utsname
	_ = unix.Uname(&names)
	var words []string
	for _, field := range [][65]byte{names.Sysname, names.Nodename, names.Release, names.Version, names.Machine} {
		words = append(words, unix.ByteSliceToString(field[:]))
	}
	return strings.Join(words, " ")
}
