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
