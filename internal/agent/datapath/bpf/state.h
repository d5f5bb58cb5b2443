// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The maps and settings that the programs share with each other and with the agent.
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

// Older headers lack the TCX names. The values are fixed by the kernel's ABI.
#define TCX_NEXT -1
#define TCX_DROP 2

// The verifier looks at such a function once, and not again for each way that leads to it. Older kernels would
// otherwise take seconds, or give up. In return it must return a number, and test its pointers.
#define VERIFIED_ONCE __noinline

#define MAX_PATHS 1024
#define MAX_CARRIED 16384
#define MAX_LINKS 7
#define MAX_RULES 256
#define MAX_TUNNEL_PORTS 32
#define MAX_OVERLAYS 16
#define GATE_BITS 14
#define SLICES 8
#define LANES 256
#define LANE_SEGMENTS 32
#define UNKNOWN_BUCKETS 64
#define TOKEN_SIZE 40
#define ON_PRIMARY 0
#define ETH_P_LIGHTPATH 0x88b5
#define CONTROL_PRIORITY 7

// Times are CLOCK_MONOTONIC in nanoseconds. Addresses are IPv6 or IPv4-mapped.

struct settings {
	__u64 threshold_bytes; // What an elephant sends within the window.
	__u64 window_ns;
	__u64 slice_ns;	 // The window's step: window_ns / SLICES.
	__u64 member_bytes; // What a flow sends within the window to be an elephant with its aggregate.
	__u64 borrow_ns;    // How long a new connection may use the links of its service.
	__u64 service_ns;   // How long a service is remembered.
	__u64 follow_ns; // How long replies follow the last data that came over a path.
	__u64 prompt_ns; // Less than TCP waits before a tail-loss probe, and more than a tick.
	__u32 token_start[3]; // How a check that is meant for this agent begins.
	__u32 window_jiffies, follow_jiffies, borrow_jiffies;
	__u32 hold_jiffies; // How long an elephant may pause, and a window more.
	__u32 gate_bytes;
	__u32 own_mark;	     // That of Lightpath's own frames.
	__u32 bulk_priority; // Given to elephants on the primary, for the shaper. Zero leaves them as they are.
	bool striping;	     // Whether the lanes are kept.
};

const volatile struct settings settings;

struct overlay {
	__u16 port;
	bool geneve;
};

// The agent raises epoch when it has changed steering, permits or rules, which flows cache.
volatile __u32 epoch = 1;
// The slot of the first rule in the upper half, and their number in the lower, so that one write replaces all.
volatile __u32 rule_span;
// Whether small flows, too, need a full parse.
volatile bool every_packet;
// The shaper's classes for what its program has marked and for all else, or zero.
volatile __u32 scavenger_priority, normal_priority;
// The UDP ports of tunnels that are ports. A zero ends the list.
volatile __u16 tunnel_ports[MAX_TUNNEL_PORTS];
// The UDP ports of VXLAN and Geneve. A zero ends the list.
volatile struct overlay overlays[MAX_OVERLAYS];
// Whether any arrival waits for a datagram to come the usual way.
volatile bool awaiting_data;
// A bit for each uplink that is full, by its index modulo 64.
volatile __u64 full_uplinks;
// Whether any arrival is that of a service.
volatile bool any_services;
// Whether seen_by_hook is kept. That is only needed while someone else's program runs before ours.
volatile bool counting_packets;

enum move { MOVE_AUTO, MOVE_NEVER, MOVE_ALWAYS };

// The end of a TCP connection that sends a flow.
enum side { UNKNOWN_SIDE, CLIENT, SERVER };

// What a connection has of its service.
enum loan { NO_LOAN, PERMIT_ONLY, PERMIT_AND_LINKS };

// What a rule says.
struct verdict {
	__u32 priority; // The class in the shaper, or zero.
	__u16 rule;	// From 1; zero is none.
	__u8 move;
	__u8 dscp;
	bool marks;
};

struct flow_key {
	__u32 src[4];
	__u32 dst[4];
	__u16 src_port;
	__u16 dst_port;
	__u32 protocol;
};

