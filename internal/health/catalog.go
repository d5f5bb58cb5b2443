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
	NoSpareCard Code = "no_spare_card"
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
	SwitchPortUnfit       Code = "switch_port_unfit"
)

type texts struct{ cause, remedy string }

var catalog = map[Code]texts{
	NoAgent: {
		"no agent or controller answers on this host",
		"start one with `lightpath agent --key-file FILE --port IFACE`, or give the --state-dir of one that runs"},
	NoTCX: {
		"an agent cannot run here: {detail}",
		"run as root, on a kernel with TCX: Linux 6.6 or later, or RHEL 9.4 or later"},
	NoPrimary: {
		"no primary is present, so nothing is moved",
		"check `ip address`, or name the primary with --primary"},
	NoUplink: {
		"no NIC lies beneath the primary {interface}, so its transfers stay; " +
			"a tunnel's packets may still have to be encrypted",
		"name the interface that the tunnel runs over with --primary, and its UDP packets move as they are"},
	NoAddress: {
		"the primary {interface} has no global address, so nothing is moved from it",
		"check `ip address show {interface}`"},
	TooManyGuests: {
		"more than {detail} MAC addresses send through this host's uplinks, and flows of the later ones are not moved",
		"`lightpath status --json` lists them; look for a guest that makes addresses up"},
	TooManyHosts: {
		"the mesh has more than {detail} hosts, and flows to the later ones are not moved",
		"split it into meshes with different keys"},
	RouteFailed: {
		"the route {detail} loses its frames, although each of its paths works",
		"relayed frames have MAC addresses that begin with 4e:50 and 4e:51; let every switch and NIC on the way pass those"},
	TooManyAddresses: {
		"this host has more than {detail} addresses, and flows of the later ones are not moved",
		"name only the primaries that carry bulk, with --primary"},
	TooManyElephants: {
		"this host has {detail} elephants, which is the limit, and further ones are not moved",
		"narrow the `move: always` rules, or raise --elephant-size"},
	EgressFilters: {
		"{interface} has tc egress filters that would not see moved packets, so its transfers stay",
		"look at `tc filter show dev {interface} egress`; if bulk may skip them, set --bypass-filters"},
	TrafficClasses: {
		"the {detail} qdisc on {interface} has limits that would not hold for moved packets, so its transfers stay",
		"put the qdisc on a bridge or VLAN above {interface}, where it holds for them too; " +
			"if bulk may skip it, set --bypass-filters"},
	MemberRules: {
		"moved packets would skip {detail}, so the transfers of the bond {interface} stay",
		"put such rules on {interface} itself; if bulk may skip them, set --bypass-filters"},
	XDPProgram: {
		"packets from a port would skip the XDP program on {interface}, so its transfers stay",
		"`ip link show {interface}` names the program; if bulk may skip it, set --bypass-filters"},
	EncryptedUplink: {
		"{interface} carries {detail}, and a port would not encrypt, so its transfers stay",
		"to move encrypted transfers, use WireGuard or TLS, whose packets move as they are; " +
			"for Wi-Fi, --bypass-filters moves them in clear"},
	NotTCPOrUDP: {
		"this host sends bulk to a peer as {detail}, which stays on the primary since only TCP and UDP move",
		"a tunnel in UDP, such as WireGuard, VXLAN or IPsec with UDP encapsulation, does move"},
	ProgramInTheWay: {
		"packets on {interface} do not reach Lightpath, because the TCX program {detail} runs first and ends the chain",
		"have that program return TCX_NEXT for packets that it allows; " +
			"`bpftool net show dev {interface}` lists the programs"},
	ProgramDisplaced: {
		"something removed Lightpath's program on {interface}, or attached another after it; that was repaired",
		"if it keeps happening, find the other program's owner with `bpftool net show dev {interface}`"},
	AttachFailed: {
		"{interface} cannot be used: {detail}",
		"the agent keeps trying; look at `dmesg` and `bpftool net show dev {interface}`"},
	RuleHidden: {
		"{detail}",
		"put the narrower rule first, since the first that matches wins"},
	NotShaped: {
		"{interface} is not shaped: {detail}",
		"look at the config, and at `tc qdisc show dev {interface}`"},
	ReloadFailed: {
		"the old rules are still in force: {detail}",
		"correct the file, and send SIGHUP again"},
	NotForwarding: {
		"{detail} is advertised, but this host does not forward its packets",
		"turn on net.ipv4.ip_forward or net.ipv6.conf.all.forwarding with `sysctl -w`, or leave --advertise out"},
	Paused: {
		"the agent is paused, and moves nothing",
		"run `lightpath resume`"},
	Observing: {
		"the agent only observes, and moves nothing",
		"see what it would do with `lightpath flows`, then start it without --observe"},
	HistoryFailed: {
		"the history cannot be written: {detail}; transfers are not affected",
		"check that directory's space and rights, or move the file away; " +
			"the agent keeps the records in memory, and tries again each minute"},
	HistoryDamaged: {
		"the history's file was damaged, so a new one was begun; transfers are not affected",
		"check the disk with `dmesg`; then remove the old file, {detail}, which ends this warning"},

	PortMissing: {
		"the port {interface} is not there",
		"plug it in, and the agent takes it up; `ip link` lists the interfaces"},
	PortDown: {
		"the port {interface} was set down",
		"run `ip link set {interface} up`"},
	PortUnfit: {
		"{interface} cannot be a port: {detail}",
		"give --port a spare Ethernet interface; `ip link` lists them"},
	NoCarrier: {
		"the port {interface} has, or lately had, no carrier",
		"check the cable and the far end, and `ethtool {interface}`"},
	PortMTU: {
		"the port {interface} is left unused: {detail}",
		"give the ports at both ends the primary's MTU, with `ip link set {interface} mtu N`"},
	TunnelMTU: {
		"the tunnel {interface} is left unused, since it would fragment full packets: {detail}",
		"if that is the wrong interface, add a route to the far end; " +
			"otherwise raise the MTU of all links beneath, which `lightpath measure path` checks"},
	PortSlower: {
		"the port {interface} is left unused: {detail}",
		"check `ethtool {interface}` at both ends; if a card reports the wrong speed, set --speed; " +
			"--mode balance also uses slower ports"},
	PortUnpaced: {
		"the port {interface} cannot pace transfers as fq does on the primary, so they stay: {detail}",
		"run `tc qdisc replace dev {interface} root fq`, with any maxrate that the primary's fq has"},
	ARPFlux: {
		"the port {interface} is on the primary's LAN and answers ARP for it, " +
			"so peers send to the port in place of the primary",
		"run `sysctl -w net.ipv4.conf.{interface}.arp_ignore=1`, or give the ports a VLAN of their own on the switch"},
	NoSpareCard: {
		"--port auto finds no card that is free",
		"`lightpath status` says what each is used for; name one with --port to use it all the same"},
	NoPeer: {
		"no peer is heard on {interface}",
		"check the cable, and run `lightpath status` on the host at its other end"},
	WrongKey: {
		"frames from {peer} on {interface} are signed with another key",
		"if that host belongs to this fabric, give it the same key file; compare them with `sha256sum`"},

	NoAnswer: {
		"greetings in the name of {peer} arrive on {interface}, but nobody answers probes",
		"the link works in one direction, or the greetings are a recording; run `lightpath status` on {peer}"},
	Silent: {
		"the path to {peer} on {interface} went silent{detail}",
		"check the cable or circuit, and run `lightpath status` on {peer}"},
	Lossy: {
		"the path to {peer} on {interface} loses packets{detail}",
		"check the cable and the optics, and the errors in `ip -s link show {interface}`"},
	FullSizeLost: {
		"the path to {peer} on {interface} passes small frames but not full-size ones{detail}",
		"raise the MTU of any switch between the ports to that in `ip link show {interface}`; with none, replace the cable"},
	DataLost: {
		"the path to {peer} on {interface} passes probes but not data{detail}",
		"look for a filter between the ports, and at `tc -s qdisc show dev {interface}`"},
	PathWorse: {
		"transfers to {peer} stay on the primary for now: {detail}",
		"check the ports' errors with `ip -s link`, and what lies between them; a `move: always` rule overrides this"},
	FlowBlocked: {
		"{detail} is not seen to reach {peer} over {interface}, so it is not moved; " +
			"something drops or rewrites its packets or Lightpath's checks, or its destination has left {peer}",
		"if it should get through, follow it with `tcpdump` on both hosts; if not, stop its sender"},
	StatefulFirewall: {
		"connections to {peer} stay on {interface}, " +
			"because a firewall between follows their sequence numbers and would stop them when they come back",
		"let that firewall accept packets outside TCP's window, as nf_conntrack_tcp_be_liberal=1 does"},
	FlowStalled: {
		"{detail} makes no progress on the path to {peer}, so it is back on {interface}",
		"look for a filter on the ports or between them, with `tc filter show` and `nft list ruleset`"},
	PeerObjects: {
		"{peer} takes no data over the path on {interface}: {detail}",
		"run `lightpath doctor` on {peer}"},
	BehindRouter: {
		"elephants to {peer} stay on {interface}, because a router lies between",
		"set --routed, if no stateful firewall lies between or it has nf_conntrack_tcp_be_liberal=1"},
	RoutedOverPort: {
		"a route already sends {detail} out of the port {interface}, so Lightpath leaves that traffic alone",
		"to let Lightpath steer it, remove the route that `ip route get {detail}` shows"},
	StripeStopped: {
		"connections to {peer} are not striped: {detail}",
		"compare the links with `ping` and `ip -s link`; if they differ for good, use --mode balance"},
	NameConflict: {
		"more than one host is named {peer}, so transfers to them may stay on the primary",
		"give each host its own name, with --name or `hostnamectl set-hostname`"},
	AddressConflict: {
		"{detail} is claimed by {peer}, so flows to it move only where their frames show which host is meant",
		"find it with `ip address` or in --advertise, and remove it from all hosts but one, " +
			"or leave its interface out with --primary"},
	VersionMismatch: {
		"{peer} on {interface} runs a release that this agent cannot talk to, so their transfers stay on the primary",
		"upgrade Lightpath on {detail}, and restart its agent"},
	PeerStopped: {
		"the agent on {peer} was stopped, so its cables are unused",
		"start it there, with `systemctl start lightpath-agent`"},
	PeerLost: {
		"{peer} does not answer on any of its {detail} cables",
		"check that {peer} is up, and that its agent runs"},

	ControllerUnreachable: {
		"no new circuits, since the controller is out of reach: {detail}",
		"run `lightpath status` on the controller's host, and check --controller and the key"},
	AgentRejected: {
		"an agent at {peer} was turned away: {detail}",
		"give it the fabric's key file, and run `lightpath doctor` there"},
	HostAbsent: {
		"the host {peer} is in the config but has no agent connected",
		"start it there: `lightpath agent --controller HOST:PORT --name {peer} ...`"},
	UnknownPort: {
		"the config names {peer}/{interface}, but that agent has no such port",
		"correct the switch's `ports`, or start the agent with `--port {interface}`"},
	SwitchUnreachable: {
		"the switch {peer} is out of reach: {detail}",
		"`lightpath controller check --trace --config FILE` shows the conversation"},
	CircuitRefused: {
		"the switch did not make the circuit between {peer}: {detail}",
		"`lightpath controller check --config FILE` holds its `ports` against the switch"},
	CircuitUnproven: {
		"the circuit between {peer} was made, but probes did not pass{detail}",
		"check both hosts' cables and transceivers; if links are slow to come up, raise the switch's `link_up_timeout`"},
	CircuitUnused: {
		"the circuit between {peer} was proven, but their elephants did not move onto it",
		"`lightpath flows` on the sender says why"},
	Miswired: {
		"{detail}",
		"correct the switch's `ports` in the config, or the cabling"},
	StoreFailed: {
		"no new circuits or bookings, since they cannot be stored: {detail}",
		"free space on the disk of state_dir; with etcd, look at `etcdctl alarm list`"},
	EtcdMemberDown: {
		"the etcd member at {peer} {detail}",
		"look at its log, and at `etcdctl endpoint health --cluster`; controllers need more than half of the members"},
	SwitchPortUnfit: {
		"the switch says that {detail}",
		"enable the port on the switch; if it has failed, move its fibres to another port, and correct `ports`"},
	PortNotFound: {
		"trials have not found {peer}/{interface} on any switch{detail}",
		"check its cable, and that its switch port is among the `ports`; " +
			"trials are repeated, and need an idle port of another host"},
	BookingUnmet: {
		"{peer} has no working circuit: {detail}",
		"put that right, or book other ports; a bad cable or a switch out of reach has a warning of its own"},
	CampaignStopped: {
		"the campaign does not run: {detail}",
		"it is tried again every 10 s"},
	NoLeader: {
		"no new circuits, since no controller is known to lead: {detail}",
		"run `lightpath doctor` on each controller's host, and `etcdctl endpoint health --cluster`"},
	CableBad: {
		"the cable from {detail} loses probes, while other ports of that switch work",
		"reseat or replace the cable on {interface} of {peer}; then try its transceivers, and another switch port"},
	SitesFailing: {
		"of the campaign's sites, {detail}",
		"Sites on the web page gives each one's reason, as does `lightpath campaign report`"},
}
