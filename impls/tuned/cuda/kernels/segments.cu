// unique_segments, usually in one cooperative launch. It gives up on complex numbers, and on long segments
// whose keys are far apart: the host then turns to pairs.cu.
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
        if (own = warp_most(own); lane_id() == 0) atomicMax(&longest, own);
        __syncthreads();
    };
    record([&] { longest = 0; });
    grid_for(offsets.segments, [&](u64 segment) {
        u64 begin = offset_at(offsets, segment), end = offset_at(offsets, segment + 1);
        bad |= end < begin;
        if (end - begin <= SEGMENT_TILE / 2) own = most<u32>(own, end - begin);
    });
    note(bad ? DESCENT : 0);
    merge();
    if (thread_id() == 0) by_block[block_id()] = longest;
    grid.sync();
    block_for(grid_blocks(), [&](u32 block) { own = most(own, by_block[block]); });
    merge();
    return longest;
}

DEVICE void conclude(const SegmentsParams& p, Verdict verdict, u64 number = 0) {
    if (block_id() == 0) tell_host(p.mailbox, message(number, verdict));
}

// False if the call is over.
DEVICE bool prepare(const SegmentsParams& p, Grid& grid) {
    bool ragged = p.offsets.data;
    fill(p.tile_uniques, p.tiles, Index(0));
    u32 longest_sharing = ragged ? check_offsets(p, grid) : 0;
    if (ragged && found.seen & DESCENT) return conclude(p, Verdict::BAD_OFFSETS), false;
    if (!p.matrix.rows) {
        fill(p.value_offsets, p.offsets.segments + 1, i64(0));
        return conclude(p, Verdict::DONE), false;
    }
    if (!FLAT) return conclude(p, Verdict::TOO_SPARSE), false;
    if (ragged) {
        tiles::cut(p, longest_sharing, grid);
    } else if (p.tiles) {
        if (block_id() < p.tiles) tiles::prefetch_tile(p, block_id());
        grid.sync();
    }
    return true;
}

KERNEL(THREADS, 1024 / THREADS) segments(const __grid_constant__ SegmentsParams p) {
    using long_segments::cells_of;
    using long_segments::tables;
    Grid grid(p.barrier);
    bool ragged = p.offsets.data, resumes = p.apart_count;
    if ((!resumes && !prepare(p, grid)) || !FLAT) return;
    u64 count = resumes ? p.apart_count : ragged ? grid.control().listed : 0;
    record([&] {
        tables.slots = ragged ? count >> LENGTH_BITS : p.tiles ? 0 : p.offsets.segments;
        tables.elements = ragged ? count % (u64(1) << LENGTH_BITS) : p.matrix.rows;
    });
    if (!resumes && tables.slots && !long_segments::rank(p, grid)) {
        if (tables.elements > p.most_apart) return conclude(p, Verdict::TOO_SPARSE);
        return conclude(p, Verdict::SET_APART, count), apart::copy_out(p);
    }
    if (p.tiles) {
        tiles::group(p, ragged ? *p.tile_count : p.tiles);
    } else {
        conclude(p, Verdict::DONE, cells_of(p, tables.slots)->before);
        grid_for(tables.slots + 1, [&](Index slot) { p.value_offsets[slot] = cells_of(p, slot)->before; });
    }
    if (!tables.slots) return;
    grid.sync();
    if (resumes) return apart::copy_in(p);
    if (p.out.inverse || p.tally || p.earliest) long_segments::write_labels(p);
    if (p.tally || p.earliest) grid.sync();
    long_segments::write_uniques(p);
}
