// One stable pass of a least-significant-digit radix sort, in a single sweep (Adinets and Merrill, 2022):
// a tile ranks its keys, and learns where each digit's share goes by looking back at earlier tiles.
#pragma once
#include "rows.cuh"

#ifndef SORT_THREADS  // the host passes its own
#define SORT_THREADS 384
#define SORT_ITEMS 16
#define SORT_BLOCKS 2
#define CARRIED 1  // whether ids travel with the keys
#endif
constexpr int DIGITS = 256, SORT_TILE = SORT_THREADS * SORT_ITEMS, SORT_WARPS = SORT_THREADS / 32;

// A status word's top two bits are its stage. Each pass advances every word by two stages (partial, then
// complete), so one pass's leftovers read as "not yet" in the next, and nothing is cleared in between.
constexpr int STAGE_SHIFT = 8 * sizeof(Index) - 2;

DEVICE Index sort_tiles(const Job& job) { return (job.rows - 1) / SORT_TILE + 1; }

// What a sort needs to be zero, behind a grid barrier.
DEVICE void clear_sweeps(const Job& job) {
    fill(job.histograms, sizeof(Key) * DIGITS, Index(0));
    fill((Index*)job.status, u64(sort_tiles(job)) * DIGITS, Index(0));
}

// Add this block's rows to job.histograms, by way of as many shared `counts`. Returns the digits in a key.
template <int N>
DEVICE int count_digits(const Job& job, const Layout& layout, u32* counts) {
    int places = most(1, (bit_length(layout.top) + 7) / 8);
    for (int i = threadIdx.x; i < places * DIGITS; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    auto count = [&](Index, Packed key) {
#pragma unroll
        for (int place = 0; place < sizeof(Key); ++place)
            if (place < places)
                atomicAdd(&counts[place * DIGITS + (Key(key) >> 8 * place & (DIGITS - 1))], 1u);
    };
    for_each_key<N>(job, layout, count, [] {});
    __syncthreads();
    for (int i = threadIdx.x; i < places * DIGITS; i += blockDim.x)
        if (counts[i]) atomicAdd(&job.histograms[i], Index(counts[i]));
    return places;
}

// Fetch the tile that will start when this one ends. job.bins is the number of resident blocks.
// It pays only without ids: with them, the cache is better left to the writes.
template <class T>
DEVICE void fetch_ahead(const Job& job, const T* array) {
    if (blockIdx.x + job.bins + 1 < gridDim.x)
        prefetch(array + (blockIdx.x + job.bins) * SORT_TILE, SORT_TILE);
}

DEVICE u32 lanes_with_same(u32 digit) {
    u32 peers = FULL_WARP;
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
#ifdef __CUDA_ARCH__
        u32 agree;
        asm("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.ballot.sync.b32 %0, p, "
            "0xffffffff;"
            " @!p not.b32 %0, %0; }"
            : "=r"(agree)
            : "r"(digit), "r"(1u << bit));
#else
        u32 agree = __ballot_sync(FULL_WARP, digit >> bit & 1) ^ (digit >> bit & 1 ? 0 : FULL_WARP);
#endif
        peers &= agree;
    }
    return peers;
}

