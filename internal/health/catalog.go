package health

// Trouble with a host.
const (
	NoAgent          Code = "no_agent"
	NoTCX            Code = "no_tcx"
	NoPrimary        Code = "no_primary"
	NoUplink         Code = "no_uplink"
	NoAddress        Code = "no_address"
	TooManyAddresses Code = "too_many_addresses"
	TooManyGuests    Code = "too_many_guests"
	TooManyHosts     Code = "too_many_hosts"
	RouteFailed      Code = "route_failed"
	TooManyElephants Code = "too_many_elephants"
	EgressFilters    Code = "egress_filters"
	TrafficClasses   Code = "traffic_classes"
	MemberRules      Code = "bond_member_rules"
	XDPProgram       Code = "xdp_program"
	EncryptedUplink  Code = "encrypted_uplink"
	NotTCPOrUDP      Code = "not_tcp_or_udp"
	ProgramInTheWay  Code = "program_in_the_way"
	ProgramDisplaced Code = "program_displaced"
	AttachFailed     Code = "attach_failed"
	NotShaped        Code = "not_shaped"
	RuleHidden       Code = "rule_hidden"
	ReloadFailed     Code = "reload_failed"
	NotForwarding    Code = "not_forwarding"
	Paused           Code = "paused"
	Observing        Code = "observing"
	HistoryFailed    Code = "history_failed"
	HistoryDamaged   Code = "history_damaged"
)

// Trouble with a port.
const (
	PortMissing Code = "port_missing"
	PortDown    Code = "port_down"
	PortUnfit   Code = "port_unfit"
	NoCarrier   Code = "no_carrier"
	PortMTU     Code = "port_mtu"
	TunnelMTU   Code = "tunnel_mtu"
	PortSlower  Code = "port_slower"
	PortUnpaced Code = "port_unpaced"
	ARPFlux     Code = "arp_flux"
	NoSpareNIC  Code = "no_spare_nic"
	NoPeer      Code = "no_peer"
	WrongKey    Code = "wrong_key"
)

// Trouble with a path.
const (
	NoAnswer         Code = "no_answer"
	Silent           Code = "path_silent"
	Lossy            Code = "path_lossy"
	FullSizeLost     Code = "full_size_lost"
	DataLost         Code = "data_lost"
	PathWorse        Code = "path_worse"
	FlowBlocked      Code = "flow_blocked"
	StatefulFirewall Code = "stateful_firewall"
	FlowStalled      Code = "flow_stalled"
	PeerObjects      Code = "peer_objects"
	BehindRouter     Code = "behind_router"
	RoutedOverPort   Code = "routed_over_port"
	StripeStopped    Code = "stripe_stopped"
	NameConflict     Code = "name_conflict"
	AddressConflict  Code = "address_conflict"
	VersionMismatch  Code = "version_mismatch"
	PeerStopped      Code = "peer_stopped"
	PeerLost         Code = "peer_lost"
)

// Trouble with the controller and its switches.
const (
	ControllerUnreachable Code = "controller_unreachable"
	AgentRejected         Code = "agent_rejected"
	HostAbsent            Code = "host_absent"
	UnknownPort           Code = "unknown_port"
	SwitchUnreachable     Code = "switch_unreachable"
	CircuitRefused        Code = "circuit_refused"
	CircuitUnproven       Code = "circuit_unproven"
	CircuitUnused         Code = "circuit_unused"
	Miswired              Code = "miswired"
	StoreFailed           Code = "store_failed"
	PortNotFound          Code = "port_not_found"
	BookingUnmet          Code = "booking_unmet"
	NoLeader              Code = "no_leader"
	CampaignStopped       Code = "campaign_stopped"
	CableBad              Code = "cable_bad"
	SitesFailing          Code = "sites_failing"
	EtcdMemberDown        Code = "etcd_member_down"
	StandbyLost           Code = "standby_lost"
	SwitchPortUnfit       Code = "switch_port_unfit"
)

type texts struct{ cause, remedy string }

