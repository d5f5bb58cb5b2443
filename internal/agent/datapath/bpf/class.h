// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gives a packet its mark, and its class in the uplink's shaper.
#pragma once

#include "packet.h"

#define DSCP_LE 1
#define DSCP_CS1 8

// The DSCP lies in the first two bytes of either header. The ECN bits beside it stay.
static __always_inline void set_dscp(struct __sk_buff *skb, const struct packet *packet, __u8 dscp)
{
	bool ipv4 = !packet->ipv6;
	__u32 shift = ipv4 ? 2 : 6;
	__be16 old, new;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &old, sizeof(old)))
		return;
	new = bpf_htons((bpf_ntohs(old) & ~(0x3f << shift)) | (dscp << shift));
	// IPv4's own checksum makes up for the change. Without one, the sum that a forwarded packet carries must follow it.
	if (!bpf_skb_store_bytes(skb, ETH_HLEN, &new, sizeof(new), ipv4 ? 0 : BPF_F_RECOMPUTE_CSUM) && ipv4)
		bpf_l3_csum_replace(skb, ETH_HLEN + __builtin_offsetof(struct iphdr, check), old, new, sizeof(new));
}

// A rule's class comes first, then the mark that the program gave, and then the headroom.
static __always_inline void classify(struct __sk_buff *skb, const struct packet *packet,
				     const struct verdict *verdict, bool on_primary, bool bulk)
{
	__u32 priority = verdict->priority;
	__u8 dscp = packet->template.dscp;

	if (verdict->marks && verdict->dscp != dscp)
		set_dscp(skb, packet, verdict->dscp);
	if (!priority && (dscp == DSCP_CS1 || dscp == DSCP_LE))
		priority = scavenger_priority;
	if (!priority && bulk && verdict->move != MOVE_NEVER)
		priority = settings.bulk_priority;
	if (!priority)
		priority = normal_priority;
	if (priority && on_primary)
		skb->priority = priority;
}

// What rules cannot match, such as ESP, must not get round the shaper.
static __always_inline int pass_as_normal(struct __sk_buff *skb)
{
	__u32 priority = normal_priority;

	if (priority)
		skb->priority = priority;
	return TCX_NEXT;
}
