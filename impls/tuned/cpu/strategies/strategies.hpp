// The ways to group a matrix of at least one row. All but `group_runs` need fewer than 2^31 rows, and return
// the groups in ascending order, with NaN equal to NaN.
#pragma once

#include <optional>

#include "../core/keys.hpp"

namespace uniqbench {

// A group for each run of equal neighbours. With `split_nan`, a row that holds a NaN equals no other.
Groups group_runs(const Matrix& matrix, Wants wants, bool split_nan);

// Groups the first row of each run of identical rows, and gives the others its rank.
Groups group_by_run_heads(const Matrix& matrix, Wants wants);

// These two need exact keys of at most 31 bits.
Groups group_dense(const Matrix& matrix, const Keys& keys, Wants wants);
Groups group_bitmap(const Matrix& matrix, const Keys& keys, Wants wants);

// With one table for all threads. `keys` are exact, or else null for rows of at least eight contiguous bytes.
// Expects about `estimate` uniques, and gives up if there prove to be far more than `budget`.
std::optional<Groups> group_hash(const Matrix& matrix, const Keys* keys, Wants wants, i64 estimate,
                                 i64 budget);

// With a cache for each thread. `keys` are exact; a wide column needs none. Gives up if few rows repeat.
std::optional<Groups> group_cached(const Matrix& matrix, const Keys* keys, Wants wants, i64 estimate);

// For exact keys.
Groups group_sort(const Matrix& matrix, const Keys& keys, Wants wants);

// The same within each of some short segments, which start at `offsets` less the first of them. `sizes`
// receives the number of groups in each.
Groups group_sort_segments(const Matrix& matrix, const Keys& keys, Wants wants, const i64* offsets,
                           i64 segments, i64* sizes);

// For rows whose words are contiguous. `keys` are prefixes; null for a handful of rows.
Groups group_sort_rows(const Matrix& matrix, const Keys* keys, Wants wants);

}  // namespace uniqbench
