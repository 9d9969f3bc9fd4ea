// A merge sort of many rows inside one cooperative launch. A block merges a tile of the output, and a thread
// a few items of it, each from where a search along a diagonal puts it (Green, McColl and Bader, 2012). It
// makes far fewer comparisons than merge.cuh, in twice as many rounds.
#pragma once
#include "rows.cuh"

constexpr int MERGE_ITEMS = 7;  // odd, so that threads meet different banks; the shared pool holds a tile
constexpr u64 NO_TAG = ~u64(0);

// A row's tag is its number below as much of its key as fits. Once sorted, the tags are in job.keys[0].
struct TaggedRows {
    const Job& job;
    const Layout& layout;
    u64 row_mask;
    int row_bits, dropped;
    bool by_row;  // whether tags that tie above the row numbers leave the order open
    typedef u64 Item;

    DEVICE TaggedRows(const Job& job, const Layout& layout)
        : job(job), layout(layout), row_mask(row_number_mask(job)), row_bits(bit_length(job.rows)) {
        dropped = most(0, bit_length(layout.top) + row_bits - 64);
        by_row = dropped || !layout.whole;
    }
    DEVICE u64 tag(u64 key, Index row) const {
        return row < job.rows ? key >> dropped << row_bits | row : NO_TAG;
    }
    DEVICE bool before(u64 a, u64 b) const {
        if (by_row && (a ^ b) <= row_mask && most(a, b) != NO_TAG)
            return row_precedes(job, a & row_mask, b & row_mask);
        return a < b;
    }

    // For runs.cuh.
    DEVICE Item item(Index place) const { return job.keys[0][place]; }
    DEVICE void fetch(Index) const {}
    DEVICE bool starts(Index, Item previous, Item own) const {
        if ((previous ^ own) > row_mask) return true;
        if (by_row && compare_rows(job, previous & row_mask, own & row_mask)) return true;
        return !layout.exact && stands_alone(job, own & row_mask);
    }
    DEVICE Index row(Index place, bool) const { return item(place) & row_mask; }
    DEVICE void write(Index rank, Index row, Item) const { write_row(job, rank, row); }
    DEVICE void label(Index, Index row, Index rank) const { job.inverse[row] = rank; }
};

// The items from `skip` on of the merge of tags[0, middle) with tags[middle, end).
DEVICE void merge_items(const TaggedRows& rows, const u64* tags, int middle, int end, int skip,
                        u64 (&items)[MERGE_ITEMS]) {
    int left = most(0, skip - (end - middle));
    for (int high = least(skip, middle); left < high;) {
        int probe = (left + high) / 2;
        if (rows.before(tags[probe], tags[middle + skip - 1 - probe]))
            left = probe + 1;
        else
            high = probe;
    }
    int right = middle + skip - left;
    u64 a = left < middle ? tags[left] : NO_TAG, b = right < end ? tags[right] : NO_TAG;
#pragma unroll
    for (int j = 0; j < MERGE_ITEMS; ++j) {
        bool takes_right = rows.before(b, a);
        items[j] = takes_right ? b : a;
        int next = takes_right ? ++right : ++left;
        (takes_right ? b : a) = next < (takes_right ? end : middle) ? tags[next] : NO_TAG;
    }
}

// How many of the first `skip` items of the merge of tags[0, middle) with tags[middle, end) come from the
// first. For a whole warp.
DEVICE Index split_of(const TaggedRows& rows, const u64* tags, Index middle, Index end, Index skip) {
    Index low = skip - least(skip, end - middle), high = least(skip, middle);
    while (low < high) {
        Index step = (high - low + 31) / 32, probe = low + lane_id() * step;
        bool passes = probe < high && rows.before(tags[probe], tags[middle + skip - 1 - probe]);
        Index passed = __popc(__ballot_sync(FULL_WARP, passes));
        high = least(high, low + passed * step);
        if (passed) low += (passed - 1) * step + 1;
    }
    return low;
}

// The shared tile takes each thread's items, in order.
DEVICE void share_items(u64* tile, const u64 (&items)[MERGE_ITEMS]) {
    __syncthreads();
#pragma unroll
    for (int j = 0; j < MERGE_ITEMS; ++j) tile[threadIdx.x * MERGE_ITEMS + j] = items[j];
    __syncthreads();
}

DEVICE void store_tile(const u64* tile, u64* target, Index room) {
#pragma unroll
    for (int j = 0; j < MERGE_ITEMS; ++j) {
        u32 place = j * blockDim.x + threadIdx.x;
        if (place < room) target[place] = tile[place];
    }
}

