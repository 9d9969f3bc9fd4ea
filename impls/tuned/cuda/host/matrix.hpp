// How an array's shape and strides read as a matrix of words.
#pragma once
#include <cstdlib>
#include <optional>
#include <vector>

#include "../kernels/params.h"

using Dims = std::vector<i64>;

// As in keys.py.
struct Codec {
    u32 width;
    u64 sign;
    bool floating;
    u64 limit, odd_nan;
    u32 parts;
    bool boolean;
};

// Walks some dims in row-major order, if one stride can.
struct Walk {
    i64 length = 1, step = 1;
    bool regular = true;

    // Dims come from the innermost outwards.
    void add(i64 size, i64 stride) {
        if (size > 1 && length == 1) step = stride;
        if (size > 1 && length > 1) regular &= stride == step * length;
        length *= size;
    }
};

// At least the number of words, and at least the distance between any two.
inline u64 extent_of(const Matrix& m) {
    return maximum(m.rows * m.columns,
                   m.rows * std::abs(i64(m.row_step)) + m.columns * std::abs(i64(m.column_step)));
}

// Nothing if two strides cannot describe the array. `dim` is negative to flatten it.
inline std::optional<Matrix> matrix_of(const void* data, const Dims& shape, const Dims& steps, int dim,
                                       const Codec& codec, bool equal_nan) {
    Walk rows, columns;
    for (int axis = int(shape.size()) - 1; axis >= 0; --axis)
        (dim < 0 || axis == dim ? rows : columns).add(shape[axis], steps[axis]);
    if (rows.length && (!rows.regular || !columns.regular || (codec.parts == 2 && columns.step != 1)))
        return {};
    Matrix m{};
    m.data = data;
    m.rows = rows.length, m.columns = columns.length * codec.parts;
    m.row_step = rows.step * codec.parts, m.column_step = columns.step;
    m.sign = codec.sign, m.limit = codec.limit, m.odd_nan = codec.odd_nan;
    m.boolean = codec.boolean, m.split_nan = codec.floating && !equal_nan;
    u64 alignment = u64(data) | m.columns * codec.width | m.row_step * codec.width;
    m.vectors = m.column_step == 1 && alignment % 16 == 0 && !m.boolean && codec.parts == 1;
    return m;
}
