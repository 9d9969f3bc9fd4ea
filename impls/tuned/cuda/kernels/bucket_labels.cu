// The last step for long segments that were split: writes their outputs from those of their grouped buckets.
// It uses no dynamic shared memory, which leaves the L1 cache to its scattered reads.
#define BLOCK_THREADS SEGMENT_THREADS
#include "keyed/params.h"
#include "keyed/long_list.cuh"

using long_list::Part;
using long_list::uniques_before;

// From a position in the buckets' values to one in the output's. It may wrap around.
DEVICE Index output_shift(const SegmentsParams& p, Index slot) {
    return p.offsets.data ? p.longs.value_starts[slot] - uniques_before(p, slot) : 0;
}

// Copies the values and counts. The blocks take equal shares of the uniques.
DEVICE void copy_uniques(const SegmentsParams& p, Index uniques) {
    constexpr int N = 4;
    const Outputs &out = p.out, &from = p.longs.bucket_out;
    Index share = divide_up<Index>(uniques, 32 * grid_blocks()) * 32;
    Index done = block_id() * share, end = minimum(done + share, uniques);
    Index slot = long_list::slot_of(done, p.longs.slots, [&](Index slot) { return uniques_before(p, slot); });
    ROLLED for (; done < end; ++slot) {
        Index shift = output_shift(p, slot), next = minimum(end, uniques_before(p, slot + 1));
        ROLLED for (Batch<N> batch{done + thread_id(), THREADS, next}; batch.first < next;
                    batch.first += N * THREADS) {
            Word words[N];
            i64 counts[N];
            UNROLL for (int j = 0; j < N; ++j) {
                words[j] = __ldcs(&from.values[batch.clamped(j)]);
                counts[j] = out.counts ? __ldcs(&from.counts[batch.clamped(j)]) : 0;
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (!batch.has(j)) break;
                Index place = batch.at(j) + shift;
                if (FLOATING && key_of(p.matrix, words[j]) == ZERO_KEY)
                    words[j] = word_at(p.matrix, p.longs.first_zeros[slot], 0);
                __stcs(&out.values[place], words[j]);
                if (out.counts) __stcs(&out.counts[place], counts[j]);
                if (out.first) out.first[place] = p.matrix.rows;
            }
        }
        done = next;
    }
}

// A splitter is stored once however often it occurs, and is the last unique of its bucket.
DEVICE void correct_counts(const SegmentsParams& p, Index slot) {
    Index first = long_list::buckets_before(p, slot), shift = output_shift(p, slot);
    block_for(long_list::buckets_before(p, slot + 1) - first, [&](u32 i) {
        Index count = p.longs.splitter_counts[first + i];
        if (count > 1) p.out.counts[Index(p.longs.bucket_value_offsets[first + i + 1] - 1 + shift)] = count;
    });
}

// Writes the inverse, and finds each unique's first position.
DEVICE void write_labels(const SegmentsParams& p, const Part& part) {
    const Outputs& out = p.out;
    Index shift = output_shift(p, part.slot);
    long_list::each_batch_of<BATCH, false>(part, [&](const Batch<BATCH>& batch) {
        Index labels[BATCH];
        UNROLL for (int j = 0; j < BATCH; ++j) labels[j] =
            __ldcs(&p.longs.places[batch.clamped(j) - part.shift]);
        UNROLL for (int j = 0; j < BATCH; ++j) labels[j] =
            __ldg((const Index*)&p.longs.bucket_out.inverse[labels[j]]) + shift;
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (out.inverse && batch.has(j)) __stcs(&out.inverse[batch.at(j)], i64(labels[j]));
        }
        if (!out.first) return;
        Index known[BATCH];  // the read spares most atomics of a frequent key, which would queue
        UNROLL for (int j = 0; j < BATCH; ++j) known[j] = __ldcg(&out.first[labels[j]]);
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (batch.has(j) && batch.at(j) < known[j])
                atomicMin((u64*)&out.first[labels[j]], u64(batch.at(j)));
        }
    });
}

KERNEL(THREADS, 1024 / THREADS) bucket_labels(const __grid_constant__ SegmentsParams p) {
    Grid grid(p.barrier);
    copy_uniques(p, long_list::conclude_rows(p));
    grid.sync();
    long_list::each_part(p, [&](const Part& part) {
        if (p.out.counts && part.begin == long_list::input_start(p, part.slot)) correct_counts(p, part.slot);
        if (p.longs.places) write_labels(p, part);
    });
}
