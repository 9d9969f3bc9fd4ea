// The input as a matrix of words, with a row for each element or slice, and a strategy's answer for it.
//
// Another thread may write to the input at any time. The answer is then arbitrary, but no index may depend on
// two reads of a word agreeing.
#pragma once

#include "../runtime/parallel.hpp"
#include "dtypes.hpp"

namespace uniqbench {

constexpr int kMostDims = 64;

// An array as NumPy and torch describe it. Its words are aligned, and in the machine's byte order.
struct Array {
    const u8* data;
    const Dtype* dtype;
    int dims;
    i64 shape[kMostDims], steps[kMostDims];  // steps are in bytes

    i64 size() const {
        i64 elements = 1;
        for (int dim = 0; dim < dims; ++dim) elements *= shape[dim];
        return elements;
    }
};

// A matrix of one column is always contiguous.
struct Matrix {
    const u8* data;
    i64 rows, columns;
    i64 row_step, column_step;  // in bytes
    Codec codec;

    static Matrix packed(const void* data, i64 rows, i64 columns, const Codec& codec) {
        return {static_cast<const u8*>(data), rows, columns, columns * codec.width, codec.width, codec};
    }
    static Matrix of_u64(const void* data, i64 rows) { return packed(data, rows, 1, Codec{8}); }

    i64 row_bytes() const { return columns * codec.width; }
    const u8* row(i64 index) const { return data + index * row_step; }
    bool is_packed() const { return column_step == codec.width && row_step == row_bytes(); }
    // Whether each row is one word that is as wide as a key.
    bool is_wide_column() const { return columns == 1 && codec.width >= 4; }
    Matrix slice(i64 begin, i64 end) const {
        return {row(begin), end - begin, columns, row_step, column_step, codec};
    }
    Matrix slice_columns(i64 begin, i64 end) const {
        return {data + begin * column_step, rows, end - begin, row_step, column_step, codec};
    }
    // The cost of reading a row, for `Split`.
    double weight() const { return 0.5 + static_cast<double>(row_bytes()) / 16; }
};

struct Wants {
    bool inverse = false, counts = false;
    bool values = true;  // without them, only the number of groups is wanted
};

struct Groups {
    i64 size = 0;
    Buffer<u8> values;  // row after row
    Buffer<i64> inverse, counts, first, order;
    bool may_hold_nan = true;

    static Groups counted(i64 groups, bool may_hold_nan = true) {
        Groups out;
        out.size = groups, out.may_hold_nan = may_hold_nan;
        return out;
    }

    // Allocates the outputs that have an entry for each group.
    void open(i64 groups, const Matrix& matrix, Wants wants) {
        size = groups;
        values = Buffer<u8>(groups * matrix.row_bytes());
        counts = Buffer<i64>::when(wants.counts, groups);
    }
};

constexpr int kFlat = -1;

// The elements of `array`, or its slices along `dim`. Copies them into `storage` if two steps cannot reach
// them.
Matrix as_matrix(const Array& array, int dim, Buffer<u8>& storage);

// `matrix` with no gaps, row after row. Copies it into `storage` if need be.
Matrix pack_rows(const Matrix& matrix, Buffer<u8>& storage);

// Copies the chosen rows to `out`, row after row.
template <class Index>
void take(const Matrix& matrix, const Index* rows, i64 n, u8* out);

// `n` rows, one from a random place in each nth of the matrix.
Matrix sample_rows(const Matrix& matrix, i64 n, Buffer<u8>& storage);

// Drawn once in each process, so that no prepared input defeats a sample or a hash. No answer depends on it.
extern const u64 kSeed;

constexpr u64 kGoldenRatio = 0x9E3779B97F4A7C15;  // its fraction, in 64 bits

inline u64 mix(u64 a, u64 b) {
    const auto product = static_cast<unsigned __int128>(a) * b;
    return static_cast<u64>(product) ^ static_cast<u64>(product >> 64);
}

inline u64 scramble(u64 key) { return mix(key ^ kSeed, 0xD6E8FEB86659FD93); }

inline int bit_width(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

}  // namespace uniqbench
