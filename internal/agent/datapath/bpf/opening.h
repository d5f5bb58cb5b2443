// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Remembers how each TCP connection began: as client or server, and whether its service had a permit then.
//
// A service is all the connections between two addresses that have one server port. Its key is theirs with a
// client port of zero, and it has entries in the same maps. A short connection is over before the agent could
// check it, so it borrows the permit and the links of its service. Its SYN, which always takes the primary,
// stands in for the check: see admit.h.
#pragma once

#include "gate.h"

// A login or a request has less than this in large packets, and so stays.
#define BURST_BYTES 4096

static __always_inline enum side side_of(const struct packet *syn)
{
	return syn->tcp_flags & TCP_ACK ? SERVER : CLIENT;
}

static __always_inline struct flow_key service_of(const struct flow_key *key, enum side side)
{
	struct flow_key service = *key;

	if (side == CLIENT)
		service.src_port = 0;
	else
		service.dst_port = 0;
	return service;
}

// No real connection has a port of zero, but a packet may, and must not pass for a service.
static __always_inline bool names_service(const struct flow_key *key)
{
	return key->protocol == IPPROTO_TCP && (!key->src_port || !key->dst_port);
}

// The fingerprint tells apart the connections that share a slot.
static __always_inline __u32 fingerprint_of(const struct flow_key *key)
{
	__u64 mixed = ports_of(&key->src_port);

	for (int i = 0; i < 4; i++)
		mixed = (mixed ^ mixed >> 32 ^ ((__u64)key->src[i] << 32 | key->dst[i])) * GOLDEN_RATIO;
	return mixed >> 32;
}

// A peer goes on taking a flow for a while after its own permit has gone, and would not wait for its SYN.
static __always_inline bool was_checked(const struct flow_key *key, __u64 now)
{
	__u64 *until = bpf_map_lookup_elem(&withdrawn, key);

	return until && now < *until;
}

// note_opening takes a SYN that leaves.
static __noinline void note_opening(const struct packet *syn, __u64 now)
{
	struct opening *opening = &openings[gate_of(&syn->key)];
	struct flow_key service = service_of(&syn->key, side_of(syn));
	struct permit *permit = bpf_map_lookup_elem(&permits, &service);

	opening->fingerprint = fingerprint_of(&syn->key);
	opening->at_ns = now;
	opening->side = side_of(syn);
	opening->lender = 0;
	// A router's firewall would miss the data that took a path, and stop the connection when it came back.
	if (!permit || permit->routed || !same_header(&permit->header, &syn->header) || was_checked(&syn->key, now))
		return;

	// Checks are small, and would miss a filter on size that is added while a service stays busy.
	struct flow *bulk = bpf_map_lookup_elem(&flows, &service);

	opening->scouts = bulk && now > bulk->proven_ns + settings.borrow_ns;
	opening->lender = permit->peer;
	hold_gate_open(&syn->key, settings.borrow_jiffies);
}

static __always_inline void recall_opening(struct flow *flow, const struct flow_key *key)
{
	struct opening *opening = &openings[gate_of(key)];

	if (key->protocol == IPPROTO_TCP && opening->fingerprint == fingerprint_of(key))
		flow->opening = *opening;
}

// A connection that lasts longer needs a check of its own.
static __always_inline bool is_young(const struct flow *flow, __u64 now)
{
	return now < flow->opening.at_ns + settings.borrow_ns;
}

// loan_for says what a connection may borrow for a packet.
// With the permit alone, it can follow the data that it answers.
static __always_inline enum loan loan_for(const struct flow *flow, const struct packet *packet, __u64 now)
{
	__u32 large = packet->payload >= LARGE_PAYLOAD ? packet->payload : 0;

	if (!flow->opening.lender || !is_young(flow, now))
		return NO_LOAN;
	if (flow->opening.scouts && !flow->gets_through)
		return large ? NO_LOAN : PERMIT_ONLY;
	return flow->large_bytes + large < BURST_BYTES ? PERMIT_ONLY : PERMIT_AND_LINKS;
}
