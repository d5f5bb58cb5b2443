package tally

import (
	"fmt"

	"lightpath/internal/fabric"
)

// services are the TCP ports that bulk usually has.
var services = []struct {
	first, last uint16
	name        string
}{
	{22, 22, "ssh"},
	{80, 80, "http"},
	{443, 443, "https"},
	{445, 445, "smb"},
	{873, 873, "rsync"},
	{2049, 2049, "nfs"},
	{3260, 3260, "iscsi"},
	{3306, 3306, "mysql"},
	{4420, 4420, "nvme-tcp"},
	{5201, 5201, "iperf3"},
	{5432, 5432, "postgresql"},
	{6800, 7568, "ceph"},
	{8007, 8007, "proxmox-backup"},
	{60000, 60050, "proxmox-migration"},
}

// firstEphemeral is the lowest port that Linux gives to clients.
const firstEphemeral = 32768

func knownService(port uint16) string {
	for _, service := range services {
		if service.first <= port && port <= service.last {
			return service.name
		}
	}
	return ""
}

// serviceOf names the server's port. If no SYN has shown which that is, it is a known one, or else the lower.
func serviceOf(sample fabric.Sample) string {
	flow := sample.Flow
	side := max(sample.Side, sample.Flow.Side())
	if sample.Inner.Protocol != 0 {
		flow, side = sample.Inner, fabric.Neither
	}
	low := min(flow.Src.Port(), flow.Dst.Port())
	high := max(flow.Src.Port(), flow.Dst.Port())
	port := low
	switch {
	case side == fabric.Client, flow.Protocol != fabric.TCP:
		port = flow.Dst.Port()
	case side == fabric.Server:
		port = flow.Src.Port()
	case high < firstEphemeral && knownService(high) != "" && (low < 1024 && low > 600 || knownService(low) == ""):
		port = high // An NFS client has a low port of its own.
	}
	if flow.Protocol == fabric.TCP && knownService(port) != "" {
		return knownService(port)
	}
	return fmt.Sprintf("%v/%d", flow.Protocol, port)
}
