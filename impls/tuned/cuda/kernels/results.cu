// The last step: from the uniques, as any strategy holds them, to the outputs. If those prove too short, the
// host makes new ones and launches this step again, for all but the inverse.
#include "common/outputs.cuh"
#include "common/steps.cuh"
#include "strategies/hash.cuh"
#include "strategies/runs.cuh"
#include "strategies/sorted.cuh"
#include "strategies/tables.cuh"

using sort::tracked_for;

constexpr bool MAY_MARK = BY_APPEARANCE || (FLAT && FLOATING);

// Calls `use(rank, key, first row, count)`. The key is right if the layout is unpackable; the first row and
// the count are if they are needed.
template <class Use>
DEVICE void each_unique(const Request& request, const Scratch& s, const Cell* cells, Use use) {
    if (HASHED) return hash::each_unique(s.hash, use);
    if (!WIDE && found.list.keys) {
        const UniqueList& list = found.list;
        grid_for(Index(found.distinct), [&](Index rank) {
            use(rank, list.keys[rank], list.firsts ? list.firsts[rank] : 0,
                list.counts ? list.counts[rank] : 0);
        });
    } else if (found.strategy == Strategy::RUNS) {
        runs::each_unique(s.run_starts, use);
    } else if (found.strategy == Strategy::SORT) {
        if (WIDE || BY_APPEARANCE)
            sort::each_unique(s.sort, tracked_for(request), use);  // else `write_by_rank`
    } else if (!WIDE) {
        tables::each_unique(request, s, cells, use);
    }
}

// Mark the NaNs that were set apart and, for the order of appearance, every first row. Returns the total.
DEVICE Index mark_rows(const GroupParams& p, const Cell* cells, Grid& grid) {
    const Matrix& m = p.matrix;
    Cell* marks = p.scratch.marks;
    // A pass over the labels is cheaper than an atomic for each of many uniques.
    bool from_labels = !HASHED && !sort::TWO_LEVELS && BY_APPEARANCE && p.request.inverse &&
                       found.strategy == Strategy::SORT && found.distinct > m.rows / MARKING_ROWS_PER_UNIQUE;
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
    if (BY_APPEARANCE && !from_labels) {
        grid.sync();
        each_unique(p.request, p.scratch, cells,
                    [&](Index, Key, Index row, Index) { atomicOr(&marks[row / 32].bits, 1u << row % 32); });
    }
    grid.sync();
    return rank_cells(marks, cells_for(m.rows), p.scratch.partials, grid) +
           (BY_APPEARANCE ? 0 : found.distinct);
}

// It holds a grid barrier if rows are wide, or in the order of appearance.
DEVICE void write_results(const Matrix& m, const Request& request, const Scratch& s, const Outputs& out,
                          u64 total, const Cell* cells, Grid& grid) {
    if (!out.capacity) return pad(m, out, total);
    auto write = [&](Index rank, Key key, Index row, Index count, bool from_key) {
        write_unique(m, s, out, rank, key, row, count, from_key);
    };
    bool marked = MAY_MARK && uses_marks(request), by_appearance = BY_APPEARANCE && marked;
    if (marked) {
        Index offset = by_appearance ? 0 : found.distinct;
        each_bit(s.marks, cells_for(m.rows),
                 [&](Index rank, Index row) { write(offset + rank, 0, row, 1, false); });
    }
    if (by_appearance && out.counts) grid.sync();
    bool from_key = found.layout.unpackable;
    if (!HASHED && !WIDE && !BY_APPEARANCE && found.strategy == Strategy::SORT) {
        sort::write_by_rank(m, s.sort, tracked_for(request), out);
    } else if (!by_appearance || out.counts) {
        each_unique(request, s, cells, [&](Index rank, Key key, Index row, Index count) {
            if (!by_appearance) return write(rank, key, row, count, from_key);
            if (count > 1 && (rank = s.marks[row / 32].rank(row)) < out.capacity) out.counts[rank] = count;
        });
    }
    Index count = minimum(total, out.capacity);
    if (WIDE && s.rank_of_row && count > m.rows / TRANSPOSING_ROWS_PER_UNIQUE) {
        copy_in_input_order(m, s, out.values, count, grid);
    } else if (WIDE) {
        grid.sync();
        copy_rows(m, out.values, count, [&](u64 rank) { return s.chosen[rank]; });
    }
    pad(m, out, total);
}

// Brings the strategy's uniques to where `each_unique` reads them. Returns the cells if it is a table.
DEVICE const Cell* open_uniques(const GroupParams& p, Grid& grid) {
    const Scratch& s = p.scratch;
    bool is_first_launch = !found.has_total;
    if (found.route & bit_of(Step::BUCKETS) && (is_first_launch || !(HASHED || sort::TWO_LEVELS))) {
        Index distinct = sort::TWO_LEVELS ? sort::store_bases(s.sort, grid) : sort::load_bases(s.sort);
        record([&] { found.distinct = distinct; });
        if (HASHED) {
            sort::each_unique(s.sort, tracked_for(p.request),
                              [&](Index rank, Key, Index row, Index) { hash::place(s.hash, rank, row); });
            grid.sync();
        }
    }
    if (HASHED && found.needs_ranks && is_first_launch) {
        if (block_id() == 0) hash::rank_few(p, {Index(found.distinct), s.hash.list});
        grid.sync();
    }
    bool is_table = found.strategy == Strategy::DENSE || found.strategy == Strategy::BITMAP;
    return !HASHED && !WIDE && is_table && !found.list.keys ? tables::load_cells(s) : nullptr;
}

DEVICE void write_inverse(const GroupParams& p, Grid& grid, const Cell* cells) {
    if (HASHED) {
        hash::write_inverse(p);
    } else if (found.strategy == Strategy::RUNS) {
        runs::write_inverse(p);
    } else if (found.strategy == Strategy::SORT) {
        sort::write_inverse(p, grid);
    } else if (!WIDE) {
        tables::write_inverse(p, cells, BY_APPEARANCE ? tables::places_by_appearance(p, grid) : nullptr);
    }
}

KERNEL(THREADS, 1) results(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::RESULTS)) return;
    bool marked = MAY_MARK && uses_marks(p.request);
    bool has_barriers = WIDE || HASHED || sort::TWO_LEVELS || marked;
    Grid grid(p.barrier, has_barriers || p.shares_work, found.seen);
    const Cell* cells = open_uniques(p, grid);
    if (!found.has_total) report_total(p, marked ? mark_rows(p, cells, grid) : found.distinct);

    bool fits = outputs_fit(p.out);
    if (fits) write_results(p.matrix, p.request, p.scratch, p.out, found.total, cells, grid);
    if (p.request.inverse && !found.has_inverse) {
        write_inverse(p, grid, cells);
        record([] { found.has_inverse = true; });
    }
    end_step(p, fits ? Step::DONE : Step::RESULTS);
}
