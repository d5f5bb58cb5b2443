// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The flow table. An entry caches what the agent and the rules have said of its flow.
#pragma once

#include "opening.h"
#include "rules.h"

// Two segments may have flows with the same addresses and ports.
// The one that has sent within this time keeps the entry.
#define TWIN_NS 200000000ULL

static const struct flow blank_flow;

static __noinline struct flow *create_flow(const struct flow_key *key)
{
	struct flow *flow;

	bpf_map_update_elem(&flows, key, &blank_flow, BPF_NOEXIST);
	flow = bpf_map_lookup_elem(&flows, key);
	if (flow && !flow->born_ns) {
		flow->born_ns = bpf_ktime_get_ns();
		recall_opening(flow, key);
	}
	return flow;
}

static __always_inline struct flow *find_flow(const struct flow_key *key, bool create)
{
	struct flow *flow = bpf_map_lookup_elem(&flows, key);

	return flow || !create ? flow : create_flow(key);
}

// entry_for finds that of a packet's flow or service. A twin of the one that has the entry gets none, and so stays.
static __always_inline struct flow *entry_for(const struct flow_key *key, const struct packet *packet, __u64 now)
{
	struct flow *flow = find_flow(key, packet->payload > 0);

	if (flow && now < flow->seen_ns + TWIN_NS && !same_sender(&flow->header, &packet->header))
		return NULL;
	return flow;
}

static __always_inline void refresh_steering(struct flow *flow, const struct flow_key *key)
{
	struct steering *placed = bpf_map_lookup_elem(&steering, key);

	if (placed && placed->born_ns != flow->born_ns)
		placed = NULL;
	flow->steering = placed ? *placed : (struct steering){};
	flow->placed = placed != NULL;
}

// A connection borrows only what it does not have yet.
static __noinline void borrow(struct flow *flow, const struct flow_key *key)
{
	struct flow_key service = service_of(key, flow->opening.side);
	struct permit *permit = bpf_map_lookup_elem(&permits, &service);
	struct steering *placed = bpf_map_lookup_elem(&steering, &service);

	if (!permit || permit->routed || permit->peer != flow->opening.lender)
		return;
	if (!flow->permit.peer)
		flow->permit = *permit;
	if (placed && flow->loan == PERMIT_AND_LINKS && (!flow->placed || flow->steering.checking))
		flow->steering = *placed;
}

static __always_inline void refresh_placement(struct flow *flow, const struct packet *packet, const struct inner *inner)
{
	__u32 current = epoch;
	struct permit *permit = bpf_map_lookup_elem(&permits, &packet->key);

	refresh_steering(flow, &packet->key);
	flow->permit = permit ? *permit : (struct permit){};
	if (flow->loan)
		borrow(flow, &packet->key);
	match_rules(packet, inner, flow->steering.count > 0, &flow->verdict);
	flow->forbidden_until_ns = 0;
	flow->epoch = current;
}

static __always_inline bool same_addresses(const struct flow_key *a, const struct flow_key *b)
{
	__u32 differs = 0;

	for (int i = 0; i < 4; i++)
		differs |= (a->src[i] ^ b->src[i]) | (a->dst[i] ^ b->dst[i]);
	return !differs;
}

// verdict_for gives the rules' word on a packet that has an entry. Inner flows may share an outer one, so each
// of their packets is judged. The entry shows the latest of them, or one that must never move.
static __always_inline struct verdict verdict_for(struct flow *flow, const struct packet *packet, struct inner *inner,
						  __u64 now)
{
	enum loan loan = loan_for(flow, packet, now);
	struct verdict verdict = {};

	if (flow->epoch != epoch || flow->loan != loan) {
		flow->loan = loan;
		refresh_placement(flow, packet, inner);
	}
	if (!inner->found)
		return flow->verdict;
	if (inner->later_fragment && same_addresses(&inner->key, &flow->inner))
		inner->key = flow->inner;
	match_rules(packet, inner, flow->steering.count > 0, &verdict);
	if (verdict.move == MOVE_NEVER)
		flow->forbidden_until_ns = now + settings.window_ns;
	else if (now < flow->forbidden_until_ns)
		return verdict;
	flow->inner = inner->key;
	flow->verdict = verdict;
	return verdict;
}
