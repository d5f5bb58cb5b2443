// Package guests names virtual machines, containers and pods, from what their managers leave on the host.
// It asks no daemon, and a name that it cannot find is left out.
package guests

import (
	"cmp"
	"io/fs"
	"regexp"
	"sync"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Directory looks names up. It reads each source once, so it is for one request.
type Directory struct {
	interfaceName func(index int) string
	interfaces    map[int]string
	domains       func() map[string]string
	pods          func() pods
}

// NewDirectory takes the host's files, from the root on, and a way to name an interface.
func NewDirectory(files fs.FS, interfaceName func(index int) string) *Directory {
	return &Directory{
		interfaceName: interfaceName,
		interfaces:    map[int]string{0: ""},
		domains:       sync.OnceValue(func() map[string]string { return readDomains(files) }),
		pods:          sync.OnceValue(func() pods { return readPods(files) }),
	}
}

// Describe fills in the names of a guest.
func (d *Directory) Describe(g *fabric.Guest) {
	_, known := d.interfaces[g.Index]
	if !known {
		d.interfaces[g.Index] = d.interfaceName(g.Index)
	}
	g.Interface = d.interfaces[g.Index]
	pod := cmp.Or(d.pods().byAddr[g.Addr], d.pods().byMAC[g.MAC], d.pods().byInterface[g.Interface])
	if pod.Name != "" {
		g.Interface = cmp.Or(pod.Interface, g.Interface)
	}
	g.Name = cmp.Or(d.domains()[g.Interface], proxmoxName(g.Interface), pod.Name)
	// Others' text must not act on a terminal.
	g.Name = wire.Text(g.Name, wire.NoteRoom)
	g.Interface = wire.Text(g.Interface, wire.NoteRoom)
}

// Proxmox gives a virtual machine a tap and a container a veth. With its firewall, either is behind an fwpr.
var proxmoxInterface = regexp.MustCompile(`^(tap|veth|fwpr)([1-9][0-9]{2,8})[ip][0-9]+$`)

func proxmoxName(name string) string {
	parts := proxmoxInterface.FindStringSubmatch(name)
	if parts == nil {
		return ""
	}
	kinds := map[string]string{"tap": "VM", "veth": "CT", "fwpr": "guest"}
	return kinds[parts[1]] + " " + parts[2]
}
