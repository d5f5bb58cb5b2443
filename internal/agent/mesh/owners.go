package mesh

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/gaissmai/bart"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Owner is the host that an address belongs to. The zero Owner is nobody.
type Owner struct {
	Instance wire.Instance
	Name     string
	// Primary is the interface of that host behind which the address lives.
	Primary fabric.Primary
	// Ours says that it is this host, and Contested that there are several.
	Ours, Contested bool
}

type claim struct {
	fabric.Endpoint
	host *Host
}

// Owners says whose each address is. It does not change once made.
type Owners struct {
	self   wire.Instance
	claims *bart.Table[[]claim]
	// primaries holds the peers' own MAC addresses.
	primaries map[fabric.MAC][]claim
	conflicts []health.Warning
}

// Owners is only worked out when it is needed, since a large mesh changes far more often.
func (t *Table) Owners() *Owners {
	if t.owners == nil {
		t.owners = t.findOwners()
	}
	return t.owners
}

func (t *Table) ownersChanged() {
	t.owners = nil
	t.out.Changed = true
}

func (t *Table) findOwners() *Owners {
	owners := &Owners{
		self:      t.self.Instance,
		claims:    &bart.Table[[]claim]{},
		primaries: map[fabric.MAC][]claim{},
	}
	for _, r := range t.ordered {
		host := r.Host
		for _, endpoint := range r.prefixes() {
			others, _ := owners.claims.Get(endpoint.Prefix)
			owners.claims.Insert(endpoint.Prefix, append(others, claim{endpoint, &host}))
		}
		for _, primary := range host.Primaries {
			own := claim{fabric.Endpoint{VLAN: primary.VLAN, MAC: primary.MAC}, &host}
			if r != t.self {
				owners.primaries[primary.MAC] = append(owners.primaries[primary.MAC], own)
			}
		}
	}
	for prefix, claims := range owners.claims.All() {
		for _, c := range claims {
			rivals := strongest(claims, c.VLAN)
			if contested(rivals) {
				owners.conflicts = append(owners.conflicts, conflict(prefix, rivals))
			}
		}
	}
	owners.conflicts = health.Tidy(owners.conflicts)
	return owners
}

// Of finds the owner of an address, for a frame on a VLAN. The longest prefix wins.
func (o *Owners) Of(addr netip.Addr, vlan uint16) Owner {
	claims, found := o.claims.Lookup(addr)
	if !found {
		return Owner{}
	}
	return o.choose(claims, vlan)
}

func (o *Owners) choose(claims []claim, vlan uint16) Owner {
	claims = strongest(claims, vlan)
	if contested(claims) {
		return Owner{Contested: true}
	}
	host := claims[0].host
	return Owner{Instance: host.Instance, Name: host.Name, Primary: claims[0].primary(), Ours: host.Instance == o.self}
}

// strongest narrows the claims to a prefix down. A switch may change tags, so a VLAN only counts if it has a claim.
func strongest(claims []claim, vlan uint16) []claim {
	if len(claims) == 1 {
		return claims
	}
	for _, weaker := range []func(claim) bool{
		func(c claim) bool { return c.host.Silent },
		func(c claim) bool { return c.VLAN != vlan },
	} {
		rest := slices.DeleteFunc(slices.Clone(claims), weaker)
		if len(rest) > 0 {
			claims = rest
		}
	}
	// These may all be one host, that has stopped more than once.
	if claims[0].host.Silent {
		return claims[len(claims)-1:]
	}
	return claims
}

func contested(claims []claim) bool {
	return slices.ContainsFunc(claims, func(c claim) bool { return c.host.Instance != claims[0].host.Instance })
}

func (c claim) primary() fabric.Primary {
	for _, primary := range c.host.Primaries {
		if primary.MAC == c.MAC && primary.VLAN == c.VLAN {
			return primary
		}
	}
	return fabric.Primary{}
}

func conflict(prefix netip.Prefix, rivals []claim) health.Warning {
	var names []string
	for _, rival := range rivals {
		names = append(names, rival.host.Name+"/"+rival.primary().Name)
	}
	slices.Sort(names)
	return health.AddressConflict.Warn(
		health.About{Peer: strings.Join(names, " and "), Detail: fabric.FormatPrefix(prefix)},
	)
}

// Prefixes lists those that a host claims, in order.
func (t *Table) Prefixes(host wire.Instance) (prefixes []netip.Prefix) {
	if t.records[host] == nil {
		return nil
	}
	for _, endpoint := range t.records[host].prefixes() {
		prefixes = append(prefixes, endpoint.Prefix)
	}
	return prefixes
}

func samePrimaries(a, b []fabric.Primary) bool {
	return slices.EqualFunc(a, b, func(x, y fabric.Primary) bool {
		sameLink := x.MTU == y.MTU && x.Speed == y.Speed && x.Capacity == y.Capacity
		return sameLink && x.Name == y.Name && x.MAC == y.MAC && x.VLAN == y.VLAN
	})
}
