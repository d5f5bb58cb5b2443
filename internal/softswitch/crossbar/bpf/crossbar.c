// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sends every frame out of the interface that its own is joined to, as a mirror would. It reads nothing.

#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u32);
	__type(value, __u32);
	__uint(max_entries, 4096);
} mirrors SEC(".maps");

SEC("tcx/ingress")
int lightpath_cross(struct __sk_buff *skb)
{
	__u32 in = skb->ifindex;
	__u32 *out = bpf_map_lookup_elem(&mirrors, &in);

	return out ? bpf_redirect(*out, 0) : TC_ACT_SHOT;
}
