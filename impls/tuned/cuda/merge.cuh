// A stable comparison sort inside one cooperative launch, for any rows. Each item finds its place in a merge
// by binary search in the other runs: first within a block's tile, then WAYS runs at a time.
#pragma once
#include "rows.cuh"

constexpr int WAYS = 4;

// Order by key. With `by_row`, ties go to the rows that the ids stand for: directly, or through `slots`.
struct Order {
    const Job& job;
    bool by_row;
    const Index* slots;

    DEVICE bool row_first(Index a, Index b) const {
        if (slots) a = slots[a] & row_number_mask(job), b = slots[b] & row_number_mask(job);
        return a != b && row_precedes(job, a, b);
    }

    // Whether the item at `place` goes before (key, id). `earlier` says that its run does.
    DEVICE bool first(Key other, const Index* ids, Index place, Key key, Index id, bool earlier) const {
        if (other != key) return other < key;
        return by_row ? row_first(ids[place], id) : earlier;
    }
};

// The place of item `place` once its run of `length` is merged with those around it.
template <int RUNS>
DEVICE Index merged_place(const Order& order, const Key* keys, const Index* ids, Index count, Index length,
                          Index place, Key key, Index id) {
    Index own = place & ~(length - 1), group = place & ~(length * RUNS - 1);
    Index at[RUNS - 1], end[RUNS - 1], merged = group + place - own;
#pragma unroll
    for (int r = 0; r < RUNS - 1; ++r) {
        at[r] = group + r * length + (group + r * length >= own ? length : 0);
        end[r] = least(at[r] + length, count);
        merged -= at[r];
    }
    // Steps of length/2, ..., 1 and 1 again can pass a whole run.
    for (Index reach = length; reach; reach >>= 1) {
        Index step = most<Index>(reach >> 1, 1);
        Key others[RUNS - 1];
#pragma unroll
        for (int r = 0; r < RUNS - 1; ++r) others[r] = at[r] + step <= end[r] ? keys[at[r] + step - 1] : 0;
#pragma unroll
        for (int r = 0; r < RUNS - 1; ++r)
            if (at[r] + step <= end[r] && order.first(others[r], ids, at[r] + step - 1, key, id, at[r] < own))
                at[r] += step;
    }
#pragma unroll
    for (int r = 0; r < RUNS - 1; ++r) merged += at[r];
    return merged;
}

// Sort `count` items into the first of each pair of buffers, ending on a grid barrier. The ids' may be null.
// `load(place, key, id)` gives an item. The shared pool must hold two tiles of keys and ids.
// Without a second buffer of keys, an id must be its item's place, and keys are loaded again after each
// merge.
template <class Load>
DEVICE void merge_sort(Key* const (&key_buffers)[2], Index* const (&id_buffers)[2], const Order& order,
                       Index count, Grid& grid, Load load) {
    SHARED_POOL(pool);
    Index tile = blockDim.x;
    Key* tile_keys = (Key*)pool;
    Index* tile_ids = (Index*)(pool + 2 * tile);
    int side = 0;
    for (u64 length = tile; length < count; length *= WAYS) side ^= 1;
    bool reloads = !FLAT && !key_buffers[1];
    auto keys = [&](int which) { return which && !reloads ? key_buffers[1] : key_buffers[0]; };
    auto ids = [&](int which) { return which ? id_buffers[1] : id_buffers[0]; };

    for (Index base = blockIdx.x * tile; base < count; base += grid_threads()) {
        Index held = least(tile, count - base), place = threadIdx.x, id = 0, half = 0;
        Key key = 0;
        if (place < held) load(base + place, key, id);
        for (Index length = 1; length < held; length *= 2, half ^= tile) {
            if (place < held) tile_keys[half + place] = key, tile_ids[half + place] = id;
            __syncthreads();
            if (place < held)
                place =
                    merged_place<2>(order, tile_keys + half, tile_ids + half, held, length, place, key, id);
        }
        __syncthreads();
        if (place < held) {
            keys(side)[base + place] = key;
            if (id_buffers[0]) ids(side)[base + place] = id;
        }
    }
    grid.sync();
    for (u64 length = tile; length < count; length *= WAYS, side ^= 1) {
        for (Index from = grid_thread(); from < count; from += grid_threads()) {
            Key key = keys(side)[from];
            Index id = id_buffers[0] ? ids(side)[from] : 0;
            Index place = merged_place<WAYS>(order, keys(side), ids(side), count, length, from, key, id);
            if (!reloads) keys(side ^ 1)[place] = key;
            if (id_buffers[0]) ids(side ^ 1)[place] = id;
        }
        grid.sync();
        if (!reloads) continue;
        for (Index place = grid_thread(), id; place < count; place += grid_threads())
            load(ids(side ^ 1)[place], keys(0)[place], id);
        grid.sync();
    }
}
