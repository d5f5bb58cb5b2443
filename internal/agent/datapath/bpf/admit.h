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

	if (!admission || !admission->peer || now >= admission->admitted_ns + ADMISSION_NS)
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

static __always_inline bool is_connected(struct __sk_buff *skb, const struct flow_key *key)
{
	struct bpf_sock_tuple tuple = {};
	__u32 size = sizeof(tuple.ipv6);

	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		tuple.ipv4 = (typeof(tuple.ipv4)){ key->src[3], key->dst[3], key->src_port, key->dst_port };
		size = sizeof(tuple.ipv4);
	} else {
		__builtin_memcpy(&tuple.ipv6, key, sizeof(tuple.ipv6));
	}

	struct bpf_sock *socket = bpf_skc_lookup_tcp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);

	if (!socket)
		return false;

	bool connected = socket->state != BPF_TCP_LISTEN && socket->state != BPF_TCP_SYN_SENT;

	bpf_sk_release(socket);
	return connected;
}

// lacks_admission takes a packet from a path that is neither checked nor admitted. If it may have been sent on loan,
// the port's own stack must not get it either, unless the connection has opened by the port or is open already.
VERIFIED_ONCE int lacks_admission(struct __sk_buff *skb, const struct packet *packet)
{
	static const struct arrival own;

	if (!packet || !(arrival_of_service(&packet->key, CLIENT) || arrival_of_service(&packet->key, SERVER)))
		return false;
	if (packet->tcp_flags & TCP_SYN) {
		bpf_map_update_elem(&admitted, &packet->key, &own, BPF_ANY);
		return false;
	}

	struct arrival *admission = bpf_map_lookup_elem(&admitted, &packet->key);

	return !(admission && !admission->peer) && !is_connected(skb, &packet->key);
}
