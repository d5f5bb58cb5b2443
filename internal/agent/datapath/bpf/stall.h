// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Notices a connection that gets nowhere on its path, whatever the cause.
#pragma once

#include "admit.h"
#include "detect.h"

// TCP's shortest timeout is 200 ms. A retransmission after nearly so long a silence shows that nothing got through.
#define TIMEOUT_NS 170000000ULL
// A full queue causes a timeout now and then.
// Two within this time are a stall, unless a reply came over a path between them.
#define NEXT_TIMEOUT_NS 5000000000ULL
// Long enough for the agent to notice a stall, and to take over.
#define STALL_HOLD_NS 500000000ULL

static __always_inline void note_stall(struct flow *flow, __u64 now)
{
	flow->stalls++;
	flow->held_until_ns = now + STALL_HOLD_NS;
}

// note_timeout takes a retransmission, and reports whether TCP's timer has sent it. Such a one takes the primary.
static __noinline bool note_timeout(struct __sk_buff *skb, struct flow *flow, const struct packet *packet,
				    const struct path *path)
{
	__u64 now = bpf_ktime_get_coarse_ns();
	// A program that writes a little at a time leaves no silence, but its socket knows.
	struct bpf_tcp_sock *socket = tcp_socket_of(skb);
	bool timed_out = socket && socket->icsk_retransmits;
	struct flow_key key = reverse_of(&packet->key);
	struct arrival *replies;
	__u64 earlier_ns = 0;
	__u32 replied;

	if (!flow->moved_ns || !(timed_out || now > flow->moved_ns + TIMEOUT_NS + path->delay_us * 1000ULL))
		return false;
	replies = arrival_of(&key);
	replied = replies ? replies->packets : 0;
	if (replied == flow->replied_at_timeout)
		earlier_ns = flow->timeout_ns;
	// A rescue that was answered by the primary has only spared the flow a timeout.
	if (flow->rescues && replies && replies->heard_ns < flow->rescued_ns &&
	    (__s32)(packet->template.sequence - flow->rescued_sequence) > 0)
		earlier_ns = flow->rescued_ns;
	if (earlier_ns && now < earlier_ns + NEXT_TIMEOUT_NS)
		note_stall(flow, now);
	flow->timeout_ns = now;
	flow->replied_at_timeout = replied;
	return true;
}
