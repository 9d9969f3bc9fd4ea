// Keeps each mean between its group's least and greatest value.
#pragma once

#include "../core/matrix.hpp"

namespace uniqbench {

// The largest group of this dtype whose mean, added in float64, cannot round past its values.
i64 longest_safe_mean(const Dtype& dtype);

// `means` has a row of `sum / count` for each group. Clamps those that rounding took past the group's values,
// and computes again those whose sum overflowed. The groups need their inverse and counts.
void correct_means(const Matrix& values, const Dtype& dtype, const Groups& groups, double* means);

}  // namespace uniqbench
