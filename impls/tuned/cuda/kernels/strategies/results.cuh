// From the uniques, as any strategy holds them, to the values, counts and index.
#pragma once
#include "../common/outputs.cuh"
#include "hash.cuh"
#include "runs.cuh"
#include "set.cuh"
#include "tables.cuh"

DEVICE sort::Tracked tracked_for(const Request& request) {
    return {needs_first(request), request.counts, request.inverse};
}

// Calls `use(rank, key, first row, count)`. The key is right if the layout is unpackable; the first row and
// the count are if they are needed.
template <class Use>
DEVICE void each_unique(const Request& request, const Scratch& s, const Cell* cells, Use use) {
    if (HASHED) return hash::each_unique(s.hash, use);
    switch (found.strategy) {
        case Strategy::RUNS:
            return runs::each_unique(s.run_starts, use);
        case Strategy::HASH:
            if (LONG_KEYS) set::each_unique(s.set, use);
            return;
        case Strategy::SORT:
            return sort::each_unique(s.sort, tracked_for(request), use);
        default:
            if (!WIDE) tables::each_unique(request, s, cells, use);
    }
}

// Mark the NaNs that were set apart and, for the order of appearance, every first row. Returns the total.
DEVICE Index mark_rows(const GroupParams& p, const Cell* cells, Grid& grid) {
    const Matrix& m = p.matrix;
    Cell* marks = p.scratch.marks;
    bool by_appearance = p.request.order == Order::APPEARANCE;
    // A pass over the labels is cheaper than an atomic for each of many uniques.
    bool from_labels = !HASHED && by_appearance && p.request.inverse && found.strategy == Strategy::SORT &&
                       found.distinct > m.rows / 4;
    if (from_labels) {
        sort::mark_labelled(p);
    } else if (FLAT && FLOATING && found.seen & ANY_NAN) {
        each_batch<BATCH>(m.rows, [&](const Batch<BATCH>& batch) {
            Field words[BATCH];
            UNROLL for (int j = 0; j < BATCH; ++j) words[j] = batch.has(j) ? word_at(m, batch.at(j), 0) : 0;
            UNROLL for (int j = 0; j < BATCH; ++j) {
                u32 bits = __ballot_sync(FULL_WARP, is_nan(m, words[j]));
                if (lane_id() == 0 && batch.has(j)) marks[batch.at(j) / 32].bits = bits;
            }
        });
    } else {
        clear_cells(marks, cells_for(m.rows));
    }
    if (by_appearance && !from_labels) {
        grid.sync();
        each_unique(p.request, p.scratch, cells,
                    [&](Index, Key, Index row, Index) { atomicOr(&marks[row / 32].bits, 1u << row % 32); });
    }
    grid.sync();
    return rank_cells(marks, cells_for(m.rows), p.scratch.partials, grid) +
           (by_appearance ? 0 : found.distinct);
}

// It holds a grid barrier if rows are wide, or in the order of appearance.
DEVICE void write_results(const Matrix& m, const Request& request, const Scratch& s, const Outputs& out,
                          u64 total, const Cell* cells, Grid& grid) {
    if (!out.capacity) return pad(m, out, total);
    auto write = [&](Index rank, Key key, Index row, Index count, bool from_key) {
        if (rank >= out.capacity) return;
        if (out.counts) __stcs(&out.counts[rank], i64(count));
        if (out.first) __stcs(&out.first[rank], i64(row));
        if (WIDE)
            s.chosen[rank] = row;
        else
            write_values(m, out.values + rank * columns_of(m), key, row, from_key);
    };
    bool marked = uses_marks(request), by_appearance = marked && request.order == Order::APPEARANCE;
    if (marked) {
        Index offset = by_appearance ? 0 : found.distinct;
        each_bit(s.marks, cells_for(m.rows),
                 [&](Index rank, Index row) { write(offset + rank, 0, row, 1, false); });
    }
    if (by_appearance && out.counts) grid.sync();
    bool from_key = found.layout.unpackable;
    if (!HASHED && !WIDE && found.strategy == Strategy::SORT && from_key && !by_appearance) {
        sort::write_unpacked(m, s.sort, tracked_for(request), out);
    } else if (!by_appearance || out.counts) {
        each_unique(request, s, cells, [&](Index rank, Key key, Index row, Index count) {
            if (!by_appearance) return write(rank, key, row, count, from_key);
            if (count > 1 && (rank = s.marks[row / 32].rank(row)) < out.capacity) out.counts[rank] = count;
        });
    }
    if (WIDE) {
        grid.sync();
        copy_rows(m, out.values, least(total, out.capacity), [&](u64 rank) { return s.chosen[rank]; });
    }
    pad(m, out, total);
}