var catalog = map[Code]texts{
	NoAgent: {
		"no agent or controller answers on this host",
		"start an agent with `lightpath agent --key-file FILE --port IFACE`; if one is running, give its --state-dir"},
	NoTCX: {
		"an agent cannot run here: {detail}",
		"run as root, on a kernel with TCX: Linux 6.6 or later, or RHEL 9.4 or later"},
	NoPrimary: {
		"no primary (the interface to the LAN) was found, so nothing is moved",
		"check in `ip address` that it is up and has an address, or name it with --primary"},
	NoUplink: {
		"the primary {interface} is a tunnel or a tap with no NIC beneath it, so its transfers are not moved; " +
			"moving them could skip its encryption",
		"set --primary to the interface that the tunnel runs over, and the tunnel's own UDP packets can move"},
	NoAddress: {
		"the primary {interface} has no global address, so nothing is moved from it",
		"give it an address, or name another interface with --primary"},
	TooManyGuests: {
		"this host has more than {detail} guest MAC addresses, which is the limit, so flows from further ones are not moved",
		"look for a VM or container that sends from many MAC addresses; `lightpath status --json` lists the guests"},
	TooManyHosts: {
		"the mesh has more than {detail} hosts, which is the limit, so flows to further ones are not moved",
		"split it into smaller meshes, each with its own key"},
	RouteFailed: {
		"the route {detail} loses frames, although each hop works on its own",
		"check that every switch and NIC on the route passes MAC addresses that begin with 4e:50 and 4e:51, " +
			"which relayed frames use"},
	TooManyAddresses: {
		"this host has more than {detail} addresses, which is the limit, so flows from further ones are not moved",
		"use --primary to name only the interfaces that carry bulk transfers"},
	TooManyElephants: {
		"this host has {detail} elephants (bulk flows), which is the limit, so further ones are not moved",
		"make the `move: always` rules match fewer flows, or raise --elephant-size"},
	EgressFilters: {
		"transfers stay on {interface}, because moved packets would skip its tc egress filters",
		"put the filters on a bridge or VLAN above {interface}, where they also see moved packets; " +
			"`tc filter show dev {interface} egress` and `tc filter show dev {interface}` list them"},
	TrafficClasses: {
		"transfers stay on {interface}, because moved packets would skip the limits of its {detail} qdisc",
		"put the qdisc on a bridge or VLAN above {interface}, where it also limits moved packets"},
	MemberRules: {
		"transfers stay on the bond {interface}, because moved packets would skip {detail}",
		"put nftables rules on {interface} itself, and tc filters or qdiscs on a bridge or VLAN above it, " +
			"where they also see moved packets"},
	XDPProgram: {
		"transfers stay on {interface}, because moved packets would skip its XDP program",
		"find the program with `ip link show {interface}`; " +
			"transfers move once it is detached, so do that only if you do not need it"},
	EncryptedUplink: {
		"transfers stay on {interface}, because it carries {detail} and moved packets would not be encrypted",
		"encrypt with WireGuard or TLS instead, whose packets stay encrypted when they move"},
	NotTCPOrUDP: {
		"bulk traffic to a peer stays on the primary, because it is sent as {detail} and only TCP and UDP can move",
		"to have it moved, use a tunnel that runs over UDP, such as WireGuard, VXLAN or IPsec with UDP encapsulation"},
	ProgramInTheWay: {
		"packets on {interface} do not reach Lightpath, because the TCX program {detail} runs first and ends the chain",
		"have that program return TCX_NEXT for packets that it allows; " +
			"`bpftool net show dev {interface}` lists the programs"},
	ProgramDisplaced: {
		"something removed Lightpath's eBPF program from {interface}, or attached another after it; " +
			"the agent has repaired that",
		"if it keeps happening, look for the other program with `bpftool net show dev {interface}`"},
	AttachFailed: {
		"the agent cannot attach to {interface}: {detail}",
		"correct that; the agent tries again every 5 s"},
	RuleHidden: {
		"{detail}",
		"put the narrower rule first, since the first that matches wins"},
	NotShaped: {
		"traffic on {interface} is not shaped: {detail}",
		"correct the agent's config or the qdisc; `tc qdisc show dev {interface}` shows the present one"},
	ReloadFailed: {
		"the config was not reloaded, so the old rules are still in force: {detail}",
		"correct the file, and send SIGHUP again"},
	NotForwarding: {
		"{detail} is advertised, but IP forwarding is off on this host",
		"if this host is that network's router, set the sysctl net.ipv4.ip_forward or net.ipv6.conf.all.forwarding to 1; " +
			"if not, leave out --advertise"},
	Paused: {
		"the agent is paused, and moves nothing",
		"run `lightpath resume`"},
	Observing: {
		"the agent only observes, and moves nothing",
		"see what it would do with `lightpath flows`, then start it without --observe"},
	HistoryFailed: {
		"the history cannot be written: {detail}; transfers are not affected",
		"check that directory's free space and permissions; " +
			"the agent keeps the records in memory, and tries again every minute"},
	HistoryDamaged: {
		"the history file was damaged, so the agent started a new one; transfers are not affected",
		"look for disk errors in `dmesg`; then remove the old file, {detail}, to clear this warning"},

	PortMissing: {
		"the port {interface} does not exist",
		"check its name in `ip link`, or plug the NIC in; the agent uses it as soon as it appears"},
	PortDown: {
		"the port {interface} was set down",
		"run `ip link set {interface} up`"},
	PortUnfit: {
		"{interface} cannot be a port: {detail}",
		"give --port a spare Ethernet interface; `ip link` lists them"},
	NoCarrier: {
		"the port {interface} has no carrier, or lost it a moment ago",
		"check the cable, and that the port at its other end is up; `ethtool {interface}` shows the link"},
	PortMTU: {
		"the port {interface} is not used: {detail}",
		"set the ports at both ends to the primary's MTU with `ip link set`"},
	TunnelMTU: {
		"the tunnel {interface} is not used, because it would fragment full-size packets: {detail}",
		"raise the MTU of every link that the tunnel runs over; " +
			"if it runs over the wrong interface, add a route to its far end"},
	PortSlower: {
		"the port {interface} is not used: {detail}",
		"check the speed with `ethtool` at both ends; if a NIC reports it wrongly, set --speed; " +
			"to use a slower port as well, set --mode balance"},
	PortUnpaced: {
		"transfers stay on the primary, because its fq qdisc paces them and the port {interface} cannot: {detail}",
		"if the port's present qdisc is not needed, run `tc qdisc replace dev {interface} root fq`, " +
			"and add the primary's maxrate if it has one"},
	ARPFlux: {
		"the port {interface} is on the primary's LAN and answers ARP for it, " +
			"so peers send to the port in place of the primary",
		"run `sysctl -w net/ipv4/conf/{interface}/arp_ignore=1`, or give the ports a VLAN of their own on the switch"},
	NoSpareNIC: {
		"--port auto found no spare NIC",
		"add a NIC, or free one: it must have no address or route, and be in no bond or bridge; " +
			"while the agent runs, `lightpath status` says why it skipped each"},
	NoPeer: {
		"no peer was found on {interface}",
		"check the cable, and that an agent runs at its other end with that interface as a --port"},
	WrongKey: {
		"frames from {peer} on {interface} are signed with another key",
		"if that host belongs to this fabric, give both hosts the same key file; compare the files with `sha256sum`"},

	NoAnswer: {
		"{peer} is heard on {interface}, but does not answer probes",
		"check that the cable works in both directions, and run `lightpath status` on {peer}"},
	Silent: {
		"the path to {peer} on {interface} went silent{detail}",
		"check the cable or circuit, and run `lightpath status` on {peer}"},
	Lossy: {
		"the path to {peer} on {interface} loses packets{detail}",
		"check the cable and the optics, and the errors in `ip -s link show {interface}`"},
	FullSizeLost: {
		"the path to {peer} on {interface} passes small frames but not full-size ones{detail}",
		"raise the MTU of any switch between the ports to the one in `ip link show {interface}`; " +
			"if the cable is direct, replace it"},
	DataLost: {
		"the path to {peer} on {interface} passes probes but not data{detail}",
		"look for a firewall or ACL between the ports, and for drops in `tc -s qdisc show dev {interface}`"},
	PathWorse: {
		"transfers to {peer} stay on the primary for now: {detail}",
		"look for errors on both ports with `ip -s link`, and for a slow or congested switch between them"},
	FlowBlocked: {
		"{detail} is not moved, because it was not seen to reach {peer} over {interface}; " +
			"a firewall or NAT may be in the way, or its destination has left {peer}",
		"if this traffic should get through, trace it with `tcpdump` on both hosts; " +
			"if it is blocked on purpose, nothing needs to change"},
	StatefulFirewall: {
		"connections to {peer} stay on {interface}, " +
			"because a stateful firewall on the way checks TCP sequence numbers and would block them when they move back",
		"to have them moved, exempt the traffic between these two hosts from that firewall's TCP window check"},
	FlowStalled: {
		"{detail} stalled on the path to {peer}, so it is back on {interface}",
		"look for a filter on either port or between them; " +
			"try `nft list ruleset` and `tc filter show dev PORT ingress` on both hosts"},
	PeerObjects: {
		"{peer} does not accept moved traffic over the path on {interface}: {detail}",
		"run `lightpath doctor` on {peer}"},
	BehindRouter: {
		"transfers to {peer} stay on {interface}, because there is a router between the two hosts",
		"first make sure that no stateful firewall is between them, since one can stall moved connections; " +
			"only then set --routed"},
	RoutedOverPort: {
		"a route already sends {detail} out of the port {interface}, so Lightpath leaves that traffic alone",
		"nothing needs to change; remove that route only if {detail} can also be reached over the LAN"},
	StripeStopped: {
		"connections to {peer} are not striped: {detail}",
		"compare the links' errors with `ip -s link`; if the links always differ in delay or loss, use --mode balance"},
	NameConflict: {
		"more than one host is named {peer}, so transfers to them may stay on the primary",
		"give each agent its own --name"},
	AddressConflict: {
		"{detail} is claimed by {peer}, so flows to it move only if their MAC address shows which host is meant",
		"if that is a mistake, remove it from `ip address` or --advertise on all hosts but one; " +
			"if it is intended, set --primary to the interfaces that lack that address"},
	VersionMismatch: {
		"{peer} on {interface} runs a release that this agent cannot talk to, so their transfers stay on the primary",
		"upgrade Lightpath on {detail}, and restart its agent"},
	PeerStopped: {
		"the agent on {peer} was stopped, so its cables are unused",
		"start it again on {peer}; if it is a service, run `systemctl start lightpath-agent` there"},
	PeerLost: {
		"{peer} does not answer on any of its {detail} cables",
		"check that {peer} is up, and that its agent runs"},

	ControllerUnreachable: {
		"no new circuits, since the controller is out of reach: {detail}",
		"check that the controller is running, that --controller gives its address, and that both have the same key file"},
	AgentRejected: {
		"an agent at {peer} was turned away: {detail}",
		"read that agent's log; it needs the same key file as the controller, and a release that the controller can talk to"},
	HostAbsent: {
		"the host {peer} is in the config but has no agent connected",
		"start its agent, and check that it has --controller and the name {peer}"},
	UnknownPort: {
		"the config names {peer}/{interface}, but that agent has no such port",
		"correct the switch's `ports`, or start the agent with `--port {interface}`"},
	SwitchUnreachable: {
		"the switch {peer} is out of reach: {detail}",
		"check its address and login in the config; `lightpath controller check --trace --config FILE` shows " +
			"what it answers, but cannot share a serial line or `listen` with a running controller"},
	CircuitRefused: {
		"the switch did not make the circuit between {peer}: {detail}",
		"run `lightpath controller check --config FILE`, which compares the config's `ports` with the switch"},
	CircuitUnproven: {
		"the circuit between {peer} was made, but probes did not pass{detail}",
		"check both hosts' cables and transceivers; if links are slow to come up, raise the switch's `link_up_timeout`"},
	CircuitUnused: {
		"the circuit between {peer} was proven, but their elephants did not move onto it",
		"while the transfer runs, `lightpath flows` on the sending host says why"},
	Miswired: {
		"{detail}",
		"correct the switch's `ports` in the config, or the cabling"},
	StoreFailed: {
		"no new circuits or bookings, since they cannot be stored: {detail}",
		"free space on the disk of state_dir; with etcd, look at `etcdctl alarm list`"},
	EtcdMemberDown: {
		"the etcd member at {peer} {detail}",
		"look at its log, and at `etcdctl endpoint health --cluster`; controllers need more than half of the members"},
	StandbyLost: {
		"the standby controller has gone, so none could take over from this one",
		"start it again, or run `lightpath doctor` on its host; if it is gone for good, restart this controller"},
	SwitchPortUnfit: {
		"the switch says that {detail}",
		"enable the port on the switch; if it has failed, move its fibres to another port, and correct `ports`"},
	PortNotFound: {
		"trials have not found {peer}/{interface} on any switch{detail}",
		"check its cable, and that its switch port is listed in `ports`; " +
			"the controller keeps searching, for which another host needs an idle port"},
	BookingUnmet: {
		"{peer} has no working circuit: {detail}",
		"correct that, or book other ports"},
	CampaignStopped: {
		"the campaign does not run: {detail}",
		"correct that; the controller tries again every 10 s"},
	NoLeader: {
		"no new circuits, since no controller is known to lead: {detail}",
		"run `lightpath controller check --config FILE` on each controller's host, which tests etcd and the login"},
	CableBad: {
		"the cable from {detail} loses probes, while other ports of that switch work",
		"reseat or replace the cable on {interface} of {peer}; then try its transceivers, and another switch port"},
	SitesFailing: {
		"of the campaign's sites, {detail}",
		"open Sites on the controller's web page, which gives the reason for each"},
}
