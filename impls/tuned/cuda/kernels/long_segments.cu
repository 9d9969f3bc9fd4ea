// The first step for the long segments of unique_segments: ranks their keys, or splits them into buckets.
#define BLOCK_THREADS SEGMENT_THREADS
#include "keyed/params.h"
#include "keyed/bitmaps.cuh"
#include "keyed/buckets.cuh"

KERNEL(THREADS, 1024 / THREADS) long_segments(const __grid_constant__ SegmentsParams p) {
    Grid grid(p.barrier);
    if (bitmaps::rank(p, grid)) return;
    if (p.longs.bucketed)
        buckets::split(p, grid);
    else
        report(p, Verdict::NEEDS_PAIRS);
}
