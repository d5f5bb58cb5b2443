package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"lightpath/internal/agent"
	"lightpath/internal/agent/core"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a host's ports, peers, paths and elephants, or a controller's hosts and circuits",
		Example: "  lightpath status\n" +
			"  lightpath status --api http://127.0.0.1:7401 --token-file state/token --json",
		Args: cobra.NoArgs,
	}
	return withDaemon(cmd, "", func(client *daemon.Client, _ []string) error {
		return askEither(cmd, client, daemon.StatusRoute, describeAgent, describeController)
	})
}

// otherVersion shows an upgrade that still lacks its restart.
func (p *page) otherVersion(running string) {
	if running != daemon.Version() {
		p.text("It runs version %s, and this command is %s.", running, daemon.Version())
	}
}

func describeAgent(p *page, status agent.Status) {
	const mostElephants = 10
	controller := "no controller"
	c := status.Controller
	if c != nil {
		controller = yesOr(c.Connected, "connected to", "not connected to") + " the controller at " + c.Address
	}
	p.text("Agent %s, in %s mode, up %v, %s", status.Name, status.Mode, seconds(status.Uptime), controller)
	p.otherVersion(status.Version)
	table(p, "PRIMARY\tUPLINK\tSPEED\tMTU\tADDRESSES", status.Primaries, func(primary fabric.Primary) []any {
		return []any{primary.Name, primary.Uplinks, primary.Speed, primary.MTU, primary.Prefixes}
	})
	table(p, "PORT\tSPEED\tMTU\tSTATE", status.Ports, func(port core.PortStatus) []any {
		state := port.State
		if port.OtherSend+port.OtherReceive > 0 {
			state += fmt.Sprintf("; other traffic sends %v and receives %v", port.OtherSend, port.OtherReceive)
		}
		return []any{port.Name, port.Speed, port.MTU, state}
	})
	table(p, "NIC\tNOT USED BECAUSE", status.Skipped, func(nic host.Skipped) []any { return []any{nic.Name, nic.Why} })
	describeGuests(p, status.Guests)
	table(p, "CLASS\tON\tRATE\tCEIL\tSENT\tDROPPED", status.Classes, func(c shaper.Usage) []any {
		return []any{
			c.Class + yesOr(c.Rule > 0, fmt.Sprintf(" (rule %d)", c.Rule), ""),
			c.Interface, c.Rate, c.Ceil, fabric.Size(c.Sent), c.Dropped,
		}
	})
	if len(status.Peers) == 0 && len(status.Ports) > 0 {
		p.text("No peers%s.", yesOr(status.Controller != nil, ", until there is a circuit", ""))
	}

	table(p, "PEER\tADDRESSES", status.Peers, func(peer core.PeerStatus) []any { return []any{peer.Name, peer.Prefixes} })
	table(p, "PATH\tSTATE\tRTT\tSENDING\tRECEIVING\tSENT\tRECEIVED", status.Paths, func(path core.PathStatus) []any {
		state := string(path.State) + yesOr(path.ByPeer, " (says "+path.Peer+")", "")
		if path.HeldFor > 0 {
			state += fmt.Sprintf(", on hold for %.0f s", path.HeldFor+0.5)
		}
		return []any{
			path.Port + " > " + path.Peer + "/" + path.PeerPort, state, seconds(path.RoundTrip),
			path.SendRate, path.ReceiveRate, fabric.Size(path.SentBytes), fabric.Size(path.ReceivedBytes),
		}
	})
	elephants := status.Elephants[:min(len(status.Elephants), mostElephants)]
	services := status.Services[:min(len(status.Services), mostElephants)]
	describeElephants(p, elephants, services)
	more := len(status.Elephants) + len(status.Services) - len(elephants) - len(services)
	if more > 0 {
		p.text("`lightpath flows` lists %d more.", more)
	}
	p.warnings(status.Warnings)
}

func describeGuests(p *page, guests []core.GuestStatus) {
	const most = 10
	table(p, "GUEST\tINTERFACE\tMAC\tVLAN\tUPLINK", guests[:min(len(guests), most)], func(guest core.GuestStatus) []any {
		return []any{guest.Name, guest.Interface, guest.MAC, yesOr(guest.VLAN == 0, "", fmt.Sprint(guest.VLAN)), guest.Uplink}
	})
	if len(guests) > most {
		p.text("`lightpath status --json` lists %d more guests.", len(guests)-most)
	}
}

func describeController(p *page, status api.Status) {
	if !status.Leads {
		role := yesOr(status.Leader == "", "not leading, and no other is known to lead",
			"standing by; the leader is "+status.Leader)
		p.text("Controller on %s, up %v, %s", status.Listen, seconds(status.Uptime), role)
		p.warnings(status.Warnings)
		return
	}
	role := yesOr(status.Term == 0, "", fmt.Sprint(", leading in term ", status.Term))
	if status.Standbys != nil {
		role += fmt.Sprintf(", with %d %s", *status.Standbys, yesOr(*status.Standbys == 1, "standby", "standbys"))
	}
	p.text("Controller on %s, up %v%s", status.Listen, seconds(status.Uptime), role)
	p.otherVersion(status.Version)
	table(p, "HOST\tAGENT\tPORTS\tDEMAND\tADDRESSES", status.Hosts, func(h reconcile.HostStatus) []any {
		state := yesOr(h.Connected, "connected", yesOr(h.NoAgent, "none", "absent"))
		return []any{h.Name, state, h.Ports, h.Demand, h.Prefixes}
	})
	table(p, "SWITCH\tSTATE\tPORTS\tSET-UP", status.Switches, func(sw reconcile.SwitchStatus) []any {
		return []any{sw.Name, yesOr(sw.Reachable, "reachable", "out of reach"), sw.Ports, seconds(sw.SetUp)}
	})
	describeCircuits(p, circuitList{status.Circuits, status.Bookings})
	for _, c := range status.Circuits {
		table(p, "LIGHT ON\tFROM PORT\tTO PORT\tPOWER", c.Light, func(light driver.Light) []any {
			return []any{c.Switch, light.From, light.To, light.Power}
		})
	}
	p.warnings(status.Warnings)
}
