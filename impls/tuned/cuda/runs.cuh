// Every output in a single pass over runs of equal neighbours. Blocks take tiles in turn, so all that lies
// between a block's last tile and its next is one tile of each other block: it reads those in one step.
// job.status must be zero, behind a grid barrier, and the grid must have no more blocks than a block threads.
#pragma once
#include "rows.cuh"

// A tile's status word: that it is there, its number of heads, and the last one's place within the tile.
constexpr u32 POSTED = 1u << 31;

// The input in its own order.
struct GivenRows {
    const Job& job;
    typedef Field Item;

    DEVICE Item item(Index place) const { return FLAT ? word_at(job, place, 0) : 0; }
    DEVICE bool starts(Index place, Item previous, Item own) const {
        if (FLAT) return key_of(job, previous) != key_of(job, own) || (splits_nan(job) && is_nan(job, own));
        return compare_rows(job, place - 1, place) || stands_alone(job, place);
    }
    DEVICE void write(Index rank, Index place, Item own) const {
        if (!FLAT) return write_row(job, rank, place);
        job.out.values[rank] = own;
        if (job.out.first) job.out.first[rank] = place;
    }
    DEVICE void label(Index place, Index rank) const { __stcs(&job.inverse[place], i64(rank)); }
    DEVICE void fetch(Index place, u32 length) const {
        if (!is_wide(job) && job.row_step == column_count(job))
            prefetch(address_of(job, place, 0), length * column_count(job));
    }
};

// The input as a sort left it.
struct SortedRows {
    const Job& job;
    const Layout& layout;
    typedef Register<sizeof(Key) == 8>::type Item;

    DEVICE Item item(Index place) const { return job.keys[0][place]; }
    DEVICE bool starts(Index place, Item previous, Item own) const {
        if (previous != own || layout.exact) return previous != own;
        if (FLAT) return own == layout.top;  // the key of NaN
        Index row = job.ids[0][place];
        return (!layout.whole && compare_rows(job, job.ids[0][place - 1], row)) || stands_alone(job, row);
    }
    DEVICE void write(Index rank, Index place, Item own) const {
        write_unique(job, layout, rank, own, job.out.first || !layout.unpackable ? job.ids[0][place] : 0);
    }
    DEVICE void label(Index place, Index rank) const {
        if (job.ranks)
            job.ranks[place] = rank;
        else
            job.inverse[job.ids[0][place]] = rank;
    }
    DEVICE void fetch(Index place, u32 length) const { prefetch(job.keys[0] + place, length); }
};

template <int N>
DEVICE Index run_tiles(const Job& job) {
    return (Index(job.rows) - 1) / (blockDim.x * N) + 1;
}

template <int N, class Rows>
DEVICE void group_runs(const Job& job, const Rows& source) {
    typedef typename Rows::Item Item;
    // Heads and the last head's place: in each warp's part of this tile, and in the tiles that a warp read.
    __shared__ u32 heads_in[32], last_in[32], heads_between[32];
    __shared__ Index last_between[32];
    u32 *status = (u32*)job.status, length = blockDim.x * N;
    Index rows = job.rows, tiles = run_tiles<N>(job), heads_before = 0, last_before = 0;
    bool labelled = job.inverse || job.ranks;
    int lane = lane_id(), warps = blockDim.x >> 5;
    for (Index tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        Index base = tile * length + warp_id() * 32 * N, heads = 0, last = 0;
        Item items[N], edge = source.item(least(most<Index>(base, 1), rows) - 1);
        u32 ballots[N];
#pragma unroll
        for (int j = 0; j < N; ++j) items[j] = source.item(least(base + 32 * j + lane, rows - 1));
        if (tile + gridDim.x + 1 < tiles) source.fetch((tile + gridDim.x) * length, length);
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index place = base + 32 * j + lane;
            Item previous = __shfl_sync(FULL_WARP,
                                        lane < 31 ? items[j]
                                        : j       ? items[j ? j - 1 : 0]
                                                  : edge,
                                        (lane + 31) & 31);
            ballots[j] = __ballot_sync(FULL_WARP,
                                       place < rows && (!place || source.starts(place, previous, items[j])));
            heads += __popc(ballots[j]);
            if (ballots[j]) last = base + 32 * j + 31 - __clz(ballots[j]);
        }
        if (lane == 0) heads_in[warp_id()] = heads, last_in[warp_id()] = heads ? last - tile * length : 0;
        __syncthreads();
        u32 warp_heads = lane < warps ? heads_in[lane] : 0, warp_last = lane < warps ? last_in[lane] : 0;
        if (warp_id() == warps - 1) {
            u32 word = POSTED | warp_reduce(warp_heads, Sum()) << 16 | warp_reduce(warp_last, Most());
            if (lane == 0) post(&status[tile], word);
        }
        u32 word = 0;
        Index other = tile - 1 - threadIdx.x;
        if (threadIdx.x < least<Index>(gridDim.x, tile))
            while (!(word = peek(&status[other]))) NAP();
        u32 other_heads = (word & ~POSTED) >> 16, sum = warp_reduce(other_heads, Sum());
        Index latest = warp_reduce(other_heads ? other * length + (word & 0xffff) : 0, Most());
        if (lane == 0) heads_between[warp_id()] = sum, last_between[warp_id()] = latest;
        __syncthreads();
        heads_before += warp_reduce(lane < warps ? heads_between[lane] : 0, Sum());
        last_before = most(last_before, warp_reduce(lane < warps ? last_between[lane] : 0, Most()));
        heads = warp_reduce(lane < warp_id() ? warp_heads : 0, Sum());
        last = heads ? tile * length + warp_reduce(lane < warp_id() ? warp_last : 0, Most()) : last_before;
        heads += heads_before;
#pragma unroll
        for (int j = 0; j < N; ++j) {
            if (!ballots[j] && !labelled && tile + 1 < tiles) continue;
            Index place = base + 32 * j + lane;
            u32 below = ballots[j] & lanes_below(), head = ballots[j] >> lane & 1;
            Index rank = heads + __popc(below) + head - 1;
            Index start = below ? base + 32 * j + 31 - __clz(below) : last;
            heads += __popc(ballots[j]);
            if (ballots[j]) last = base + 32 * j + 31 - __clz(ballots[j]);
            if (place >= rows) continue;
            if (labelled) source.label(place, rank);
            if (head && rank < job.out.capacity) source.write(rank, place, items[j]);
            if (head && job.out.counts && rank && rank <= job.out.capacity)
                job.out.counts[rank - 1] = place - start;
            if (place == rows - 1) {
                if (job.out.counts && rank < job.out.capacity)
                    job.out.counts[rank] = rows - (head ? place : start);
                report_total(job, rank + 1);
            }
        }
    }
}
