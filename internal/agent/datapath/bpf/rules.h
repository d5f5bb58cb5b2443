// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the first of the user's rules that matches a packet.
#pragma once

#include "packet.h"

struct search {
	const struct packet *packet;
	__u32 first;
	bool elephant;
	struct verdict verdict;
};

static long try_rule(__u32 index, struct search *search)
{
	const struct packet *packet = search->packet;
	const struct flow_key *key = &packet->key;
	__u32 slot = search->first + index, differs;
	const struct rule *rule = bpf_map_lookup_elem(&rules, &slot);
	__u16 src_port = bpf_ntohs(key->src_port), dst_port = bpf_ntohs(key->dst_port);

	if (!rule)
		return 1;
	if ((rule->only_ipv6 && !packet->ipv6) || (rule->only_elephants && !search->elephant))
		return 0;
	differs = (packet->template.dscp ^ rule->dscp) & rule->dscp_mask;
	for (int i = 0; i < 4; i++)
		differs |= ((key->src[i] ^ rule->src[i]) & rule->src_mask[i]) |
			   ((key->dst[i] ^ rule->dst[i]) & rule->dst_mask[i]);
	if (differs || (rule->protocol && rule->protocol != key->protocol) ||
	    src_port < rule->src_port_min || src_port > rule->src_port_max ||
	    dst_port < rule->dst_port_min || dst_port > rule->dst_port_max)
		return 0;
	search->verdict = rule->verdict;
	return 1;
}

static __always_inline struct verdict match_rules(const struct packet *packet, bool elephant)
{
	__u32 span = rule_span;
	struct search search = { .packet = packet, .first = span >> 16, .elephant = elephant };

	bpf_loop(span & 0xffff, try_rule, &search, 0);
	return search.verdict;
}
