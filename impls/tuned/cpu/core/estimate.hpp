// What small samples say about a matrix. Rows are compared as bytes.
#pragma once

#include "matrix.hpp"

namespace uniqbench {

// The uniques in a small sample if every row of it repeats, since few rows are then unlike them. Otherwise 0.
i64 few_uniques(const Matrix& matrix);

// The number of uniques, from how often rows repeat within a sample. More care is taken just below `budget`.
i64 estimate_uniques(const Matrix& matrix, i64 budget);

// The share of rows that equal the next one, or 0 if it is clearly small. Needs two rows.
double estimate_run_share(const Matrix& matrix);

}  // namespace uniqbench
