// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Chooses the link for a packet, and sends it there.
#pragma once

#include "reorder.h"
#include "rescue.h"
#include "stripe.h"

// The agent's placement comes first. Without one, a flow follows the data that it answers.
static __always_inline __u32 placed_link(const struct flow *flow, __u64 now)
{
	if (flow->steering.count)
		return flow->steering.links[0];
	if (now < flow->followed_ns + settings.follow_ns)
		return flow->followed_path;
	return ON_PRIMARY;
}

static __always_inline bool is_permitted(struct __sk_buff *skb, const struct permit *permit,
					 const struct packet *packet)
{
	return same_header(&permit->header, &packet->header) && permit->dscp == packet->template.dscp &&
	       size_of(skb, packet) <= permit->size;
}

// A firewall that has seen a connection open would remember it for days, and a service has thousands.
static __always_inline bool ends_loan(const struct flow *flow, const struct packet *packet)
{
	return flow->loan && !packet->payload && (packet->tcp_flags & (TCP_FIN | TCP_RST));
}

static __always_inline __u32 choose_link(struct __sk_buff *skb, struct flow *flow, const struct packet *packet,
					 enum move move, __u64 now)
{
	bool may_move = move != MOVE_NEVER && now >= flow->held_until_ns && is_permitted(skb, &flow->permit, packet);
	bool striped = settings.striping && may_move && flow->steering.count && packet->payload;
	bool may_rescue = packet->key.protocol == IPPROTO_TCP && !flow->permit.routed;
	bool late_reply = may_rescue && !packet->payload && !is_prompt(flow->followed_ns, now);
	__u32 link = ON_PRIMARY;
	struct path *path;

	if (striped) {
		note_probing(skb, flow);
		link = stripe(skb, flow, packet);
	} else if (may_move && !ends_loan(flow, packet)) {
		link = placed_link(flow, now);
	}
	if (late_reply && rescue_reply(skb, flow, packet, link))
		link = ON_PRIMARY;
	if (settings.striping && link != ON_PRIMARY && replies_take_primary(skb, flow, packet))
		link = ON_PRIMARY;
	path = path_of(link);
	if (!can_carry(path, skb, flow, packet, now))
		path = NULL;
	if (path && packet->resent && note_timeout(skb, flow, packet, path))
		path = NULL;
	if (settings.striping && !striped)
		book(skb, path, packet);

	// Of several links, it is not known which has lost a packet.
	may_rescue = may_rescue && path && packet->payload && flow->steering.count < 2;
	may_rescue = may_rescue && (packet->resent || !is_prompt(flow->moved_ns, now));
	bool rescued = may_rescue && rescue(skb, flow, packet, link);

	if (packet->payload)
		flow->moved_ns = path ? now : 0;
	if (!path || rescued)
		return ON_PRIMARY;
	flow->moved_packets++;
	flow->moved_bytes += packet->payload - packet->resent_bytes;
	return link;
}

// The frame crosses the path untagged, with the ports' addresses or a route's label. The peer puts its own header back.
// Headers are written through the helper: a direct write would make the kernel copy the
// headers of every TCP packet before the program starts, moved or not.
static __always_inline int send_on(__u32 link, struct __sk_buff *skb, const struct packet *packet)
{
	struct path *path = path_of(link);

	if (!path || bpf_skb_store_bytes(skb, 0, path->macs, sizeof(path->macs), 0))
		return TCX_NEXT;
	if (packet->header.vlan_proto)
		bpf_skb_vlan_pop(skb); // It only clears the tag beside the frame, which cannot fail.

	__u32 packets = wire_packets(skb, packet);
	__u32 bytes = frame_bytes(skb, packet, packets);

	count_sent(path, packets, bytes);
	count_sent(path_of(path->first), packets, bytes);
	return bpf_redirect(path->port, 0);
}
