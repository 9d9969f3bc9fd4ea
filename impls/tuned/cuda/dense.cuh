// A counter for every possible key. The tally must be zero and `earliest` all ones, behind a grid barrier.
#pragma once
#include "rows.cuh"
#include "tally.cuh"

// Write the uniques of the bins [begin, end), and turn their counts into ranks. For one warp.
DEVICE void rank_bins(const Job& job, const Layout& layout, Index* earliest, u32 begin, u32 end, u32 rank) {
    constexpr int N = 4;
    for (u32 base = begin + lane_id(); base - lane_id() < end; base += 32 * N) {
        Index counts[N];
#pragma unroll
        for (int j = 0; j < N; ++j) counts[j] = base + 32 * j < end ? job.tally[base + 32 * j] : 0;
#pragma unroll
        for (int j = 0; j < N; ++j) {
            u32 present = __ballot_sync(FULL_WARP, counts[j] != 0), bin = base + 32 * j;
            u32 own = rank + __popc(present & lanes_below());
            rank += __popc(present);
            if (!counts[j]) continue;
            if (job.inverse) job.tally[bin] = own;
            if (own >= job.out.capacity) continue;
            write_count(job, own, counts[j]);
            write_unique(job, layout, own, bin, earliest ? earliest[bin] : 0);
        }
    }
}

template <int N>
DEVICE void group_dense(const Job& job, const Layout& layout, Grid& grid) {
    u32 bins = layout.top + 1;
    Index* earliest = needs_rows(job, layout) ? job.earliest : nullptr;
    Tally tally(job, bins, true);
    for_each_key<N>(
        job, layout, [&](Index row, u32 bin) { tally.add(bin), note_row(earliest, bin, row); },
        [&] { tally.between(); });
    tally.flush();
    grid.sync();

    // Each warp takes one stretch of bins. Few bins all fall to the first block, which saves a barrier.
    u32 warps = grid_threads() >> 5, span = ((bins + warps - 1) / warps + 31) & ~31u;
    u32 begin = least<u64>(u64(grid_thread() >> 5) * span, bins), end = least(begin + span, bins);
    u32 present = 0, in_block, total;
#pragma unroll 8
    for (u32 bin = begin + lane_id(); bin < end; bin += 32) present += job.tally[bin] != 0;
    u32 rank = __shfl_sync(FULL_WARP, block_exclusive_sum(present, in_block), 0);
    if (span * (blockDim.x >> 5) >= bins)
        total = in_block;
    else
        rank += grid_exclusive_sum(job, grid, in_block, total);
    if (grid_thread() == 0) report_total(job, total);
    rank_bins(job, layout, earliest, begin, end, rank);
    if (!job.inverse) return;
    grid.sync();

    Index rows = job.rows, stride = grid_threads();
    for (Index base = grid_thread(); base < rows; base += N * stride) {
        u32 ranks[N];
        pack(job, layout, ranks, [&](int j) { return base + j * stride; });
#pragma unroll
        for (int j = 0; j < N; ++j) ranks[j] = job.tally[ranks[j]];
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * stride < rows) __stcs(&job.inverse[base + j * stride], i64(ranks[j]));
    }
}
