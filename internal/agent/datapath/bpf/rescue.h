// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gets a connection off a path that has just gone silent, long before the lease runs out or TCP times out.
//
// Two round trips into a stall, TCP sends one tail-loss probe (RFC 8985). That takes the primary, and so does its
// acknowledgement. TCP then sends again what was lost, and the flow keeps off the path until that has a new lease.
#pragma once

#include "path.h"
#include "stall.h"

// A flow that needs this many rescues in a row, while its path earns a new lease, is stalled although the path works.
#define MANY_RESCUES 3
#define LONG_RESCUE_NS 100000000ULL
#define FORGET_RESCUE_NS 2000000000ULL

#define OPTION_LENGTH 10
#define OPTION_SACK 5

static __always_inline bool is_prompt(__u64 since, __u64 now)
{
	return now < since + settings.prompt_ns;
}

// is_beyond_paths says whether an acknowledgement is for more than paths have brought.
static __always_inline bool is_beyond_paths(const struct packet *packet)
{
	struct flow_key key = reverse_of(&packet->key);
	struct arrival *data = arrival_of(&key);

	return !data || !data->arrived_ns || (__s32)(packet->template.acknowledged - data->next_sequence) > 0;
}

// answers_usual_way takes an acknowledgement that does not promptly follow data over a path. One for data that
// came the usual way goes beyond what paths have brought, or has a SACK block. A delayed one does neither.
VERIFIED_ONCE int answers_usual_way(struct __sk_buff *skb, const struct packet *packet)
{
	__u8 kind = 0;

	if (!packet)
		return false;
	if (is_beyond_paths(packet))
		return true;
	// A timestamp and one SACK block are equally long, and each follows two bytes of padding.
	if (packet->tcp_header == HEADER_WITH_ONE_OPTION)
		bpf_skb_load_bytes(skb, packet->headers - OPTION_LENGTH, &kind, sizeof(kind));
	return packet->tcp_header > HEADER_WITH_ONE_OPTION || kind == OPTION_SACK;
}

// rescue_reply takes such an acknowledgement, and reports whether it is to take the primary.
//
// If only the way back is dead, the first answer to a probe brings more data over the path. The answers to that would
// be lost, and TCP sends no second probe until all of the first is acknowledged. So they keep off the path too.
VERIFIED_ONCE int rescue_reply(struct __sk_buff *skb, struct flow *flow, const struct packet *packet, __u32 link)
{
	const struct path *path = path_of(link);

	if (!flow || !packet || !path || !answers_usual_way(skb, packet))
		return false;
	// Striped data takes the primary all the time, and so may requests to a flow that has data of its own.
	if (!settings.striping && !flow->steering.count && is_beyond_paths(packet))
		flow->doubted_lease = path->expires_ns;
	return true;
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
	if (is_prompt(flow->moved_ns + round_trip_us * 1000, now))
		return false;
	// The receiver has answered the last data. What it lacks was lost earlier, as to a guest's rate limit.
	if (replies->sacked && replies->heard_ns >= flow->moved_ns)
		return false;
	// Replies that take the primary anyway say nothing about the path.
	if (!socket && replies->heard_ns + settings.follow_ns < flow->moved_ns)
		return false;
	// What was dropped before it reached the uplink does not count.
	return (__s32)(packet->sent_before - acknowledged) > (packet->resent ? 0 : (__s32)(2 * path->mtu));
}

// rescue takes TCP data that is sent again or follows a silence, and reports whether it is to take the primary.
VERIFIED_ONCE int rescue(struct __sk_buff *skb, struct flow *flow, const struct packet *packet, __u32 link)
{
	struct path *path = path_of(link);

	if (!flow || !packet || !path)
		return false;

	__u64 now = bpf_ktime_get_coarse_ns();
	struct flow_key key = reverse_of(&packet->key);
	struct arrival *replies = arrival_of(&key);

	// A path that brings replies to other flows is not silent. It may be full.
	if (!replies || is_prompt(path->heard_ns, now))
		return false;
	if (replies->heard_ns >= flow->rescued_ns || now > flow->rescued_ns + FORGET_RESCUE_NS)
		flow->rescues = 0;
	if (flow->rescues && flow->just_rescued && packet->resent) {
		flow->just_rescued = false;
		flow->doubted_lease = path->expires_ns;
		return true;
	}
	// The path must have had its chance since the last rescue, or a flow of single packets would never return to it.
	if (!flow->moved_ns || flow->moved_packets == flow->moved_at_rescue ||
	    !is_tail_loss_probe(skb, flow, packet, path, replies, now))
		return false;
	flow->just_rescued = true;
	flow->moved_at_rescue = flow->moved_packets;
	if (!flow->rescues++) {
		flow->rescued_ns = now;
		flow->rescued_lease = path->expires_ns;
		flow->rescued_sequence = packet->template.sequence;
	}
	if (flow->rescues >= MANY_RESCUES && path->expires_ns > flow->rescued_lease + LONG_RESCUE_NS) {
		flow->rescues = 0;
		note_stall(flow, now);
	}
	return true;
}
