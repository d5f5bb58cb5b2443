package api

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/sse"

	"lightpath/internal/controller/outbox"
	"lightpath/internal/health"
)

// keptEvents is how far a reader may fall behind.
const keptEvents = 4096

// Entry is an event as it is told.
type Entry struct {
	// ID rises, also across restarts: it counts on from the microsecond at which the controller started.
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	outbox.Event
}

// Journal logs events, and keeps the latest for those who follow them. It is safe for concurrent use.
type Journal struct {
	log *slog.Logger

	mu      sync.Mutex
	entries []Entry
	lastID  int64
	// grown is closed by the next event. It is nil while nobody waits.
	grown chan struct{}
}

// NewJournal returns an empty one.
func NewJournal(log *slog.Logger) *Journal { return &Journal{log: log, lastID: time.Now().UnixMicro()} }

// Add tells of a change.
func (j *Journal) Add(event outbox.Event) {
	var attributes []slog.Attr
	for _, attribute := range [][2]string{
		{"switch", event.Switch}, {"ports", strings.ReplaceAll(strings.Trim(fmt.Sprint(event.Ports), "[]"), " ", "-")},
		{"ends", strings.Join(event.Ends, " ")}, {"reason", event.Reason}, {"author", event.Author},
	} {
		if attribute[1] != "" {
			attributes = append(attributes, slog.String(attribute[0], attribute[1]))
		}
	}
	j.log.LogAttrs(context.Background(), slog.LevelInfo, event.Kind+" "+event.What, attributes...)
	j.keep(event)
}

// Review tells of each warning once, when it appears. The log remembers those of the last review.
func (j *Journal) Review(log *health.Log, current []health.Warning) {
	for _, warning := range log.Update(j.log, current) {
		j.keep(outbox.Event{Kind: "warning", What: string(warning.Code), Reason: warning.Cause})
	}
}

func (j *Journal) keep(event outbox.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastID++
	j.entries = append(j.entries[max(0, len(j.entries)-keptEvents+1):], Entry{j.lastID, time.Now().UTC(), event})
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
}

// After returns the events that follow one, and a channel that is closed when there are more.
func (j *Journal) After(id int64) ([]Entry, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.grown == nil {
		j.grown = make(chan struct{})
	}
	if id > j.lastID { // It is another controller's.
		id = 0
	}
	count := min(max(0, j.lastID-id), int64(len(j.entries)))
	return slices.Clone(j.entries[len(j.entries)-int(count):]), j.grown
}

func (r routes) addEvents() {
	operation := huma.Operation{
		Method: http.MethodGet, Path: EventsRoute, OperationID: "stream-events", Summary: "Follow all changes",
		Description: "Server-sent events. The stream starts with those of the last 4,096 that follow Last-Event-ID.",
	}
	sse.Register(r.api, operation, map[string]any{"message": Entry{}}, func(ctx context.Context, in *struct {
		Last int64 `header:"Last-Event-ID" minimum:"0"`
	}, send sse.Sender,
	) {
		for last := in.Last; ctx.Err() == nil; {
			entries, grown := r.journal.After(last)
			for _, entry := range entries {
				last = entry.ID
				if send(sse.Message{IDString: strconv.FormatInt(entry.ID, 10), Data: entry}) != nil {
					return
				}
			}
			select {
			case <-grown:
			case <-ctx.Done():
			case <-time.After(15 * time.Second):
				if send.Comment("quiet") != nil {
					return
				}
			}
		}
	})
}
