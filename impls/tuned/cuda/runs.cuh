// Every output from runs of equal neighbours. One pass compares them, and marks each run's head with a bit.
// The outputs then follow from the marks, so they can wait until the host knows their length. Each warp has
// one stretch of the rows; both steps need the same grid, with no more blocks than a block has threads.
#pragma once
#include "rows.cuh"

// The input in its own order.
struct GivenRows {
    const Job& job;
    typedef Field Item;

    DEVICE Item item(Index place) const { return FLAT ? word_at(job, place, 0) : 0; }
    DEVICE void fetch(Index place) const { prefetch(address_of(job, place, 0)); }
    DEVICE bool starts(Index place, Item previous, Item own) const {
        if (FLAT) return key_of(job, previous) != key_of(job, own) || (splits_nan(job) && is_nan(job, own));
        return compare_rows(job, place - 1, place) || stands_alone(job, place);
    }
    DEVICE Index row(Index place, bool) const { return place; }
    DEVICE void write(Index rank, Index row, Item own) const {
        if (!FLAT) return write_row(job, rank, row);
        job.out.values[rank] = own;
        if (job.out.first) job.out.first[rank] = row;
    }
    DEVICE void label(Index place, Index, Index rank) const { __stcs(&job.inverse[place], i64(rank)); }
};

// The input as a sort left it. Once the heads are marked, the host may take away the keys of packed rows.
struct SortedRows {
    const Job& job;
    const Layout& layout;
    typedef Register<sizeof(Key) == 8>::type Item;

    DEVICE bool keyed() const { return FLAT || job.keys[0]; }
    DEVICE Item item(Index place) const { return keyed() ? job.keys[0][place] : 0; }
    DEVICE void fetch(Index place) const { prefetch(job.keys[0] + place); }
    DEVICE bool starts(Index place, Item previous, Item own) const {
        if (previous != own || layout.exact) return previous != own;
        if (FLAT) return own == layout.top;  // the key of NaN
        Index row = job.ids[0][place];
        return (!layout.whole && compare_rows(job, job.ids[0][place - 1], row)) || stands_alone(job, row);
    }
    DEVICE Index row(Index place, bool head) const {
        return job.inverse || (head && (needs_rows(job, layout) || !keyed())) ? job.ids[0][place] : 0;
    }
    DEVICE void write(Index rank, Index row, Item own) const {
        keyed() ? write_unique(job, layout, rank, own, row) : write_row(job, rank, row);
    }
    DEVICE void label(Index place, Index row, Index rank) const {
        if (job.ranks)
            job.ranks[place] = rank;
        else
            job.inverse[row] = rank;
    }
};

// How many heads some rows hold, and the place of the last.
struct Heads {
    Index count, last;

    DEVICE void add(Index group, u32 marks) {
        count += __popc(marks);
        if (marks) last = 32 * group + 31 - __clz(marks);
    }
    DEVICE Heads of_warp() const { return {warp_reduce(count, Sum()), warp_reduce(last, Most())}; }

    // Over the threads of the block's first `warps` warps.
    DEVICE Heads of_warps(int warps) const {
        __shared__ Heads by_warp[32];
        Heads own = of_warp();
        __syncthreads();
        if (lane_id() == 0) by_warp[warp_id()] = own;
        __syncthreads();
        return (lane_id() < warps ? by_warp[lane_id()] : Heads{0, 0}).of_warp();
    }
};

// job.status holds each block's Heads, then a word of marks for each group of 32 rows.
struct Marks {
    Heads* of_block;
    u32* of_group;
    Index begin, end, stop;  // this warp's groups, and the row at which they end

    DEVICE Marks(const Job& job) : of_block((Heads*)job.status), of_group((u32*)(of_block + gridDim.x)) {
        Index groups = (job.rows + 31) / 32, span = (groups - 1) / (grid_threads() >> 5) + 1;
        begin = least((grid_thread() >> 5) * span, groups), end = least(begin + span, groups);
        stop = least<Index>(32 * end, job.rows);
    }
    DEVICE Heads before_block(u32 block) const {
        return (threadIdx.x < block ? of_block[threadIdx.x] : Heads{0, 0}).of_warps(blockDim.x >> 5);
    }
};

