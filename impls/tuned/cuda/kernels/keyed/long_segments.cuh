// Segments that are longer than a tile. Each gets a bitmap over one common range of keys, and the bitmaps are
// ranked together. The blocks take equal shares of their elements, so one huge segment is as good as many.
#pragma once
#include "../common/cells.cuh"
#include "../common/tally.cuh"
#include "offsets.cuh"

constexpr u32 SEGMENT_ITEMS = segment_items(POOL), SEGMENT_TILE = SEGMENT_ITEMS * THREADS;

// A long segment's slot is its place in the list of them.
namespace long_segments {
struct Tables {
    Field low, top;  // a key's bin is key - low, up to `top`
    Index slots, elements, cells_each;
};
__shared__ Tables tables;

DEVICE Index elements_before(const SegmentsParams& p, Index slot) {
    return !p.offsets.data       ? slot * p.offsets.row_length
           : slot < tables.slots ? p.long_before[slot]
                                 : tables.elements;
}
DEVICE Cell* cells_of(const SegmentsParams& p, Index slot) { return p.cells + slot * tables.cells_each; }
DEVICE Index uniques_in(const SegmentsParams& p, Index slot) {
    return cells_of(p, slot + 1)->before - cells_of(p, slot)->before;
}
// From a rank among the uniques of all long segments to a position in the values.
DEVICE Index shift_of(const SegmentsParams& p, Index slot) {
    return p.offsets.data ? p.long_bases[slot] - cells_of(p, slot)->before : 0;
}

DEVICE void add_to_list(const SegmentsParams& p, Index begin, Index length, Grid& grid) {
    u64 listed = atomicAdd(&grid.control().listed, u64(1) << LENGTH_BITS | length);
    Index slot = listed >> LENGTH_BITS;
    p.long_begins[slot] = begin, p.long_before[slot] = listed % (u64(1) << LENGTH_BITS);
    p.long_slots[begin / SEGMENT_TILE] = slot;
}

// Calls `use(slot, begin, end)` for the parts of this block's share.
template <class Use>
DEVICE void each_part(const SegmentsParams& p, Use use) {
    Index share = divide_up<Index>(tables.elements, 32 * grid_blocks()) * 32;
    Index done = block_id() * share, end = least(done + share, tables.elements), slot = 0;
    ROLLED for (Index step = Index(1) << bit_length(tables.slots) >> 1; step; step /= 2) {
        if (slot + step < tables.slots && elements_before(p, slot + step) <= done) slot += step;
    }
    ROLLED for (; done < end; ++slot) {
        Index shift = p.offsets.data ? p.long_begins[slot] - p.long_before[slot] : 0;
        Index next = least(end, elements_before(p, slot + 1));
        use(slot, done + shift, next + shift);
        done = next;
    }
}

// Calls `use(batch, keys)` on the whole block. A batch's places past `end` repeat the last key.
template <bool BACKWARDS, class Use>
DEVICE void each_keys(const Matrix& m, Index begin, Index end, Use use) {
    Index turns = divide_up<Index>(end - begin, BATCH * THREADS);
    ROLLED for (Index turn = 0; turn < turns; ++turn) {
        Batch<BATCH> batch{begin + (BACKWARDS ? turns - 1 - turn : turn) * BATCH * THREADS + thread_id(),
                           THREADS, end};
        Key keys[BATCH];
        load_keys(m, batch, keys);
        use(batch, keys);
    }
}

// False if the keys are too far apart, or there is a NaN that must be kept apart.
DEVICE bool lay_out(const SegmentsParams& p, Span span, bool with_margin) {
    u64 most_bins = least<u64>((p.most_cells - 1) / tables.slots * 32, 1u << 31),
        width = span.high - span.low;
    if (width >= most_bins || (splits_nan(p.matrix) && span.high == NAN_KEY)) return false;
    u64 margin = with_margin ? least(width / 16 + 16, (most_bins - 1 - width) / 2) : 0;
    Field below = least<u64>(margin, span.low),
          above = least<u64>(margin, NAN_KEY - splits_nan(p.matrix) - span.high);
    record([&] {
        tables.low = span.low - below, tables.top = width + below + above;
        tables.cells_each = tables.top / 32 + 1;
    });
    return true;
}

// Set the bits of the keys that have one. Returns the span of this thread's keys.
DEVICE Span mark(const SegmentsParams& p) {
    Span span;
    Field low = tables.low, top = tables.top;
    u32 *words = pool_at<u32>(0), length = tables.cells_each;
    each_part(p, [&](Index slot, Index begin, Index end) {
        Cell* cells = cells_of(p, slot);
        bool in_shared = length <= POOL_BYTES / 4 && length <= end - begin;
        if (in_shared) fill_shared(words, 4 * length, 0), __syncthreads();
        each_keys<false>(p.matrix, begin, end, [&](const Batch<BATCH>&, const Key(&keys)[BATCH]) {
            u32 bins[BATCH], held[BATCH];
            UNROLL for (int j = 0; j < BATCH; ++j) span.add(keys[j]),
                bins[j] = least<Field>(keys[j] - low, top);
            if (in_shared) {
                UNROLL for (int j = 0; j < BATCH; ++j)
                    set_shared_bit(&words[bins[j] / 32], 1u << bins[j] % 32);
                return;
            }
            UNROLL for (int j = 0; j < BATCH; ++j) held[j] = __ldcg(&cells[bins[j] / 32].bits);
            UNROLL for (int j = 0; j < BATCH; ++j) {
                if (!(held[j] >> bins[j] % 32 & 1)) atomicOr(&cells[bins[j] / 32].bits, 1u << bins[j] % 32);
            }
        });
        if (!in_shared) return;
        __syncthreads();
        block_for(length, [&](u32 i) {
            if (words[i]) atomicOr(&cells[i].bits, words[i]);
        });
        __syncthreads();
    });
    return span;
}

// Find and rank the uniques, in a range that is guessed from a sample at first. False if there is no room.
// A grid barrier must come before `write_labels`.
DEVICE bool rank(const SegmentsParams& p, Grid& grid) {
    const Matrix& m = p.matrix;
    Span span;
    span.add(key_of(m, word_at(m, __umul64hi(mix(mix(p.seed + thread_id())), m.rows), 0)));
    span = span.of_block();
    ROLLED for (bool guessed = true;; guessed = false) {
        if (!lay_out(p, span, guessed)) return false;
        clear_cells(p.cells, tables.slots * tables.cells_each + 1);
        grid.sync();
        span = mark(p).of_grid(p.partials + grid_blocks(), grid);
        if (span.low >= tables.low && span.high - tables.low <= tables.top) break;
    }
    Index uniques = rank_cells(p.cells, tables.slots * tables.cells_each + 1, p.partials, grid);
    fill(p.tally, uniques, Index(0)), fill(p.earliest, uniques, NONE);
    return true;
}

// Write the inverse, and tally each unique's elements. A part starts with those that `mark` left in the
// cache.
DEVICE void write_labels(const SegmentsParams& p) {
    Field low = tables.low, top = tables.top;
    each_part(p, [&](Index slot, Index begin, Index end) {
        const Cell* cells = cells_of(p, slot);
        Index before = cells->before, base = before + shift_of(p, slot);
        bool tallied = p.tally || p.earliest;
        Tally tally(p.tally ? p.tally + before : nullptr, p.earliest ? p.earliest + before : nullptr,
                    uniques_in(p, slot), POOL_BYTES);
        each_keys<true>(p.matrix, begin, end, [&](const Batch<BATCH>& batch, const Key(&keys)[BATCH]) {
            Index ranks[BATCH];
            UNROLL for (int j = 0; j < BATCH; ++j) {
                u32 bin = least<Field>(keys[j] - low, top);
                ranks[j] = Cell(cells[bin / 32]).rank(bin) - before;
            }
            UNROLL for (int j = 0; j < BATCH; ++j) {
                if (p.out.inverse && batch.has(j)) __stcs(&p.out.inverse[batch.at(j)], i64(base + ranks[j]));
            }
            if (tallied) tally.add(batch, ranks);
        });
        tally.flush();
    });
}

DEVICE void write_uniques(const SegmentsParams& p) {
    const Outputs& out = p.out;
    each_bit(p.cells, tables.slots * tables.cells_each, [&](Index rank, Index bit) {
        Index slot = bit / 32 / tables.cells_each, place = rank + shift_of(p, slot);
        Field key = tables.low + (bit - 32 * slot * tables.cells_each);
        out.values[place] =
            FLOATING && key == ZERO_KEY ? word_at(p.matrix, p.earliest[rank], 0) : word_of(p.matrix, key);
        if (out.counts) __stcs(&out.counts[place], i64(p.tally[rank]));
        if (out.first) __stcs(&out.first[place], i64(p.earliest[rank]));
    });
}
}  // namespace long_segments