// The packet inside an overlay's.
struct inner {
	struct flow_key key;
	bool found, ipv6, later_fragment;
	__u8 dscp;
};

// A MAC address whose frames leave by an uplink.
struct station {
	__u32 ifindex;
	__u16 vlan;
	__u8 mac[ETH_ALEN];
};

struct station_news {
	struct station station;
	__u32 came_in_by; // The interface that brought its frame into this host, or zero.
	__u32 gone;
};

// Where a frame is, and all that it has below IP.
struct link_header {
	__u32 ifindex;
	__u8 macs[2 * ETH_ALEN]; // Destination, then source.
	__u16 vlan_proto;	 // Zero is untagged.
	__u16 vlan_tci;
};

// The proof that a flow reaches a peer the usual way. It holds only for frames like those that did.
struct permit {
	__u64 peer;
	struct link_header header;
	__u16 size; // The largest.
	__u8 dscp;
	bool routed; // A firewall on the way may drop the odd packet that takes the primary.
};

// The fields of a flow's packets that its checks copy.
struct template {
	__u32 sequence, acknowledged;
	__u16 window;
	__u8 dscp, ttl;
};

// A flow that a peer may send over a path, and the header that its packets get back.
struct arrival {
	__u64 peer;
	struct link_header header;
	__u16 awaited; // Unless zero, the agent wants to hear when a datagram of this size comes the usual way.
	__u16 path;
	__u64 arrived_ns; // When payload last came over a path.
	__u64 packets;
	// When anything did, what that acknowledged, and whether it told of a gap.
	__u64 heard_ns;
	bool sacked;
	__u32 acknowledged;
	__u32 next_sequence; // Just past the highest that has come over a path.
	// An entry that a SYN has made has its time and its sender. Without a peer, it is the port's own connection.
	__u8 side;
	__u64 admitted_ns;
};

// A check, or an awaited datagram, that has come the usual way.
struct sighting {
	struct flow_key key;
	struct link_header header;
	struct template template;
	bool is_check;
	__u8 token[TOKEN_SIZE] __attribute__((aligned(4)));
};

// Where a link's packets are booked, and how long it takes over 1,024 bytes.
struct pace {
	__u32 lane;
	__u32 kibibyte_ns;
};

// The links that a flow uses. With a count of zero, the agent has not placed the flow.
struct steering {
	__u64 born_ns; // That of the flow. A later connection with the same ports is not meant.
	__u16 count;
	__u16 links[MAX_LINKS];
	bool checking; // It is on the primary only until its check is answered.
	struct pace primary;
};

// An interface, as striping sees it.
struct lane {
	__u64 busy_until_ns; // When it will have sent all that it was given.
	__u32 newest;
	struct {
		__u32 sequence, bytes;
	} segments[LANE_SEGMENTS]; // The last that were striped onto it.
};

struct window {
	__u64 started_ns; // When bytes began to come, after a silent window.
	__u64 slice_end_ns;
	__u64 earlier_bytes; // The sum of all slices but the current one.
	__u64 slices[SLICES];
	__u32 slice;
};

// The last SYN of a connection.
struct opening {
	__u64 at_ns;
	__u64 lender; // The peer of the permit that it may borrow, or zero.
	__u32 fingerprint;
	__u8 side;
	bool scouts; // It borrows only once its own large packets have got through.
};

// A flow, or a service.
struct flow {
	__u64 born_ns;	  // When the entry was made.
	__u64 bytes;	  // Payload, since the entry was made.
	__u64 resent_bytes;
	__u64 seen_ns;
	__u64 bulk_ns; // When it last met the threshold.
	__u64 reported_ns;
	struct window window;
	bool alone, in_aggregate; // How it has met the threshold. With neither, its service has.

	// What TCP has sent in large packets, not counting any twice, and where the first of those ends.
	__u64 large_bytes;
	__u32 first_large_end;
	bool gets_through; // Such a packet has been acknowledged.

