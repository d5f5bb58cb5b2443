package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/containernetworking/cni/libcni"

	"lightpath/internal/kernel"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// addPod starts the pod HOST-1 as a container runtime would, with CNI's own library and Debian's plugins.
// What would go to /var/lib goes to the lab's directory HOST-lib.
func (b *testbed) addPod(host, plugin, subnet string) {
	b.t.Helper()
	testenv.NeedPrograms(b.t, "/usr/lib/cni/ptp")
	pod, lib := host+"-1", b.Path(host+"-lib")
	must(b.t, os.Mkdir(lib, 0o700))
	must(b.t, b.AddNode(pod))
	network, err := libcni.ConfListFromBytes(fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{%s,
		"ipam": {"type": "host-local", "dataDir": %q, %s, "routes": [{"dst": "0.0.0.0/0"}]}}]}`, plugin, lib, subnet))
	must(b.t, err)
	runtime := libcni.NewCNIConfigWithCacheDir([]string{"/usr/lib/cni"}, filepath.Join(lib, "cni"), nil)
	must(b.t, b.Do(host, func() error {
		_, err := runtime.AddNetworkList(bounded(b.t), network, &libcni.RuntimeConf{
			ContainerID: pod, NetNS: filepath.Join(kernel.NamespaceDir, b.Namespace(pod)), IfName: "eth0",
			Args: [][2]string{{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", "shop"}, {"K8S_POD_NAME", "db-" + host}},
		})
		return err
	}))
}

func (b *testbed) startOnNode(host string) {
	b.t.Helper()
	script := "mount --bind $0 /var/lib; exec lightpath agent --key-file $1 --port auto"
	must(b.t, b.StartDaemonAs(bounded(b.t), host, []string{
		"sh", "-ec", script, b.Path(host + "-lib"), b.Path("fabric.key"),
	}))
}

func TestPodsMoveAndAreNamed(t *testing.T) {
	t.Parallel()
	for name, plugin := range map[string]string{"bridge": `"type": "bridge", "isGateway": true`, "ptp": `"type": "ptp"`} {
		t.Run(name, func(t *testing.T) {
			b := up(t, noAgents)
			for i, host := range b.HostNames() {
				// Every node has these addresses. A bridge that nothing is plugged into stands in for kube-ipvs0.
				b.sh(host, `ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
					ip link add veth7 up master docker0 type veth peer name inside netns %s
					ip link add kube-ipvs0 up type bridge; ip address add 10.96.0.1/32 dev kube-ipvs0
					ip route add 198.19.%d.0/24 via 198.18.0.%[2]d`, b.addNode("docker-"+host), 2-i)
				b.addPod(host, plugin, fmt.Sprintf(`"subnet": "198.19.%d.0/24"`, 1+i))
				b.startOnNode(host)
			}
			b.wantMoved("a", lab.Route{From: "a-1", To: "b"})
			b.transfer(lab.Route{From: "a-1", To: "b-1", Addr: netip.MustParseAddr("198.19.2.2")})
			b.awaitMoved("a")
			b.awaitPrinted("a", "flows", "pod shop/db-a (veth")
			b.awaitPrinted("b", "flows", "pod shop/db-b (veth")
			b.awaitHealthy("a")
			status := b.status("a")
			if len(status.Primaries) != 1 || len(status.Ports) != 1 {
				t.Errorf("the primaries are %+v, and the ports %+v", status.Primaries, status.Ports)
			}
		})
	}
}

// addNode returns the name of the new node's namespace.
func (b *testbed) addNode(name string) string {
	b.t.Helper()
	must(b.t, b.AddNode(name))
	return b.Namespace(name)
}
