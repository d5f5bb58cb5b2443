package mesh

import (
	"reflect"
	"slices"
	"strings"

	"lightpath/internal/wire"
)

// Topic is a group of notes that are replaced together.
type Topic string

// The topics.
const (
	Warnings  Topic = "w"
	Cables    Topic = "c"
	Guests    Topic = "g"
	Transfers Topic = "t"
	Watching  Topic = "p"
)

const (
	mostNotesOfTopic = 64
	mostNotes        = 4*mostNotesOfTopic + 1
)

// SetNotes replaces this host's notes on a topic, and reports whether they have changed. Their keys must differ.
// Those that there is no room for are left out.
func (t *Table) SetNotes(topic Topic, notes []wire.Note) (changed bool) {
	version := t.self.version
	gone := slices.DeleteFunc(slices.Clone(t.self.notes), func(old *wire.Note) bool {
		return !strings.HasPrefix(old.Key, string(topic))
	})
	for _, note := range notes[:min(len(notes), mostNotesOfTopic)] {
		note.Key = string(topic) + note.Key
		i := slices.IndexFunc(gone, func(old *wire.Note) bool { return old.Key == note.Key })
		same := i >= 0 && reflect.DeepEqual(*gone[i], note)
		if !same && note.Size() > wire.NoteRoom {
			continue
		}
		if !same {
			t.say(wire.Change{Note: &note})
		}
		if i >= 0 {
			gone = slices.Delete(gone, i, i+1)
		}
	}
	for _, old := range gone {
		t.say(wire.Change{Note: &wire.Note{Key: old.Key}, Removed: true})
	}
	return t.self.version != version
}

// Notes lists those of each host in reach, by its name. A note never changes, so they are safe on any goroutine.
func (t *Table) Notes() map[string][]*wire.Note {
	notes := map[string][]*wire.Note{}
	for _, r := range t.ordered {
		if !r.Silent {
			notes[r.Name] = append(notes[r.Name], r.notes...)
		}
	}
	return notes
}

// Watched reports whether someone looks at the mesh from another host.
func (t *Table) Watched() bool {
	return slices.ContainsFunc(t.ordered, func(r *record) bool {
		return r != t.self && !r.Silent && slices.ContainsFunc(r.notes, func(note *wire.Note) bool { return note.Watching })
	})
}