// Mark the heads and report their number, which it also returns. It holds a grid barrier.
template <int N, class Rows>
DEVICE Index mark_runs(const Job& job, const Rows& source, Grid& grid) {
    typedef typename Rows::Item Item;
    Marks marks(job);
    Heads heads{0, 0};
    int lane = lane_id();
    Item edge = source.item(least(most<Index>(32 * marks.begin, 1), marks.stop) - 1);  // for the last lane
    for (Index group = marks.begin; group < marks.end; group += N) {
        Item items[N];
        u32 kept = 0;
#pragma unroll
        for (int j = 0; j < N; ++j) items[j] = source.item(least(32 * (group + j) + lane, marks.stop - 1));
        if (Index ahead = 32 * (group + N) + N * lane; N > 1 && ahead < marks.stop) source.fetch(ahead);
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Index place = 32 * (group + j) + lane;
            Item previous = __shfl_sync(FULL_WARP, lane < 31 ? items[j] : edge, (lane + 31) & 31);
            bool head = place < marks.stop && (!place || source.starts(place, previous, items[j]));
            u32 ballot = __ballot_sync(FULL_WARP, head);
            if (lane == j) kept = ballot;
            edge = items[j];
        }
        if (lane < N && group + lane < marks.end) marks.of_group[group + lane] = kept;
        heads.add(group + lane, kept);
    }
    heads = heads.of_warps(blockDim.x >> 5);
    if (threadIdx.x == 0) marks.of_block[blockIdx.x] = heads;
    grid.sync();
    Index total = marks.before_block(gridDim.x).count;
    if (grid_thread() == 0) report_total(job, total);
    return total;
}

// The outputs for N groups from `group` on, whose marks lie in the lanes from `first_lane` on.
template <int N, bool BARE, class Rows>
DEVICE void write_groups(const Job& job, const Rows& source, Index group, Index stop, u32 kept,
                         int first_lane, Heads& heads) {
    typename Rows::Item items[N];
    Index rows[N];
    int lane = lane_id();
    bool heads_abound = __popc(__ballot_sync(FULL_WARP, kept)) > 16;
#pragma unroll
    for (int j = 0; j < N; ++j) {
        Index place = 32 * (group + j) + lane;
        bool head = __shfl_sync(FULL_WARP, kept, first_lane + j) >> lane & 1;
        items[j] = head && !is_staged(job) ? source.item(place) : 0;
        rows[j] = !BARE && place < stop ? source.row(place, head) : 0;
    }
    if (Index ahead = 32 * (group + N) + N * lane; FLAT && N > 1 && heads_abound && ahead < stop)
        source.fetch(ahead);
#pragma unroll
    for (int j = 0; j < N; ++j) {
        u32 word = __shfl_sync(FULL_WARP, kept, first_lane + j), head = word >> lane & 1;
        Heads earlier = heads;
        earlier.add(group + j, word & lanes_below());
        heads.add(group + j, word);
        Index place = 32 * (group + j) + lane, rank = earlier.count + head - 1;
        if (!BARE && (job.inverse || job.ranks) && place < stop) source.label(place, rows[j], rank);
        if (head && rank < job.out.capacity) source.write(rank, rows[j], items[j]);
        if (!BARE && head && rank && rank <= job.out.capacity)
            write_count(job, rank - 1, place - earlier.last);
    }
}

// BARE says that only the values of single elements are wanted.
template <int N, bool BARE, class Rows>
DEVICE void write_runs(const Job& job, const Rows& source) {
    Marks marks(job);
    Heads heads{0, 0};
    for (Index group = marks.begin + lane_id(); group < marks.end; group += 32)
        heads.add(group, marks.of_group[group]);
    Heads before = marks.before_block(blockIdx.x);
    heads = heads.of_warps(warp_id());
    heads = {before.count + heads.count, most(before.last, heads.last)};
    for (Index base = marks.begin; base < marks.end; base += 32) {
        u32 kept = base + lane_id() < marks.end ? marks.of_group[base + lane_id()] : 0;
        u32 busy = __ballot_sync(FULL_WARP, kept || job.inverse || job.ranks);
        for (int j = 0; j < 32 && base + j < marks.end; j += N)
            if (busy >> j & ((1u << N) - 1))
                write_groups<N, BARE>(job, source, base + j, marks.stop, kept, j, heads);
    }
    bool closes = marks.begin < marks.end && marks.stop == job.rows && lane_id() == 0;
    if (closes && heads.count <= job.out.capacity) write_count(job, heads.count - 1, job.rows - heads.last);
}
