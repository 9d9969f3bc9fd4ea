// What the kernels of unique_segments share: offsets, and the range of some keys.
#pragma once
#include "../common/rows.cuh"
#include "params.h"

// A negative offset comes out larger than any length.
DEVICE u64 offset_at(const Offsets& offsets, u64 segment) {
    if (!offsets.data) return segment * offsets.row_length;
    i64 place = segment * offsets.step;
    if (offsets.width == 8) return __ldg((const u64*)offsets.data + place);
    u64 word = offsets.width == 4   ? __ldg((const u32*)offsets.data + place)
               : offsets.width == 2 ? __ldg((const u16*)offsets.data + place)
                                    : __ldg((const u8*)offsets.data + place);
    return offsets.is_signed && word >> (8 * offsets.width - 1) ? ~u64(0) : word;
}

// The least and the greatest of some keys.
struct Span {
    Field low = NAN_KEY, high = 0;

    DEVICE void add(Field key) {
        low = minimum(low, key);
        high = maximum(high, key);
    }

    // The span of all the block's threads. It holds a block barrier, and another must come before its next
    // use.
    DEVICE Span of_block() const {
        __shared__ Field lows[THREADS / 32], highs[THREADS / 32];
        Field warp_low = warp_min(low), warp_high = warp_max(high);
        if (lane_id() == 0) {
            lows[warp_id()] = warp_low;
            highs[warp_id()] = warp_high;
        }
        __syncthreads();
        u32 warp = lane_id() % (THREADS / 32);
        return {warp_min(lows[warp]), warp_max(highs[warp])};
    }

    // The span of all the grid's threads. It holds a grid barrier.
    DEVICE Span of_grid(Range* partials, Grid& grid) const {
        Span span = of_block();
        if (thread_id() == 0) partials[block_id()] = {span.low, span.high, 0, 0};
        grid.sync();
        block_for(grid_blocks(), [&](u32 block) {
            span = {minimum<Field>(span.low, partials[block].low),
                    maximum<Field>(span.high, partials[block].high)};
        });
        return span.of_block();
    }
};
