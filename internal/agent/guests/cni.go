package guests

import (
	"encoding/json"
	"io/fs"
	"net/netip"

	"lightpath/internal/fabric"
)

// cachedResult is the file that CNI's library keeps for each attachment of a container, for any runtime and plugin.
type cachedResult struct {
	Args   [][2]string `json:"cniArgs"`
	Result struct {
		Interfaces []struct{ Name, MAC, Sandbox string }
		IPs        []struct{ Address netip.Prefix }
	}
}

type pods struct {
	byAddr      map[netip.Addr]fabric.Guest
	byMAC       map[fabric.MAC]fabric.Guest
	byInterface map[string]fabric.Guest
}

func readPods(files fs.FS) pods {
	found := pods{map[netip.Addr]fabric.Guest{}, map[fabric.MAC]fabric.Guest{}, map[string]fabric.Guest{}}
	for _, data := range readAll(files, "var/lib/cni/results/*") {
		var cached cachedResult
		if json.Unmarshal(data, &cached) == nil {
			found.add(cached)
		}
	}
	return found
}

func (p pods) add(cached cachedResult) {
	args := map[string]string{}
	for _, arg := range cached.Args {
		args[arg[0]] = arg[1]
	}
	if args["K8S_POD_NAME"] == "" {
		return
	}
	pod := fabric.Guest{Name: "pod " + args["K8S_POD_NAMESPACE"] + "/" + args["K8S_POD_NAME"]}
	for _, i := range cached.Result.Interfaces {
		if i.Sandbox != "" {
			_ = pod.MAC.UnmarshalText([]byte(i.MAC)) // Some plugins give none.
		} else {
			pod.Interface = i.Name // A bridge is listed before the pod's own interface.
		}
	}
	for _, ip := range cached.Result.IPs {
		p.byAddr[ip.Address.Addr()] = pod
	}
	p.byMAC[pod.MAC] = pod
	p.byInterface[pod.Interface] = pod
	delete(p.byAddr, netip.Addr{})
	delete(p.byMAC, fabric.MAC{})
	delete(p.byInterface, "")
}
