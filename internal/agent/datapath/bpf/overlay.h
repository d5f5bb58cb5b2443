// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads the flow inside a packet of VXLAN or Geneve. The outer flow is the one that moves, since the network sees that.
#pragma once

#include "packet.h"

#define GENEVE_OPTION_WORDS 0x3f

// VXLAN's header is as long as Geneve's without options.
struct overlay_header {
	__u8 option_words, flags;
	__be16 protocol;
	__u32 network;
};

static __always_inline bool find_overlay(const struct flow_key *key, bool *geneve)
{
	for (int i = 0; i < MAX_OVERLAYS && overlays[i].port; i++) {
		if (overlays[i].port == key->dst_port) {
			*geneve = overlays[i].geneve;
			return true;
		}
	}
	return false;
}

// skip_ethernet moves an offset past an Ethernet header and one VLAN tag, and returns the type of what follows.
static __always_inline __be16 skip_ethernet(struct __sk_buff *skb, __u32 *offset)
{
	__be16 words[3];

	if (bpf_skb_load_bytes(skb, *offset + 2 * ETH_ALEN, words, sizeof(words)))
		return 0;
	*offset += ETH_HLEN;
	if (words[0] != bpf_htons(ETH_P_8021Q))
		return words[0];
	*offset += VLAN_TAG;
	return words[2];
}

// parse_inner takes a UDP packet, and reports whether that is an overlay's with IP inside.
VERIFIED_ONCE int parse_inner(struct __sk_buff *skb, struct packet *outer, struct inner *inner)
{
	struct overlay_header header;
	struct packet packet = {};
	__be16 type = bpf_htons(ETH_P_TEB);
	__u32 offset;
	bool geneve;

	if (!outer || !inner || outer->fragment == LATER_FRAGMENT || !find_overlay(&outer->key, &geneve))
		return false;
	if (bpf_skb_load_bytes(skb, outer->headers, &header, sizeof(header)))
		return false;
	offset = outer->headers + sizeof(header);
	if (geneve) {
		offset += 4 * (header.option_words & GENEVE_OPTION_WORDS);
		type = header.protocol;
	}
	if (type == bpf_htons(ETH_P_TEB))
		type = skip_ethernet(skb, &offset);
	if (!parse_ip(skb, &packet, type, offset))
		return false;
	if (packet.headers - outer->headers < outer->payload)
		outer->inner_headers = packet.headers - outer->headers;
	inner->key = packet.key;
	inner->dscp = packet.template.dscp;
	inner->ipv6 = packet.ipv6;
	inner->later_fragment = packet.fragment == LATER_FRAGMENT;
	inner->found = true;
	return true;
}
