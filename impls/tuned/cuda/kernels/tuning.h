// Thresholds that the kernels of `unique` are compiled with, measured on an H100. No answer depends on them.
// Those that the host applies are in host/tuning.hpp.
#pragma once

// A sample is skewed if a key occurs this often in it.
constexpr unsigned FREQUENT_IN_SAMPLE = 10;

// A hash table is abandoned when a key takes more probes than this: in `few_keys`, and in `hash_set`.
constexpr unsigned MAX_FEW_PROBES = 128, MAX_SET_PROBES = 40;
constexpr unsigned SET_SLOTS_PER_KEY = 3;  // a fuller set is slow

// A range guessed from a sample is widened on each side by at least so many bins.
constexpr unsigned MIN_GUESS_MARGIN = 400;
// 32-bit keys are paged with no survey if their sample spans one part in so many of all keys.
constexpr unsigned WHOLE_KEY_DIVISOR = 8;

// With so many splitters in one cell, a partition tries cells that grow logarithmically.
constexpr unsigned CROWDED_CELL = 32;

// Up to so many rows for each unique, a pass over all rows is faster than a random access for each unique:
// to mark first rows, and to read wide rows whose words lie far apart.
constexpr unsigned MARKING_ROWS_PER_UNIQUE = 4, TRANSPOSING_ROWS_PER_UNIQUE = 8;
