// Writing values, and padding outputs of a fixed length.
#pragma once
#include "rows.cuh"

// From a key to its word in one column, if the layout is unpackable.
struct Unpacker {
    const Matrix& m;
    Field low, mask;
    u32 shift, drop;

    DEVICE Unpacker(const Matrix& m, u32 column)
        : m(m), low(found.layout.low[column]), drop(found.layout.drop[column]) {
        u32 bits = FLAT ? 64 : found.layout.bits[column];
        mask = bits ? ~u64(0) >> (64 - bits) : 0, shift = FLAT ? 0 : found.layout.shift[column];
    }
    DEVICE Word operator()(Key key) const { return word_of(m, low + ((Field(key >> shift) & mask) << drop)); }
};

// The values of one narrow unique.
DEVICE void write_values(const Matrix& m, Word* values, Key key, Index row, bool from_key) {
    ROLLED for (u32 column = 0; column < columns_of(m); ++column) {
        values[column] = from_key ? Unpacker(m, column)(key) : word_at(m, row, column);
    }
}

// One unique's outputs. A wide row is only listed, for `copy_rows`.
DEVICE void write_unique(const Matrix& m, const Scratch& s, const Outputs& out, Index rank, Key key,
                         Index row, Index count, bool from_key) {
    if (rank >= out.capacity) return;
    if (out.counts) __stcs(&out.counts[rank], i64(count));
    if (out.first) __stcs(&out.first[rank], i64(row));
    if (WIDE)
        s.chosen[rank] = row;
    else
        write_values(m, out.values + rank * columns_of(m), key, row, from_key);
}

// Calls `put(i, get(row, place))` for the `length` units of each of `count` rows, where i counts them all.
template <class Get, class Put>
DEVICE void copy_units(Index count, Index length, Get get, Put put) {
    constexpr int N = 4;
    u32 stride = grid_threads(), divisor = minimum<u64>(length, ~0u);
    u32 row_step = stride / divisor, place_step = stride % divisor;
    Index row = grid_thread() / divisor, place = grid_thread() % divisor;
    ROLLED for (u64 i = grid_thread(); row < count; i += N * stride) {
        decltype(get(0, 0)) held[N];
        u32 valid = 0;
        UNROLL for (int j = 0; j < N; ++j) {
            if (row < count) held[j] = get(row, place), valid |= 1 << j;
            row += row_step, place += place_step;
            if (place >= length) place -= length, ++row;
        }
        UNROLL for (int j = 0; j < N; ++j) {
            if (valid >> j & 1) put(i + j * stride, held[j]);
        }
    }
}

// The values of `count` uniques of any width, from the rows `row_of(rank)`.
template <class Row>
DEVICE void copy_rows(const Matrix& m, Word* values, u64 count, Row row_of) {
    struct alignas(16) Bytes {
        u64 halves[2];
    };
    if (!FLAT && m.vectors && u64(values) % 16 == 0)
        copy_units(
            count, m.columns / Vector::LENGTH,
            [&](u64 rank, u64 place) { return ((const Bytes*)address_of(m, row_of(rank), 0))[place]; },
            [&](u64 i, const Bytes& bytes) { ((Bytes*)values)[i] = bytes; });
    else
        copy_units(
            count, columns_of(m), [&](u64 rank, u64 column) { return word_at(m, row_of(rank), column); },
            [&](u64 i, Field word) { values[i] = word; });
}

// As `copy_rows`, for many uniques whose words lie far apart. Going through the input in order, neighbouring
// rows share what they fetch. It holds two grid barriers.
DEVICE void copy_in_input_order(const Matrix& m, const Scratch& s, Word* values, Index count, Grid& grid) {
    struct Placed {
        Index rank, column;
        Field word;
    };
    fill(s.rank_of_row, m.rows, NONE);
    grid.sync();
    grid_for(count, [&](Index rank) { s.rank_of_row[s.chosen[rank]] = rank; });
    grid.sync();
    copy_units(
        m.rows, m.columns,
        [&](Index row, Index column) { return Placed{s.rank_of_row[row], column, word_at(m, row, column)}; },
        [&](u64, const Placed& own) {
            if (own.rank != NONE) values[own.rank * m.columns + own.column] = own.word;
        });
}

DEVICE void pad(const Matrix& m, const Outputs& out, u64 total) {
    if (!out.total) return;
    if (grid_thread() == 0) *out.total = total;
    if (total >= out.capacity) return;
    Word* values = out.values + total * columns_of(m);
    grid_for((out.capacity - total) * columns_of(m),
             [&](u64 i) { values[i] = COMPLEX && i % 2 ? out.fill[1] : out.fill[0]; });
    if (out.counts) fill(out.counts + total, out.capacity - total, i64(0));
    if (out.first) fill(out.first + total, out.capacity - total, i64(0));
}