// `load(keys, place)` fills a thread's keys, the j-th from `place(j)`; `id(place)` is what travels with one.
// Tiles must start in order. Blocks do, which CUB's scans rely on too.
// `start` is where this thread's digit begins in the output. The shared pool must hold a tile of keys or ids.
template <class K, class Load, class Id>
DEVICE void sweep(const Job& job, Index tile, int pass, int shift, Index start, K* keys_out, Index* ids_out,
                  Load load, Id id) {
    SHARED_POOL(pool);
    __shared__ u16 warp_counts[SORT_WARPS][DIGITS];
    __shared__ Index offsets[DIGITS];
    Index base = tile * SORT_TILE;
    int held = least<Index>(SORT_TILE, job.rows - base), own = warp_id() * 32 * SORT_ITEMS + lane_id();
    typedef typename Register<sizeof(K) == 8>::type Held;
    auto digit_of = [&](Held key) { return u32(key >> shift) & (DIGITS - 1); };

    Held keys[SORT_ITEMS];
    load(keys, [&](int j) { return base + least(own + 32 * j, held - 1); });
    u32 places[SORT_ITEMS];
    u16* counts = warp_counts[warp_id()];
    for (int i = lane_id(); i < DIGITS / 2; i += 32) ((u32*)counts)[i] = 0;
    __syncwarp();
#pragma unroll
    for (int j = 0; j < SORT_ITEMS; ++j) {
        if (own + 32 * j >= held) keys[j] = ~Held(0);  // padding sorts to the tile's end
        u32 digit = digit_of(keys[j]), peers = lanes_with_same(digit), before = counts[digit];
        places[j] = before + __popc(peers & lanes_below());
        __syncwarp();
        if (peers >> lane_id() == 1) counts[digit] = places[j] + 1;
        __syncwarp();
    }
    __syncthreads();

    u32 digit = threadIdx.x, in_tile = 0, unused;
    Index* status = (Index*)job.status + digit;
    Index partial = Index(2 * pass + 1) << STAGE_SHIFT, complete = Index(2 * pass + 2) << STAGE_SHIFT;
    constexpr Index AMOUNT = (Index(1) << STAGE_SHIFT) - 1;
    if (digit < DIGITS) {
#pragma unroll
        for (int warp = 0; warp < SORT_WARPS; ++warp) in_tile += warp_counts[warp][digit];
        post(&status[u64(tile) * DIGITS], partial | in_tile);
    }
    u32 first = block_exclusive_sum(in_tile, unused);
    if (digit < DIGITS) {
        u32 running = first;
#pragma unroll
        for (int warp = 0; warp < SORT_WARPS; ++warp) {
            u32 count = warp_counts[warp][digit];
            warp_counts[warp][digit] = running;
            running += count;
        }
    }
    __syncthreads();
    K* tile_keys = (K*)pool;
#pragma unroll
    for (int j = 0; j < SORT_ITEMS; ++j) {
        places[j] += counts[digit_of(keys[j])];
        tile_keys[places[j]] = keys[j];
    }
    Index ids[SORT_ITEMS];
    if (CARRIED) {
#pragma unroll
        for (int j = 0; j < SORT_ITEMS; ++j) ids[j] = id(base + least(own + 32 * j, held - 1));
    }
    if (digit < DIGITS) {
        constexpr int REACH = 4;  // tiles read at a time
        Index before = 0;
        bool done = false;
        for (i64 at = i64(tile) - 1; !done; at -= REACH) {
            Index words[REACH];
#pragma unroll
            for (int r = 0; r < REACH; ++r) words[r] = at >= r ? peek(&status[(at - r) * DIGITS]) : complete;
#pragma unroll
            for (int r = 0; r < REACH; ++r) {
                if (done) break;
                while ((words[r] & ~AMOUNT) != partial && (words[r] & ~AMOUNT) != complete) {
                    SPIN();
                    words[r] = peek(&status[(at - r) * DIGITS]);
                }
                before += words[r] & AMOUNT;
                done = (words[r] & ~AMOUNT) == complete;
            }
        }
        post(&status[u64(tile) * DIGITS], complete | ((before + in_tile) & AMOUNT));
        offsets[digit] = start + before - first;
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < SORT_ITEMS; ++j) {
        int place = j * SORT_THREADS + threadIdx.x;
        K key = tile_keys[place];
        keys[j] = digit_of(key);
        if (place < held) keys_out[offsets[keys[j]] + place] = key;
    }
    if (!CARRIED) return;
    __syncthreads();
    Index* tile_ids = (Index*)pool;
#pragma unroll
    for (int j = 0; j < SORT_ITEMS; ++j) tile_ids[places[j]] = ids[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < SORT_ITEMS; ++j) {
        int place = j * SORT_THREADS + threadIdx.x;
        if (place < held) ids_out[offsets[u32(keys[j])] + place] = tile_ids[place];
    }
}
