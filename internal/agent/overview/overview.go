// Package overview makes of the hosts' records what people want to see: cables and not paths, and one warning
// for each trouble. It does no I/O.
package overview

import (
	"cmp"
	"maps"
	"slices"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// textLimit is above any text that a host of this release sends.
const textLimit = wire.NoteRoom

// Overview is the whole mesh. Its lists are never nil.
type Overview struct {
	// Name is that of the host whose view this is.
	Name      string     `json:"name"`
	Hosts     []Host     `json:"hosts"`
	Cables    []Cable    `json:"cables"`
	Transfers []Transfer `json:"transfers"`
	Warnings  []Warning  `json:"warnings"`
}

// HostState says whether a host is heard.
type HostState string

// The states of a host. The last two are only known of the neighbours of those in reach.
const (
	InReach HostState = "up"
	Stopped HostState = "stopped"
	Lost    HostState = "lost"
)

// Host is one of the mesh. Guests names the first of GuestCount.
type Host struct {
	Name       string    `json:"name"`
	State      HostState `json:"state"`
	Guests     []string  `json:"guests"`
	GuestCount int       `json:"guest_count"`
}

// Transfer is one of the fastest elephants of some host.
type Transfer struct {
	Host  string      `json:"host"`
	Guest string      `json:"guest"`
	Peer  string      `json:"peer"`
	Flow  string      `json:"flow"`
	Rate  fabric.Rate `json:"rate_bps"`
	Moved bool        `json:"moved"`
	Why   string      `json:"why"`
	// Cables are the IDs of those on its routes.
	Cables []string `json:"cables"`
}

// Build takes the paths between the hosts in reach, and the notes of each such host.
func Build(self string, paths [][2]mesh.PathEnd, notes map[string][]*wire.Note) Overview {
	o := Overview{Name: self, Transfers: []Transfer{}}
	pairs := pairsOf(paths, notes)
	o.Cables = cablesOf(pairs)
	o.Hosts = hostsOf(pairs, notes)
	cableAt := map[string]string{}
	for _, cable := range o.Cables {
		for _, end := range cable.Ends {
			cableAt[end.String()] = cable.ID
		}
	}
	for host, said := range notes {
		for _, note := range said {
			if note.Transfer != nil {
				o.Transfers = append(o.Transfers, transferOf(host, note.Transfer, cableAt))
			}
		}
	}
	// Rates would shuffle the list under the reader's pointer.
	slices.SortFunc(o.Transfers, func(a, b Transfer) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Flow, b.Flow))
	})
	o.Warnings = append(cableWarnings(o.Hosts, o.Cables), hostWarnings(o.Cables, notes)...)
	return o
}

func hostsOf(pairs []*pair, notes map[string][]*wire.Note) []Host {
	hosts := map[string]Host{}
	for _, p := range pairs {
		for _, end := range p.ends {
			state := Lost
			if p.stopped || hosts[end.Host].State == Stopped {
				state = Stopped
			}
			hosts[end.Host] = Host{Name: end.Host, State: state, Guests: []string{}}
		}
	}
	for name, said := range notes {
		host := Host{Name: name, State: InReach, Guests: []string{}}
		for _, note := range said {
			if note.Guests == nil {
				continue
			}
			host.GuestCount = note.Guests.Count
			for _, guest := range note.Guests.Names {
				host.Guests = append(host.Guests, wire.Text(guest, textLimit))
			}
		}
		slices.SortFunc(host.Guests, fabric.CompareNames)
		hosts[name] = host
	}
	return slices.SortedFunc(maps.Values(hosts), func(a, b Host) int { return fabric.CompareNames(a.Name, b.Name) })
}

func transferOf(host string, note *wire.TransferNote, cableAt map[string]string) Transfer {
	transfer := Transfer{
		Host:   host,
		Guest:  wire.Text(note.Guest, textLimit),
		Peer:   wire.Text(note.Peer, textLimit),
		Flow:   wire.Text(note.Flow, textLimit),
		Why:    wire.Text(note.Why, textLimit),
		Rate:   note.Rate,
		Moved:  note.Moved,
		Cables: []string{},
	}
	for _, port := range note.Ports {
		id, known := cableAt[port]
		if known && !slices.Contains(transfer.Cables, id) {
			transfer.Cables = append(transfer.Cables, id)
		}
	}
	return transfer
}
