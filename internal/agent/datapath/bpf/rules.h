// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the first of the user's rules that matches a packet.
#pragma once

#include "packet.h"

struct verdict {
	const struct packet *packet;
	__u16 rule; // From 1; zero is none.
	__u8 move;
};

static long try_rule(__u32 index, struct verdict *verdict)
{
	const struct flow_key *key = &verdict->packet->key;
	const struct rule *rule = bpf_map_lookup_elem(&rules, &index);
	__u16 src_port = bpf_ntohs(key->src_port), dst_port = bpf_ntohs(key->dst_port);
	__u32 differs;

	if (!rule)
		return 1;
	if (rule->only_ipv6 && verdict->packet->ethernet.h_proto != bpf_htons(ETH_P_IPV6))
		return 0;
	differs = (verdict->packet->dscp ^ rule->dscp) & rule->dscp_mask;
	for (int i = 0; i < 4; i++)
		differs |= ((key->src[i] ^ rule->src[i]) & rule->src_mask[i]) |
			   ((key->dst[i] ^ rule->dst[i]) & rule->dst_mask[i]);
	if (differs || (rule->protocol && rule->protocol != key->protocol) ||
	    src_port < rule->src_port_min || src_port > rule->src_port_max ||
	    dst_port < rule->dst_port_min || dst_port > rule->dst_port_max)
		return 0;
	verdict->rule = index + 1;
	verdict->move = rule->move;
	return 1;
}

static __always_inline struct verdict match_rules(const struct packet *packet)
{
	struct verdict verdict = { .packet = packet };

	bpf_loop(rule_count, try_rule, &verdict, 0);
	return verdict;
}
