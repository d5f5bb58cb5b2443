// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Says whether a path may take a packet.
#pragma once

#include "packet.h"

static __always_inline struct path *path_of(__u32 link)
{
	return link == ON_PRIMARY ? NULL : bpf_map_lookup_elem(&paths, &link);
}

static __always_inline bool can_carry(const struct path *path, struct __sk_buff *skb, const struct flow *flow,
				      const struct packet *packet, __u64 now)
{
	__u32 frame = skb->gso_size ? packet->headers + packet->inner_headers + skb->gso_size : skb->len;

	return path && path->peer == flow->permit.peer && now < path->expires_ns &&
	       path->expires_ns != flow->doubted_lease && frame <= path->mtu + ETH_HLEN;
}

static __always_inline void count_sent(struct path *path, __u32 packets, __u32 bytes)
{
	if (!path)
		return;
	__sync_fetch_and_add(&path->sent_packets, packets);
	__sync_fetch_and_add(&path->sent_bytes, bytes);
}

static __always_inline void count_received(struct path *path, __u32 packets, __u32 bytes)
{
	if (!path)
		return;
	__sync_fetch_and_add(&path->received_packets, packets);
	__sync_fetch_and_add(&path->received_bytes, bytes);
}
