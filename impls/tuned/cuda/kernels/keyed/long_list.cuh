// The list of long segments, which are those longer than a tile. The blocks take equal shares of their
// elements, so one huge segment is as fast as many.
#pragma once
#include "../common/cells.cuh"
#include "offsets.cuh"

constexpr u32 SEGMENT_TILE = segment_tile(POOL);

DEVICE void report(const SegmentsParams& p, Verdict verdict, u64 number = 0) {
    if (block_id() == 0) tell_host(p.mailbox, message(number, verdict));
}

namespace long_list {
// One atomic hands out both the slot and the place among the elements, so the two rise together. No two long
// segments start within one tile's length, which bounds the lists.
DEVICE void append(const SegmentsParams& p, Index begin, Index length, Grid& grid) {
    u64 listed = atomicAdd(&grid.control().listed, u64(1) << LENGTH_BITS | length);
    Index slot = listed >> LENGTH_BITS;
    p.longs.input_starts[slot] = begin;
    p.longs.element_starts[slot] = listed % (u64(1) << LENGTH_BITS);
    p.longs.slot_by_position[begin / SEGMENT_TILE] = slot;
}

// The next three also take the number of slots, and then give the total.
DEVICE Index elements_before(const SegmentsParams& p, Index slot) {
    if (!p.offsets.data) return slot * p.offsets.row_length;
    return slot < p.longs.slots ? p.longs.element_starts[slot] : p.longs.elements;
}

DEVICE Index buckets_before(const SegmentsParams& p, Index slot) {
    return elements_before(p, slot) / bucket_spacing(SEGMENT_TILE);
}

// Known after long_segments.cu has run, and the buckets, if any, have been grouped.
DEVICE Index uniques_before(const SegmentsParams& p, Index slot) {
    if (p.longs.bucket_value_offsets) return p.longs.bucket_value_offsets[buckets_before(p, slot)];
    return p.longs.cells[slot * p.longs.range->cells_each].before;
}

// Returns the number of uniques in long segments. If the segments are rows, they are all long, and this also
// tells the host and writes the offsets of the values.
DEVICE Index conclude_rows(const SegmentsParams& p) {
    Index uniques = uniques_before(p, p.longs.slots);
    if (p.offsets.data) return uniques;
    report(p, Verdict::DONE, uniques);
    grid_for(Index(p.longs.slots + 1), [&](Index slot) { p.value_offsets[slot] = uniques_before(p, slot); });
    return uniques;
}

DEVICE Index input_start(const SegmentsParams& p, Index slot) {
    return p.offsets.data ? p.longs.input_starts[slot] : elements_before(p, slot);
}

// The last slot for which `before(slot)` is at most `position`.
template <class Before>
DEVICE Index slot_of(Index position, Index slots, Before before) {
    Index slot = 0;
    ROLLED for (Index step = Index(1) << bit_length(slots) >> 1; step; step /= 2) {
        if (slot + step < slots && before(slot + step) <= position) slot += step;
    }
    return slot;
}

// What a block has of one segment.
struct Part {
    Index slot;
    Index begin, end;  // in the input
    Index shift;       // to subtract from a position in the input, for the one among the long segments
};

// Calls `use(part)` for the parts of this block's share.
template <class Use>
DEVICE void each_part(const SegmentsParams& p, Use use) {
    Index slots = p.longs.slots, elements = p.longs.elements;
    Index share = divide_up<Index>(elements, 32 * grid_blocks()) * 32;
    Index done = block_id() * share, end = minimum(done + share, elements);
    Index slot = slot_of(done, slots, [&](Index slot) { return elements_before(p, slot); });
    ROLLED for (; done < end; ++slot) {
        Index shift = input_start(p, slot) - elements_before(p, slot);
        Index next = minimum(end, elements_before(p, slot + 1));
        use(Part{slot, done + shift, next + shift, shift});
        done = next;
    }
}

// Calls `use(batch)` on the whole block. A pass that runs backwards meets what the last one left in the
// cache.
template <int N, bool BACKWARDS, class Use>
DEVICE void each_batch_of(const Part& part, Use use) {
    Index turns = divide_up<Index>(part.end - part.begin, N * THREADS);
    ROLLED for (Index turn = 0; turn < turns; ++turn) {
        Index first = part.begin + (BACKWARDS ? turns - 1 - turn : turn) * N * THREADS;
        use(Batch<N>{first + thread_id(), THREADS, part.end});
    }
}
}  // namespace long_list
