// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds elephants. The threshold is met by one flow alone, by an aggregate of modest flows between two addresses,
// or by the connections of one service.
#pragma once

#include "flow.h"
#include "window.h"

#define REPORT_AGAIN_NS 100000000ULL
// A connection that borrows its links is not worth the agent's time unless it lasts. A modest one must last longer.
#define BRIEF_NS 20000000ULL
// A flow joins an aggregate only after this time. Shorter ones are left to their service.
#define AGGREGATE_AGE_NS 100000000ULL
// A guest's TCP sends fewer packets than this before it hears that one has arrived.
#define FIRST_WINDOW_PACKETS 32
// Flows that are elephants only in a group can be many. About 500 a second are reported.
#define GROUPED_REPORTS 64
#define GROUPED_PERIOD_SHIFT 27 // 134 ms

static __always_inline struct bpf_tcp_sock *tcp_socket_of(struct __sk_buff *skb)
{
	struct bpf_sock *socket = skb->sk;

	socket = socket ? bpf_sk_fullsock(socket) : NULL;
	return socket ? bpf_tcp_sock(socket) : NULL;
}

// Only a flow from a socket of this host has a round trip.
// The least is that of the primary, so it stays once the flow is placed.
static __always_inline void note_round_trip(struct __sk_buff *skb, struct flow *flow)
{
	struct bpf_tcp_sock *tcp = tcp_socket_of(skb);

	if (!tcp || tcp->rtt_min == ~0U)
		return;
	flow->smoothed_us = tcp->srtt_us >> 3;
	if (!flow->placed)
		flow->round_trip_us = tcp->rtt_min;
}

static __always_inline void count_resent(struct flow *flow, struct packet *packet, __u32 payload)
{
	__u32 behind = flow->next_sequence - packet->template.sequence;

	packet->sent_before = flow->next_sequence;
	// No window is larger than a gigabyte, so anything further back is of another connection.
	if (!flow->bytes || behind >= 1U << 30)
		behind = 0;
	packet->resent = behind >= payload;
	packet->resent_bytes = packet->resent ? payload : behind;
	flow->resent_bytes += packet->resent_bytes;
	if (!packet->resent)
		flow->next_sequence = packet->template.sequence + payload;
}

// A LAN may pass checks and drop large packets. Many connections that get nowhere would still add up to the threshold.
static __always_inline void note_progress(struct __sk_buff *skb, struct flow *flow, const struct packet *packet)
{
	if (packet->resent || packet->payload < LARGE_PAYLOAD)
		return;
	if (!flow->large_bytes)
		flow->first_large_end = packet->template.sequence + packet->payload;
	flow->large_bytes += packet->payload;
	if (flow->gets_through)
		return;

	struct bpf_tcp_sock *socket = tcp_socket_of(skb);

	if (socket)
		flow->gets_through = (__s32)(socket->snd_una - flow->first_large_end) >= 0;
	else
		flow->gets_through = flow->large_bytes > FIRST_WINDOW_PACKETS * size_of(skb, packet);
}

static __always_inline bool within_budget(__u64 now)
{
	static struct budget budget;
	__u32 period = now >> GROUPED_PERIOD_SHIFT;

	if (budget.period != period)
		budget = (struct budget){ .period = period };
	return budget.spent++ < GROUPED_REPORTS;
}

// report wakes the agent. It is repeated until the agent places the flow, so a full ring loses nothing.
static __noinline void report(struct flow *flow, const struct flow_key *key, __u64 now)
{
	struct report *report;

	if (now < flow->reported_ns + REPORT_AGAIN_NS || (!flow->alone && !within_budget(now)))
		return;
	flow->reported_ns = now;
	report = bpf_ringbuf_reserve(&reports, sizeof(*report), 0);
	if (!report)
		return;
	report->key = *key;
	report->flow = *flow;
	report->now_ns = bpf_ktime_get_ns();
	bpf_ringbuf_submit(report, 0);
}

static __always_inline void note_bulk(struct __sk_buff *skb, struct flow *flow, const struct packet *packet, __u64 now)
{
	if (flow->bulk_ns != now) {
		hold_gate_open(&packet->key, settings.hold_jiffies);
		note_round_trip(skb, flow);
	}
	flow->bulk_ns = now;

	__u64 brief_ns = flow->alone ? BRIEF_NS : settings.borrow_ns / 2;

	if (!flow->placed && (!flow->steering.count || now >= flow->born_ns + brief_ns))
		report(flow, &packet->key, now);
}

