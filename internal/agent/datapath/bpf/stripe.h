// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Spreads one connection over several links. A program cannot see an interface's queue, so each has a lane
// that models it. Lanes are not locked: a booking that is lost to another CPU costs a little order.
#pragma once

#include "detect.h"
#include "far.h"
#include "path.h"

#define ETHERNET_FRAMING 24 // Preamble, checksum and gap.
#define BLAME_SHIFT 2
#define LONGEST_BACKLOG_NS 100000000ULL
// A shorter link is given up to so much more of a backlog. TCP leaves only about 1 ms of data in its host's queues.
#define LONGEST_LEAD_NS 500000
#define TOO_LATE -1

static __always_inline struct lane *lane_of(const struct pace *pace)
{
	__u32 index = pace->lane;

	return bpf_map_lookup_elem(&lanes, &index);
}

static __always_inline const struct pace *pace_of(const struct steering *steering, __u32 link)
{
	const struct path *path = path_of(link);

	return path ? &path->pace : &steering->primary;
}

static __always_inline __u64 wire_bytes(struct __sk_buff *skb, const struct packet *packet)
{
	return packet->payload + (__u64)wire_packets(skb, packet) * (packet->headers + ETHERNET_FRAMING);
}

// book counts a packet that had no choice of link.
static __noinline void book(struct __sk_buff *skb, const struct path *path, const struct packet *packet)
{
	__u32 index = skb->ifindex;
	const struct pace *pace = path ? &path->pace : bpf_map_lookup_elem(&uplinks, &index);
	struct lane *lane = pace ? lane_of(pace) : NULL;
	__u64 now = bpf_ktime_get_ns();

	if (!lane || lane->busy_until_ns > now + LONGEST_BACKLOG_NS)
		return;
	__u64 start = lane->busy_until_ns > now ? lane->busy_until_ns : now;

	lane->busy_until_ns = start + (wire_bytes(skb, packet) * pace->kibibyte_ns >> 10);
}

// The model drifts, with traffic that it does not see and with the NICs' clocks. TCP tells which way: what it
// sends again was late or lost, so the lane that had it is further behind than its books say.
static __noinline void blame_if_it_had(const struct pace *pace, __u32 sequence)
{
	struct lane *lane = lane_of(pace);

	for (__u32 i = 0; lane && i < LANE_SEGMENTS; i++) {
		if (sequence - lane->segments[i].sequence < lane->segments[i].bytes) {
			lane->busy_until_ns += (__u64)lane->segments[i].bytes * pace->kibibyte_ns >> 10 >> BLAME_SHIFT;
			lane->segments[i].bytes = 0;
			return;
		}
	}
}

// Links that are faster than we were told would pile up a backlog that is not there.
static __noinline void forgive_backlog(const struct steering *steering, __u64 now)
{
	for (__u32 i = 0; i < MAX_LINKS && i < steering->count; i++) {
		struct lane *lane = lane_of(pace_of(steering, steering->links[i]));

		if (lane && lane->busy_until_ns > now)
			lane->busy_until_ns -= LONGEST_BACKLOG_NS / 2;
	}
}

// The primary's round trip is the one that the flow had there. Zero is unknown.
static __always_inline __u32 round_trip_of(const struct flow *flow, __u32 link)
{
	const struct path *path = path_of(link);

	return path ? path->delay_us : flow->round_trip_us;
}

// shortest_round_trip is that of the links that can carry a packet, or zero.
VERIFIED_ONCE __u32 shortest_round_trip(struct __sk_buff *skb, const struct flow *flow, const struct packet *packet,
					__u64 now)
{
	__u32 shortest = 0;

	for (__u32 i = 0; flow && packet && i < MAX_LINKS && i < flow->steering.count; i++) {
		__u32 link = flow->steering.links[i];
		__u32 round_trip = round_trip_of(flow, link);

		if (link != ON_PRIMARY && !can_carry(path_of(link), skb, flow, packet, now))
			continue;
		if (!shortest || (round_trip && round_trip < shortest))
			shortest = round_trip;
	}
	return shortest;
}

// handicap is the time in nanoseconds that counts against a link for being longer than the shortest, or TOO_LATE.
VERIFIED_ONCE int handicap(struct __sk_buff *skb, struct flow *flow, __u32 link, __u32 shortest_us)
{
	if (!flow || !shortest_us)
		return 0;

	__u32 round_trip_us = round_trip_of(flow, link);

	if (round_trip_us <= shortest_us)
		return 0;

	struct bpf_tcp_sock *socket = tcp_socket_of(skb);
	__u64 later_ns = (round_trip_us - shortest_us) * 1000ULL / 2;

	if (is_far(socket, round_trip_us, shortest_us) &&
	    !may_go_far(flow, socket, round_trip_us, pace_of(&flow->steering, flow->steering.links[0])))
		return TOO_LATE;
	return later_ns < LONGEST_LEAD_NS ? later_ns : LONGEST_LEAD_NS;
}

// stripe picks the link that would deliver a packet first, and books the packet on its lane.
VERIFIED_ONCE __u32 stripe(struct __sk_buff *skb, struct flow *flow, const struct packet *packet)
{
	if (!flow || !packet)
		return ON_PRIMARY;

	const struct steering *steering = &flow->steering;
	__u64 bytes = wire_bytes(skb, packet), now = bpf_ktime_get_ns(), earliest = ~0ULL;
	__u32 shortest_us = steering->count > 1 ? shortest_round_trip(skb, flow, packet, now) : 0;
	__u32 chosen = ON_PRIMARY, slot;
	__u64 first_arrival = ~0ULL;
	struct lane *lane;

	for (__u32 i = 0; i < MAX_LINKS && i < steering->count; i++) {
		__u32 link = steering->links[i];
		const struct pace *pace = pace_of(steering, link);
		__u64 finish;
		int later;

		if (link != ON_PRIMARY && !can_carry(path_of(link), skb, flow, packet, now))
			continue;
		if (packet->resent)
			blame_if_it_had(pace, packet->template.sequence);
		lane = lane_of(pace);
		later = handicap(skb, flow, link, shortest_us);
		if (!lane || later == TOO_LATE)
			continue;
		finish = (lane->busy_until_ns > now ? lane->busy_until_ns : now) + (bytes * pace->kibibyte_ns >> 10);
		if (finish + later < first_arrival) {
			first_arrival = finish + later;
			earliest = finish;
			chosen = link;
		}
	}
	lane = lane_of(pace_of(steering, chosen));
	if (!lane || earliest == ~0ULL)
		return ON_PRIMARY;
	lane->busy_until_ns = earliest;
	slot = ++lane->newest % LANE_SEGMENTS;
	lane->segments[slot].sequence = packet->template.sequence;
	lane->segments[slot].bytes = steering->count > 1 && !packet->resent ? packet->payload : 0;
	if (earliest > now + LONGEST_BACKLOG_NS)
		forgive_backlog(steering, now);
	if (is_far(tcp_socket_of(skb), round_trip_of(flow, chosen), shortest_us)) {
		flow->far_end = packet->template.sequence + packet->payload;
		flow->far_us = round_trip_of(flow, chosen);
	}
	return chosen;
}
