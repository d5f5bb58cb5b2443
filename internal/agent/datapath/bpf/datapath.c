// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The three programs of the agent. A packet is taken after all that its host would do to it,
// and is handed over before anything that the far host would do.

#include <linux/if_packet.h>

#include "class.h"
#include "handover.h"
#include "overlay.h"
#include "relay.h"
#include "service.h"
#include "sighting.h"
#include "station.h"
#include "steer.h"

#define UNKNOWN_FRAMES 48
#define UNKNOWN_PERIOD_SHIFT 27 // 134 ms
#define NOT_IP 256

char licence[] SEC("license") = "Dual MIT/GPL";

// The agent compares this count with the interface's, to notice a program that keeps packets from ours.
static __noinline void count_seen(struct __sk_buff *skb, bool egress)
{
	struct hook hook = { .ifindex = skb->ifindex, .egress = egress };
	struct hook_count *count = bpf_map_lookup_elem(&seen_by_hook, &hook);
	struct hook_count first = { .packets = 1, .bytes = skb->len };

	if (!count) {
		bpf_map_update_elem(&seen_by_hook, &hook, &first, BPF_NOEXIST);
		return;
	}
	count->packets++;
	count->bytes += skb->len;
}

static __always_inline bool is_tunnel(const struct flow_key *key)
{
	for (int i = 0; key->protocol == IPPROTO_UDP && i < MAX_TUNNEL_PORTS && tunnel_ports[i]; i++)
		if (tunnel_ports[i] == key->dst_port)
			return true;
	return false;
}

// What goes to other hosts would not move anyway.
static __noinline void count_unmovable(struct __sk_buff *skb, __u32 protocol)
{
	struct mac to;

	if (protocol <= NOT_IP && !bpf_skb_load_bytes(skb, 0, &to, sizeof(to)) && bpf_map_lookup_elem(&peer_macs, &to))
		unmovable_bytes[protocol] += skb->len;
}

static __always_inline int pass_other_than_ip(struct __sk_buff *skb)
{
	learn_station(skb);
	count_unmovable(skb, NOT_IP);
	return pass_as_normal(skb);
}

// is_flow says whether a packet may have an entry in the flow table.
static __always_inline bool is_flow(struct __sk_buff *skb, const struct packet *packet, __u64 now)
{
	if (packet->ip_protocol != IPPROTO_TCP && packet->ip_protocol != IPPROTO_UDP)
		count_unmovable(skb, packet->ip_protocol);
	if (names_service(&packet->key))
		return false;
	// A new connection inherits nothing from an earlier one with the same ports.
	if (packet->tcp_flags & TCP_SYN) {
		if (find_flow(&packet->key, false))
			bpf_map_delete_elem(&flows, &packet->key);
		note_opening(packet, now);
		return false;
	}
	return packet->key.protocol && !is_tunnel(&packet->key) && skb->mark != settings.own_mark;
}

static __noinline bool opens_gate(struct __sk_buff *skb, const struct packet *packet)
{
	struct glance glance = glance_at(&packet->key, packet->payload);

	return pass_gates(skb, &glance) == OPEN;
}

static __noinline int steer(struct __sk_buff *skb, enum shape shape, bool gate_open)
{
	__u64 now = bpf_ktime_get_coarse_ns();
	struct packet packet = {};
	struct inner inner = {};
	struct datagram *datagram = NULL;
	struct flow *flow = NULL;
	struct verdict verdict = {};
	__u32 link = ON_PRIMARY;
	bool tracked;

	if (!parse(skb, &packet))
		return pass_other_than_ip(skb);
	if (packet.fragment != WHOLE)
		datagram = find_datagram(&packet, now, LEAVING_NS);
	if (packet.key.protocol == IPPROTO_UDP)
		parse_inner(skb, &packet, &inner);

	tracked = is_flow(skb, &packet, now);
	if (tracked && shape == UNUSUAL)
		gate_open = opens_gate(skb, &packet);
	if (tracked && gate_open)
		flow = entry_for(&packet.key, &packet, now);
	// A flow that has an entry keeps its verdict there.
	if (!flow && every_packet) {
		match_rules(&packet, &inner, false, &verdict);
		if (tracked && verdict.move == MOVE_ALWAYS)
			flow = entry_for(&packet.key, &packet, now);
	}
	if (!flow || flow->seen_ns != now)
		learn_station(skb);
	if (flow) {
		verdict = verdict_for(flow, &packet, &inner, now);
		account(skb, flow, &packet, now);
		link = choose_link(skb, flow, &packet, verdict.move, now);
		if (counts_for_service(flow, &packet))
			count_for_service(skb, flow, &packet, now);
	}

	// A receiver's firewall may not reassemble what arrives over two links.
	if (datagram)
		link = datagram->link;
	else if (packet.fragment != WHOLE && !record_datagram(&packet, link, now))
		link = ON_PRIMARY;
	classify(skb, &packet, &verdict, link == ON_PRIMARY, flow && flow->steering.count);
	return send_on(link, skb, &packet);
}

