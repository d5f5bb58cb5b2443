// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Keeps TCP from taking the reordering of a striped flow for loss.
//
// TCP waits for a late packet for a multiple of the least round trip that it has seen (RFC 8985). On a LAN that is
// microseconds, which is less than any two links differ by.
#pragma once

#include "rescue.h"
#include "stripe.h"

#define TCP_HEADER 20
#define LONGEST_ACKNOWLEDGEMENT (ETH_HLEN + 40 + 60) // With IPv6, and all of TCP's room for options.
#define OPTION_TIMESTAMP 8
#define OPTION_EXPERIMENT 253
#define TCP_CHECKSUM 16
#define TIMESTAMP_SPACE 12
#define LONGEST_GAP_US 4000
// TCP sends a tail-loss probe no sooner than two round trips and so long after an acknowledgement.
#define EARLIEST_PROBE_US 2000
// A primary counts as longer than a path if its round trip is so much more.
#define LONGER_US 500
// So many replies in a row to data from a path alone show that it is not striped.
#define UNSTRIPED_REPLIES 256

// The start of a timestamp or SACK option, as every common stack aligns it.
struct option {
	__u8 padding[2], kind, length;
	__be32 first, second;
};

// What an acknowledgement says of a gap: where in the packet it does, and the end of the data that has come after it.
struct gap {
	__u32 offset, end;
};

// tells_of_gap says whether an acknowledgement has a SACK block, other than one for a duplicate (RFC 2883).
static __always_inline bool tells_of_gap(struct __sk_buff *skb, const struct packet *packet, struct gap *gap)
{
	struct option option = {};

	gap->offset = packet->headers - packet->tcp_header + TCP_HEADER;
	if (bpf_skb_load_bytes(skb, gap->offset, &option, sizeof(option)))
		return false;
	if (option.kind == OPTION_TIMESTAMP) {
		gap->offset += TIMESTAMP_SPACE;
		if (bpf_skb_load_bytes(skb, gap->offset, &option, sizeof(option)))
			return false;
	}
	gap->end = bpf_ntohl(option.second);
	return gap->offset < packet->headers && option.kind == OPTION_SACK &&
	       (__s32)(bpf_ntohl(option.first) - packet->template.acknowledged) > 0;
}

// hide_gap turns the SACK option into one that TCP skips. The rest of the acknowledgement still counts.
static __always_inline void hide_gap(struct __sk_buff *skb, const struct packet *packet, const struct gap *gap)
{
	__u32 checksum = packet->headers - packet->tcp_header + TCP_CHECKSUM;
	__u8 kind = OPTION_EXPERIMENT;

	if (!bpf_skb_store_bytes(skb, gap->offset + __builtin_offsetof(struct option, kind), &kind, sizeof(kind), 0))
		bpf_l4_csum_replace(skb, checksum, bpf_htons(OPTION_SACK << 8), bpf_htons(kind << 8), sizeof(__be16));
}

// awaits_far_link takes any acknowledgement. Beside a far link there is always a gap, so each has its own time.
static __always_inline bool awaits_far_link(struct flow *data, const struct packet *packet)
{
	if (!data->far_us)
		return false;
	if ((__s32)(packet->template.acknowledged - data->far_end) >= 0)
		data->far_us = 0;
	if (packet->template.acknowledged != data->acknowledged)
		data->gap_ns = 0;
	data->acknowledged = packet->template.acknowledged;
	return data->far_us;
}

// reorder_window_ns is how long a gap may be mere reordering.
// For half a round trip after it, more data is sure to arrive.
// Beside a path that is longer than the primary, gaps follow each other until TCP has used up its window.
static __always_inline __u64 reorder_window_ns(const struct flow *data)
{
	__u32 longest_us = data->round_trip_us;
	__u64 window_us;

	for (__u32 i = 0; i < MAX_LINKS && i < data->steering.count; i++) {
		__u32 round_trip_us = round_trip_of(data, data->steering.links[i]);

		if (round_trip_us > longest_us)
			longest_us = round_trip_us;
	}
	window_us = data->smoothed_us / 2 + 3ULL * (longest_us - data->round_trip_us);
	return 1000 * (window_us < LONGEST_GAP_US ? window_us : LONGEST_GAP_US);
}

// TCP's estimate includes the far link's queue.
static __always_inline __u64 far_reorder_window_ns(const struct flow *data)
{
	__u64 round_trip_us = data->smoothed_us > data->far_us ? data->smoothed_us : data->far_us;

	return 1000 * (round_trip_us * 3 / 2 + LONGEST_GAP_US);
}

// Linux sends no tail-loss probe once it knows of a gap. What a guest would do is unknown.
static __always_inline void note_probing(struct __sk_buff *skb, struct flow *data)
{
	struct bpf_tcp_sock *socket = tcp_socket_of(skb);

	data->will_probe = socket && !socket->sacked_out && !socket->lost_out && !socket->retrans_out;
}

// is_premature takes a packet that an uplink receives, and reports whether it only acknowledges a gap that another
// link is probably about to fill. It may be dropped, since the next acknowledgement says all that it does.
// Beside a far link none would be left, so there they pass without their news of the gap.
VERIFIED_ONCE int is_premature(struct __sk_buff *skb)
{
	struct packet packet = {};

	if (skb->len > LONGEST_ACKNOWLEDGEMENT || !parse(skb, &packet) || packet.key.protocol != IPPROTO_TCP)
		return false;

	struct flow_key key = reverse_of(&packet.key);
	struct flow *data = find_flow(&key, false);

	if (!data || data->steering.count < 2)
		return false;

	__u64 now = bpf_ktime_get_ns();
	bool far = awaits_far_link(data, &packet);
	struct gap gap = {};

	if (!tells_of_gap(skb, &packet, &gap)) {
		data->in_order_ns = now;
		data->gap_ns = 0;
		return false;
	}
	if (!data->gap_ns)
		data->gap_ns = now;
	if (far && data->will_probe && now < data->gap_ns + far_reorder_window_ns(data)) {
		hide_gap(skb, &packet, &gap);
		return false;
	}

	// Without the answer to a tail-loss probe, or the last answer of all, TCP would time out.
	bool answers_probe = now > data->in_order_ns + (data->smoothed_us * 3ULL / 2 + EARLIEST_PROBE_US) * 1000;
	bool is_last = !data->will_probe && (__s32)(gap.end - data->next_sequence) >= 0;
	bool says_more = packet.payload || packet.tcp_flags != TCP_ACK;

	if (!answers_probe && !is_last && !says_more && now < data->gap_ns + reorder_window_ns(data))
		return true;
	data->will_probe = false;
	return false;
}

// replies_take_primary reports whether a flow's replies keep to a primary that is longer than the path of its data.
// A single one over that path would lower the sender's least round trip for minutes,
// and with it its reordering window.
VERIFIED_ONCE int replies_take_primary(struct __sk_buff *skb, struct flow *flow, const struct packet *packet)
{
	if (!flow || !packet || flow->steering.count || flow->unstriped_replies >= UNSTRIPED_REPLIES)
		return false;

	const struct path *path = path_of(flow->followed_path);
	struct bpf_tcp_sock *socket = tcp_socket_of(skb);

	if (!path || !socket || socket->rtt_min == ~0U || socket->rtt_min < path->delay_us + LONGER_US)
		return false;
	if (answers_usual_way(skb, packet))
		flow->unstriped_replies = 0;
	else
		flow->unstriped_replies++;
	return true;
}
