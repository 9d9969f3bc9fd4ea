// The thresholds that choose a strategy and share out work. A poor value costs time, never correctness.
#pragma once

#include <cstdint>

namespace uniqbench {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

// Rows that a pass handles at a time, so that their keys stay in the L1 cache.
constexpr i64 kBlock = 512;

struct Limits {
    // Threads and memory
    i64 grain = 1 << 15;          // the least work for a thread, in rows of a light pass
    i64 longest_task = 1 << 22;   // the most work between two checks for an interrupt
    i64 cached_bytes = 64 << 20;  // freed memory that is kept for later calls
    i64 threads_per_cache = 4;    // that much for this many threads, since clearing new pages does not scale
    i64 slab_rows = INT32_MAX;    // longer inputs are cut into slabs, since strategies count in 32 bits

    // The choice of strategy
    i64 small_rows = 16;         // up to here, rows are sorted with no survey
    i64 unsurveyed_rows = 96;    // from here, a column that starts too wide for any table gets no survey
    i64 unsurveyed_columns = 9;  // from here, rows with few uniques are hashed whole, with no survey
    i64 dense_bins = 1 << 19;
    i64 small_dense_bins = 1024;            // up to here, `dense` is taken for sorted rows too
    double dense_bins_per_row = 0.75;       // with counts
    double dense_bins_per_row_marks = 1.2;  // without
    double dense_bytes_per_row = 6;         // for the marks of all threads, and the ranks
    i64 bitmap_bins = 1 << 28;
    double bitmap_bins_per_row = 32;
    double bitmap_bins_per_row_counts = 12;  // against a sort that counts but carries no positions
    double bitmap_bytes_per_row = 10;        // for the bitmaps of all threads together
    i64 run_rows = 600;                      // fewer rows do not repay a look for runs
    // Runs are collapsed if this share of the rows equals the next:
    double long_run_share = 0.87;  // before all else
    double long_run_share_values =
        0.6;                        // the same for a wide column's values alone, unless `dense` may serve
    double short_run_share = 0.45;  // if no table serves and the uniques are not few
    i64 hash_rows = 700;            // fewer rows do not repay a sample
    i64 hash_rows_narrow = 1800;    // the same, against a bitmap, or a sort of 32-bit keys with no positions
    i64 glance_rows = 30000;        // from here, a small sample looks for a handful of uniques
    i64 handful = 4;                // up to this many beat even `dense`
    // The largest share of uniques, in all threads' caches together, against:
    double cache_share = 0.27;         // a sort of keys and their positions
    double cache_share_counts = 0.14;  // a sort that counts but carries no positions
    double cache_share_values = 0.36;  // a sort of keys alone
    double cache_share_narrow = 0.65;  // what remains of those two against a sort of 32-bit keys
    double cache_share_bitmap = 0.03;  // a bitmap
    i64 cache_setup_rows = 500;        // a cache's fixed cost, which those shares leave out
    // The most uniques in all caches together, unless each has only `few_uniques`:
    i64 cache_uniques = 200'000, cache_uniques_numbered = 40'000;
    i64 few_uniques = 6000;
    i64 hash_uniques = 1 << 22;
    // The largest share of uniques in a table that the threads share, against:
    double hash_share_rows = 0.22;       // a sort of rows that do not fit a key
    double hash_share_wide_rows = 0.08;  // the same for rows of over 64 bytes, which are slow to hash
    double hash_share_unsurveyed = 0.1;  // any strategy, for rows of `unsurveyed_columns`
    double hash_share = 0.16;            // a sort of keys and their positions
    double hash_share_values = 0.14;     // a sort of keys alone
    double hash_share_narrow = 0.055;    // the same, with 32-bit keys

    // A forced table may be wasteful, but has to fit in memory.
    i64 forced_dense_bins = 1 << 24;
    i64 forced_bins_per_row = 1 << 16;

    // Within strategies
    i64 wide_counter_bins = 1 << 15;     // larger tallies count in bytes, to stay in the cache
    i64 small_set_rows_per_bin = 24;     // from here, few marks are new, and testing a vector of them pays
    i64 wide_mark_bins = 1 << 13;        // up to here, marks have 32 bits, which are quicker to store than 8
    i64 cache_bytes_per_row = 16;        // the most that a cache may take
    double cache_max_kept_share = 0.75;  // a thread that keeps more of its rows gives up, to bound the memory
    i64 compared_uniques = 24;           // up to here, numbers are counted by comparing vectors
    i64 bucket_rows = 6500;              // what a sort aims to put in each bucket
    i64 bucket_bins_per_row = 32;        // a bucket that spans fewer keys is ranked by a bitmap
    i64 most_buckets = 1 << 10;
    i64 unpartitioned_rows = 1 << 17;    // one thread sorts this many rows as a single bucket
    i64 unpartitioned_values = 1 << 21;  // the same with no inverse, if a vector holds eight keys

    // The other operators
    i64 long_segment = 384;  // shorter segments are grouped in batches
    i64 batch_rows = 2048;
    i64 order_buckets = 1 << 9;
    i64 reduce_parts = 32;           // the most sets of totals
    i64 rows_per_total = 12;         // each set needs this many rows for a group
    double least_shared_weight = 3;  // threads share a set if their number times a row's cost reaches this
    // Sums with this many columns and totals are added group by group, if the groups are short.
    i64 gathered_columns = 48, gathered_cells = 3 << 20;
    // Tests lower this. Raising it would cost correctness: see `longest_safe_mean`.
    i64 safe_float32_mean = i64{1} << (53 - 24);

    // Lets inputs of a few hundred rows reach the code for threads, buckets and slabs.
    static Limits for_tests() {
        Limits small;
        small.grain = 16;
        small.longest_task = 700;
        small.cached_bytes = 0;
        small.slab_rows = 2500;
        small.run_rows = small.hash_rows = small.hash_rows_narrow = small.glance_rows = 32;
        small.wide_counter_bins = small.compared_uniques = 8;
        small.small_set_rows_per_bin = 2;
        small.wide_mark_bins = 600;
        small.few_uniques = 100;
        small.cache_uniques = small.cache_uniques_numbered = 300;
        small.cache_setup_rows = 0;
        small.bucket_rows = 40;
        small.unpartitioned_rows = small.unpartitioned_values = 1000;
        small.long_segment = 20, small.batch_rows = 90;
        small.order_buckets = 8, small.reduce_parts = 4;
        small.gathered_columns = 8, small.gathered_cells = 100;
        small.safe_float32_mean = 1000;
        return small;
    }
};

inline Limits limits;

}  // namespace uniqbench
