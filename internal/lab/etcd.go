package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const (
	etcdPort     = 2379
	etcdPeerPort = 2380
	maxEtcd      = 5
)

// etcdNodes are the names that members can have.
var etcdNodes = [maxEtcd]string{Etcd, "etcd2", "etcd3", "etcd4", "etcd5"}

// EtcdMembers names the nodes that run etcd.
func (o Options) EtcdMembers() []string {
	if !o.Standby {
		return nil
	}
	return etcdNodes[:max(1, o.EtcdSize)]
}

// EtcdURL is where controllers reach a member.
func (l *Lab) EtcdURL(member string) string {
	return fmt.Sprintf("http://%v:%d", l.Addr(member), etcdPort)
}

func (l *Lab) etcdPeerURL(member string) string {
	return fmt.Sprintf("http://%v:%d", l.Addr(member), etcdPeerPort)
}

func (l *Lab) etcdArgs(member string) []string {
	var cluster []string
	for _, other := range l.EtcdMembers() {
		cluster = append(cluster, other+"="+l.etcdPeerURL(other))
	}
	return []string{
		"etcd", "--name", member, "--data-dir", l.Path(member, "data"), "--initial-cluster", strings.Join(cluster, ","),
		"--listen-client-urls", l.EtcdURL(member), "--advertise-client-urls", l.EtcdURL(member),
		"--listen-peer-urls", l.etcdPeerURL(member), "--initial-advertise-peer-urls", l.etcdPeerURL(member),
	}
}

// etcdConfig is the line in each controller's file.
func (l *Lab) etcdConfig() string {
	var endpoints []string
	for _, member := range l.EtcdMembers() {
		endpoints = append(endpoints, fmt.Sprintf("%q", l.EtcdURL(member)))
	}
	lease := ""
	if l.Lease != 0 {
		lease = ", lease: " + l.Lease.String()
	}
	return fmt.Sprintf("etcd: {endpoints: [%s]%s}\n", strings.Join(endpoints, ", "), lease)
}

// checkEtcd only sees that a member listens. It answers nothing until most of the others have started.
func (l *Lab) checkEtcd(ctx context.Context, member string) error {
	conn, err := l.Dial(ctx, member, "tcp", netip.AddrPortFrom(l.Addr(member), etcdPort).String())
	if err != nil {
		return err
	}
	return conn.Close()
}

// EtcdLeader finds the member that leads the others. It is for a cluster that is whole.
func (l *Lab) EtcdLeader(ctx context.Context) (string, error) {
	for _, member := range l.EtcdMembers() {
		metrics, err := l.Run(ctx, member, "curl", "-fsS", "--max-time", "5", "--noproxy", "*", l.EtcdURL(member)+"/metrics")
		if err != nil {
			return "", err
		}
		if strings.Contains(metrics, "\netcd_server_is_leader 1\n") {
			return member, nil
		}
	}
	return "", errors.New("etcd has no leader")
}

// partition cuts a member off from the others. The controllers still reach it.
func (l *Lab) partition(_ context.Context, f fault) (func() error, error) {
	if len(l.EtcdMembers()) < 2 || !slices.Contains(l.EtcdMembers(), f.node) {
		return nil, errors.New(
			"this fault needs one of several members of etcd; start the lab with --standby --etcd-members 3")
	}
	others := slices.DeleteFunc(slices.Clone(l.EtcdMembers()), func(member string) bool { return member == f.node })
	return l.blackhole(f.node, others...)
}
