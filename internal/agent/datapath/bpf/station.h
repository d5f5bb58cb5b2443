// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Learns which MAC addresses live behind an uplink, as the switch at its other end does: from the frames that
// leave by it. That holds for any bridge, for macvlan and for virtual routers alike.
#pragma once

#include "packet.h"

// A station that keeps sending is reported again after this time, so a full ring loses nothing.
#define STATION_REPORT_NS 1000000000ULL

static __always_inline bool read_source(struct __sk_buff *skb, struct station *station)
{
	station->ifindex = skb->ifindex;
	station->vlan = skb->vlan_present ? skb->vlan_tci & VLAN_ID_MASK : 0;
	return !bpf_skb_load_bytes(skb, ETH_ALEN, station->mac, ETH_ALEN) && !(station->mac[0] & 1);
}

// learn_station takes a frame that leaves. One a second of each flow is enough.
static __noinline void learn_station(struct __sk_buff *skb)
{
	struct station_news news = { .came_in_by = skb->ingress_ifindex };
	__u64 now = bpf_ktime_get_coarse_ns();
	__u64 *reported_ns;

	if (skb->mark == settings.own_mark || !read_source(skb, &news.station))
		return;
	reported_ns = bpf_map_lookup_elem(&stations, &news.station);
	if (!reported_ns)
		bpf_map_update_elem(&stations, &news.station, &now, BPF_ANY);
	else if (now >= *reported_ns + STATION_REPORT_NS)
		*reported_ns = now;
	else
		return;
	bpf_ringbuf_output(&station_reports, &news, sizeof(news), 0);
}

// forget_station takes a broadcast that arrives. A guest that has migrated announces itself with one.
static __noinline void forget_station(struct __sk_buff *skb)
{
	struct station_news news = { .gone = true };

	if (!read_source(skb, &news.station) || !bpf_map_lookup_elem(&stations, &news.station))
		return;
	bpf_map_delete_elem(&stations, &news.station);
	bpf_ringbuf_output(&station_reports, &news, sizeof(news), 0);
}

static __noinline bool is_from_station(struct __sk_buff *skb)
{
	struct station station = {};

	return read_source(skb, &station) && bpf_map_lookup_elem(&stations, &station);
}
