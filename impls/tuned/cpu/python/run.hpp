// Runs the core on behalf of Python: the number of threads, the GIL and signals.
#pragma once

#include "../runtime/parallel.hpp"

namespace uniqbench {

// Runs `work` as a `Call`. It keeps the GIL only if `size` is under `brief_size`.
void run(i64 size, i64 brief_size, Callback<> work);

}  // namespace uniqbench