// Two processors may count one tick twice, which only makes the estimate of the time saved a little lower.
static __always_inline void note_activity(__u64 now)
{
	const __u64 pause_ns = 25000000; // As fabric.Pause.
	__u64 last = activity.last_ns;

	if (now <= last)
		return;
	activity.last_ns = now;
	if (now - last < pause_ns)
		activity.busy_ns += now - last;
	else
		activity.bursts++;
}

// count_packet returns what a flow or a service has sent within the window.
static __always_inline __u64 count_packet(struct __sk_buff *skb, struct flow *flow, const struct packet *packet,
					  __u64 now)
{
	if (now >= flow->window.slice_end_ns) {
		flow->largest_before = flow->largest;
		flow->largest = 0;
	}
	if (size_of(skb, packet) > flow->largest)
		flow->largest = size_of(skb, packet);
	if (flow->bulk_ns && flow->seen_ns != now)
		note_activity(now);
	flow->bytes += packet->payload;
	flow->seen_ns = now;
	flow->header = packet->header;
	flow->came_in_by = skb->ingress_ifindex;
	return count_in(&flow->window, packet->payload, now);
}

static const struct window blank_window;

// count_for_aggregate takes a packet of a modest flow.
// It reports whether those between its addresses meet the threshold.
static __noinline bool count_for_aggregate(const struct packet *packet, __u64 now)
{
	struct flow_key pair = packet->key;
	struct window *aggregate;

	pair.src_port = pair.dst_port = pair.protocol = 0;
	aggregate = bpf_map_lookup_elem(&aggregates, &pair);
	if (!aggregate) {
		bpf_map_update_elem(&aggregates, &pair, &blank_window, BPF_NOEXIST);
		return false;
	}
	return count_in(aggregate, packet->payload, now) >= settings.threshold_bytes;
}

// On a full uplink, any lasting flow is worth moving. A member stays one while it sends enough, or its move
// would end the reason for it.
static __always_inline bool is_in_aggregate(struct __sk_buff *skb, const struct flow *flow, const struct packet *packet,
				       __u64 recent, __u64 now)
{
	if (packet->payload < LARGE_PAYLOAD || now < flow->born_ns + AGGREGATE_AGE_NS || flow->verdict.move != MOVE_AUTO)
		return false;
	// The checks of UDP find out for themselves.
	if (packet->key.protocol == IPPROTO_TCP && !flow->gets_through)
		return false;

	bool is_bulk = count_for_aggregate(packet, now) || is_uplink_full(skb) || (flow->in_aggregate && flow->placed);

	return is_bulk && recent >= settings.member_bytes;
}

// account counts a packet that leaves by an uplink. Only payload counts, so acknowledgements are never bulk.
VERIFIED_ONCE int account(struct __sk_buff *skb, struct flow *flow, struct packet *packet, __u64 now)
{
	__u64 recent;

	if (!flow || !packet)
		return 0;
	if (packet->tcp_flags & (TCP_FIN | TCP_RST))
		flow->closed = true;
	if (!packet->payload)
		return 0;

	if (packet->key.protocol == IPPROTO_TCP) {
		count_resent(flow, packet, packet->payload);
		note_progress(skb, flow, packet);
	}
	// A check repeats the last packet that the LAN has seen, which any firewall there still knows.
	if (!flow->moved_ns)
		flow->template = packet->template;
	flow->template.dscp = packet->template.dscp;
	recent = count_packet(skb, flow, packet, now);

	if (recent >= settings.threshold_bytes || flow->verdict.move == MOVE_ALWAYS) {
		// One that was placed with its group has more routes to choose from now.
		if (!flow->alone && flow->bulk_ns) {
			flow->alone = true;
			flow->reported_ns = 0;
			report(flow, &packet->key, now);
		}
		flow->alone = true;
		note_bulk(skb, flow, packet, now);
		return 0;
	}
	if (is_in_aggregate(skb, flow, packet, recent, now)) {
		flow->in_aggregate = true;
		note_bulk(skb, flow, packet, now);
	} else if (recent >= settings.gate_bytes) {
		hold_gate_open(&packet->key, settings.window_jiffies);
	}
	return 0;
}