	struct opening opening;
	bool has_joined;   // Its service has counted it,
	__u32 stalls_told; // and so many of its stalls.
	bool has_several;  // A service has had more than one connection,
	__u16 client_port; // and this is the latest.
	__u64 proven_ns;   // When the last one opened whose large packets got through the usual way.

	__u32 epoch;
	bool placed; // Whether the agent has placed it. If not, any links are borrowed.
	__u8 loan;
	struct steering steering;
	struct permit permit;
	struct verdict verdict;
	__u8 closed;

	__u32 next_sequence; // Just past the highest that TCP has sent.
	__u32 round_trip_us; // The least that TCP had measured when the flow was reported.
	__u32 smoothed_us;   // TCP's latest estimate.
	struct link_header header;
	__u32 came_in_by;
	struct flow_key inner; // What an overlay's flow carries.
	__u64 forbidden_until_ns; // Until then it is known by an inner flow that must never move.
	struct template template;
	__u16 largest, largest_before; // The sizes of its packets in this slice and the last.

	__u64 moved_packets;
	__u64 moved_bytes;
	__u64 moved_ns; // When payload last took a path. Zero if later payload has not.
	__u64 timeout_ns;
	__u64 held_until_ns;
	__u32 replied_at_timeout; // The packets of the opposite flow that had come over paths by then.
	__u32 stalls;
	// The probes that have been rescued since a reply came over a path, and the sequence, time and lease of the first.
	__u16 rescues;
	bool just_rescued; // Nothing has been sent again since the last.
	__u32 rescued_sequence;
	__u64 rescued_ns, rescued_lease;
	__u64 moved_at_rescue; // moved_packets at the last.
	__u64 doubted_lease; // The flow keeps off a path for as long as its lease ends then.
	// The path on which the opposite flow last brought data, and when.
	__u16 followed_path;
	__u64 followed_ns;
	// When an acknowledgement last told of no gap, and when the next one did, or zero.
	__u64 in_order_ns, gap_ns;
	// The last data that took a link which TCP would not wait for: where it ends, and that link's round trip, or zero.
	__u32 far_end, far_us;
	__u32 acknowledged; // By the last reply, while there is such data.
	// The window that it must have by some time, to go on using such a link. Zero keeps it off until then.
	__u32 due_window;
	__u64 judged_at_ns;
	bool will_probe; // TCP would send a tail-loss probe if it heard nothing more.
	__u16 unstriped_replies; // Those in a row that have answered data from a path alone.
};

struct report {
	struct flow_key key;
	struct flow flow;
	__u64 now_ns;
};

// One counter, shared by all flows with the same hash. Its clock is jiffies, which cost no call to read.
struct gate {
	__u64 open_until;
	__u32 since;
	__u32 bytes;
};

struct path {
	__u64 expires_ns;
	__u64 peer;
	__u32 port;
	__u32 mtu;
	__u8 macs[2 * ETH_ALEN]; // Destination, then source.
	struct pace pace;
	__u32 delay_us;
	__u16 first;  // A route through relays is a path too. This is the one to its first relay, and otherwise zero.
	__u8 relayed_mac[ETH_ALEN]; // The destination of the frames that are relayed onto it.
	__u8 pad[8]; // Keeps what is only read apart from the counters' cache line.

	__u64 sent_packets;
	__u64 sent_bytes;
	__u64 received_packets;
	__u64 received_bytes;
	__u64 heard_ns; // When anything was last handed over from it.
	__u64 handed_bytes; // The payload of that, and so nothing that was only relayed.
	__u8 tail[16];
};

struct sender {
	__u32 port;
	__u8 mac[ETH_ALEN];
	__u16 pad;
};

// What to do with a sender's frames. One with a label has an entry for each hop of its route.
struct source {
	__u16 link;   // The path or the route that they come by.
	__u16 onward; // The path on which this host relays them, or zero.
};

// How often something has happened in the current period.
struct budget {
	__u32 period;
	__u32 spent;
};

struct mac {
	__u8 bytes[ETH_ALEN];
};

struct hook {
	__u32 ifindex;
	__u32 egress;
};

struct hook_count {
	__u64 packets, bytes;
};

