package e2e

import (
	"io"
	"net"
	"strings"
	"testing"

	"lightpath/internal/health"
	"lightpath/internal/kernel"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

const (
	agentProbe = "curl -s -w %{http_code} 127.0.0.1:7402"
	passes     = "ok\n200"
)

func (b *testbed) wantOutput(node, command, want string) {
	b.t.Helper()
	got := b.sh(node, "%s", command)
	if !strings.Contains(got, want) {
		b.t.Errorf("%s gave %q, want %q", command, got, want)
	}
}

func TestAnAgentIsReadyOnceAttachedWhateverItsLinksDo(t *testing.T) {
	testenv.NeedPrograms(t, "curl")
	b := up(t, cable, idle("b"), agentArgs("--metrics", "127.0.0.1:7402"))
	b.wantOutput("a", agentProbe+"/readyz", passes)
	b.wantOutput("a", agentProbe+"/metrics", `lightpath_build_info{commit="`)

	b.sh("a", "ip link set eth1 down")
	b.awaitWarning("a", health.PortDown)
	b.wantOutput("a", agentProbe+"/readyz", passes)

	// A new uplink that another process has claimed cannot be attached to.
	b.sh("a", "ip link add eth9 type veth peer name far9 netns %s", b.Namespace("b"))
	var claim io.Closer
	must(t, b.Do("a", func() error {
		uplink, err := net.InterfaceByName("eth9")
		if err != nil {
			return err
		}
		claim, err = kernel.ClaimInterface(uplink.Name, uplink.Index)
		return err
	}))
	defer claim.Close()
	b.sh("a", "ip link set eth9 up; ip address add 192.0.2.1/24 dev eth9")
	b.awaitOutput("a", agentProbe+"/readyz", "(?s)not attached to eth9.*503")
	b.wantOutput("a", agentProbe+"/healthz", passes)

	// Its far end is down, so it has no carrier.
	must(t, claim.Close())
	b.sh("a", "ip address add 192.0.2.2/24 dev eth9")
	b.awaitOutput("a", agentProbe+"/readyz", passes)
}

func TestControllersAreReadyWhileOneLeads(t *testing.T) {
	testenv.NeedPrograms(t, "curl")
	b := up(t, standby(t), idle("a", "b", "c", "d"))
	probe := func(node, route string) string {
		return "curl -s -w %{http_code} --unix-socket " + b.Path(node, "controller.sock") + " localhost" + route
	}
	for _, node := range b.Controllers() {
		b.awaitOutput(node, probe(node, "/readyz"), passes)
		b.wantOutput(node, probe(node, "/healthz"), passes)
		b.wantOutput(node, probe(node, "/metrics"), `lightpath_build_info{commit="`)
	}
	b.wantOutput(lab.Controller, "curl -s -w %{http_code} 127.0.0.1:7401/healthz", "\n401")
	got := b.curl("read-token", "GET", "/healthz", "")
	if got != passes {
		t.Errorf("with the token, /healthz gave %q", got)
	}

	b.fault("kill", lab.Etcd)
	for _, node := range b.Controllers() {
		b.awaitOutput(node, probe(node, "/readyz"), "(?s)this controller knows of no leader.*503")
		b.wantOutput(node, probe(node, "/healthz"), passes)
	}
}
