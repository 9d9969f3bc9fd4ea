// Thresholds and sizes, measured on an H100. No answer depends on them.
// Those that the kernels are compiled with are in kernels/tuning.h.
#pragma once
#include <string_view>

#include "../kernels/params.h"

struct Tuning {
    // Limits below the GPU's own. Lower ones simulate a smaller GPU.
    u64 max_shared_bytes = 216 << 10;  // for a block
    u64 max_processors = 256;

    // One block does the whole job up to all three of these.
    u64 single_rows = 8192, single_words = 16384, single_columns = 64;
    u64 block_rows = 1024;       // the least for each further block of the grid
    u64 wide_words_per_row = 4;  // for that, so many words of wide rows count as a row

    // The roll call waits this long for blocks that have not started, and longer if the job is large.
    u64 roll_call_cycles = 20'000;
    u64 words_per_cycle = 1;         // that a block works through, roughly
    u64 shared_work_rows = 1 << 21;  // from here on, a step with no grid barrier holds one too

    u64 lean_rows = 1 << 20;  // below this, a call with a fixed size has only a table in a block, or the sort
    u64 ordered_rows = 1 << 18;  // from here on, it pays to ask a sample whether the input is in order
    // A table takes time to clear and to merge, so a short input gets only a short one.
    u64 min_dense_bins = 1 << 15, dense_bins_per_row = 2;
    u64 min_bitmap_bins = 1 << 20, bitmap_bins_per_byte = 4;  // of the keys
    u64 cached_bytes = 32 << 20;  // a bitmap or set up to this size stays in the L2 cache
    u64 counted_rows = 1 << 20;   // past this, a sort counts faster than a bitmap that no block can hold
    // Floats whose sample spans more keys than this nearly always have a tail that no bitmap could hold.
    u64 float_bitmap_bins = 1 << 25;

    // Of what a block can rank: the most uniques that a sample may suggest for the step `few_keys`.
    u64 few_keys_percent = 30;
    u64 few_keys_rows = 1 << 17;  // slices need a second sample for that, which pays from here on
    u64 set_rows = 3'000'000;     // from here on, a hash set can pay for more uniques than that
    // A sample of skewed keys tells little of their number. Below this, finding out costs more than a set
    // saves.
    u64 skewed_set_rows = 6'000'000;
    // The repeats that a sample of skewed keys must have for the set to be tried: from that size on, and
    // below it.
    u64 skewed_repeats_percent = 20, short_skewed_repeats_percent = 94;
    u64 min_set_repeats = 3;  // in any sample
    u64 rows_per_set_slot = 4;

    // From this many rows on, the values alone go to a bitmap in pages if it has few enough bins.
    u64 page_rows = 1'500'000, page_bins_per_row = 64;
    u64 two_level_page_bins_per_row = 256;  // if a sort would need two levels
    u64 min_pages = 512;
    u64 min_page_part = 1 << 16;  // the rows of a crowded page that one block takes, at least

    u64 min_bucket = 512;     // rows, while there are fewer buckets than blocks
    u64 bucket_percent = 57;  // of what a block can rank: the mean bucket
    u64 oversampling = 32;    // sampled rows for each bucket; a power of two, and at least 32
    u64 range_slack = 4;      // a range of a shared sample has room for this many times the mean

    // A sort with more buckets than this, or than a block has room for, gets two levels.
    u64 one_level_buckets = 4095;
    u64 distribute_oversampling = 256;  // sampled rows for each group, if there is room
    u64 group_oversampling = 32;        // sampled rows for each bucket of a group, unless groups get too many
    u64 group_run = 8;                  // groups are too many if each gets fewer rows than this from a tile

    u64 transposed_rows = 1 << 15;  // from here on, wide columns are copied in the order of the input
    u64 block_sort_rows = 4096;     // distinct wide rows that one block sorts
    u64 paired_columns = 2048;      // from here on, a few rows are compared pair by pair

    // Long segments whose keys are far apart are split into buckets up to this mean length, in tiles.
    u64 split_tiles = 160;
    // With only so many bits of a tile's keys left to rank, comparing the keys in the hope of ending early
    // pays only if the last round split few labels.
    u64 blind_bits = 13;

    // From both of these on, reduce_by_key puts the rows in order, and needs no atomics: the bytes that a row
    // takes as totals, and that all rows do.
    u64 gather_row_bytes = 128, gather_bytes = 128 << 20;
    // For single values it keeps so many bytes of totals in the L2 cache, if that takes at most so many
    // passes.
    u64 scatter_bytes = 24 << 20, scatter_passes = 4;

    // From either of these on, row numbers and offsets have 64 bits.
    u64 wide_index_rows = 1 << 30, wide_index_words = 1ull << 31;

    // Outputs are made before their length is known: see Call::likely_room. A result moves out of a buffer
    // that is over `kept_factor` times its length, unless that has at most `small_bytes`.
    // The first launches fill outputs of up to `blind_bytes`, or a byte for each row.
    u64 small_bytes = 8 << 10, blind_bytes = 1 << 20, kept_factor = 8;
    u64 spare_factor = 2;             // outputs have room for this many times the last call's uniques
    u64 lending_rows_per_unique = 6;  // up to this, values get room for every row, and serve as scratch
    u64 brief_bytes = 1 << 20;  // from here on, scratch that only the first launches need is freed after them

    // For tests and experiments. Null if there is no such field.
    u64* field(std::string_view name) {
#define FIELD(field) \
    if (name == #field) return &field
        FIELD(max_shared_bytes);
        FIELD(max_processors);
        FIELD(single_rows);
        FIELD(single_words);
        FIELD(single_columns);
        FIELD(block_rows);
        FIELD(wide_words_per_row);
        FIELD(roll_call_cycles);
        FIELD(words_per_cycle);
        FIELD(shared_work_rows);
        FIELD(lean_rows);
        FIELD(ordered_rows);
        FIELD(min_dense_bins);
        FIELD(dense_bins_per_row);
        FIELD(min_bitmap_bins);
        FIELD(bitmap_bins_per_byte);
        FIELD(cached_bytes);
        FIELD(counted_rows);
        FIELD(float_bitmap_bins);
        FIELD(few_keys_percent);
        FIELD(few_keys_rows);
        FIELD(set_rows);
        FIELD(skewed_set_rows);
        FIELD(skewed_repeats_percent);
        FIELD(short_skewed_repeats_percent);
        FIELD(min_set_repeats);
        FIELD(rows_per_set_slot);
        FIELD(page_rows);
        FIELD(page_bins_per_row);
        FIELD(two_level_page_bins_per_row);
        FIELD(min_pages);
        FIELD(min_page_part);
        FIELD(min_bucket);
        FIELD(bucket_percent);
        FIELD(oversampling);
        FIELD(range_slack);
        FIELD(one_level_buckets);
        FIELD(distribute_oversampling);
        FIELD(group_oversampling);
        FIELD(group_run);
        FIELD(transposed_rows);
        FIELD(block_sort_rows);
        FIELD(paired_columns);
        FIELD(split_tiles);
        FIELD(blind_bits);
        FIELD(gather_row_bytes);
        FIELD(gather_bytes);
        FIELD(scatter_bytes);
        FIELD(scatter_passes);
        FIELD(wide_index_rows);
        FIELD(wide_index_words);
        FIELD(small_bytes);
        FIELD(blind_bytes);
        FIELD(kept_factor);
        FIELD(spare_factor);
        FIELD(lending_rows_per_unique);
        FIELD(brief_bytes);
#undef FIELD
        return nullptr;
    }
};