struct datagram_key {
	__u32 src[4];
	__u32 dst[4];
	__u32 id;
	__u32 ifindex;
	__u32 vlan;
};

// What the first fragment to be seen has decided for the rest.
struct datagram {
	__u64 decided_ns;
	__u32 protocol; // Zero if that fragment was not the first, and so named no flow.
	__u16 src_port;
	__u16 dst_port;
	__u16 link;
};

struct rule {
	__u32 src[4], src_mask[4];
	__u32 dst[4], dst_mask[4];
	__u16 src_port_min, src_port_max;
	__u16 dst_port_min, dst_port_max;
	__u8 protocol; // Zero is any.
	__u8 dscp, dscp_mask;
	bool only_ipv6; // A short IPv6 prefix would cover the IPv4-mapped addresses too.
	bool only_elephants;
	struct verdict verdict;
};

#define MAP(name, kind, key_type, value_type, entries, flags) \
	struct {                                              \
		__uint(type, kind);                           \
		__type(key, key_type);                        \
		__type(value, value_type);                    \
		__uint(max_entries, entries);                 \
		__uint(map_flags, flags);                     \
	} name SEC(".maps")

// Written by the programs.
static struct gate gates[1 << GATE_BITS]; // A variable needs no lookup.
MAP(flows, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct flow, 32768, 0);
static struct opening openings[1 << GATE_BITS];
MAP(aggregates, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct window, 4096, 0); // The keys have only addresses.
MAP(admitted, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct arrival, 32768, 0);
MAP(datagrams, BPF_MAP_TYPE_LRU_HASH, struct datagram_key, struct datagram, 4096, 0);
MAP(stations, BPF_MAP_TYPE_LRU_HASH, struct station, __u64, 8192, 0); // When each was last reported.
MAP(lanes, BPF_MAP_TYPE_ARRAY, __u32, struct lane, LANES, 0);
MAP(unknown_senders, BPF_MAP_TYPE_ARRAY, __u32, struct budget, UNKNOWN_BUCKETS, 0);
MAP(seen_by_hook, BPF_MAP_TYPE_LRU_PERCPU_HASH, struct hook, struct hook_count, 256, 0);
// Bytes to peers that are no TCP or UDP: by IP protocol, and in the last entry all that is not IP.
__u64 unmovable_bytes[257];
// For how long any bulk has been sent, and how often it began after a pause.
struct activity {
	__u64 last_ns, busy_ns, bursts;
} activity;

// Written by the agent. It maps paths into memory, to renew a lease without touching the counters.
MAP(steering, BPF_MAP_TYPE_HASH, struct flow_key, struct steering, 16384, BPF_F_NO_PREALLOC);
MAP(paths, BPF_MAP_TYPE_ARRAY, __u32, struct path, MAX_PATHS, BPF_F_MMAPABLE);
MAP(senders, BPF_MAP_TYPE_HASH, struct sender, struct source, MAX_PATHS + 2 * MAX_CARRIED, BPF_F_NO_PREALLOC);
MAP(permits, BPF_MAP_TYPE_HASH, struct flow_key, struct permit, 49152, BPF_F_NO_PREALLOC);
MAP(withdrawn, BPF_MAP_TYPE_LRU_HASH, struct flow_key, __u64, 32768, 0); // Until when a flow must not borrow.
MAP(arrivals, BPF_MAP_TYPE_HASH, struct flow_key, struct arrival, 32768, BPF_F_NO_PREALLOC);
MAP(peer_macs, BPF_MAP_TYPE_HASH, struct mac, bool, 8 * MAX_PATHS, BPF_F_NO_PREALLOC);
MAP(uplinks, BPF_MAP_TYPE_HASH, __u32, struct pace, 64, BPF_F_NO_PREALLOC);
MAP(rules, BPF_MAP_TYPE_ARRAY, __u32, struct rule, 2 * MAX_RULES, 0);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 18);
	__type(value, struct report);
} reports SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 18);
	__type(value, struct sighting);
} sightings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 15);
	__type(value, struct station_news);
} station_reports SEC(".maps");
