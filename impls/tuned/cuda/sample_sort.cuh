// Ranks items that all differ and come in random order, as a hash table lists its uniques. The first few are
// then a fair sample: sorted, they split the rest into buckets so small that counting ranks each item.
#pragma once
#include "merge.cuh"

constexpr Index BUCKET = 16;  // items in a bucket, on average; as in strategies.py

// An item in its bucket. Scattered stores are dear, so it is written with one.
struct alignas(16) Placed {
    u64 key;
    Index id, bucket;
};

// Scratch for `room` items, laid out from job.status on.
struct Buckets {
    Placed* placed;
    Key* sample_keys[2];
    Index *sample_ids[2], *ends, *of_item;

    DEVICE Buckets(const Job& job, u64 room) {
        u64 samples = room / BUCKET + 2;
        placed = (Placed*)job.status;
        u64* rest = (u64*)(placed + room);
        sample_keys[0] = (Key*)rest, sample_keys[1] = (Key*)(rest + samples);
        sample_ids[0] = (Index*)(rest + 2 * samples), sample_ids[1] = sample_ids[0] + samples;
        ends = sample_ids[1] + samples, of_item = ends + samples;
    }
};

// Turn counts into the sums before them, ending on a grid barrier.
DEVICE void grid_scan(const Job& job, Grid& grid, Index* counts, Index length) {
    Index span = (length - 1) / grid_threads() + 1, begin = least(grid_thread() * span, length),
          end = least(begin + span, length);
    Index sum = 0, in_block, total;
    for (Index i = begin; i < end; ++i) sum += counts[i];
    sum = block_exclusive_sum(sum, in_block);
    sum += grid_exclusive_sum(job, grid, in_block, total);
    for (Index i = begin; i < end; ++i) {
        Index count = counts[i];
        counts[i] = sum;
        sum += count;
    }
    grid.sync();
}

// Calls `use(rank, key, id)` for each of the `count` items in job.keys[0] and job.ids[0].
template <class Use>
DEVICE void rank_distinct(const Job& job, const Order& order, Index count, Grid& grid, Use use) {
    constexpr int N = 4;
    Buckets buckets(job, job.out.capacity);
    Index samples = count / BUCKET, stride = grid_threads();
    fill(buckets.ends, samples + 1, Index(0));
    merge_sort(buckets.sample_keys, buckets.sample_ids, order, samples, grid,
               [&](Index place, Key& key, Index& id) { key = job.keys[0][place], id = job.ids[0][place]; });

    for (Index base = grid_thread(); base < count; base += N * stride) {
        Key keys[N];
        Index ids[N], at[N] = {};
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index item = least(base + j * stride, count - 1);
            keys[j] = job.keys[0][item], ids[j] = job.ids[0][item];
        }
        for (Index step = (Index(1) << bit_length(samples)) >> 1; step; step >>= 1) {
            Key others[N];
#pragma unroll
            for (int j = 0; j < N; ++j) others[j] = buckets.sample_keys[0][least(at[j] + step, samples) - 1];
#pragma unroll
            for (int j = 0; j < N; ++j)
                if (at[j] + step <= samples &&
                    order.first(others[j], buckets.sample_ids[0], at[j] + step - 1, keys[j], ids[j], false))
                    at[j] += step;
        }
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * stride < count)
                buckets.of_item[base + j * stride] = at[j], atomicAdd(&buckets.ends[at[j]], Index(1));
    }
    grid.sync();
    grid_scan(job, grid, buckets.ends, samples + 1);
    for (Index base = grid_thread(); base < count; base += N * stride) {
        Placed items[N];
        Index places[N];
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index item = least(base + j * stride, count - 1);
            items[j] = {job.keys[0][item], job.ids[0][item], buckets.of_item[item]};
        }
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * stride < count) places[j] = atomicAdd(&buckets.ends[items[j].bucket], Index(1));
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * stride < count) buckets.placed[places[j]] = items[j];
    }
    grid.sync();

    const Placed* placed = buckets.placed;
    for (Index place = grid_thread(); place < count; place += stride) {
        Placed own = placed[place];
        Index begin = own.bucket ? buckets.ends[own.bucket - 1] : 0, end = buckets.ends[own.bucket];
        Index rank = begin, ties = 0;
#pragma unroll 4
        for (Index other = begin; other < end; ++other) {
            rank += placed[other].key < own.key;
            ties += placed[other].key == own.key;
        }
        if (ties > 1)
            for (Index other = begin; other < end; ++other)
                if (placed[other].key == own.key) rank += order.row_first(placed[other].id, own.id);
        use(rank, own.key, own.id);
    }
}
