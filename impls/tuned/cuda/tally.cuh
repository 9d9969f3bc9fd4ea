// Counts rows by bin through shared memory, so that hot bins do not queue for one global atomic.
#pragma once
#include "grid.cuh"

// A block keeps a counter for every bin if they fit. Otherwise it keeps a cache whose lines go to the first
// bin that asks, and empties it now and then, in case the hot bins have changed.
class Tally {
    static constexpr u32 LINE_BITS = 11, LINES = 1 << LINE_BITS, FREE = ~0u, BATCHES = 8;
    Index* totals;
    u32 *counts, *owners, length, batches = 0;
    bool cached;

public:
    DEVICE Tally(const Job& job, u64 bins, bool wanted) : totals(job.tally), cached(bins > job.shared_words) {
        SHARED_POOL(pool);
        counts = (u32*)pool;
        owners = counts + LINES;
        length = !wanted ? 0 : cached ? LINES : bins;
        for (u32 i = threadIdx.x; i < length; i += blockDim.x) {
            counts[i] = 0;
            if (cached) owners[i] = FREE;
        }
        __syncthreads();
    }

    DEVICE void add(Index bin) {
        if (!cached) return void(atomicAdd(&counts[bin], 1u));
        u32 line = u32(bin) * 0x9E3779B1u >> (32 - LINE_BITS);
        if (sizeof(Index) == 4 || bin < FREE) {
            u32 owner = atomicCAS(&owners[line], FREE, u32(bin));
            if (owner == FREE || owner == bin) return void(atomicAdd(&counts[line], 1u));
        }
        atomicAdd(&totals[bin], Index(1));
    }

    DEVICE void between() {
        if (cached && length && ++batches % BATCHES == 0) flush();
    }

    DEVICE void flush() {
        __syncthreads();
        for (u32 i = threadIdx.x; i < length; i += blockDim.x) {
            if (counts[i]) atomicAdd(&totals[cached ? owners[i] : i], Index(counts[i]));
            if (cached) counts[i] = 0, owners[i] = FREE;
        }
        __syncthreads();
    }
};

// Rows come roughly in order, so the read spares nearly every atomic.
DEVICE void note_row(Index* earliest, Index bin, Index row) {
    if (earliest && row < peek(&earliest[bin])) atomicMin(&earliest[bin], row);
}
