package agent

import (
	"os"

	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/guests"
)

// Guests are named only when someone asks, and outside the main loop, since that reads files and netlink.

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
	for i := range status.Elephants {
		directory.Describe(&status.Elephants[i].Guest)
	}
}

func nameGuestsInFlows(flows *core.Flows) {
	directory := newDirectory()
	for i := range flows.Elephants {
		directory.Describe(&flows.Elephants[i].Guest)
	}
	for i := range flows.Arriving {
		directory.Describe(&flows.Arriving[i].Guest)
	}
}
