// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The two programs of the agent. Neither ever drops a packet.

#include <linux/if_packet.h>

#include "class.h"
#include "detect.h"
#include "steer.h"

#define ETH_P_LIGHTPATH 0x88b5
#define RATION_FRAMES 48
#define RATION_PERIOD_SHIFT 27 // 134 ms

char licence[] SEC("license") = "Dual MIT/GPL";

static __always_inline bool is_tunnel(const struct flow_key *key)
{
	for (int i = 0; key->protocol == IPPROTO_UDP && i < MAX_PORTS && tunnel_ports[i]; i++)
		if (tunnel_ports[i] == key->dst_port)
			return true;
	return false;
}

static __noinline int steer(struct __sk_buff *skb, enum glance seen, bool admitted)
{
	__u64 now = bpf_ktime_get_coarse_ns();
	struct packet packet = {};
	struct datagram *datagram = NULL;
	struct flow *flow = NULL;
	struct verdict verdict = {};
	__u32 link = ON_PRIMARY;

	if (!parse(skb, &packet))
		return pass_as_normal(skb);
	if (packet.fragment != WHOLE)
		datagram = find_datagram(&packet, now);
	if (datagram && packet.fragment == LATER_FRAGMENT) {
		packet.key.protocol = datagram->protocol;
		packet.key.src_port = datagram->src_port;
		packet.key.dst_port = datagram->dst_port;
	}

	if (packet.key.protocol && !is_tunnel(&packet.key)) {
		__u32 payload = payload_bytes(skb, packet.headers);

		if (seen == UNUSUAL)
			admitted = passes_gate(gate_of(&packet.key), payload);
		if (admitted)
			flow = find_flow(&packet.key, payload > 0);
	}
	// A flow that has an entry keeps its verdict there.
	if (!flow && every_packet) {
		verdict = match_rules(&packet, false);
		if (verdict.move == MOVE_ALWAYS && packet.key.protocol && !is_tunnel(&packet.key))
			flow = find_flow(&packet.key, payload_bytes(skb, packet.headers) > 0);
	}
	if (flow) {
		account(skb, flow, &packet, now);
		verdict = flow->verdict;
		link = choose_link(skb, flow, &packet, now);
	}

	// A receiver's firewall may not reassemble what arrives over two links.
	if (datagram)
		link = datagram->link;
	else if (packet.fragment != WHOLE && !record_datagram(&packet, link, now))
		link = ON_PRIMARY;
	classify(skb, &packet, &verdict, link == ON_PRIMARY, flow && flow->steering.count);
	return send_on(link, skb, &packet);
}

// Runs on each primary.
SEC("tcx/egress")
int lightpath_out(struct __sk_buff *skb)
{
	__u32 gate = 0, payload = 0;
	enum glance seen = glance(skb, &gate, &payload);
	bool admitted;

	if (seen == NOT_A_FLOW)
		return pass_as_normal(skb);
	admitted = seen == PLAIN && passes_gate(gate, payload);
	if (seen == PLAIN && !admitted && !every_packet)
		return TCX_NEXT;
	return steer(skb, seen, admitted);
}

static __always_inline struct owner *owner_of(void *prefixes, const __u32 addr[4])
{
	struct prefix prefix = { .bits = 128 };

	__builtin_memcpy(prefix.addr, addr, sizeof(prefix.addr));
	return bpf_map_lookup_elem(prefixes, &prefix);
}

// Only payload leads. If acknowledgements did, two hosts could follow each other for ever.
static __always_inline void lead_replies(const struct packet *packet, __u32 link)
{
	struct flow_key key = {
		.src_port = packet->key.dst_port,
		.dst_port = packet->key.src_port,
		.protocol = packet->key.protocol,
	};
	__u64 now = bpf_ktime_get_coarse_ns();
	struct flow *replies;

	__builtin_memcpy(key.src, packet->key.dst, sizeof(key.src));
	__builtin_memcpy(key.dst, packet->key.src, sizeof(key.dst));
	replies = find_flow(&key, true);
	if (!replies || replies->followed_ns == now)
		return;
	replies->followed_path = link;
	replies->followed_ns = now;
	hold_gate_open(&key, settings.follow_jiffies);
}

// The agent hears only frames that get the mark here, so it answers no probe while this program
// does not run. Strangers are rationed, so that their floods crowd out no peer.
static __always_inline void admit_own_frame(struct __sk_buff *skb)
{
	struct sender sender = { .port = skb->ifindex };

	if (skb->vlan_present || bpf_skb_load_bytes(skb, ETH_ALEN, sender.mac, ETH_ALEN))
		return;
	if (!bpf_map_lookup_elem(&senders, &sender)) {
		__u32 index = (sender.port + sender.mac[3] + sender.mac[4] + sender.mac[5]) % RATIONS;
		__u32 period = bpf_ktime_get_coarse_ns() >> RATION_PERIOD_SHIFT;
		struct ration *ration = bpf_map_lookup_elem(&rations, &index);

		if (!ration)
			return;
		if (ration->period != period)
			*ration = (struct ration){ .period = period };
		if (ration->frames++ >= RATION_FRAMES)
			return;
	}
	skb->mark = settings.probe_mark;
}

// Runs on each port.
SEC("tcx/ingress")
int lightpath_in(struct __sk_buff *skb)
{
	struct packet packet = {};
	struct sender sender = { .port = skb->ifindex };
	struct owner *theirs, *ours;
	struct path *path;
	__u8 macs[2 * ETH_ALEN];
	__u32 *link;

	if (skb->protocol == bpf_htons(ETH_P_LIGHTPATH)) {
		admit_own_frame(skb);
		return TCX_NEXT;
	}
	if (skb->pkt_type != PACKET_HOST || !parse(skb, &packet))
		return TCX_NEXT;

	__builtin_memcpy(sender.mac, packet.ethernet.h_source, ETH_ALEN);
	link = bpf_map_lookup_elem(&senders, &sender);
	if (!link)
		return TCX_NEXT;
	path = path_of(*link);
	theirs = owner_of(&peer_prefixes, packet.key.src);
	ours = owner_of(&own_prefixes, packet.key.dst);
	if (!path || !theirs || !ours || theirs->peer != path->peer)
		return TCX_NEXT;

	// The frame gets the addresses that it would have had on the packet network.
	__builtin_memcpy(macs, ours->mac, ETH_ALEN);
	__builtin_memcpy(macs + ETH_ALEN, theirs->mac, ETH_ALEN);
	if (bpf_skb_store_bytes(skb, 0, macs, sizeof(macs), 0))
		return TCX_NEXT;
	__sync_fetch_and_add(&path->received_packets, wire_packets(skb, &packet));
	__sync_fetch_and_add(&path->received_bytes, skb->len);
	if (packet.key.protocol && payload_bytes(skb, packet.headers))
		lead_replies(&packet, *link);
	return bpf_redirect(ours->primary, BPF_F_INGRESS);
}
