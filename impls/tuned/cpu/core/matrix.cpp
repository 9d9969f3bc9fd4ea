#include "matrix.hpp"

namespace uniqbench {
namespace {

// Axes from the outermost in, with those that continue one another merged.
struct Axes {
    int count = 0;
    i64 length[kMostDims + 1], step[kMostDims + 1];

    void add(i64 new_length, i64 new_step) {
        if (new_length == 1) return;
        if (count && step[count - 1] == new_length * new_step) {
            length[count - 1] *= new_length, step[count - 1] = new_step;
        } else {
            length[count] = new_length, step[count++] = new_step;
        }
    }
    i64 size() const {
        i64 product = 1;
        for (int axis = 0; axis < count; ++axis) product *= length[axis];
        return product;
    }
};

// The words that `axes` reach, in order. There are at least two.
Buffer<u8> copy_words(const u8* data, const Axes& axes, int width) {
    Buffer<u8> copy(axes.size() * width);
    const int inner = axes.count - 1;
    Split(axes.size()).run([&](Chunk chunk) {
        i64 index[kMostDims + 1] = {}, offset = 0;
        for (i64 axis = inner, rest = chunk.begin; axis >= 0; rest /= axes.length[axis--]) {
            index[axis] = rest % axes.length[axis];
            offset += index[axis] * axes.step[axis];
        }
        for (i64 at = chunk.begin; at < chunk.end;) {
            const i64 n = std::min(axes.length[inner] - index[inner], chunk.end - at);
            simd->gather(width, data + offset, axes.step[inner], n, &copy[at * width]);
            at += n, index[inner] += n, offset += n * axes.step[inner];
            for (int axis = inner; axis > 0 && index[axis] == axes.length[axis]; --axis) {
                offset += axes.step[axis - 1] - axes.length[axis] * axes.step[axis];
                index[axis] = 0, ++index[axis - 1];
            }
        }
    });
    return copy;
}

}  // namespace

const u64 kSeed =
    mix(std::chrono::steady_clock::now().time_since_epoch().count() ^ reinterpret_cast<u64>(&limits),
        kGoldenRatio);

Matrix as_matrix(const Array& array, int dim, Buffer<u8>& storage) {
    const int width = array.dtype->codec.width;
    Axes rows, columns;
    for (int axis = 0; axis < array.dims; ++axis) {
        (dim == kFlat || dim == axis ? rows : columns).add(array.shape[axis], array.steps[axis]);
    }
    columns.add(array.dtype->parts, width);
    Matrix matrix = Matrix::packed(array.data, rows.size(), columns.size(), array.dtype->codec);
    if (!matrix.rows) return matrix;
    if (rows.count <= 1 && columns.count <= 1) {
        if (rows.count) matrix.row_step = rows.step[0];
        if (columns.count) matrix.column_step = columns.step[0];
        return columns.count ? matrix : pack_rows(matrix, storage);
    }
    for (int axis = 0; axis < columns.count; ++axis) rows.add(columns.length[axis], columns.step[axis]);
    storage = copy_words(array.data, rows, width);
    matrix.data = storage.data();
    return matrix;
}

Matrix pack_rows(const Matrix& matrix, Buffer<u8>& storage) {
    if (matrix.is_packed()) return matrix;
    Buffer<u8> copy(matrix.rows * matrix.row_bytes());
    Split(matrix.rows, matrix.weight()).run([&](Chunk chunk) {
        chunk.blocks([&](i64 at, i64 n) {
            u8* out = &copy[at * matrix.row_bytes()];
            if (matrix.columns == 1)
                return simd->gather(matrix.codec.width, matrix.row(at), matrix.row_step, n, out);
            u32 rows[kBlock];
            for (i64 i = 0; i < n; ++i) rows[i] = static_cast<u32>(i);
            take(matrix.slice(at, at + n), rows, n, out);
        });
    });
    storage = std::move(copy);
    return Matrix::packed(storage.data(), matrix.rows, matrix.columns, matrix.codec);
}

template <class Index>
void take(const Matrix& matrix, const Index* rows, i64 n, u8* out) {
    const i64 row_bytes = matrix.row_bytes(), row_step = matrix.row_step;
    const bool whole = matrix.column_step == matrix.codec.width;
    const i64 pieces = whole ? 1 : matrix.columns, bytes = whole ? row_bytes : matrix.codec.width;
    const auto copy = [&](auto size) {
        for (i64 at = 0; at < n; at += 64) {
            for (i64 piece = 0; piece < pieces; ++piece) {
                const u8* from = matrix.data + piece * matrix.column_step;
                u8* to = out + piece * size;
                for (i64 i = at, end = std::min(n, at + 64); i < end; ++i) {
                    std::memcpy(to + i * row_bytes, from + static_cast<i64>(rows[i]) * row_step, size);
                }
            }
        }
    };
    switch (bytes) {
        case 1:
            return copy(std::integral_constant<i64, 1>{});
        case 2:
            return copy(std::integral_constant<i64, 2>{});
        case 4:
            return copy(std::integral_constant<i64, 4>{});
        case 8:
            return copy(std::integral_constant<i64, 8>{});
        case 12:
            return copy(std::integral_constant<i64, 12>{});
        case 16:
            return copy(std::integral_constant<i64, 16>{});
        case 32:
            return copy(std::integral_constant<i64, 32>{});
        default:
            return copy(bytes);
    }
}
template void take(const Matrix&, const u32*, i64, u8*);
template void take(const Matrix&, const i64*, i64, u8*);

Matrix sample_rows(const Matrix& matrix, i64 n, Buffer<u8>& storage) {
    storage = Buffer<u8>(n * matrix.row_bytes());
    const u64 stride = (static_cast<u64>(matrix.rows) << 16) / n;  // with 16 bits of fraction
    Split(n, 16).run([&](Chunk chunk) {
        chunk.blocks([&](i64 at, i64 count) {
            u32 rows[kBlock];
            for (i64 i = 0; i < count; ++i) {
                const u64 begin = (at + i) * stride >> 16, end = (at + i + 1) * stride >> 16;
                const auto random = static_cast<u32>(scramble((at + i) * kGoldenRatio));
                rows[i] = static_cast<u32>(begin + (random * (end - begin) >> 32));
            }
            take(matrix, rows, count, &storage[at * matrix.row_bytes()]);
        });
    });
    return Matrix::packed(storage.data(), n, matrix.columns, matrix.codec);
}

}  // namespace uniqbench
