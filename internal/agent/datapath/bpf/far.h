// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Says when a striped flow may use a far link: one so much longer than the others that TCP would take all its
// packets for lost. reorder.h hides the gaps that they leave, so all of the flow's data waits for that link.
// That pays only with a window which keeps the best link busy for so long.
#pragma once

#include "state.h"

// By how much round trips may differ however short TCP's own is.
#define BEARABLE_US 2000
// Growing a window costs about as much as a pause of so many round trips. A flow must first have lasted that long.
#define GROWTH_COST 16
// Until its first loss, CUBIC grows by 5% in a round trip. A window must manage half of that, or the attempt ends.
#define JUDGED_ROUND_TRIPS 4
#define LEAST_GROWTH_PERCENT 10
#define NEXT_ATTEMPT_NS 10000000000ULL

static __always_inline bool is_far(const struct bpf_tcp_sock *socket, __u32 round_trip_us, __u32 shortest_us)
{
	return socket && shortest_us && round_trip_us > shortest_us &&
	       round_trip_us - shortest_us > 3ULL * socket->rtt_min + shortest_us / 8 + BEARABLE_US;
}

// A window grows only while it is the limit, which it is once the far link is in use.
static __always_inline bool keeps_growing(struct flow *flow, __u32 window, __u64 round_trip_ns)
{
	__u64 now = bpf_ktime_get_ns();

	if (now < flow->born_ns + GROWTH_COST * round_trip_ns)
		return false;
	if (now < flow->judged_at_ns)
		return flow->due_window;
	if (window < flow->due_window) {
		flow->due_window = 0;
		flow->judged_at_ns = now + NEXT_ATTEMPT_NS;
		return false;
	}
	flow->due_window = (flow->due_window ?: window) * (100 + LEAST_GROWTH_PERCENT) / 100 + 1;
	flow->judged_at_ns = now + JUDGED_ROUND_TRIPS * round_trip_ns;
	return true;
}

static __always_inline bool may_go_far(struct flow *flow, const struct bpf_tcp_sock *socket, __u32 round_trip_us,
				       const struct pace *best)
{
	__u64 window = (__u64)socket->snd_cwnd * socket->mss_cache;
	__u64 round_trip_ns = round_trip_us * 1000ULL;

	// Gaps are only hidden from a sender that would ask again.
	if (!flow->will_probe)
		return false;
	return window * best->kibibyte_ns >> 10 >= round_trip_ns || keeps_growing(flow, socket->snd_cwnd, round_trip_ns);
}
