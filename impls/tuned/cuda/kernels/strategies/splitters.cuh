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
        u32 last = minimum((before + count) * density >> 16, shares - 1);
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

// Gathers the splitters that the step `splitters` picked into `shared_splitters()`, and returns their number.
DEVICE u32 load_picked(const SortSpace& s) {
    return keep_picked<(ITEMS + 1) / 2>(found.cuts.buckets, [&](u32 i, Key& key, Index& row) {
        key = s.picked.keys[i], row = s.picked.rows[i];
        return s.is_picked[i];
    });
}
}  // namespace sort
