// The sorted, distinct rows that divide the input into buckets: evenly spaced quantiles of a random sample.
#pragma once
#include "../common/ranking.cuh"
#include "../common/survey.cuh"
#include "sort.cuh"

namespace sort {
// The splitters stay in shared memory while a block partitions. The greatest key follows the last of them.
struct SharedSplitters {
    Key keys[MAX_BUCKETS];
    Index rows[MAX_BUCKETS];
};

DEVICE SharedSplitters& shared_splitters() { return pool_as<SharedSplitters>(); }

// Twice the number of splitters below a row, plus one if it equals the next. Those before `begin` are below
// it.
OUTLINED u32 locate(const Matrix& m, u32 begin, u32 end, Key key, Index row) {
    const SharedSplitters& splitters = shared_splitters();
    bool exact = found.layout.exact;
    ROLLED for (u32 probe = begin; begin < end; probe = (begin + end) / 2) {
        int side = compare(
            m, exact, key, splitters.keys[probe], [&] { return row; }, [&] { return splitters.rows[probe]; });
        if (!side) return 2 * probe + 1;
        side < 0 ? end = probe : begin = probe + 1;
    }
    return 2 * begin;
}

// The marks that divide a sorted sample into equal shares, numbered from one.
struct Quantiles {
    u32 shares, density;  // `density` is in 65536ths of a share for each sample

    // The last that falls on the samples [before, before + count), or zero.
    DEVICE u32 among(u32 before, u32 count) const {
        u32 last = least((before + count) * density >> 16, shares - 1);
        return last > before * density >> 16 ? last : 0;
    }
};

// Rank the loaded samples, which follow `before` others. Calls `pick(quantile, node)` for those that are one.
template <class Pick>
DEVICE void pick_quantiles(const Matrix& m, u32 count, u32 before, Quantiles quantiles, Pick pick) {
    using namespace ranking;
    Ranked ranked = rank(m, count, {true, true, !FLAT || HASHED});
    ranked.each_leader([](u32 node) { spare()[ranks()[node]] = node | count_of(node) << 16; });
    __syncthreads();
    auto weight = [](u32 rank) { return u32(spare()[rank]) >> 16; };
    block_scan<u32>(ranked.uniques, weight, [&](u32 rank, u32 sum) {
        if (u32 quantile = quantiles.among(before + sum, weight(rank))) pick(quantile, spare()[rank] % HALF);
    });
}

// Gather into `shared_splitters()` those of `count` candidates for which `fetch(i, key, row)` is true.
template <int N, class Fetch>
DEVICE u32 keep_picked(u32 count, Fetch fetch) {
    DEVICE_ASSERT(count <= N * THREADS && count <= MAX_BUCKETS);
    SharedSplitters& splitters = shared_splitters();
    Batch<N> batch{thread_id() * N, 1, count};
    Key keys[N] = {};
    Index rows[N] = {};
    u32 picked = 0;
    UNROLL for (int j = 0; j < N; ++j) {
        if (batch.has(j)) picked |= u32(fetch(batch.at(j), keys[j], rows[j])) << j;
    }
    u32 place = block_exclusive_sum(u32(__popc(picked)), count);
    UNROLL for (int j = 0; j < N; ++j) {
        if (picked >> j & 1) splitters.keys[place] = keys[j], splitters.rows[place++] = rows[j];
    }
    if (thread_id() == 0) splitters.keys[count] = ~Key(0);
    __syncthreads();
    return count;
}

// Ranks 2^bits of the `count` rows from position `begin` on. Blocks with the same arguments get the same
// splitters.
DEVICE u32 sample_in_block(const Matrix& m, Rows rows, Index begin, Index count, u32 bits, u32 shares,
                           u64 seed) {
    __shared__ u16 picked[MAX_LOCAL_BUCKETS];  // by quantile: a node plus one, or zero
    DEVICE_ASSERT(shares <= MAX_LOCAL_BUCKETS && shares <= 1u << bits);
    block_for(shares, [&](u32 i) { picked[i] = 0; });
    ranking::load(m, 1 << bits, [&](u32 i) { return begin + sampled(count, i, bits, seed); }, rows);
    pick_quantiles(m, 1 << bits, 0, {shares, shares << (16 - bits)},
                   [&](u32 i, u32 node) { picked[i] = node + 1; });
    return keep_picked<1>(shares, [&](u32 i, Key& key, Index& row) {
        if (picked[i]) key = ranking::keys()[picked[i] - 1], row = ranking::rows()[picked[i] - 1];
        return picked[i] != 0;
    });
}

// Draw this block's part of a large sample, and list its positions by the range between coarse splitters that
// holds them. `range_sizes` counts them as `locate` numbers them. What a range has no room for is dropped.
DEVICE void deal_sample(const Matrix& m, const SortSpace& s, Rows rows, u32 samples, u32 coarse, u64 seed) {
    struct Storage {
        SharedSplitters splitters;
        u32 sizes[2 * MAX_RANGES];
    };
    u32* sizes = pool_as<Storage>().sizes;
    u32 share = least(divide_up(samples, grid_blocks()), THREADS);
    ROLLED for (u32 base = block_id() * share; base < samples; base += grid_blocks() * share) {
        block_for(2 * coarse + 1, [&](u32 code) { sizes[code] = 0; });
        __syncthreads();
        bool active = thread_id() < least(share, samples - base);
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
        u32 count = least(before[2 * range + 1] - before[2 * range], s.range_length);
        if (!count) continue;
        ranking::load(m, count, [&](u32 i) { return s.samples[range * s.range_length + i]; }, rows);
        pick_quantiles(m, count, before[2 * range], quantiles,
                       [&](u32 i, u32 node) { pick(i, ranking::keys()[node], ranking::rows()[node]); });
    }
}

// For the first partition. Leaves fewer than `found.cuts.buckets` splitters in `shared_splitters()`, and
// their number in `found`. It also clears the slots and the cursors, before a grid barrier.
DEVICE void choose_splitters(const GroupParams& p, Rows rows, Grid& grid) {
    const Matrix& m = p.matrix;
    const SortSpace& s = p.scratch.sort;
    u32 buckets = found.cuts.buckets, bits = found.cuts.sample_bits;
    bool shared = TWO_LEVELS || !bits;
    grid_for(TWO_LEVELS ? buckets * s.rules.group_buckets : buckets, [&](u32 slot) {
        s.splitter_counts[slot] = 0;
        s.splitters.rows[slot] = NONE;
    });
    if (grid_thread() == 0) {
        Control& control = grid.control();
        control.next_bucket = control.next_unique = control.seen_by_partition = 0;
    }
    if (shared) fill(s.is_picked, buckets, u8(0)), fill(s.range_sizes, 2 * MAX_RANGES, 0u);
    grid.arrive();
    u32 count = sample_in_block(m, rows, 0, rows.count, shared ? 10 : bits,
                                shared ? s.rules.ranges(buckets) : buckets, p.seed);
    grid.wait();
    if (shared) {
        deal_sample(m, s, rows, buckets * s.rules.oversampling, count, p.seed);
        grid.sync();
        refine(m, s, rows, buckets, count);
        grid.sync();
        count = keep_picked<(ITEMS + 1) / 2>(buckets, [&](u32 i, Key& key, Index& row) {
            key = s.picked.keys[i], row = s.picked.rows[i];
            return s.is_picked[i];
        });
    }
    record([&] { found.splitters = count; });
}
}  // namespace sort
