// Groups a matrix by the strategy that planner.hpp chooses.
#pragma once

#include "matrix.hpp"

namespace uniqbench {

enum class Strategy : u8 { kAny, kRuns, kDense, kBitmap, kHash, kSort, kSmall };
constexpr const char* kStrategyNames[] = {"", "runs", "dense", "bitmap", "hash", "sort", "small"};

// What a caller knows about its rows, each including the one before. It spares the planner some tests.
enum class Known : u8 {
    kNothing,
    kNoRuns,     // neighbours differ
    kUnordered,  // not worth testing for order
    kDistinct,   // not worth testing for repeats
};

// The uniques of at least one row, in ascending order and with NaN equal to NaN. `force` wins wherever it can
// give the right answer.
Groups group(const Matrix& matrix, Wants wants, Strategy force, Known known = Known::kNothing);

inline Groups group_distinct(const Matrix& matrix, Wants wants, Strategy force = Strategy::kAny) {
    return group(matrix, wants, force, Known::kDistinct);
}

// The strategy that `group` would start with.
Strategy first_strategy(const Matrix& matrix, Wants wants);

}  // namespace uniqbench
