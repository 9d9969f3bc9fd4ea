// Returns ranks to their rows' places. A random scatter misses the cache on every store, so one radix pass
// first groups the pairs by the top eight bits of the row.
#include "onesweep.cuh"

// From (ids[0], ranks) to (ids[1], tally). It follows the sort's passes, in the same status words.
KERNEL(SORT_THREADS, SORT_BLOCKS) group_by_row(const Job job) {
    int shift = most(0, bit_length(job.rows - 1) - 8);
    Index start = least<u64>(u64(threadIdx.x) << shift, job.rows);
    auto load = [&](auto& rows, auto place) {
#pragma unroll
        for (int j = 0; j < SORT_ITEMS; ++j) rows[j] = __ldg(&job.ids[0][place(j)]);
    };
    sweep(job, job.control->passes, shift, start, job.ids[1], job.tally, load, [&](Index place) { return __ldg(&job.ranks[place]); });
}

KERNEL(256, 8) scatter(const Job job) {
    constexpr int N = 4;
    Index base = Index(blockIdx.x) * blockDim.x * N + threadIdx.x, rows[N], ranks[N];
#pragma unroll
    for (int j = 0; j < N; ++j) {
        Index place = least<Index>(base + j * blockDim.x, job.rows - 1);
        rows[j] = __ldcs(&job.ids[1][place]);
        ranks[j] = __ldcs(&job.tally[place]);
    }
#pragma unroll
    for (int j = 0; j < N; ++j)
        if (base + j * blockDim.x < job.rows) job.inverse[rows[j]] = ranks[j];
}
