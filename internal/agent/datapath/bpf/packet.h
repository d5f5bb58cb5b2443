// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads a packet's headers.
#pragma once

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "state.h"

#define IP_MORE_FRAGMENTS 0x2000
#define IP_OFFSET 0x1fff
#define IP6_MORE_FRAGMENTS 0x0001
#define IP6_OFFSET 0xfff8
#define MAX_EXTENSION_HEADERS 6
#define UDP_HEADER 8
#define VLAN_TAG 4
#define JUMBO_HEADER 8
#define LARGEST_SIZE 0xffff
#define VLAN_ID_MASK 0x0fff

#define HEADER_WITH_ONE_OPTION 32
#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

// The start of a TCP header. UDP shares its ports.
struct transport {
	__u16 src_port, dst_port;
	__u32 sequence, acknowledged;
	__u8 offset, flags;
	__u16 window;
};

struct extension {
	__u8 next, length;
	__be16 fragment_offset;
	__u32 fragment_id;
};

enum fragment { WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT };

struct packet {
	struct flow_key key; // Its protocol is zero unless the ports are known.
	struct link_header header;
	struct template template;
	bool ipv6;
	__u8 ip_protocol;
	__u8 tcp_flags, tcp_header;
	bool resent; // All of its payload has left before.
	__u32 resent_bytes; // TCP may also join such bytes and new ones.
	__u32 sent_before; // Just past the highest sequence number that had left before it.
	__u32 fragment;
	__u32 fragment_id;
	__u32 headers; // The bytes before the payload, as they are on the wire.
	__u32 inner_headers; // Those of an overlay. They are part of the payload, yet each segment has them again.
	__u32 payload; // Without the padding of a short frame.
};

static __always_inline __u32 bytes_after(__u32 headers, __u32 length)
{
	int payload = length - headers;

	return payload > 0 ? payload : 0;
}

static __always_inline __u16 vlan_of(const struct link_header *header)
{
	return header->vlan_tci & VLAN_ID_MASK;
}

// A tag with VLAN 0 holds only a priority.
static __always_inline bool same_segment(const struct link_header *a, const struct link_header *b)
{
	return a->ifindex == b->ifindex && vlan_of(a) == vlan_of(b) && (!vlan_of(a) || a->vlan_proto == b->vlan_proto);
}

static __always_inline bool same_sender(const struct link_header *a, const struct link_header *b)
{
	__u8 differs = 0;

	for (int i = ETH_ALEN; i < 2 * ETH_ALEN; i++)
		differs |= a->macs[i] ^ b->macs[i];
	return !differs && same_segment(a, b);
}

static __always_inline bool same_header(const struct link_header *a, const struct link_header *b)
{
	typedef __u32 __attribute__((may_alias)) word;
	const word *ours = (const word *)a, *theirs = (const word *)b;
	__u32 differs = 0;

	for (__u32 i = 0; i < sizeof(*a) / sizeof(word); i++)
		differs |= ours[i] ^ theirs[i];
	return !differs;
}

// size_of is the payload of one packet on the wire. A filter may drop fragments as such, so they count as the largest.
static __always_inline __u32 size_of(struct __sk_buff *skb, const struct packet *packet)
{
	if (packet->fragment != WHOLE)
		return LARGEST_SIZE;
	return skb->gso_size ? skb->gso_size : packet->payload;
}

// The number of packets on the wire, which segmentation and receive offloads do not change.
static __always_inline __u32 wire_packets(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 segment = skb->gso_size;

	return segment ? (packet->payload - packet->inner_headers + segment - 1) / segment : 1;
}

// The bytes of those packets, as a NIC counts them: each has the headers again.
static __always_inline __u32 frame_bytes(struct __sk_buff *skb, const struct packet *packet, __u32 packets)
{
	return packets > 1 ? packet->payload + packets * packet->headers + (packets - 1) * packet->inner_headers : skb->len;
}

// The two ports lie side by side, in a header as in a key.
static __always_inline __u32 ports_of(const __u16 *src_port)
{
	typedef __u32 __attribute__((may_alias)) both;

	return *(const both *)src_port;
}

// What the gates need of a packet. Its addresses are folded into one number.
struct glance {
	__u32 addresses, ports, payload;
};

static __always_inline struct glance glance_at(const struct flow_key *key, __u32 payload)
{
	return (struct glance){ key->src[3] - key->dst[3], ports_of(&key->src_port), payload };
}

