// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Only a datagram's first fragment has its ports. The others get them, and its link, from a record.
#pragma once

#include "packet.h"

// The fragments of one datagram leave within microseconds, and a slow link spreads them out.
// An older record is of another datagram.
#define LEAVING_NS 20000000ULL
#define ARRIVING_NS 1000000000ULL

static __always_inline struct datagram_key datagram_key_of(const struct packet *packet)
{
	struct datagram_key key = {
		.id = packet->fragment_id,
		.ifindex = packet->header.ifindex,
		.vlan = vlan_of(&packet->header),
	};

	__builtin_memcpy(key.src, packet->key.src, sizeof(key.src));
	__builtin_memcpy(key.dst, packet->key.dst, sizeof(key.dst));
	return key;
}

// find_datagram also gives a later fragment its ports.
static __noinline struct datagram *find_datagram(struct packet *packet, __u64 now, __u64 lifetime)
{
	struct datagram_key key = datagram_key_of(packet);
	struct datagram *datagram = bpf_map_lookup_elem(&datagrams, &key);

	if (!datagram || now >= datagram->decided_ns + lifetime)
		return NULL;
	if (packet->fragment == LATER_FRAGMENT) {
		packet->key.protocol = datagram->protocol;
		packet->key.src_port = datagram->src_port;
		packet->key.dst_port = datagram->dst_port;
	}
	return datagram;
}

static __noinline bool record_datagram(const struct packet *packet, __u32 link, __u64 now)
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

static __always_inline void name_arriving_fragment(struct packet *packet, __u64 now)
{
	if (packet->fragment == FIRST_FRAGMENT)
		record_datagram(packet, ON_PRIMARY, now);
	else if (packet->fragment == LATER_FRAGMENT)
		find_datagram(packet, now, ARRIVING_NS);
}
