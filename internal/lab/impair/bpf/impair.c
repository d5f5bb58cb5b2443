// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Spoils a lab cable. It runs first, in both directions, on the end that is not the host's.

#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#define TCX_NEXT -1
#define DELAYED 0x4c50de1a

char licence[] SEC("license") = "Dual MIT/GPL";

struct damage {
	__u64 flap_ns;	 // The cable is dead for this long, then sound for as long.
	__u32 loss_from_host, loss_to_host, reorder; // In parts of 2^32.
	__u32 detour;	 // The tap of a cable's delay line. In the entry of that tap, the cable.
	__u32 max_frame; // Zero is any size.
	bool from_host, to_host;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u32);
	__type(value, struct damage);
	__uint(max_entries, 1024);
} cables SEC(".maps");

static __always_inline int spoil(struct __sk_buff *skb, bool from_host)
{
	__u32 index = skb->ifindex, frame = skb->gso_size ? skb->gso_size : skb->len;
	struct damage *damage = bpf_map_lookup_elem(&cables, &index);

	if (!damage)
		return TCX_NEXT;
	if (from_host && skb->mark == DELAYED) {
		skb->mark = 0;
		return TCX_NEXT;
	}
	if ((from_host ? damage->from_host : damage->to_host) || (damage->max_frame && frame > damage->max_frame) ||
	    bpf_get_prandom_u32() < (from_host ? damage->loss_from_host : damage->loss_to_host) ||
	    (damage->flap_ns && bpf_ktime_get_ns() / damage->flap_ns % 2))
		return TC_ACT_SHOT;
	if (from_host && damage->detour && bpf_get_prandom_u32() >= damage->reorder)
		return bpf_redirect(damage->detour, 0);
	return TCX_NEXT;
}

// Runs on the tap of a delay line, and puts what has waited there back on the cable.
SEC("tcx/ingress")
int lab_delayed(struct __sk_buff *skb)
{
	__u32 index = skb->ifindex;
	struct damage *line = bpf_map_lookup_elem(&cables, &index);

	if (!line)
		return TC_ACT_SHOT;
	skb->mark = DELAYED;
	return bpf_redirect(line->detour, BPF_F_INGRESS);
}

SEC("tcx/ingress")
int lab_from_host(struct __sk_buff *skb)
{
	return spoil(skb, true);
}

SEC("tcx/egress")
int lab_to_host(struct __sk_buff *skb)
{
	return spoil(skb, false);
}
