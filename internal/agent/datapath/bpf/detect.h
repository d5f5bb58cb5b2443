// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds elephants in two steps. A fixed array of shared counters, the gates, keeps small flows out of
// the flow table. The table then counts each remaining flow exactly, so sharing a gate makes no elephant.
#pragma once

#include "packet.h"
#include "rules.h"

#define REPORT_AGAIN_NS 100000000ULL
// Two segments may have flows with the same addresses and ports. The one that has sent within this time keeps the entry.
#define TWIN_NS 200000000ULL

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

static __always_inline void hold_gate_open(const struct flow_key *key, __u32 jiffies)
{
	struct gate *gate = &gates[gate_of(key)];
	__u64 until = bpf_jiffies64() + jiffies;

	if (gate->open_until < until)
		gate->open_until = until;
}

static const struct flow blank_flow;

static __always_inline struct flow *find_flow(const struct flow_key *key, bool create)
{
	struct flow *flow = bpf_map_lookup_elem(&flows, key);

	if (flow || !create)
		return flow;
	bpf_map_update_elem(&flows, key, &blank_flow, BPF_NOEXIST);
	flow = bpf_map_lookup_elem(&flows, key);
	if (flow && !flow->born_ns)
		flow->born_ns = bpf_ktime_get_ns();
	return flow;
}

// flow_of finds the entry of a packet that leaves. A twin of the flow that has the entry gets none, and so stays.
static __always_inline struct flow *flow_of(const struct packet *packet, __u64 now)
{
	struct flow *flow = find_flow(&packet->key, packet->payload > 0);

	if (flow && now < flow->seen_ns + TWIN_NS && !same_sender(&flow->header, &packet->header))
		return NULL;
	return flow;
}

// slide_window drops the slices that have become older than the window.
static __noinline void slide_window(struct flow *flow, __u64 now)
{
	__u64 steps = (now - flow->slice_end_ns) / settings.slice_ns + 1, earlier = 0;
	__u32 slice = flow->slice;

	flow->slice_end_ns += steps * settings.slice_ns;
	for (__u32 i = 1; i <= SLICES; i++) {
		__u64 *bytes = &flow->slices[(slice + i) % SLICES];

		if (i <= steps)
			*bytes = 0;
		earlier += *bytes;
	}
	flow->largest_before = flow->largest;
	flow->largest = 0;
	flow->slice = slice + steps;
	flow->earlier_bytes = earlier;
	if (!earlier) {
		flow->started_ns = bpf_ktime_get_ns();
		flow->slice_end_ns = now + settings.slice_ns;
	}
}

static __always_inline void refresh_placement(struct flow *flow, const struct packet *packet, const struct inner *inner)
{
	__u32 current = epoch;
	struct steering *placed = bpf_map_lookup_elem(&steering, &packet->key);
	struct permit *permit = bpf_map_lookup_elem(&permits, &packet->key);

	if (placed && placed->born_ns != flow->born_ns)
		placed = NULL;
	flow->steering = placed ? *placed : (struct steering){};
	flow->permit = permit ? *permit : (struct permit){};
	match_rules(packet, inner, placed != NULL, &flow->verdict);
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
	struct verdict verdict = {};

	if (flow->epoch != epoch)
		refresh_placement(flow, packet, inner);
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

static __always_inline struct bpf_tcp_sock *tcp_socket_of(struct __sk_buff *skb)
{
	struct bpf_sock *socket = skb->sk;

	socket = socket ? bpf_sk_fullsock(socket) : NULL;
	return socket ? bpf_tcp_sock(socket) : NULL;
}

// Only a flow from a socket of this host has a round trip. The least is that of the primary, so it stays once the flow is placed.
static __always_inline void note_round_trip(struct __sk_buff *skb, struct flow *flow)
{
	struct bpf_tcp_sock *tcp = tcp_socket_of(skb);

	if (!tcp || tcp->rtt_min == ~0U)
		return;
	flow->smoothed_us = tcp->srtt_us >> 3;
	if (!flow->steering.count)
		flow->round_trip_us = tcp->rtt_min;
}

static __always_inline void count_resent(struct flow *flow, struct packet *packet, __u32 payload)
{
	__u32 behind = flow->next_sequence - packet->template.sequence;

	packet->sent_before = flow->next_sequence;
	// No window is larger than a gigabyte, so anything further back is of another connection.
	packet->resent = flow->bytes && behind >= payload && behind < 1U << 30;
	if (packet->resent)
		flow->resent_bytes += payload;
	else
		flow->next_sequence = packet->template.sequence + payload;
}

// report wakes the agent. It is repeated until the agent places the flow, so a full ring loses nothing.
static __always_inline void report(struct flow *flow, const struct packet *packet, __u64 now)
{
	struct report *report;

	if (now < flow->reported_ns + REPORT_AGAIN_NS)
		return;
	flow->reported_ns = now;
	report = bpf_ringbuf_reserve(&reports, sizeof(*report), 0);
	if (!report)
		return;
	report->key = packet->key;
	report->flow = *flow;
	report->now_ns = bpf_ktime_get_ns();
	bpf_ringbuf_submit(report, 0);
}

// account counts a packet that leaves by an uplink. Only payload counts, so acknowledgements are never bulk.
VERIFIED_ONCE int account(struct __sk_buff *skb, struct flow *flow, struct packet *packet, __u64 now)
{
	__u32 payload;
	__u64 recent;

	if (!flow || !packet)
		return 0;
	payload = packet->payload;
	if (packet->tcp_flags & (TCP_FIN | TCP_RST))
		flow->closed = true;
	if (!payload)
		return 0;

	if (now >= flow->slice_end_ns)
		slide_window(flow, now);
	if (packet->key.protocol == IPPROTO_TCP)
		count_resent(flow, packet, payload);
	flow->bytes += payload;
	flow->seen_ns = now;
	flow->header = packet->header;
	flow->came_in_by = skb->ingress_ifindex;
	if (size_of(skb, packet) > flow->largest)
		flow->largest = size_of(skb, packet);
	// A check repeats the last packet that the LAN has seen, which any firewall there still knows.
	if (!flow->moved_ns)
		flow->template = packet->template;
	flow->template.dscp = packet->template.dscp;
	recent = flow->earlier_bytes + (flow->slices[flow->slice % SLICES] += payload);

	if (recent >= settings.threshold_bytes || flow->verdict.move == MOVE_ALWAYS) {
		if (flow->bulk_ns != now) {
			hold_gate_open(&packet->key, settings.hold_jiffies);
			note_round_trip(skb, flow);
		}
		flow->bulk_ns = now;
		if (!flow->steering.count)
			report(flow, packet, now);
	} else if (recent >= settings.gate_bytes) {
		hold_gate_open(&packet->key, settings.window_jiffies);
	}
	return 0;
}
