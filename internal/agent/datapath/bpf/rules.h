// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the first of the user's rules that matches a packet.
#pragma once

#include "packet.h"

struct search {
	const struct packet *packet;
	const struct inner *inner;
	__u32 first;
	bool elephant;
	struct verdict verdict;
};

static __always_inline bool covers(const struct rule *rule, const struct flow_key *key, bool ipv6, __u8 dscp)
{
	__u16 src_port = bpf_ntohs(key->src_port), dst_port = bpf_ntohs(key->dst_port);
	__u32 differs = (dscp ^ rule->dscp) & rule->dscp_mask;

	if (rule->only_ipv6 && !ipv6)
		return false;
	for (int i = 0; i < 4; i++)
		differs |= ((key->src[i] ^ rule->src[i]) & rule->src_mask[i]) |
			   ((key->dst[i] ^ rule->dst[i]) & rule->dst_mask[i]);
	return !differs && (!rule->protocol || rule->protocol == key->protocol) &&
	       src_port >= rule->src_port_min && src_port <= rule->src_port_max &&
	       dst_port >= rule->dst_port_min && dst_port <= rule->dst_port_max;
}

// A rule matches an overlay's packet if it covers either the outer headers or the inner ones.
static long try_rule(__u32 index, struct search *search)
{
	const struct packet *packet = search->packet;
	const struct inner *inner = search->inner;
	__u32 slot = search->first + index;
	const struct rule *rule = bpf_map_lookup_elem(&rules, &slot);

	if (!rule || !packet || !inner)
		return 1;
	if (rule->only_elephants && !search->elephant)
		return 0;
	if (!covers(rule, &packet->key, packet->ipv6, packet->template.dscp) &&
	    !(inner->found && covers(rule, &inner->key, inner->ipv6, inner->dscp)))
		return 0;
	search->verdict = rule->verdict;
	return 1;
}

// match_rules leaves the verdict empty if no rule matches.
VERIFIED_ONCE int match_rules(const struct packet *packet, const struct inner *inner, int elephant,
			      struct verdict *verdict)
{
	__u32 span = rule_span;
	struct search search = { .packet = packet, .inner = inner, .first = span >> 16, .elephant = elephant };

	if (!packet || !inner || !verdict)
		return 0;
	bpf_loop(span & 0xffff, try_rule, &search, 0);
	*verdict = search.verdict;
	return 0;
}
