package core

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Each host tells all others what people want to see of it, so that they can look from any.

const (
	// watchTime is how long after a look at the mesh its hosts go on telling of their transfers.
	watchTime = 10 * time.Second
	// A host tells of its fastest transfers, and of fewer where all hosts together would tell of too many.
	mostTransfers, mostTransfersInMesh = 16, 512
	mostWarnings                       = 16
	mostGuests, guestsInNote           = 128, 16
	// These are the bytes that a name and a sentence may have.
	nameLimit, sentenceLimit = 60, 400
)

// TellWarnings gives the host's, which are more than the core's.
func (c *Core) TellWarnings(warnings []health.Warning) {
	var notes []wire.Note
	for i, w := range warnings[:min(len(warnings), mostWarnings)] {
		notes = append(notes, wire.Note{Key: strconv.Itoa(i), Warning: &wire.WarningNote{
			Code:      string(w.Code),
			Interface: wire.Text(w.Interface, nameLimit),
			Cause:     wire.Text(w.Cause, sentenceLimit),
			Remedy:    wire.Text(w.Remedy, sentenceLimit),
		}})
	}
	c.mesh.SetNotes(mesh.Warnings, notes)
}

// Guests lists the stations behind the uplinks, for the shell to name.
func (c *Core) Guests() (guests []fabric.Guest) {
	for _, guest := range c.guestStatus() {
		guests = append(guests, guest.Guest)
	}
	return guests
}

// TellGuests gives their names.
func (c *Core) TellGuests(names []string) {
	names = slices.Compact(slices.SortedFunc(slices.Values(names), fabric.CompareNames))
	var notes []wire.Note
	for some := range slices.Chunk(names[:min(len(names), mostGuests)], guestsInNote) {
		note := &wire.GuestsNote{Count: len(names)}
		for _, name := range some {
			note.Names = append(note.Names, wire.Text(name, nameLimit))
		}
		notes = append(notes, wire.Note{Key: strconv.Itoa(len(notes)), Guests: note})
	}
	c.mesh.SetNotes(mesh.Guests, notes)
}

// Transfer is a note whose Guest the shell has yet to name.
type Transfer struct {
	wire.TransferNote
	Sender fabric.Guest
}

// Watched reports whether someone looks at the mesh, from any host.
func (c *Core) Watched(now time.Time) bool { return now.Before(c.watchedUntil) || c.mesh.Watched() }

// Transfers lists the fastest that are sending, or none while nobody looks.
func (c *Core) Transfers(now time.Time) (transfers []Transfer) {
	if !now.Before(c.watchedUntil) {
		c.mesh.SetNotes(mesh.Watching, nil)
	}
	if !c.Watched(now) {
		return nil
	}
	all := slices.DeleteFunc(c.elephants.Current(), func(e *placement.Elephant) bool { return e.Closed || e.Rate == 0 })
	slices.SortStableFunc(all, func(a, b *placement.Elephant) int { return cmp.Compare(b.Rate, a.Rate) })
	hosts, _ := c.mesh.Size()
	most := min(max(1, mostTransfersInMesh/max(1, hosts)), mostTransfers)
	for _, e := range all[:min(len(all), most)] {
		note := wire.TransferNote{
			Flow:  cmp.Or(nameOf(e.Inner), nameOf(e.Flow)).String(),
			Peer:  e.Peer.Name,
			Why:   wire.Text(c.explain(e), sentenceLimit),
			Rate:  roughly(e.Rate),
			Moved: e.Moved(),
		}
		for _, route := range c.routesOf(e) {
			for _, end := range route.Ends {
				note.Ports = append(note.Ports, cmp.Or(end.Host, c.config.Name)+"/"+end.Port)
			}
		}
		transfers = append(transfers, Transfer{note, c.senderOf(e)})
	}
	return transfers
}

// roughly keeps two digits, so that a steady transfer is no news.
func roughly(rate fabric.Rate) fabric.Rate {
	step := max(1, fabric.Rate(math.Pow10(int(math.Log10(float64(rate)))-1)))
	return (rate + step/2) / step * step
}

// TellTransfers gives them back, with their guests' names.
func (c *Core) TellTransfers(transfers []Transfer) {
	var notes []wire.Note
	for i, transfer := range transfers {
		transfer.Guest = wire.Text(transfer.Guest, nameLimit)
		note := wire.Note{Key: strconv.Itoa(i), Transfer: &transfer.TransferNote}
		if note.Size() >= wire.NoteRoom {
			transfer.Ports = nil
		}
		notes = append(notes, note)
	}
	c.mesh.SetNotes(mesh.Transfers, notes)
}

// Watch says that someone looks at the mesh from this host.
func (c *Core) Watch(now time.Time) {
	c.watchedUntil = now.Add(watchTime)
	c.mesh.SetNotes(mesh.Watching, []wire.Note{{Watching: true}})
}

// Overview returns a function that describes the mesh as it is now, and is safe on any goroutine.
func (c *Core) Overview() func() overview.Overview {
	name := c.config.Name
	paths := c.mesh.Paths()
	notes := c.mesh.Notes()
	return func() overview.Overview { return overview.Build(name, paths, notes) }
}
