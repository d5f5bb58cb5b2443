// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A fixed array of shared counters, the gates, keeps small flows out of the flow table.
// The table then counts each remaining flow exactly, so sharing a gate makes no elephant.
#pragma once

#include "packet.h"

// Bulk fills its packets, on any MTU that IPv6 allows. Heartbeats and keystrokes do not.
#define LARGE_PAYLOAD 1200
// On a full uplink, even the least member of an aggregate must open its gate well within a window.
#define FULL_UPLINK_WEIGHT 16

// A shut gate is AFRESH for the first packet of each window. That one gets a full look, which shows who has sent it.
enum gate_state { SHUT, AFRESH, OPEN };

// A packet may be handled on two CPUs at once. A count that is lost so only delays detection.
static __always_inline enum gate_state pass_gate(__u32 index, __u32 payload)
{
	struct gate *gate = &gates[index];
	enum gate_state state = SHUT;
	__u64 now = bpf_jiffies64();

	if (now < gate->open_until)
		return OPEN;
	if ((__u32)now - gate->since > settings.window_jiffies) {
		gate->since = now;
		gate->bytes = 0;
		state = AFRESH;
	}
	gate->bytes += payload;
	if (gate->bytes < settings.gate_bytes)
		return state;
	gate->bytes = 0;
	gate->open_until = now + settings.window_jiffies;
	return OPEN;
}

static __always_inline bool is_uplink_full(const struct __sk_buff *skb)
{
	return full_uplinks >> skb->ifindex % 64 & 1;
}

// Large packets also pass a gate for their two addresses, which many short or modest flows open together.
static __always_inline enum gate_state pass_gates(const struct __sk_buff *skb, const struct glance *glance)
{
	enum gate_state state = pass_gate(gate_index(glance->addresses, glance->ports), glance->payload);

	if (state == OPEN || glance->payload < LARGE_PAYLOAD)
		return state;

	__u32 weight = is_uplink_full(skb) ? FULL_UPLINK_WEIGHT : 1;

	return pass_gate(gate_index(glance->addresses, 0), weight * glance->payload) == OPEN ? OPEN : state;
}

static __always_inline void hold_gate_open(const struct flow_key *key, __u32 jiffies)
{
	struct gate *gate = &gates[gate_of(key)];
	__u64 until = bpf_jiffies64() + jiffies;

	if (gate->open_until < until)
		gate->open_until = until;
}
