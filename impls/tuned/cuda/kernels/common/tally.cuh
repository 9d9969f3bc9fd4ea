// Counts rows by bin, and finds each bin's first row, through shared memory: hot bins must not queue for one
// global atomic.
#pragma once
#include "grid.cuh"

// A block keeps every bin if they fit in the first `room` bytes of its pool. Otherwise it keeps a cache whose
// lines go to the first bin that asks, and empties it now and then, in case the hot bins have changed.
// Either table may be null.
class Tally {
    static constexpr u32 LINES = minimum(4096u, CAPACITY), BATCHES = 8;
    static_assert(3 * LINES * sizeof(Index) <= POOL_BYTES, "a line has a count, a first row and an owner");
    Index *totals, *earliest;
    u32 length, batches = 0;
    bool cached;

    DEVICE Index* counts() const { return pool_as<Index[POOL_BYTES / sizeof(Index)]>(); }
    DEVICE Index* firsts() const { return counts() + (totals ? length : 0); }
    DEVICE Index* owners() const { return counts() + 2 * LINES; }

    DEVICE void clear(u32 i) {
        if (totals) counts()[i] = 0;
        if (earliest) firsts()[i] = NONE;
        if (cached) owners()[i] = NONE;
    }

public:
    DEVICE Tally(Index* totals, Index* earliest, u64 bins, u32 room)
        : totals(totals), earliest(earliest), cached(bins * (!!totals + !!earliest) * sizeof(Index) > room) {
        length = cached ? LINES : totals || earliest ? bins : 0;
        __syncthreads();
        block_for(length, [&](u32 i) { clear(i); });
        __syncthreads();
    }

    // For all of a block's threads. `batch` holds the rows. Those whose bin is NONE are left out.
    template <int N>
    DEVICE void add(const Batch<N>& batch, const Index (&bins)[N]) {
        Index known[N] = {};  // rows come roughly in order, so a read spares nearly every atomic
        UNROLL for (int j = 0; j < N; ++j) {
            Index bin = bins[j];
            if (!batch.has(j) || bin == NONE) continue;
            u32 line = cached ? __umulhi(u32(bin) * 0x9E3779B1u, LINES) : bin;
            Index owner = cached ? atomicCAS(&owners()[line], NONE, bin) : bin;
            if (owner == NONE || owner == bin) {
                if (totals) atomicAdd(&counts()[line], Index(1));
                if (earliest) atomicMin(&firsts()[line], batch.at(j));
            } else {
                if (totals) atomicAdd(&totals[bin], Index(1));
                if (earliest) known[j] = __ldcg(&earliest[bin]);
            }
        }
        if (!cached) return;
        UNROLL for (int j = 0; j < N; ++j) {
            if (batch.at(j) < known[j]) atomicMin(&earliest[bins[j]], batch.at(j));
        }
        if (++batches % BATCHES == 0) flush();
    }

    DEVICE void flush() {
        __syncthreads();
        block_for(length, [&](u32 i) {
            Index bin = cached ? owners()[i] : i;
            if (totals && counts()[i]) atomicAdd(&totals[bin], counts()[i]);
            if (earliest && firsts()[i] != NONE) atomicMin(&earliest[bin], firsts()[i]);
            if (cached) clear(i);
        });
        __syncthreads();
    }
};
