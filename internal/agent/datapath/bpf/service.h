// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts a service's connections together, for as long as they are no elephants of their own.
#pragma once

#include "detect.h"

static __always_inline bool counts_for_service(const struct flow *flow, const struct packet *packet)
{
	return !flow->placed && flow->opening.side && packet->payload && flow->large_bytes >= BURST_BYTES &&
	       flow->verdict.move == MOVE_AUTO;
}

static __always_inline bool is_remembered(__u64 since, __u64 now)
{
	return since && now < since + settings.service_ns;
}

static __always_inline bool proves_service(const struct flow *flow)
{
	return flow->gets_through && (flow->opening.scouts || !flow->opening.lender);
}

// The service's checks copy its latest connection, and its progress is that of them all.
static __always_inline void copy_connection(struct flow *service, struct flow *flow, const struct packet *packet)
{
	service->client_port = flow->opening.side == CLIENT ? packet->key.src_port : packet->key.dst_port;
	service->template = flow->template;
	service->verdict = flow->verdict;
	service->resent_bytes += packet->resent_bytes;
	if (flow->moved_ns) {
		service->moved_packets++;
		service->moved_bytes += packet->payload - packet->resent_bytes;
	}
	service->stalls += flow->stalls - flow->stalls_told;
	flow->stalls_told = flow->stalls;
}

// count_for_service takes a packet that has been given its link.
VERIFIED_ONCE int count_for_service(struct __sk_buff *skb, struct flow *flow, const struct packet *packet, __u64 now)
{
	if (!flow || !packet)
		return 0;

	struct flow_key key = service_of(&packet->key, flow->opening.side);
	struct flow *service = entry_for(&key, packet, now);
	__u32 current = epoch;

	if (!service)
		return 0;
	if (service->epoch != current) {
		refresh_steering(service, &key);
		service->epoch = current;
	}
	// One long transfer is no service.
	if (!flow->has_joined) {
		flow->has_joined = true;
		service->has_several = is_remembered(service->seen_ns, now);
	}
	if (proves_service(flow) && flow->opening.at_ns > service->proven_ns)
		service->proven_ns = flow->opening.at_ns;
	if (service->seen_ns != now)
		note_round_trip(skb, service);
	copy_connection(service, flow, packet);
	// The service has missed the connection's first bytes, so that may meet the threshold before it.
	if (count_packet(skb, service, packet, now) >= settings.threshold_bytes || flow->alone)
		service->bulk_ns = now;
	if (!service->has_several || !is_remembered(service->proven_ns, now) || !is_remembered(service->bulk_ns, now))
		return 0;

	if (!service->placed)
		report(service, &key, now);
	// This connection began too early to borrow. A check of its own is quicker than meeting the threshold.
	if ((!service->placed || service->steering.checking) && is_young(flow, now) && flow->gets_through)
		note_bulk(skb, flow, packet, now);
	return 0;
}
