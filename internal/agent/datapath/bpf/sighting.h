// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Tells the agent which flows reach this host the usual way. docs/internals/protocol.md describes checks.
#pragma once

#include "admit.h"
#include "fragment.h"

#define TCP_HEADER 20
#define INNER_HEADERS 128

// A check has one of four lengths, so few packets need a second look.
static __always_inline bool has_length_of_check(struct __sk_buff *skb)
{
	__u32 ip_header = skb->protocol == bpf_htons(ETH_P_IP) ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
	__u32 transport_header = skb->len - ETH_HLEN - ip_header - TOKEN_SIZE;

	return transport_header == UDP_HEADER || transport_header == TCP_HEADER;
}

static __always_inline struct sighting *begin_sighting(const struct packet *packet, bool is_check)
{
	struct sighting *sighting = bpf_ringbuf_reserve(&sightings, sizeof(*sighting), 0);

	if (!sighting)
		return NULL;
	sighting->key = packet->key;
	sighting->header = packet->header;
	sighting->template = packet->template;
	sighting->is_check = is_check;
	return sighting;
}

// take_check passes a check to the agent, if it is one that is meant for this host. Those for others go on.
static __always_inline bool take_check(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 token[TOKEN_SIZE / 4];
	struct sighting *sighting;

	if (!packet->key.protocol || bpf_skb_load_bytes(skb, skb->len - TOKEN_SIZE, token, TOKEN_SIZE))
		return false;
	for (int i = 0; i < 3; i++)
		if (token[i] != settings.token_start[i])
			return false;
	sighting = begin_sighting(packet, true);
	if (sighting) {
		__builtin_memcpy(sighting->token, token, TOKEN_SIZE);
		bpf_ringbuf_submit(sighting, 0);
	}
	return true;
}

// A filter may pass a check and drop the real datagrams, for their size, their content or their being in fragments.
static __always_inline void note_awaited(struct __sk_buff *skb, struct packet *packet)
{
	// When a tunnel's packets are merged, their size leaves out the headers inside.
	__u32 size = size_of(skb, packet) + (skb->gso_size ? INNER_HEADERS : 0);
	struct sighting *sighting;
	struct arrival *arrival;

	if (packet->ip_protocol != IPPROTO_UDP)
		return;
	name_arriving_fragment(packet, bpf_ktime_get_coarse_ns());
	if (packet->fragment == FIRST_FRAGMENT)
		return;
	arrival = bpf_map_lookup_elem(&arrivals, &packet->key);
	if (!arrival || !arrival->awaited || size < arrival->awaited || !same_segment(&arrival->header, &packet->header))
		return;
	sighting = begin_sighting(packet, false);
	if (sighting) {
		arrival->awaited = 0;
		bpf_ringbuf_submit(sighting, 0);
	}
}

static __noinline int look_closer(struct __sk_buff *skb)
{
	struct packet packet = {};

	if (!parse(skb, &packet))
		return TCX_NEXT;
	if (has_length_of_check(skb) && take_check(skb, &packet))
		return TCX_DROP;
	if (awaiting_data)
		note_awaited(skb, &packet);
	if (packet.tcp_flags & TCP_SYN)
		admit(&packet);
	return TCX_NEXT;
}

static __always_inline int watch_usual_way(struct __sk_buff *skb)
{
	struct glance glance;

	// A SYN is one of the unusual packets.
	if (awaiting_data || has_length_of_check(skb) || (any_services && peek(skb, &glance) == UNUSUAL))
		return look_closer(skb);
	return TCX_NEXT;
}
