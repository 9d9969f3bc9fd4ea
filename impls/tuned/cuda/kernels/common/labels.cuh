// From what a strategy knows of each row to the inverse.
#pragma once
#include "cells.cuh"
#include "rows.cuh"

constexpr bool BY_APPEARANCE = OPTION & WITH_APPEARANCE;

// A row's label is its unique's rank, or for the order of appearance its unique's first row. A NaN that was
// set apart has the label NONE. `marks` has a bit for each such NaN, and for the order of appearance each
// first row.
template <int N>
DEVICE void write_labels(const GroupParams& p, const Batch<N>& batch, Index (&labels)[N], bool are_rows) {
    if (are_rows || (FLAT && FLOATING && found.seen & ANY_NAN)) {
        Index offset = BY_APPEARANCE ? 0 : found.distinct;
        UNROLL for (int j = 0; j < N; ++j) {
            Index row = labels[j] == NONE ? batch.at(j) : labels[j];
            if (batch.has(j) && (are_rows || labels[j] == NONE))
                labels[j] = offset + p.scratch.marks[row / 32].rank(row);
        }
    }
    UNROLL for (int j = 0; j < N; ++j) {
        if (batch.has(j)) __stcs(&p.out.inverse[batch.at(j)], i64(labels[j]));
    }
}

DEVICE Index* parked(const GroupParams& p, Index row) { return parked(p.out.inverse, row); }

// If an Index has 32 bits, the inverse has room for two shorts as well.
DEVICE u16* parked_short(const GroupParams& p, Index row, u32 which) {
    Index first = row & ~Index(31);
    u32 together = minimum<Index>(32, Index(p.matrix.rows) - first);
    return (u16*)(p.out.inverse + first) + (2 + which) * together + row % 32;
}

// For rows that have each parked a number in the inverse. Their labels are `table[number]`, or without a
// table the numbers themselves. NONE stays NONE.
DEVICE void write_parked_labels(const GroupParams& p, const Index* table) {
    constexpr int N = 4;
    Index rows = p.matrix.rows;
    // A block takes neighbouring rows, which are likely to need the same lines of the table.
    ROLLED for (Index base = block_id() * N * THREADS; base < rows; base += N * grid_threads()) {
        Batch<N> batch{base + thread_id(), THREADS, rows};
        Index labels[N];
        UNROLL for (int j = 0; j < N; ++j) labels[j] = batch.has(j) ? __ldcs(parked(p, batch.at(j))) : NONE;
        UNROLL for (int j = 0; j < N; ++j) {
            if (table && labels[j] != NONE) labels[j] = table[labels[j]];
        }
        __syncwarp();  // a rank overwrites what other lanes parked
        write_labels(p, batch, labels, BY_APPEARANCE);
    }
}

DEVICE bool uses_marks(const Request& request) {
    bool wanted = request.order == Order::APPEARANCE || (FLAT && FLOATING && found.seen & ANY_NAN);
    return wanted && found.strategy != Strategy::RUNS;
}
