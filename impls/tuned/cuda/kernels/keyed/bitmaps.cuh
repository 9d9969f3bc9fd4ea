// Long segments whose keys are close together. Each gets a bitmap over one common range of keys, and the
// bitmaps are ranked together.
#pragma once
#include "long_list.cuh"

namespace bitmaps {
__shared__ BitmapRange range;

// Chooses a range that covers `span`. False if the keys are too far apart, or hold NaNs that must stay
// distinct.
DEVICE bool choose_range(const SegmentsParams& p, Span span, bool with_margin) {
    u64 max_bins = minimum<u64>((p.longs.max_cells - 1) / p.longs.slots * 32, 1u << 31);
    u64 width = span.high - span.low;
    if (width >= max_bins || (splits_nan(p.matrix) && span.high == NAN_KEY)) return false;
    u64 margin = with_margin ? minimum(width / 16 + 16, (max_bins - 1 - width) / 2) : 0;
    Field below = minimum<u64>(margin, span.low);
    Field above = minimum<u64>(margin, NAN_KEY - splits_nan(p.matrix) - span.high);
    u32 top = width + below + above;
    record([&] { range = {Field(span.low - below), top, top / 32 + 1}; });
    return true;
}

// Sets each key's bit, or the last bit for a key outside the range. Returns the span of this thread's keys.
DEVICE Span mark(const SegmentsParams& p) {
    Span span;
    Field low = range.low, top = range.top;
    u32 *words = pool_as<u32[POOL_BYTES / 4]>(), length = range.cells_each;
    long_list::each_part(p, [&](const long_list::Part& part) {
        Cell* cells = p.longs.cells + part.slot * length;
        bool in_shared = length <= POOL_BYTES / sizeof(u32) && length <= part.end - part.begin;
        if (in_shared) {
            fill_shared(words, length * sizeof(u32), 0);
            __syncthreads();
        }
        long_list::each_batch_of<BATCH, false>(part, [&](const Batch<BATCH>& batch) {
            Key keys[BATCH];
            u32 bins[BATCH], held[BATCH];
            load_keys(p.matrix, batch, keys);
            UNROLL for (int j = 0; j < BATCH; ++j) {
                span.add(keys[j]);
                bins[j] = minimum<Field>(keys[j] - low, top);
            }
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

// Finds and ranks the uniques. The range is guessed from a sample, and if that proves wrong, a second pass
// has the true one. False if `choose_range` fails.
DEVICE bool rank(const SegmentsParams& p, Grid& grid) {
    const Matrix& m = p.matrix;
    Span span;
    span.add(key_of(m, word_at(m, __umul64hi(mix(mix(p.seed + thread_id())), m.rows), 0)));
    span = span.of_block();
    ROLLED for (bool guessed = true;; guessed = false) {
        if (!choose_range(p, span, guessed)) return false;
        clear_cells(p.longs.cells, p.longs.slots * range.cells_each + 1);
        grid.sync();
        span = mark(p).of_grid(p.partials + grid_blocks(), grid);
        if (span.low >= range.low && span.high - range.low <= range.top) break;
    }
    report(p, Verdict::RANKED);
    if (grid_thread() == 0) *p.longs.range = range;
    Index uniques = rank_cells(p.longs.cells, p.longs.slots * range.cells_each + 1, p.partials, grid);
    fill(p.longs.counts, uniques, Index(0));
    fill(p.longs.firsts, uniques, NONE);
    return true;
}
}  // namespace bitmaps
