// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Lets a service's new connection come over a path once its SYN has come the usual way.
// So a filter that tells the connections of one service apart still holds.
#pragma once

#include "opening.h"

// The sender stops borrowing well before this.
#define ADMISSION_NS (3 * settings.borrow_ns)

// arrival_of finds that of a flow which has been checked or admitted.
static __always_inline struct arrival *arrival_of(const struct flow_key *key)
{
	struct arrival *arrival = bpf_map_lookup_elem(&arrivals, key);

	return arrival || !any_services ? arrival : bpf_map_lookup_elem(&admitted, key);
}

static __noinline struct arrival *arrival_of_service(const struct flow_key *key, enum side side)
{
	struct flow_key service = service_of(key, side);

	return bpf_map_lookup_elem(&arrivals, &service);
}

// admit takes a SYN that has come the usual way.
static __noinline void admit(const struct packet *syn)
{
	struct arrival *service = arrival_of_service(&syn->key, side_of(syn));
	struct arrival admission = { .side = side_of(syn) };

	if (!service || !same_segment(&service->header, &syn->header))
		return;
	admission.peer = service->peer;
	admission.header = service->header;
	admission.admitted_ns = bpf_ktime_get_coarse_ns();
	bpf_map_update_elem(&admitted, &syn->key, &admission, BPF_ANY);
}

// admission_for takes a packet from a path whose flow has not been checked, and counts it for its service.
static __always_inline struct arrival *admission_for(const struct packet *packet, __u32 link, __u64 now)
{
	struct arrival *admission = bpf_map_lookup_elem(&admitted, &packet->key);
	struct arrival *service;

	if (!admission || now >= admission->admitted_ns + ADMISSION_NS)
		return NULL;
	service = arrival_of_service(&packet->key, admission->side);
	if (!service || service->peer != admission->peer)
		return NULL;
	service->packets++;
	if (packet->payload) {
		service->arrived_ns = now;
		service->path = link;
	}
	return admission;
}

static __always_inline bool is_of_service(const struct flow_key *key)
{
	return arrival_of_service(key, CLIENT) || arrival_of_service(key, SERVER);
}
