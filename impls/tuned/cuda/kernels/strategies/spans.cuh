// For the values alone: a bucket whose splitters lie close together becomes a bitmap in shared memory, which
// sorts it and drops its duplicates however long it is.
#pragma once
#include "partition.cuh"

namespace sort {
class Span {
    // A thread lists an odd number of quads, so that neighbours meet different banks.
    static constexpr u32 MOST_QUADS = ((POOL - 4 * ITEMS) / 16 - 1) | 1;
    Key low;
    u32 quads;

    static DEVICE u32* words() { return pool_at<u32>(4 * CAPACITY); }
    static DEVICE u32* listed() { return pool_at<u32>(0); }

public:
    static constexpr u32 MOST_KEYS = MOST_QUADS * THREADS * 128;

    DEVICE Span(Key low, u32 keys) : low(low), quads(divide_up(keys, THREADS * 128) | 1) {}

    // A few lanes take each tile's segment. False if one is too long for that.
    DEVICE bool mark(const SortSpace& s, const Cuts& cuts, u32 bucket) const {
        constexpr u32 N = 6, LANES = 4, TEAMS = THREADS / LANES, LONGEST = 128;
        bool too_long = false;
        ROLLED for (Index base = 0; base < cuts.tiles; base += N * TEAMS) {
            Batch<N> batch{base + thread_id() / LANES, TEAMS, Index(cuts.tiles)};
            u32 begins[N] = {}, ends[N] = {};
            UNROLL for (u32 j = 0; j < N; ++j) {
                if (!batch.has(j)) continue;
                begins[j] = bucket_start(s, cuts, bucket, batch.at(j)),
                ends[j] = bucket_start(s, cuts, bucket + 1, batch.at(j));
            }
            if (!base) fill_shared(words(), quads * THREADS * 16, 0), __syncthreads();
            u32 longest = 0;
            UNROLL for (u32 j = 0; j < N; ++j) longest = most(longest, ends[j] - begins[j]);
            too_long |= longest > LONGEST;
            ROLLED for (u32 i = thread_id() % LANES; i < longest && !too_long; i += 2 * LANES) {
                u32 bins[2 * N];
                UNROLL for (u32 j = 0; j < 2 * N; ++j) {
                    u32 place = begins[j / 2] + i + j % 2 * LANES;
                    bins[j] = low;
                    if (place < ends[j / 2])
                        bins[j] = *(const u32*)&s.items[batch.at(j / 2) * cuts.tile_length + place];
                }
                UNROLL for (u32 j = 0; j < 2 * N; ++j) {
                    if (u32 bin = bins[j] - u32(low)) atomicOr(&words()[bin / 32], 1u << bin % 32);
                }
            }
        }
        return !__syncthreads_or(too_long);
    }

    // Calls `counted(total)` on every thread, and after a block barrier `put(rank, key)` for each key.
    template <class Counted, class Put>
    DEVICE void list(Counted counted, Put put) const {
        u32 first = thread_id() * quads * 4, own = 0, total;
        u64 used = 0;  // a bit for each of this thread's words
        ROLLED for (u32 i = 0; i < quads; ++i) {
            Quad quad = ((const Quad*)(words() + first))[i];
            u32 four = 0;
            UNROLL for (int j = 0; j < 4; ++j) four |= (quad.at[j] != 0) << j;
            used |= u64(four) << 4 * i;
        }
        ROLLED for (u64 rest = used; rest; rest &= rest - 1) own +=
            __popc(words()[first + __ffsll(rest) - 1]);
        u32 rank = block_exclusive_sum(own, total), end = rank + own, word = 0, bits = 0;
        counted(total);
        u32 window = 0;
        ROLLED do {
            ROLLED for (; rank < least(end, window + CAPACITY); ++rank, bits &= bits - 1) {
                if (!bits) word = first + __ffsll(used) - 1, used &= used - 1, bits = words()[word];
                listed()[rank - window] = 32 * word + __ffs(bits) - 1;
            }
            __syncthreads();
            block_for(least(total - window, CAPACITY), [&](u32 i) { put(window + i, low + listed()[i]); });
            if (window + CAPACITY < total) __syncthreads();
        }
        while ((window += CAPACITY) < total);
    }
};
}  // namespace sort
