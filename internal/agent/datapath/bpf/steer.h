// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Chooses the link for a packet, and sends it there.
#pragma once

#include "stripe.h"

// The fragments of one datagram leave within microseconds. An older record is of another datagram.
#define DATAGRAM_NS 20000000ULL

// The agent's placement comes first. Without one, a flow follows the data that it answers.
static __always_inline __u32 choose_link(struct __sk_buff *skb, const struct flow *flow, const struct packet *packet, __u64 now)
{
	__u32 link = ON_PRIMARY;
	struct path *path;

	if (settings.striping && flow->steering.count && payload_bytes(skb, packet->headers))
		return stripe(skb, &flow->steering, packet);
	if (flow->steering.count)
		link = flow->steering.links[0];
	else if (flow->verdict.move != MOVE_NEVER && now < flow->followed_ns + settings.follow_ns)
		link = flow->followed_path;
	path = path_of(link);
	if (!can_carry(path, skb, packet, now))
		path = NULL;
	if (settings.striping)
		book(skb, path, packet);
	return path ? link : ON_PRIMARY;
}

static __always_inline struct datagram_key datagram_key_of(const struct packet *packet)
{
	struct datagram_key key = { .id = packet->fragment_id };

	__builtin_memcpy(key.src, packet->key.src, sizeof(key.src));
	__builtin_memcpy(key.dst, packet->key.dst, sizeof(key.dst));
	return key;
}

static __always_inline struct datagram *find_datagram(const struct packet *packet, __u64 now)
{
	struct datagram_key key = datagram_key_of(packet);
	struct datagram *datagram = bpf_map_lookup_elem(&datagrams, &key);

	return datagram && now < datagram->decided_ns + DATAGRAM_NS ? datagram : NULL;
}

static __always_inline bool record_datagram(const struct packet *packet, __u32 link, __u64 now)
{
	struct datagram_key key = datagram_key_of(packet);
	struct datagram datagram = {};

	datagram.decided_ns = now;
	datagram.protocol = packet->key.protocol;
	datagram.src_port = packet->key.src_port;
	datagram.dst_port = packet->key.dst_port;
	datagram.link = link;
	return !bpf_map_update_elem(&datagrams, &key, &datagram, BPF_ANY);
}

// Headers are written through the helper: a direct write would make the kernel copy the
// headers of every TCP packet before the program starts, moved or not.
static __always_inline int send_on(__u32 link, struct __sk_buff *skb, const struct packet *packet)
{
	struct path *path = path_of(link);

	if (!path || bpf_skb_store_bytes(skb, 0, path->macs, sizeof(path->macs), 0))
		return TCX_NEXT;
	__sync_fetch_and_add(&path->sent_packets, wire_packets(skb, packet));
	__sync_fetch_and_add(&path->sent_bytes, skb->len);
	return bpf_redirect(path->port, 0);
}
