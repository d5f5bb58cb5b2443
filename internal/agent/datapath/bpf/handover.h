// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gives a packet that came over a path to the uplink, as the frame that it would have been.
#pragma once

#include <linux/if_packet.h>

#include "admit.h"
#include "flow.h"
#include "fragment.h"
#include "overlay.h"
#include "path.h"

// Only payload leads. If acknowledgements did, two hosts could follow each other for ever.
static __always_inline void lead_replies(const struct packet *packet, __u32 link, __u64 now)
{
	struct flow_key key = reverse_of(&packet->key);
	struct flow *replies = find_flow(&key, true);

	if (!replies)
		return;
	replies->followed_path = link;
	replies->followed_ns = now;
	hold_gate_open(&key, settings.follow_jiffies);
}

// A connection that its receiver resets ends with no FIN from this host.
static __always_inline void note_reset(const struct packet *packet)
{
	struct flow_key key = reverse_of(&packet->key);
	struct flow *flow = find_flow(&key, false);

	if (flow)
		flow->closed = true;
}

static __always_inline bool restore_header(struct __sk_buff *skb, const struct link_header *header)
{
	// A NIC that does DCB adds a tag with VLAN 0.
	if (skb->vlan_present && bpf_skb_vlan_pop(skb))
		return false;
	if (bpf_skb_store_bytes(skb, 0, header->macs, sizeof(header->macs), 0))
		return false;
	return !header->vlan_proto || !bpf_skb_vlan_push(skb, bpf_htons(header->vlan_proto), header->vlan_tci);
}

// A packet of a flow that the peer has not checked is the port's own traffic, unless it has come through relays.
static __noinline int hand_over(struct __sk_buff *skb, __u32 link)
{
	__u64 now = bpf_ktime_get_coarse_ns();
	struct path *path = path_of(link);
	struct packet packet = {};
	struct inner inner = {};
	struct arrival *arrival;

	// A route's frames have another address than the port's.
	if (!path || (!path->first && skb->pkt_type != PACKET_HOST))
		return TCX_NEXT;
	if (!parse(skb, &packet) || names_service(&packet.key))
		return path->first ? TCX_DROP : TCX_NEXT;
	name_arriving_fragment(&packet, now);
	// Only the count of bytes needs this.
	if (skb->gso_size && packet.key.protocol == IPPROTO_UDP)
		parse_inner(skb, &packet, &inner);

	__u32 packets = wire_packets(skb, &packet);
	__u32 bytes = frame_bytes(skb, &packet, packets);

	count_received(path_of(path->first), packets, bytes);
	arrival = bpf_map_lookup_elem(&arrivals, &packet.key);
	if (!arrival && any_services && packet.key.protocol == IPPROTO_TCP) {
		// A SYN is never moved.
		if (!(packet.tcp_flags & TCP_SYN))
			arrival = admission_for(&packet, link, now);
		if (!arrival && lacks_admission(skb, &packet)) {
			count_received(path, packets, bytes);
			return TCX_DROP;
		}
	}
	if (!arrival || arrival->peer != path->peer)
		return path->first ? TCX_DROP : TCX_NEXT;
	count_received(path, packets, bytes);
	if (!restore_header(skb, &arrival->header))
		return TCX_DROP;
	if (packet.tcp_flags & TCP_RST)
		note_reset(&packet);
	arrival->packets++;
	path->heard_ns = now;
	if (packet.payload)
		__sync_fetch_and_add(&path->handed_bytes, packet.payload);
	arrival->heard_ns = now;
	arrival->sacked = packet.tcp_header > HEADER_WITH_ONE_OPTION;
	arrival->acknowledged = packet.template.acknowledged;
	if (packet.payload && (!arrival->arrived_ns || (__s32)(packet.template.sequence - arrival->next_sequence) >= 0))
		arrival->next_sequence = packet.template.sequence + packet.payload;
	if (packet.payload && arrival->arrived_ns != now) {
		arrival->arrived_ns = now;
		arrival->path = link;
		if (packet.key.protocol == IPPROTO_TCP)
			lead_replies(&packet, link, now);
	}
	return bpf_redirect(arrival->header.ifindex, BPF_F_INGRESS);
}
