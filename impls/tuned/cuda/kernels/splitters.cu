// Picks the splitters of a large sort's first partition, from a sample that the blocks share. A small sample
// cuts it into ranges, and each range is then ranked by one block. See strategies/sort.cuh.
#include "common/steps.cuh"
#include "strategies/splitters.cuh"

using namespace sort;

// Draw this block's part of a large sample, and list its positions by the range between coarse splitters that
// holds them. `range_sizes` counts them as `locate` numbers them. What a range has no room for is dropped.
DEVICE void deal_sample(const Matrix& m, const SortSpace& s, Rows rows, u32 samples, u32 coarse, u64 seed) {
    struct Storage {
        SharedSplitters splitters;
        u32 sizes[2 * MAX_RANGES];
    };
    u32* sizes = pool_as<Storage>().sizes;
    u32 share = minimum(divide_up(samples, grid_blocks()), THREADS);
    ROLLED for (u32 base = block_id() * share; base < samples; base += grid_blocks() * share) {
        block_for(2 * coarse + 1, [&](u32 code) { sizes[code] = 0; });
        __syncthreads();
        bool active = thread_id() < minimum(share, samples - base);
        Index position[1] = {};
        u32 code = 0, place = 0;
        if (active) {
            Key key[1];
            position[0] = __umul64hi(mix(mix(seed + base + thread_id())), rows.count);
            load_keys(m, position, key, rows);
            code = locate(m, 0, coarse, key[0], rows(position[0]));
            place = atomicAdd(&sizes[code], 1u);
        }
        __syncthreads();
        block_for(2 * coarse + 1, [&](u32 i) {
            if (sizes[i]) sizes[i] = atomicAdd(&s.range_sizes[i], sizes[i]);
        });
        __syncthreads();
        place += sizes[code];
        if (active && code % 2 == 0 && place < s.range_length)
            s.samples[code / 2 * s.range_length + place] = position[0];
        __syncthreads();
    }
}

// Each block picks the quantiles in some ranges of the large sample.
DEVICE void refine(const Matrix& m, const SortSpace& s, Rows rows, u32 buckets, u32 coarse) {
    __shared__ u32 before[2 * MAX_RANGES];
    DEVICE_ASSERT(coarse < MAX_RANGES);
    Quantiles quantiles{buckets, 65536 / s.rules.oversampling};
    auto pick = [&](u32 i, Key key, Index row) {
        DEVICE_ASSERT(i < buckets);
        s.picked.keys[i] = key, s.picked.rows[i] = row, s.is_picked[i] = 1;
    };
    u32 code = thread_id(), size = code <= 2 * coarse ? s.range_sizes[code] : 0, total;
    u32 sum = block_exclusive_sum(size, total), quantile = quantiles.among(sum, size);
    if (code <= 2 * coarse + 1) before[code] = sum;
    if (block_id() == 0 && code % 2 && quantile)
        pick(quantile, shared_splitters().keys[code / 2], shared_splitters().rows[code / 2]);
    __syncthreads();
    ROLLED for (u32 range = block_id(); range <= coarse; range += grid_blocks()) {
        u32 count = minimum(before[2 * range + 1] - before[2 * range], s.range_length);
        if (!count) continue;
        ranking::load(m, count, [&](u32 i) { return s.samples[range * s.range_length + i]; }, rows);
        pick_quantiles(m, count, before[2 * range], quantiles,
                       [&](u32 i, u32 node) { pick(i, ranking::keys()[node], ranking::rows()[node]); });
    }
}

KERNEL(THREADS, 1) splitters(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::SPLITTERS)) return;
    Grid grid(p.barrier, true, found.seen);
    const Matrix& m = p.matrix;
    const SortSpace& s = p.scratch.sort;
    Rows rows = input_rows(p);
    u32 buckets = found.cuts.buckets;
    clear_sort(p, found.cuts, [](u32 count, auto use) { grid_for(count, use); });
    fill(s.groups, buckets, Group{});
    fill(s.is_picked, buckets, u8(0));
    fill(s.range_sizes, 2 * MAX_RANGES, 0u);
    grid.arrive();
    u32 coarse = sample_in_block(m, rows, 0, rows.count, 10, s.rules.ranges(buckets), p.seed);
    grid.wait();
    deal_sample(m, s, rows, buckets * s.rules.oversampling, coarse, p.seed);
    grid.sync();
    refine(m, s, rows, buckets, coarse);
    end_step(p, s.rules.group_buckets ? Step::DISTRIBUTE : Step::PARTITION);
}
