// Counting into bins on several threads, which `dense`, `bitmap` and `hash` share.
#pragma once

#include "../core/matrix.hpp"

namespace uniqbench {

// Writes a number for each of the rows [begin, begin + n), where n is at most kBlock.
using RowNumbers = Callback<i64, i64, u32*>;

// Calls `numbers` once for each block of rows, and returns how often it gave each number below `bins`.
Buffer<u32> tally(i64 rows, double weight, i64 bins, RowNumbers numbers);

// A flag for each of those numbers: whether it occurs. Unlike counting, that never waits on an earlier row,
// and ends as soon as one thread has seen them all.
Buffer<u8> mark(i64 rows, double weight, i64 bins, RowNumbers numbers);

// The same for each value of a byte. Ends early if `possible` values have been seen.
Buffer<u8> mark_bytes(const u8* bytes, i64 size, i64 possible);

// Fills the inverse and counts of `out` from each row's rank, which may be as high as `out.size`.
void write_ranks(i64 rows, double weight, Wants wants, RowNumbers ranks, Groups& out);

}  // namespace uniqbench
