// unique_segments. One launch does the whole job, unless there are long segments. Then it lists them and
// stops, and is launched again when long_segments.cu has counted their uniques. See host/segments.hpp.
#define BLOCK_THREADS SEGMENT_THREADS
#include "keyed/params.h"
#include "keyed/tiles.cuh"

// Notes a DESCENT if the offsets are bad. Returns the length of the longest segment that may share a tile,
// after a grid barrier.
DEVICE u32 check_offsets(const SegmentsParams& p, Grid& grid) {
    __shared__ u32 longest;
    const Offsets& offsets = p.offsets;
    bool bad = offset_at(offsets, 0) || offset_at(offsets, offsets.segments) != p.matrix.rows;
    u32 own = 0, *by_block = (u32*)p.partials;
    auto merge = [&] {
        if (own = warp_max(own); lane_id() == 0) atomicMax(&longest, own);
        __syncthreads();
    };
    record([&] { longest = 0; });
    grid_for(offsets.segments, [&](u64 segment) {
        u64 begin = offset_at(offsets, segment), end = offset_at(offsets, segment + 1);
        bad |= end < begin;
        if (end - begin <= SEGMENT_TILE / 2) own = maximum<u32>(own, end - begin);
    });
    note(bad ? DESCENT : 0);
    merge();
    if (thread_id() == 0) by_block[block_id()] = longest;
    grid.sync();
    block_for(grid_blocks(), [&](u32 block) { own = maximum(own, by_block[block]); });
    merge();
    return longest;
}

// False if this launch has nothing more to do.
DEVICE bool prepare(const SegmentsParams& p, Grid& grid) {
    bool ragged = p.offsets.data;
    fill(p.tile_uniques, p.tiles, Index(0));
    u32 longest_sharing = ragged ? check_offsets(p, grid) : 0;
    if (ragged && found.seen & DESCENT) {
        report(p, Verdict::BAD_OFFSETS);
        return false;
    }
    if (!p.matrix.rows) {
        fill(p.value_offsets, p.offsets.segments + 1, i64(0));
        report(p, Verdict::DONE);
        return false;
    }
    if (!FLAT) {
        report(p, Verdict::NEEDS_PAIRS);
        return false;
    }
    if (!ragged) {
        if (block_id() < p.tiles) tiles::prefetch_tile(p, block_id());
        grid.sync();
        return true;
    }
    return !tiles::cut(p, longest_sharing, grid);
}

KERNEL(THREADS, 1024 / THREADS) segments(const __grid_constant__ SegmentsParams p) {
    Grid grid(p.barrier);
    bool is_second_launch = p.longs.slots;
    if (!is_second_launch && !prepare(p, grid)) return;
    if (FLAT) tiles::group(p, p.offsets.data ? *p.tile_count : p.tiles);
}