static __always_inline __u32 gate_index(__u32 addresses, __u32 ports)
{
	return (((__u64)addresses << 32) | ports) * GOLDEN_RATIO >> (64 - GATE_BITS);
}

static __always_inline __u32 gate_of(const struct flow_key *key)
{
	struct glance glance = glance_at(key, 0);

	return gate_index(glance.addresses, glance.ports);
}

static __always_inline struct flow_key reverse_of(const struct flow_key *key)
{
	struct flow_key reverse = { .src_port = key->dst_port, .dst_port = key->src_port, .protocol = key->protocol };

	__builtin_memcpy(reverse.src, key->dst, sizeof(reverse.src));
	__builtin_memcpy(reverse.dst, key->src, sizeof(reverse.dst));
	return reverse;
}

enum shape { NOT_A_FLOW, PLAIN, UNUSUAL };

// peek glances at a plain TCP or UDP packet other than a SYN, in place and without a call.
// It is all the parsing that a small flow pays for.
static __always_inline enum shape peek(struct __sk_buff *skb, struct glance *glance)
{
	void *data = (void *)(long)skb->data, *end = (void *)(long)skb->data_end;
	struct transport *transport;
	__u32 src, dst, headers, protocol;

	if (__builtin_expect(skb->protocol == bpf_htons(ETH_P_IP), 1)) {
		struct iphdr *ip = data + ETH_HLEN;

		transport = (void *)(ip + 1);
		if ((void *)transport + UDP_HEADER > end || ip->ihl != 5 ||
		    (ip->frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_OFFSET)))
			return UNUSUAL;
		src = ip->saddr, dst = ip->daddr, protocol = ip->protocol;
		// Or the compiler shares these loads with IPv6, through offsets that it has no registers for.
		barrier_var(src);
		barrier_var(dst);
		barrier_var(protocol);
		headers = ETH_HLEN + sizeof(*ip);
	} else if (skb->protocol == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = data + ETH_HLEN;

		transport = (void *)(ip + 1);
		if ((void *)transport + UDP_HEADER > end)
			return UNUSUAL;
		src = ip->saddr.s6_addr32[3], dst = ip->daddr.s6_addr32[3], protocol = ip->nexthdr;
		headers = ETH_HLEN + sizeof(*ip);
	} else {
		return NOT_A_FLOW;
	}

	if (protocol == IPPROTO_UDP)
		headers += UDP_HEADER;
	else if (protocol == IPPROTO_TCP && (void *)(transport + 1) <= end && !(transport->flags & TCP_SYN))
		headers += (transport->offset >> 4) * 4;
	else
		return UNUSUAL;
	*glance = (struct glance){ src - dst, ports_of(&transport->src_port), bytes_after(headers, skb->len) };
	return PLAIN;
}

// The two parsers below return the protocol that follows the IP headers, or -1. They leave the length of the
// frame in payload. BIG TCP's packets are too long for the length in their header, which then is zero.

static __always_inline int parse_ipv4(struct __sk_buff *skb, struct packet *packet, __u32 offset)
{
	struct iphdr ip;

	if (bpf_skb_load_bytes(skb, offset, &ip, sizeof(ip)) || ip.ihl < 5)
		return -1;
	packet->key.src[2] = packet->key.dst[2] = bpf_htonl(0xffff);
	packet->key.src[3] = ip.saddr;
	packet->key.dst[3] = ip.daddr;
	packet->template.dscp = ip.tos >> 2;
	packet->template.ttl = ip.ttl;
	packet->payload = ip.tot_len ? offset + bpf_ntohs(ip.tot_len) : skb->len;
	packet->headers = offset + ip.ihl * 4;
	packet->fragment_id = ((__u32)ip.protocol << 16) | ip.id;
	if (ip.frag_off & bpf_htons(IP_OFFSET))
		packet->fragment = LATER_FRAGMENT;
	else if (ip.frag_off & bpf_htons(IP_MORE_FRAGMENTS))
		packet->fragment = FIRST_FRAGMENT;
	return ip.protocol;
}

