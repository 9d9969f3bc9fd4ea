// For wide rows: an open-addressing table finds the uniques, and only those are sorted.
// A slot holds the number of its unique's first row, below some bits of its hash.
#pragma once
#include "../common/labels.cuh"
#include "../common/ranking.cuh"
#include "../common/survey.cuh"
#include "../common/tally.cuh"
#include "../common/teams.cuh"

namespace hash {
// The low bits that hold a row's number. They are never all set.
DEVICE Index row_mask(const Matrix& m) { return (Index(1) << bit_length(m.rows)) - 1; }

DEVICE void insert_rows(const GroupParams& p) {
    const HashSpace& s = p.scratch.hash;
    Team team{p.matrix, s.team};
    Index mask = row_mask(p.matrix);
    team.each_row([&](Index row, bool active) {
        bool alone, pending = active;
        u64 hash = team.hash(row, active, p.seed, alone);
        Index slot = __umul64hi(hash, s.slots), entry = (Index(hash >> 8) & ~mask) | row;
        auto advance = [&] { slot = slot + 1 == s.slots ? 0 : slot + 1; };
        while (__any_sync(FULL_WARP, pending)) {
            Index held = NONE;
            ROLLED for (; pending && team.member() == 0; advance()) {
                // A slot keeps its unique, so only a free one can mislead if it is stale.
                held = s.table[slot];
                if (held == NONE) held = peek(&s.table[slot]);
                if (held == NONE) held = atomicCAS(&s.table[slot], NONE, entry);
                if (held == NONE || ((held ^ entry) <= mask && !alone)) break;
            }
            held = team.from_first(held);
            pending = team.differ(row, held & mask, held != NONE);
            if (pending) advance();
            if (!pending && held != NONE && entry < held && team.member() == 0)
                atomicMin(&s.table[slot], entry);
        }
        if (active && team.member() == 0 && s.slot_of_row) s.slot_of_row[row] = slot;
    });
}

// List the first rows, count each one's equals, and park each row's first in the inverse.
DEVICE void collect(const GroupParams& p, Grid& grid) {
    constexpr int N = 4;
    __shared__ Index start;
    const HashSpace& s = p.scratch.hash;
    Index mask = row_mask(p.matrix);
    each_block_batch<N>(s.slots, [&](const Batch<N>& batch) {
        Index held[N];
        u32 taken = 0, in_block;
        UNROLL for (int j = 0; j < N; ++j) held[j] = batch.has(j) ? s.table[batch.at(j)] : NONE;
        UNROLL for (int j = 0; j < N; ++j) taken += held[j] != NONE;
        Index place = block_exclusive_sum(taken, in_block);
        if (thread_id() == 0 && in_block) start = atomicAdd(&grid.control().listed, u64(in_block));
        __syncthreads();
        UNROLL for (int j = 0; j < N; ++j) {
            if (held[j] != NONE) s.list[start + place++] = held[j] & mask;
        }
    });
    if (!s.slot_of_row) return;
    Tally tally(s.tally, nullptr, p.matrix.rows, sizeof(Index) * CAPACITY);
    each_block_batch<N>(p.matrix.rows, [&](const Batch<N>& batch) {
        Index firsts[N];
        UNROLL for (int j = 0; j < N; ++j) firsts[j] =
            batch.has(j) ? s.table[s.slot_of_row[batch.at(j)]] & mask : 0;
        UNROLL for (int j = 0; j < N; ++j) {
            if (p.request.inverse && batch.has(j)) *parked(p, batch.at(j)) = firsts[j];
        }
        tally.add(batch, firsts);
    });
    tally.flush();
}

DEVICE void place(const HashSpace& s, Index rank, Index row) {
    s.list[rank] = row;
    if (s.labels) s.labels[row] = rank;
}

// Few long rows need no table: warp a and lane b of one block compare rows a and b.
DEVICE void rank_pairs(const GroupParams& p, Grid& grid) {
    const HashSpace& s = p.scratch.hash;
    __shared__ bool leads[PAIRED_ROWS];
    u32 a = warp_id(), b = lane_id(), rows = p.matrix.rows;
    int side = a < rows && b < rows ? compare_by_differences(p.matrix, s.first_differences, a, b) : -1;
    u32 equals = __ballot_sync(FULL_WARP, side == 0), lower = __ballot_sync(FULL_WARP, side > 0);
    if (b == 0) leads[a] = __ffs(equals) == a + 1;
    __syncthreads();
    u32 leaders = __ballot_sync(FULL_WARP, leads[b]);
    if (b || a >= rows) return;
    if (p.request.inverse) *parked(p, a) = __ffs(equals) - 1;
    if (leads[a]) place(s, __popc(lower & leaders), a);
    if (s.tally) s.tally[a] = __popc(equals);
    if (a == 0) grid.control().listed = __popc(leaders);
}

// For one block, once the rows are surveyed.
DEVICE void rank_few(const GroupParams& p, Rows rows) {
    ranking::load(p.matrix, rows.count, [](Index i) { return i; }, rows);
    ranking::rank(p.matrix, rows.count, {true, false, true}).each_leader([&](u32 node) {
        place(p.scratch.hash, ranking::ranks()[node], ranking::rows()[node]);
    });
}

// List each unique's first row, and return their number. `ranked` says whether the list is in its final
// order.
DEVICE Index group(const GroupParams& p, Grid& grid, bool& ranked) {
    const HashSpace& s = p.scratch.hash;
    ranked = true;
    if (OPTION & WITH_PAIRED_ROWS) {
        find_differences(p.matrix, s.first_differences, grid);
        if (block_id() == 0) rank_pairs(p, grid);
        grid.sync();
        return grid.control().listed;
    }
    fill(s.table, s.slots, NONE);
    fill(s.tally, p.matrix.rows, Index(0));
    grid.sync();
    insert_rows(p);
    grid.sync();
    collect(p, grid);
    grid.sync();
    Index distinct = grid.control().listed;
    if (p.request.order != Order::ASCENDING) {
        if (s.labels) grid_for(distinct, [&](Index i) { s.labels[s.list[i]] = i; });
    } else {
        ranked = false;
    }
    return distinct;
}

template <class Use>
DEVICE void each_unique(const HashSpace& s, Use use) {
    grid_for(Index(found.distinct),
             [&](Index rank) { use(rank, 0, s.list[rank], s.tally ? s.tally[s.list[rank]] : 0); });
}

DEVICE void write_inverse(const GroupParams& p) {
    write_parked_labels(p, BY_APPEARANCE ? nullptr : p.scratch.hash.labels);
}
}  // namespace hash
