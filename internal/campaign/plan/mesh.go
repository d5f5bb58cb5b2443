package plan

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"lightpath/internal/config"
)

const (
	meshPort     = 7404
	maxMeshSites = 100
)

// Mesh makes each site test all others. They run the same file, and ask each other for their results.
type Mesh struct {
	KeyFile string `yaml:"key_file" config:"bare"`
	Port    int    `yaml:"port"`

	// Members are all sites, and Self is the name of this host's. It is empty on a host that only reports.
	Members []Site
	Self    string
}

func (p *Plan) completeMesh(file *config.File, self string) (err error) {
	m := p.Mesh
	switch {
	case m == nil:
		return nil
	case m.KeyFile == "" || slices.Contains([]string{"true", "false", "yes", "no"}, m.KeyFile):
		return file.Errorf("mesh",
			"a mesh needs a key; make one with `lightpath keygen mesh.key`, and write `mesh: mesh.key`")
	case file.Has("mesh.port") && (m.Port < 1 || m.Port > 65535):
		return file.Errorf("mesh.port", "port is out of range; give 1 to 65535")
	case len(p.Sites) < 2 || len(p.Sites) > maxMeshSites:
		return file.Errorf("mesh", "a mesh has 2 to %d sites; list this host too, or split the mesh", maxMeshSites)
	case self != "" && !slices.ContainsFunc(p.Sites, func(s Site) bool { return s.Name == self }):
		return fmt.Errorf("%s has no site %q; give --as a name from it, such as %q", p.Path, self, p.Sites[0].Name)
	}

	m.KeyFile = file.Resolve(m.KeyFile)
	m.Port = cmp.Or(m.Port, meshPort)
	m.Members = p.Sites
	m.Self = self
	if self == "" {
		m.Self, err = findSelf(p.Sites)
	}
	p.Sites = slices.DeleteFunc(slices.Clone(p.Sites), func(s Site) bool { return m.Self == "" || s.Name == m.Self })
	return err
}

// findSelf returns no name if this host is none of the sites.
func findSelf(sites []Site) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	own, err := ownAddresses()
	if err != nil {
		return "", err
	}

	hostname, _ := os.Hostname()
	// Debian's /etc/hosts gives a host's own name an address on the loopback.
	isOwn := func(addr netip.Addr) bool { return addr.IsLoopback() || own[addr.Unmap().WithZone("")] }
	local := make([]bool, len(sites))
	var resolving sync.WaitGroup
	for i, site := range sites {
		resolving.Go(func() {
			addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", site.Server.Host)
			local[i] = site.Server.Host == hostname || slices.ContainsFunc(addrs, isOwn)
		})
	}

	resolving.Wait()
	var self string
	for i, site := range sites {
		if local[i] && self != "" {
			return "", fmt.Errorf("both %q and %q are this host; choose one with --as", self, site.Name)
		}
		if local[i] {
			self = site.Name
		}
	}
	return self, nil
}

func ownAddresses() (map[netip.Addr]bool, error) {
	addrs, err := net.InterfaceAddrs()
	own := map[netip.Addr]bool{}
	for _, addr := range addrs {
		prefix, _ := netip.ParsePrefix(addr.String())
		own[prefix.Addr()] = true
	}
	return own, err
}