static __always_inline int parse_ipv6(struct __sk_buff *skb, struct packet *packet, __u32 offset, bool *jumbo)
{
	struct ipv6hdr ip;
	struct extension extension;
	__u8 next;

	if (bpf_skb_load_bytes(skb, offset, &ip, sizeof(ip)))
		return -1;
	__builtin_memcpy(packet->key.src, &ip.saddr, sizeof(ip.saddr));
	__builtin_memcpy(packet->key.dst, &ip.daddr, sizeof(ip.daddr));
	packet->ipv6 = true;
	packet->template.dscp = (ip.priority << 2) | (ip.flow_lbl[0] >> 6);
	packet->template.ttl = ip.hop_limit;
	packet->payload = ip.payload_len ? offset + sizeof(ip) + bpf_ntohs(ip.payload_len) : skb->len;
	*jumbo = !ip.payload_len && ip.nexthdr == IPPROTO_HOPOPTS && skb->gso_size;
	packet->headers = offset + sizeof(ip);

	next = ip.nexthdr;
	for (int i = 0; i < MAX_EXTENSION_HEADERS && packet->fragment != LATER_FRAGMENT; i++) {
		if (next != IPPROTO_HOPOPTS && next != IPPROTO_DSTOPTS && next != IPPROTO_FRAGMENT)
			break;
		if (bpf_skb_load_bytes(skb, packet->headers, &extension, sizeof(extension)))
			return -1;
		if (next == IPPROTO_FRAGMENT) {
			packet->fragment_id = extension.fragment_id;
			packet->fragment = extension.fragment_offset & bpf_htons(IP6_OFFSET) ? LATER_FRAGMENT : FIRST_FRAGMENT;
			extension.length = 0;
		}
		packet->headers += (extension.length + 1) * 8;
		next = extension.next;
	}
	// A routing header ends the walk, so a source-routed packet is never taken for a flow.
	return next;
}

static __always_inline void parse_transport(struct __sk_buff *skb, struct packet *packet)
{
	struct transport transport = {};

	if (packet->ip_protocol == IPPROTO_TCP && !bpf_skb_load_bytes(skb, packet->headers, &transport, sizeof(transport)))
		packet->headers += (transport.offset >> 4) * 4;
	else if (packet->ip_protocol == IPPROTO_UDP && !bpf_skb_load_bytes(skb, packet->headers, &transport, 4))
		packet->headers += UDP_HEADER;
	else
		return;
	packet->key.protocol = packet->ip_protocol;
	packet->key.src_port = transport.src_port;
	packet->key.dst_port = transport.dst_port;
	packet->tcp_flags = transport.flags;
	packet->tcp_header = (transport.offset >> 4) * 4;
	packet->template.sequence = bpf_ntohl(transport.sequence);
	packet->template.acknowledged = bpf_ntohl(transport.acknowledged);
	packet->template.window = bpf_ntohs(transport.window);
}

// parse_ip reads what has the given Ethernet type and starts at an offset.
static __always_inline bool parse_ip(struct __sk_buff *skb, struct packet *packet, __be16 type, __u32 offset)
{
	bool jumbo = false;
	int protocol = -1;

	if (type == bpf_htons(ETH_P_IP))
		protocol = parse_ipv4(skb, packet, offset);
	else if (type == bpf_htons(ETH_P_IPV6))
		protocol = parse_ipv6(skb, packet, offset, &jumbo);
	if (protocol < 0)
		return false;
	packet->ip_protocol = protocol;
	if (packet->fragment != LATER_FRAGMENT)
		parse_transport(skb, packet);

	packet->payload = bytes_after(packet->headers, packet->payload < skb->len ? packet->payload : skb->len);
	// BIG TCP's own header goes when the packet is cut into segments.
	if (jumbo)
		packet->headers -= JUMBO_HEADER;
	return true;
}

// parse reads an IP packet into a zeroed struct. The kernel keeps one VLAN tag beside the frame; with two, it is no IP.
VERIFIED_ONCE int parse(struct __sk_buff *skb, struct packet *packet)
{
	struct ethhdr ethernet __attribute__((aligned(4)));

	if (!packet || bpf_skb_load_bytes(skb, 0, &ethernet, ETH_HLEN))
		return false;
	packet->header.ifindex = skb->ifindex;
	__builtin_memcpy(packet->header.macs, &ethernet, sizeof(packet->header.macs));
	if (skb->vlan_present) {
		packet->header.vlan_proto = bpf_ntohs(skb->vlan_proto);
		packet->header.vlan_tci = skb->vlan_tci;
	}
	return parse_ip(skb, packet, ethernet.h_proto, ETH_HLEN);
}
