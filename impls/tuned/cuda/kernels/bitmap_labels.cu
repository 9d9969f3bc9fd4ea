// The last step for long segments that have bitmaps: writes their outputs. A rank here counts the uniques of
// all long segments, in the order of their slots.
#define BLOCK_THREADS SEGMENT_THREADS
#include "keyed/params.h"
#include "common/tally.cuh"
#include "keyed/long_list.cuh"

__shared__ BitmapRange range;

DEVICE const Cell* cells_of(const SegmentsParams& p, Index slot) {
    return p.longs.cells + slot * range.cells_each;
}

// From a rank to a position in the output's values. It may wrap around.
DEVICE Index output_shift(const SegmentsParams& p, Index slot) {
    return p.offsets.data ? p.longs.value_starts[slot] - cells_of(p, slot)->before : 0;
}

// Writes the inverse, and tallies each unique's count and first position.
DEVICE void write_labels(const SegmentsParams& p, const long_list::Part& part) {
    const LongSegments& longs = p.longs;
    const Cell* cells = cells_of(p, part.slot);
    Field low = range.low, top = range.top;
    Index before = cells->before, start = before + output_shift(p, part.slot);
    Tally tally(longs.counts ? longs.counts + before : nullptr,
                longs.firsts ? longs.firsts + before : nullptr, cells_of(p, part.slot + 1)->before - before,
                POOL_BYTES);
    long_list::each_batch_of<BATCH, true>(part, [&](const Batch<BATCH>& batch) {
        Key keys[BATCH];
        Index labels[BATCH];  // within the segment
        load_keys(p.matrix, batch, keys);
        UNROLL for (int j = 0; j < BATCH; ++j) {
            u32 bin = minimum<Field>(keys[j] - low, top);
            labels[j] = Cell(cells[bin / 32]).rank(bin) - before;
        }
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (p.out.inverse && batch.has(j)) __stcs(&p.out.inverse[batch.at(j)], i64(start + labels[j]));
        }
        if (longs.counts || longs.firsts) tally.add(batch, labels);
    });
    tally.flush();
}

DEVICE void write_uniques(const SegmentsParams& p) {
    const Outputs& out = p.out;
    each_bit(p.longs.cells, p.longs.slots * range.cells_each, [&](Index rank, Index bit) {
        Index slot = bit / 32 / range.cells_each, place = rank + output_shift(p, slot);
        Field key = range.low + (bit - 32 * slot * range.cells_each);
        bool is_zero = FLOATING && key == ZERO_KEY;  // which takes the sign of the first
        out.values[place] = is_zero ? word_at(p.matrix, p.longs.firsts[rank], 0) : word_of(p.matrix, key);
        if (out.counts) __stcs(&out.counts[place], i64(p.longs.counts[rank]));
        if (out.first) __stcs(&out.first[place], i64(p.longs.firsts[rank]));
    });
}

KERNEL(THREADS, 1024 / THREADS) bitmap_labels(const __grid_constant__ SegmentsParams p) {
    Grid grid(p.barrier);
    bool tallies = p.longs.counts || p.longs.firsts;
    record([&] { range = *p.longs.range; });
    long_list::conclude_rows(p);
    if (p.out.inverse || tallies)
        long_list::each_part(p, [&](const long_list::Part& part) { write_labels(p, part); });
    if (tallies) grid.sync();
    write_uniques(p);
}
