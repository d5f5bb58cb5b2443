package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// MeasurePort is where Serve listens.
const MeasurePort = 5201

// Serve starts `lightpath measure serve` on a host, until the lab ends.
func (l *Lab) Serve(ctx context.Context, host string, args ...string) error {
	_, err := l.Start(host, nil, nil, append([]string{"lightpath", "measure", "serve"}, args...)...)
	return cmp.Or(err, l.AwaitListener(ctx, host, MeasurePort))
}

// RunJSON runs a command of lightpath on a node, and decodes what it prints even if it fails.
func (l *Lab) RunJSON(ctx context.Context, node string, result any, args ...string) error {
	output, err := l.Run(ctx, node, append(append([]string{"lightpath"}, args...), "--json")...)
	return cmp.Or(err, json.Unmarshal([]byte(output), result))
}

// SetSysctl changes a setting of a node's own network namespace, such as net.ipv4.tcp_sack.
func (l *Lab) SetSysctl(node, name, value string) error {
	return l.Do(node, func() error { return os.WriteFile(kernel.SysctlPath(name), []byte(value), 0) })
}

// SetCeilings says how far a host's kernel may grow TCP's buffers.
func (l *Lab) SetCeilings(host string, send, receive fabric.Size) error {
	return cmp.Or(l.SetSysctl(host, "net.ipv4.tcp_wmem", fmt.Sprintf("4096 16384 %d", send)),
		l.SetSysctl(host, "net.ipv4.tcp_rmem", fmt.Sprintf("4096 87380 %d", receive)))
}
