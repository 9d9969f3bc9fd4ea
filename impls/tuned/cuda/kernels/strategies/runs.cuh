// Runs of equal neighbours: the whole job for consecutive rows, and for input that is already in order.
#pragma once
#include "../common/labels.cuh"
#include "../common/survey.cuh"
#include "../common/teams.cuh"

namespace runs {
// Whether a sample is in order. Every block draws the same one.
DEVICE bool seems_ordered(const Matrix& m, u64 seed) {
    auto row = [&](u32 i) { return sampled(m.rows, i, 10, seed); };
    u32 i = thread_id();
    return !__syncthreads_or(i && compare_rows<FLAT ? 1 : 4>(m, row(i - 1), row(i), 0) > 0);
}

// Mark the head of each run, and note any descent.
DEVICE void mark_heads(const Matrix& m, Cell* marks) {
    u32 seen = 0;
    each_batch<BATCH>(m.rows, [&](const Batch<BATCH>& batch) {
        int sides[BATCH] = {};
        ROLLED for (Index column = 0; column < columns_of(m); ++column) {
            Field above[BATCH], own[BATCH];
            auto row = [&](int j) { return batch.clamped(j); };
            auto before = [&](int j) { return maximum<Index>(row(j), 1) - 1; };
            UNROLL for (int j = 0; j < BATCH; ++j) {
                above[j] = word_at(m, before(j), column), own[j] = word_at(m, row(j), column);
            }
            UNROLL for (int j = 0; j < BATCH; ++j) {
                Field x = key_in(m, above[j], before(j), column), y = key_in(m, own[j], row(j), column);
                if (sides[j] % 2 == 0 && x != y) sides[j] = x < y ? -1 : 1;
                if (sides[j] == 0 && splits_nan(m) && y == NAN_KEY)
                    sides[j] = -2;  // a head, but the order is open
            }
        }
        UNROLL for (int j = 0; j < BATCH; ++j) {
            u32 bits = __ballot_sync(FULL_WARP, batch.has(j) && (sides[j] || !batch.at(j)));
            if (lane_id() == 0 && batch.has(j)) marks[batch.at(j) / 32].bits = bits;
            if (sides[j] > 0) seen = DESCENT;
        }
    });
    note(seen);
}

// The same for wide rows, with no regard to order.
DEVICE void mark_wide_heads(const GroupParams& p, Grid& grid) {
    const Matrix& m = p.matrix;
    Cell* marks = p.scratch.marks;
    if (u64* table = p.scratch.hash.first_differences) {
        find_differences(m, table, grid);
        u32 row = lane_id();
        u32 bits = __ballot_sync(FULL_WARP,
                                 row < m.rows && (!row || compare_by_differences(m, table, row - 1, row)));
        if (grid_thread() == 0) marks->bits = bits;
        return;
    }
    clear_cells(marks, cells_for(m.rows));
    grid.sync();
    Team team{m, p.scratch.hash.team};
    team.each_row([&](Index row, bool active) {
        bool head = team.differ(row - (row > 0), row, active) || !row;
        u32 bits = warp_or(u32(active && head) << row % 32);
        if (bits && lane_id() == 0) atomicOr(&marks[row / 32].bits, bits);
    });
}

// False if the input had to be in order, and is not.
DEVICE bool group(const GroupParams& p, Grid& grid) {
    const Scratch& s = p.scratch;
    bool consecutive = p.request.order == Order::CONSECUTIVE;
    if (WIDE && consecutive)
        mark_wide_heads(p, grid);
    else
        mark_heads(p.matrix, s.marks);
    grid.sync();
    Index length = cells_for(p.matrix.rows), distinct = rank_cells(s.marks, length, s.partials, grid);
    if (!consecutive && found.seen & DESCENT) return false;
    record(
        [&] { found.strategy = Strategy::RUNS, found.distinct = distinct, found.layout.unpackable = false; });
    return true;
}

// Counts are the distances between heads.
DEVICE void list_starts(const GroupParams& p) {
    Index* starts = p.scratch.run_starts;
    each_bit(p.scratch.marks, cells_for(p.matrix.rows), [&](Index rank, Index row) { starts[rank] = row; });
    if (grid_thread() == 0) starts[found.distinct] = p.matrix.rows;
}

template <class Use>
DEVICE void each_unique(const Index* starts, Use use) {
    grid_for(Index(found.distinct),
             [&](Index rank) { use(rank, 0, starts[rank], starts[rank + 1] - starts[rank]); });
}

DEVICE void write_inverse(const GroupParams& p) {
    each_batch<4>(p.matrix.rows, [&](const Batch<4>& batch) {
        Cell cells[4];
        UNROLL for (int j = 0; j < 4; ++j) cells[j] = p.scratch.marks[batch.has(j) ? batch.at(j) / 32 : 0];
        UNROLL for (int j = 0; j < 4; ++j) {
            Index rank = cells[j].rank(lane_id()) + (cells[j].bits >> lane_id() & 1) - 1;
            if (batch.has(j)) __stcs(&p.out.inverse[batch.at(j)], i64(rank));
        }
    });
}
}  // namespace runs