// Runs last on what an uplink sends.
SEC("tcx/egress")
int lightpath_out(struct __sk_buff *skb)
{
	struct glance glance = {};
	enum gate_state state = SHUT;
	enum shape shape;

	if (counting_packets)
		count_seen(skb, true);
	// A check in the name of a guest that has left would make the switch send that guest's traffic here.
	if (skb->mark == settings.own_mark && has_length_of_check(skb) && !is_from_station(skb))
		return TCX_DROP;
	shape = peek(skb, &glance);
	if (shape == NOT_A_FLOW)
		return pass_other_than_ip(skb);
	if (shape == PLAIN)
		state = pass_gates(skb, &glance);
	if (shape == PLAIN && state == SHUT && !every_packet)
		return TCX_NEXT;
	return steer(skb, shape, state == OPEN);
}

// Runs first on what an uplink receives. It takes checks and premature acknowledgements, and notes SYNs.
SEC("tcx/ingress")
int lightpath_watch(struct __sk_buff *skb)
{
	if (skb->pkt_type == PACKET_BROADCAST || skb->pkt_type == PACKET_MULTICAST)
		forget_station(skb);
	if (settings.striping && is_premature(skb))
		return TCX_DROP;
	return watch_usual_way(skb);
}

// Unknown senders are rate-limited, so that their floods crowd out no peer.
static __always_inline bool admit_unknown_sender(const struct sender *sender)
{
	__u32 index = (sender->port + sender->mac[3] + sender->mac[4] + sender->mac[5]) % UNKNOWN_BUCKETS;
	__u32 period = bpf_ktime_get_coarse_ns() >> UNKNOWN_PERIOD_SHIFT;
	struct budget *bucket = bpf_map_lookup_elem(&unknown_senders, &index);

	if (!bucket)
		return false;
	if (bucket->period != period)
		*bucket = (struct budget){ .period = period };
	return bucket->spent++ < UNKNOWN_FRAMES;
}

// Runs last on what a port receives.
SEC("tcx/ingress")
int lightpath_in(struct __sk_buff *skb)
{
	struct sender sender = { .port = skb->ifindex };
	struct source *source;

	if (counting_packets)
		count_seen(skb, false);
	if (skb->vlan_present && (skb->vlan_tci & VLAN_ID_MASK))
		return TCX_NEXT;
	if (bpf_skb_load_bytes(skb, ETH_ALEN, sender.mac, ETH_ALEN))
		return TCX_NEXT;
	source = bpf_map_lookup_elem(&senders, &sender);
	if (source && source->onward)
		return relay(skb, &sender, source);

	// The agent hears only frames that get the mark here, so it answers no probe while this program does not run.
	if (skb->protocol == bpf_htons(ETH_P_LIGHTPATH)) {
		if (source || admit_unknown_sender(&sender))
			skb->mark = settings.own_mark;
		return TCX_NEXT;
	}
	if (source)
		return hand_over(skb, source->link);
	// A port that is on the LAN too may have answered ARP, and so become the usual way.
	return skb->pkt_type == PACKET_HOST ? watch_usual_way(skb) : TCX_NEXT;
}
