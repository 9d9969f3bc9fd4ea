// The operators, on arrays. Each needs a current `Call`, and none needs Python.
#pragma once

#include "../core/group.hpp"

namespace uniqbench {

struct Request {
    int dim = kFlat;  // its slices must not be empty
    bool inverse = false, counts = false, first = false, order = false;
    bool equal_nan = false, maintain_order = false;
    bool consecutive = false;
    Strategy force = Strategy::kAny;
};

// `unique` or `unique_consecutive`. Only the requested outputs are set.
Groups unique(const Array& array, const Request& request);
Groups unique(Matrix matrix, const Dtype& dtype, const Request& request);

i64 count_unique(const Array& array, const Request& request);

// A copy of 1-d integer offsets, or none unless they rise from 0 to `length`.
Buffer<i64> checked_offsets(const Array& offsets, i64 length);

// The offsets of the rows along the last dim.
Buffer<i64> row_offsets(const Array& array);

// The groups of each segment of the flattened array, one after another. `offsets` come from one of the two
// functions above. Ranks and positions count from the start of the whole.
Groups unique_segments(const Array& array, const Buffer<i64>& offsets, const Request& request,
                       Buffer<i64>& value_offsets);

// The groups of the keys, and in `reduced` a contiguous row for each. `values` has a row for each key.
Groups reduce_by_key(const Array& keys, const Array& values, Reduction reduction, const Request& request,
                     Buffer<u8>& reduced);
const Dtype& reduced_dtype(const Dtype& dtype, Reduction reduction);

Strategy strategy(const Array& array, const Request& request);

// The fractions, contiguous.
Buffer<u8> frac(const Array& array);

}  // namespace uniqbench
