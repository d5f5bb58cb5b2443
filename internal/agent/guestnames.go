package agent

import (
	"cmp"
	"os"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/guests"
	"lightpath/internal/fabric"
)

// Guests are named outside the main loop, since that reads files and netlink.

// nameTime is how long a name is taken to hold.
const nameTime = time.Minute

// guestNames remembers names, for those who need them again and again. Any goroutine may use it.
type guestNames struct {
	mu    sync.Mutex
	known map[fabric.Guest]string
	// directory was opened when known was last emptied or lacked a guest.
	directory       *guests.Directory
	emptied, opened time.Time
}

// of is empty for the host itself. It is the shortest name that tells a guest from the others.
func (n *guestNames) of(guest fabric.Guest) string {
	if guest.Index == 0 && guest.MAC == (fabric.MAC{}) {
		return ""
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.emptied) > nameTime {
		n.known = map[fabric.Guest]string{}
		n.emptied = time.Now()
	}
	name, known := n.known[guest]
	if known {
		return name
	}
	if time.Since(n.opened) > tellInterval {
		n.directory = newDirectory()
		n.opened = time.Now()
	}
	described := guest
	n.directory.Describe(&described)
	n.known[guest] = cmp.Or(described.Name, described.String())
	return n.known[guest]
}

func newDirectory() *guests.Directory {
	return guests.NewDirectory(os.DirFS("/"), func(index int) string {
		link, err := netlink.LinkByIndex(index)
		if err != nil {
			return ""
		}
		return link.Attrs().Name
	})
}

func nameGuestsInStatus(status *core.Status) {
	directory := newDirectory()
	for i := range status.Guests {
		directory.Describe(&status.Guests[i].Guest)
	}
	nameSenders(directory, status.Elephants, status.Services)
}

func nameGuestsInFlows(flows *core.Flows) {
	directory := newDirectory()
	nameSenders(directory, flows.Elephants, flows.Services)
	for i := range flows.Arriving {
		directory.Describe(&flows.Arriving[i].Guest)
	}
}

func nameSenders(directory *guests.Directory, lists ...[]core.ElephantStatus) {
	for _, list := range lists {
		for i := range list {
			directory.Describe(&list[i].Guest)
		}
	}
}
