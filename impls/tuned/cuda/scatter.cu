// Returns ranks to their rows' places. A random scatter misses the cache on every store, so one radix pass
// first groups the pairs by the top eight bits of the row.
#include "onesweep.cuh"

DEVICE int group_shift(const Job& job) { return most(0, bit_length(job.rows - 1) - 8); }

// From (ids[0], ranks) to (ids[1], tally). It follows the sort's passes, in the same status words.
KERNEL(SORT_THREADS, SORT_BLOCKS) group_by_row(const __grid_constant__ Job job) {
    int shift = group_shift(job);
    Index start = least<u64>(u64(threadIdx.x) << shift, job.rows);
    auto load = [&](auto& rows, auto place) {
#pragma unroll
        for (int j = 0; j < SORT_ITEMS; ++j) rows[j] = __ldg(&job.ids[0][place(j)]);
    };
    sweep(job, blockIdx.x, job.control->passes, shift, start, job.ids[1], job.tally, load,
          [&](Index place) { return __ldg(&job.ranks[place]); });
}

// A block gathers the ranks of job.shared_words consecutive rows in shared memory, and writes them together.
// It has to read their whole group for that.
KERNEL(1024, 1) gather_ranks(const __grid_constant__ Job job) {
    constexpr int N = 8;
    SHARED_POOL(pool);
    Index *window = (Index*)pool, length = job.shared_words, first = blockIdx.x * length, rows = job.rows;
    Index span = most(Index(1) << group_shift(job), length), begin = first & ~(span - 1),
          end = least(begin + span, rows);
    for (Index base = begin + threadIdx.x; base < end; base += N * blockDim.x) {
        Index offsets[N], ranks[N];
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index place = least(base + j * blockDim.x, end - 1);
            offsets[j] = __ldg(&job.ids[1][place]) - first;
            ranks[j] = __ldg(&job.tally[place]);
        }
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * blockDim.x < end && offsets[j] < length) window[offsets[j]] = ranks[j];
    }
    __syncthreads();
    for (Index i = threadIdx.x; i < least(length, rows - first); i += blockDim.x)
        __stcs(&job.inverse[first + i], i64(window[i]));
}

// For groups many times larger than shared memory.
KERNEL(256, 8) scatter_ranks(const __grid_constant__ Job job) {
    Index place = grid_thread();
    if (place < job.rows) job.inverse[__ldcs(&job.ids[1][place])] = __ldcs(&job.tally[place]);
}
