// Sums and means of wide rows of float32 or 16-bit floats, in many short groups.
//
// A float64 total for each result would take more memory traffic than the values do. So the rows are read
// group by group, and one row of totals stays in the cache.
#pragma once

#include "../core/matrix.hpp"

namespace uniqbench {

// Depends on the sizes and the layout only, never on the number of threads.
bool suits_wide_sums(const Matrix& values, i64 groups);

// A contiguous row for each group, in the values' format. The groups need their inverse.
Buffer<u8> sum_wide_rows(const Matrix& values, Float format, const Groups& groups, bool mean);

}  // namespace uniqbench
