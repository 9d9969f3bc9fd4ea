#include "operators.hpp"

#include <functional>

#include "../core/nans.hpp"
#include "../core/positions.hpp"
#include "../strategies/strategies.hpp"

namespace uniqbench {
namespace {

Wants wants_of(const Request& request) {
    return {request.inverse || request.first || request.maintain_order || request.order, request.counts};
}

// Where no output depends on the elements' order, they are read in the order of memory.
Matrix matrix_of(const Array& array, const Request& request, Buffer<u8>& storage) {
    if (array.dims < 2 || request.dim != kFlat || request.consecutive || wants_of(request).inverse ||
        std::is_sorted(array.steps, array.steps + array.dims, std::greater<>())) {
        return as_matrix(array, request.dim, storage);
    }
    Array reordered = array;
    for (int i = 1; i < array.dims; ++i) {
        for (int at = i; at > 0 && reordered.steps[at - 1] < reordered.steps[at]; --at) {
            std::swap(reordered.steps[at - 1], reordered.steps[at]);
            std::swap(reordered.shape[at - 1], reordered.shape[at]);
        }
    }
    return as_matrix(reordered, kFlat, storage);
}

Groups group_with_nans(const Matrix& matrix, Wants wants, Strategy force, bool split_nan) {
    Groups out = group(matrix, wants, force);
    if (!split_nan || out.size == matrix.rows || !out.may_hold_nan) return out;
    if (matrix.columns == 1) {
        split_nan_elements(matrix, out);
    } else if (holds_nan(matrix.codec, out.values.data(), out.size * matrix.columns)) {
        if (!wants.inverse) out = {}, out = group(matrix, {true, wants.counts}, force);
        split_nan_rows(matrix, out);
    }
    return out;
}

}  // namespace

Groups unique(const Array& array, const Request& request) {
    Buffer<u8> storage;
    return unique(matrix_of(array, request, storage), *array.dtype, request);
}

Groups unique(Matrix matrix, const Dtype& dtype, const Request& request) {
    Buffer<u8> storage, spread;
    Wants wants = wants_of(request);
    Groups out;
    if (!matrix.rows) {
        out.open(0, matrix, wants);
        out.inverse = Buffer<i64>::when(request.inverse, 0), out.first = Buffer<i64>::when(request.first, 0);
        out.order = Buffer<i64>::when(request.order, 0);
        return out;
    }
    const bool split_nan = dtype.has_nan() && !request.equal_nan;
    if (request.consecutive) return group_runs(matrix, wants, split_nan);

    bool complex_nans = false;
    if (dtype.parts == 2) {
        matrix = pack_rows(matrix, storage);
        complex_nans = holds_nan(matrix.codec, matrix.data, matrix.rows * matrix.columns);
        wants.inverse |= complex_nans;
    }
    out =
        group_with_nans(complex_nans ? spread_nans(matrix, spread) : matrix, wants, request.force, split_nan);
    if (request.first || request.maintain_order || complex_nans)
        out.first = first_positions(out, matrix.rows);
    if (!request.inverse && !request.order) out.inverse = {};
    if (request.maintain_order) {
        order_by_appearance(matrix, out);
    } else if (complex_nans) {
        take_first_rows(matrix, out.first, out);
    } else if (request.first && dtype.has_nan()) {
        take_first_zeros_and_nans(matrix, out);
    }
    if (!request.first) out.first = {};
    if (request.order) out.order = rows_by_group(out, matrix.rows);
    if (!request.inverse) out.inverse = {};
    return out;
}

i64 count_unique(const Array& array, const Request& request) {
    Buffer<u8> storage, packed;
    Matrix matrix = matrix_of(array, request, storage);
    if (!matrix.rows) return 0;
    const Dtype& dtype = *array.dtype;
    const Groups groups = group(matrix, {false, false, false}, request.force);
    const bool settled = dtype.parts == 1 && (request.equal_nan || groups.size == matrix.rows);
    if (settled || !dtype.has_nan() || !groups.may_hold_nan) return groups.size;
    if (groups.values && !holds_nan(matrix.codec, groups.values.data(), groups.size * matrix.columns))
        return groups.size;
    matrix = pack_rows(matrix, packed);
    const i64 nans = count_nans(matrix.codec, matrix.data, matrix.rows * matrix.columns);
    if (nans && matrix.columns > 1) return unique(matrix, dtype, request).size;
    return groups.size + std::max<i64>(nans - 1, 0);
}

Strategy strategy(const Array& array, const Request& request) {
    Buffer<u8> storage;
    return first_strategy(matrix_of(array, request, storage), wants_of(request));
}

}  // namespace uniqbench
