// Converts contiguous values of any real dtype to float64.
#pragma once

#include "dtypes.hpp"

namespace uniqbench {

void to_doubles(const Dtype& dtype, const u8* words, i64 n, double* out);

}  // namespace uniqbench
