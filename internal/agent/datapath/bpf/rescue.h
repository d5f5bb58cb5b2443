// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gets a connection off a path that has just gone silent, long before the lease runs out or TCP times out.
//
// Two round trips into a stall, TCP sends one tail-loss probe (RFC 8985). That takes the primary. So does its
// acknowledgement, since those take a path only promptly after data came over one. TCP then sends again what
// was lost, and the flow keeps off the path until that has earned a new lease.
#pragma once

#include "stall.h"

// A flow that needs this many rescues in a row, for longer than any lease, is stalled although its path works.
#define MANY_RESCUES 4
#define LONG_RESCUE_NS 400000000ULL

static __always_inline bool is_prompt(__u64 since, __u64 now)
{
	return now < since + settings.prompt_ns;
}

// A program that pauses leaves a silence too, but no more unacknowledged than a delayed acknowledgement explains.
static __always_inline bool is_tail_loss_probe(struct __sk_buff *skb, const struct flow *flow,
					       const struct packet *packet, const struct path *path,
					       const struct arrival *replies, __u64 now)
{
	__u64 round_trip_us = flow->smoothed_us > path->delay_us ? flow->smoothed_us : path->delay_us;
	struct bpf_tcp_sock *socket = tcp_socket_of(skb);
	__u32 acknowledged = replies->acknowledged;

	barrier_var(acknowledged); // Or the compiler makes one load of the two, which the verifier refuses.
	if (socket)
		acknowledged = socket->snd_una;
	if (is_prompt(flow->moved_ns + round_trip_us * 1000, now) || is_prompt(replies->heard_ns, now))
		return false;
	// Replies that take the primary anyway say nothing about the path.
	if (!socket && replies->heard_ns + settings.follow_ns < flow->moved_ns)
		return false;
	return packet->resent || (__s32)(packet->template.sequence - acknowledged) > (__s32)(2 * path->mtu);
}

// rescue takes TCP data that is sent again or follows a silence, and reports whether it is to take the primary.
VERIFIED_ONCE int rescue(struct __sk_buff *skb, struct flow *flow, const struct packet *packet, const struct path *path)
{
	if (!flow || !packet || !path)
		return false;

	__u64 now = bpf_ktime_get_coarse_ns();
	struct flow_key key = reverse_of(&packet->key);
	struct arrival *replies = bpf_map_lookup_elem(&arrivals, &key);

	if (!replies)
		return false;
	if (replies->heard_ns >= flow->rescued_ns || now > flow->rescued_ns + 2 * LONG_RESCUE_NS)
		flow->rescues = 0;
	if (flow->rescues && packet->resent) {
		flow->doubted_lease = path->expires_ns;
	} else if (!flow->moved_ns || !is_tail_loss_probe(skb, flow, packet, path, replies, now)) {
		return false;
	}
	if (!flow->rescues++)
		flow->rescued_ns = now;
	if (flow->rescues > MANY_RESCUES && now > flow->rescued_ns + LONG_RESCUE_NS) {
		flow->rescues = 0;
		note_stall(flow, now);
	}
	return true;
}
