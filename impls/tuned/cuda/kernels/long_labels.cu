// The last step for the long segments of unique_segments: writes their outputs, from their bitmaps or from
// the grouped buckets. A rank here counts the uniques of all long segments, in the order of their slots.
#define BLOCK_THREADS SEGMENT_THREADS
#include "keyed/params.h"
#include "common/tally.cuh"
#include "keyed/long_list.cuh"

using long_list::Part;
using long_list::uniques_before;

// Where a segment's uniques start in the outputs.
DEVICE Index value_start(const SegmentsParams& p, Index slot) {
    return p.offsets.data ? p.longs.value_starts[slot] : uniques_before(p, slot);
}

DEVICE void find_ranks(const SegmentsParams& p, const BitmapRange& range, const Part& part,
                       const Batch<BATCH>& batch, Index (&ranks)[BATCH]) {
    const LongSegments& longs = p.longs;
    if (longs.bucket_value_offsets) {
        UNROLL for (int j = 0; j < BATCH; ++j) ranks[j] =
            __ldcs(&longs.places[batch.clamped(j) - part.shift]);
        UNROLL for (int j = 0; j < BATCH; ++j) ranks[j] =
            __ldg((const Index*)&longs.bucket_out.inverse[ranks[j]]);
        return;
    }
    const Cell* cells = longs.cells + part.slot * range.cells_each;
    Key keys[BATCH];
    load_keys(p.matrix, batch, keys);
    UNROLL for (int j = 0; j < BATCH; ++j) {
        u32 bin = least<Field>(keys[j] - range.low, range.top);
        ranks[j] = Cell(cells[bin / 32]).rank(bin);
    }
}

// Writes the inverse, and tallies each unique's count and first position.
DEVICE void write_labels(const SegmentsParams& p, const BitmapRange& range, const Part& part) {
    const LongSegments& longs = p.longs;
    Index before = uniques_before(p, part.slot), start = value_start(p, part.slot);
    Tally tally(longs.counts ? longs.counts + before : nullptr,
                longs.firsts ? longs.firsts + before : nullptr, uniques_before(p, part.slot + 1) - before,
                POOL_BYTES);
    long_list::each_batch_of<true>(part, [&](const Batch<BATCH>& batch) {
        Index ranks[BATCH];
        find_ranks(p, range, part, batch, ranks);
        UNROLL for (int j = 0; j < BATCH; ++j) {
            ranks[j] -= before;
            if (p.out.inverse && batch.has(j)) __stcs(&p.out.inverse[batch.at(j)], i64(start + ranks[j]));
        }
        if (longs.counts || longs.firsts) tally.add(batch, ranks);
    });
    tally.flush();
}

DEVICE void write_unique(const SegmentsParams& p, Index rank, Index place, Field key) {
    const Outputs& out = p.out;
    bool is_zero = FLOATING && key == ZERO_KEY;  // which takes the sign of the first
    __stcs(&out.values[place],
           is_zero ? Word(word_at(p.matrix, p.longs.firsts[rank], 0)) : word_of(p.matrix, key));
    if (out.counts) __stcs(&out.counts[place], i64(__ldcg(&p.longs.counts[rank])));
    if (out.first) __stcs(&out.first[place], i64(__ldcg(&p.longs.firsts[rank])));
}

DEVICE void write_uniques_of_bitmaps(const SegmentsParams& p, const BitmapRange& range) {
    each_bit(p.longs.cells, p.longs.slots * range.cells_each, [&](Index rank, Index bit) {
        Index slot = bit / 32 / range.cells_each;
        Index shift =
            p.offsets.data ? value_start(p, slot) - p.longs.cells[slot * range.cells_each].before : 0;
        write_unique(p, rank, rank + shift, range.low + (bit - 32 * slot * range.cells_each));
    });
}

// The blocks take equal shares of the uniques.
DEVICE void write_uniques_of_buckets(const SegmentsParams& p, Index uniques) {
    constexpr int N = 4;
    Index slots = p.longs.slots, share = divide_up<Index>(uniques, 32 * grid_blocks()) * 32;
    Index done = block_id() * share, end = least(done + share, uniques);
    Index slot = long_list::slot_of(done, slots, [&](Index slot) { return uniques_before(p, slot); });
    ROLLED for (; done < end; ++slot) {
        Index shift = value_start(p, slot) - uniques_before(p, slot);
        Index next = least(end, uniques_before(p, slot + 1));
        ROLLED for (Batch<N> batch{done + thread_id(), THREADS, next}; batch.first < next;
                    batch.first += N * THREADS) {
            Field words[N];
            UNROLL for (int j = 0; j < N; ++j) words[j] =
                __ldcs(&p.longs.bucket_out.values[batch.clamped(j)]);
            UNROLL for (int j = 0; j < N; ++j) {
                if (batch.has(j))
                    write_unique(p, batch.at(j), batch.at(j) + shift, key_of(p.matrix, words[j]));
            }
        }
        done = next;
    }
}

KERNEL(THREADS, 1024 / THREADS) long_labels(const __grid_constant__ SegmentsParams p) {
    Grid grid(p.barrier);
    const LongSegments& longs = p.longs;
    bool has_buckets = longs.bucket_value_offsets, tallies = longs.counts || longs.firsts;
    const BitmapRange range = has_buckets ? BitmapRange{} : *longs.range;
    Index uniques = uniques_before(p, longs.slots);
    if (!p.offsets.data) {
        report(p, Verdict::DONE, uniques);
        grid_for(Index(longs.slots + 1),
                 [&](Index slot) { p.value_offsets[slot] = uniques_before(p, slot); });
    }
    fill(longs.counts, uniques, Index(0));
    fill(longs.firsts, uniques, NONE);
    grid.sync();
    if (p.out.inverse || tallies)
        long_list::each_part(p, [&](const Part& part) { write_labels(p, range, part); });
    if (tallies) grid.sync();
    if (has_buckets)
        write_uniques_of_buckets(p, uniques);
    else
        write_uniques_of_bitmaps(p, range);
}