DEVICE void sort_tile(const TaggedRows& rows, Index base, u64* tile) {
    u64 items[MERGE_ITEMS];
    auto row = [&](int j) { return base + j * blockDim.x + threadIdx.x; };
    pack(rows.job, rows.layout, items, row);
#pragma unroll
    for (int j = 0; j < MERGE_ITEMS; ++j) items[j] = rows.tag(items[j], row(j));
#pragma unroll
    for (int round = 0; round < MERGE_ITEMS; ++round) {
#pragma unroll
        for (int j = round & 1; j + 1 < MERGE_ITEMS; j += 2) {
            u64 a = items[j], b = items[j + 1];
            if (rows.before(b, a)) items[j] = b, items[j + 1] = a;
        }
    }
    for (u32 threads = 1; share_items(tile, items), threads < blockDim.x; threads *= 2) {
        int own = threadIdx.x & (2 * threads - 1), length = threads * MERGE_ITEMS;
        merge_items(rows, tile + (threadIdx.x - own) * MERGE_ITEMS, length, 2 * length, own * MERGE_ITEMS,
                    items);
    }
}

// The pair of runs, each `run` tiles long, that a tile of the output comes from.
struct RunPair {
    Index base, middle, end, skip, stop;  // all but the first count from it; the tile is [skip, stop)

    DEVICE RunPair(Index count, Index tile, Index run) {
        Index length = blockDim.x * MERGE_ITEMS;
        base = (tile & ~(2 * run - 1)) * length;
        middle = least(run * length, count - base), end = least(2 * run * length, count - base);
        skip = tile * length - base, stop = least(skip + length, end);
    }
};

// One round. A block's warps first find both ends of several of its tiles.
DEVICE void merge_runs(const TaggedRows& rows, const u64* from, u64* to, Index tiles, Index run, u64* tile) {
    __shared__ Index splits[32];
    Index count = rows.job.rows, batch = blockDim.x / 64;
    for (Index first = blockIdx.x; first < tiles; first += batch * gridDim.x) {
        if (Index own = first + warp_id() / 2 * gridDim.x; own < tiles) {
            RunPair pair(count, own, run);
            Index split = split_of(rows, from + pair.base, pair.middle, pair.end,
                                   warp_id() & 1 ? pair.stop : pair.skip);
            if (lane_id() == 0) splits[warp_id()] = split;
        }
        for (Index k = 0; k < batch && first + k * gridDim.x < tiles; ++k) {
            __syncthreads();
            RunPair pair(count, first + k * gridDim.x, run);
            int lefts = splits[2 * k + 1] - splits[2 * k], held = pair.stop - pair.skip;
            const u64* left = from + pair.base + splits[2 * k];
            const u64* right = from + pair.base + pair.middle + (pair.skip - splits[2 * k]);
            u64 items[MERGE_ITEMS];
#pragma unroll
            for (int j = 0; j < MERGE_ITEMS; ++j) {
                int place = least<int>(j * blockDim.x + threadIdx.x, held - 1);
                items[j] = __ldcg(place < lefts ? left + place : right + (place - lefts));
            }
#pragma unroll
            for (int j = 0; j < MERGE_ITEMS; ++j) tile[j * blockDim.x + threadIdx.x] = items[j];
            __syncthreads();
            merge_items(rows, tile, lefts, held, least<int>(threadIdx.x * MERGE_ITEMS, held), items);
            share_items(tile, items);
            store_tile(tile, to + pair.base + pair.skip, held);
        }
    }
}

// Sort into job.keys[0], by way of job.keys[1]. Ends on a grid barrier.
DEVICE void sort_tags(const TaggedRows& rows, Grid& grid) {
    SHARED_POOL(tile);
    Index count = rows.job.rows, length = blockDim.x * MERGE_ITEMS, tiles = (count - 1) / length + 1;
    auto buffer = [&](int side) { return (u64*)(side ? rows.job.keys[1] : rows.job.keys[0]); };
    int side = bit_length(tiles - 1) & 1;
    for (Index base = blockIdx.x * length; base < count; base += gridDim.x * length) {
        sort_tile(rows, base, tile);
        store_tile(tile, buffer(side) + base, count - base);
    }
    for (Index run = 1; grid.sync(), run < tiles; run *= 2, side ^= 1)
        merge_runs(rows, buffer(side), buffer(side ^ 1), tiles, run, tile);
}
