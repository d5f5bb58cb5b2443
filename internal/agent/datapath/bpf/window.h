// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts the bytes within a sliding window.
#pragma once

#include "state.h"

// slide_window drops the slices that have become older than the window.
static __noinline void slide_window(struct window *window, __u64 now)
{
	__u64 steps = (now - window->slice_end_ns) / settings.slice_ns + 1, earlier = 0;
	__u32 slice = window->slice;

	window->slice_end_ns += steps * settings.slice_ns;
	for (__u32 i = 1; i <= SLICES; i++) {
		__u64 *bytes = &window->slices[(slice + i) % SLICES];

		if (i <= steps)
			*bytes = 0;
		earlier += *bytes;
	}
	window->slice = slice + steps;
	window->earlier_bytes = earlier;
	if (!earlier) {
		window->started_ns = bpf_ktime_get_ns();
		window->slice_end_ns = now + settings.slice_ns;
	}
}

// count_in adds some bytes, and returns all that the window then holds.
static __always_inline __u64 count_in(struct window *window, __u32 bytes, __u64 now)
{
	if (now >= window->slice_end_ns)
		slide_window(window, now);
	return window->earlier_bytes + (window->slices[window->slice % SLICES] += bytes);
}
