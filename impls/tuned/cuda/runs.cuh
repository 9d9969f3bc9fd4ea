// Every output in a single pass over runs of equal neighbours, with decoupled look-back between tiles.
// job.status must be zero, two words a tile, behind a grid barrier.
#pragma once
#include "rows.cuh"

constexpr u64 PARTIAL = u64(1) << 62, COMPLETE = u64(2) << 62, AMOUNT = PARTIAL - 1;

// The sum of the amounts before `tile`, back to the nearest complete one. For one warp.
DEVICE u64 look_back(const u64* status, i64 tile) {
    u64 sum = 0;
    for (i64 at = tile - 1 - lane_id();; at -= 32) {
        u64 word = COMPLETE;
        if (at >= 0)
            while (!(word = peek(&status[2 * at]))) SPIN();
        u32 complete = __ballot_sync(FULL_WARP, word & COMPLETE ? 1 : 0);
        sum += warp_reduce(complete & lanes_below() ? 0 : word & AMOUNT, Sum());
        if (complete) return sum;
    }
}

// The input in its own order.
struct GivenRows {
    const Job& job;
    typedef Field Item;

    DEVICE Item item(Index place) const { return FLAT ? word_at(job, place, 0) : 0; }
    DEVICE bool starts(Index place, Item previous, Item own) const {
        if (FLAT) return key_of(job, previous) != key_of(job, own) || (job.split_nan && is_nan(job, own));
        return compare_rows(job, place - 1, place) || stands_alone(job, place);
    }
    DEVICE void write(Index rank, Index place, Item own) const {
        if (!FLAT) return write_row(job, rank, place);
        job.out.values[rank] = own;
        if (job.out.first) job.out.first[rank] = place;
    }
    DEVICE void label(Index place, Index rank) const { job.inverse[place] = rank; }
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
        if (job.ranks) job.ranks[place] = rank;
        else job.inverse[job.ids[0][place]] = rank;
    }
};

template <int N> DEVICE u64 run_tiles(const Job& job) { return (job.rows + blockDim.x * N - 1) / (blockDim.x * N); }

template <int N, class Rows> DEVICE void group_runs(const Job& job, const Rows& source) {
    typedef typename Rows::Item Item;
    __shared__ Index heads_in[32], last_in[32], heads_before, last_before;  // `last` is a head's place
    Index rows = job.rows;
    int lane = lane_id(), warps = blockDim.x >> 5;
    for (Index tile = blockIdx.x; tile < run_tiles<N>(job); tile += gridDim.x) {
        Index base = (tile * warps + warp_id()) * 32 * N, heads = 0, last = 0;
        Item items[N], edge = source.item(least(most<Index>(base, 1), rows) - 1);
        u32 ballots[N];
#pragma unroll
        for (int j = 0; j < N; ++j) items[j] = source.item(least(base + 32 * j + lane, rows - 1));
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index place = base + 32 * j + lane;
            Item previous = __shfl_sync(FULL_WARP, lane < 31 ? items[j] : j ? items[j ? j - 1 : 0] : edge, (lane + 31) & 31);
            ballots[j] = __ballot_sync(FULL_WARP, place < rows && (!place || source.starts(place, previous, items[j])));
            heads += __popc(ballots[j]);
            if (ballots[j]) last = base + 32 * j + 31 - __clz(ballots[j]);
        }
        if (lane == 0) heads_in[warp_id()] = heads, last_in[warp_id()] = last;
        __syncthreads();
        Index warp_heads = lane < warps ? heads_in[lane] : 0, warp_last = lane < warps ? last_in[lane] : 0;
        u64* status = (u64*)job.status;
        if (warp_id() == 0) {
            u64 own = warp_reduce(warp_heads, Sum());
            if (lane == 0) post(&status[2 * tile], PARTIAL | own);
            u64 before = look_back(status, tile);
            if (lane == 0) post(&status[2 * tile], COMPLETE | (before + own)), heads_before = before;
        } else if (warp_id() == 1 && job.out.counts) {  // a tile with no head adds nothing to the last one's place
            u64 own = warp_reduce(warp_last, Most());
            if (lane == 0) post(&status[2 * tile + 1], own ? COMPLETE | own : PARTIAL);
            u64 before = look_back(status + 1, tile);
            if (lane == 0) post(&status[2 * tile + 1], COMPLETE | (own ? own : before)), last_before = before;
        }
        heads = warp_reduce(lane < warp_id() ? warp_heads : 0, Sum());
        last = warp_reduce(lane < warp_id() ? warp_last : 0, Most());
        __syncthreads();
        heads += heads_before;
        if (job.out.counts) last = most(last, last_before);
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index place = base + 32 * j + lane;
            u32 below = ballots[j] & lanes_below(), head = ballots[j] >> lane & 1;
            Index rank = heads + __popc(below) + head - 1;
            Index start = below ? base + 32 * j + 31 - __clz(below) : last;
            heads += __popc(ballots[j]);
            if (ballots[j]) last = base + 32 * j + 31 - __clz(ballots[j]);
            if (place >= rows) continue;
            if (job.inverse) source.label(place, rank);
            if (head && rank < job.out.capacity) source.write(rank, place, items[j]);
            if (head && job.out.counts && rank && rank <= job.out.capacity) job.out.counts[rank - 1] = place - start;
            if (place == rows - 1) {
                if (job.out.counts && rank < job.out.capacity) job.out.counts[rank] = rows - (head ? place : start);
                report_total(job, rank + 1);
            }
        }
    }
}
