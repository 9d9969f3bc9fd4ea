// What follows from the inverse: first occurrences, the order of appearance, and the rows of each group.
#pragma once

#include "matrix.hpp"

namespace uniqbench {

// Each group's first row.
Buffer<i64> first_positions(const Groups& groups, i64 rows);

// Replaces the values by those rows of `matrix`.
void take_first_rows(const Matrix& matrix, const Buffer<i64>& first, Groups& groups);

// The same for sorted floats, but it skips the values that have only one bit pattern.
void take_first_zeros_and_nans(const Matrix& matrix, Groups& groups);

// Reorders groups, which must have `first`, by their first rows.
void order_by_appearance(const Matrix& matrix, Groups& groups);

// Every row's position, by group and then in ascending order.
Buffer<i64> rows_by_group(const Groups& groups, i64 rows);

}  // namespace uniqbench
