// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Forwards other hosts' frames from port to port. fabric/label.go describes their labels.
#pragma once

#include "overlay.h"
#include "path.h"

#define LAST_HOP 0x0f

static __always_inline bool is_label(const __u8 *mac)
{
	return mac[0] == 0x4e && mac[1] == 0x50 && (mac[5] & LAST_HOP);
}

// Both ends of a path compare their counts, so merged packets are counted as their sender counted them.
static __noinline void count_merged(struct __sk_buff *skb, struct path *from, struct path *onward)
{
	struct packet packet = {};
	struct inner inner = {};

	if (!parse(skb, &packet))
		return;
	if (packet.key.protocol == IPPROTO_UDP)
		parse_inner(skb, &packet, &inner);

	__u32 packets = wire_packets(skb, &packet);
	__u32 bytes = frame_bytes(skb, &packet, packets);

	count_received(from, packets, bytes);
	count_sent(onward, packets, bytes);
}

// A route's probes go the same way as its data. They earn the lease, which only the route's ends hold.
static __always_inline int relay(struct __sk_buff *skb, const struct sender *sender, const struct source *source)
{
	struct path *from = path_of(source->link), *onward = path_of(source->onward);
	__u8 macs[2 * ETH_ALEN];

	if (!onward || (sender->mac[5] & LAST_HOP) == LAST_HOP)
		return TCX_DROP;
	__builtin_memcpy(macs, onward->macs, ETH_ALEN);
	__builtin_memcpy(macs + ETH_ALEN, sender->mac, ETH_ALEN);
	macs[sizeof(macs) - 1]++;
	if ((skb->vlan_present && bpf_skb_vlan_pop(skb)) || bpf_skb_store_bytes(skb, 0, macs, sizeof(macs), 0))
		return TCX_DROP;

	if (skb->protocol == bpf_htons(ETH_P_LIGHTPATH)) {
		skb->priority = CONTROL_PRIORITY;
	} else if (skb->gso_size) {
		count_merged(skb, from, onward);
	} else {
		count_received(from, 1, skb->len);
		count_sent(onward, 1, skb->len);
	}
	return bpf_redirect(onward->port, 0);
}
