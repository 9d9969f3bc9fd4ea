// What every kernel is told. Needs no toolkit header, so NVRTC compiles it anywhere.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// The host defines these for each variant that it compiles.
#ifndef WORD
#define WORD u32   // an input word
#define KEY u64    // a stored key
#define INDEX u32  // a row number: u64 from 2^30 rows on
#define FLAT 0     // whether a row is one word
#define FLOATING 1
#endif
typedef WORD Word;
typedef KEY Key;
typedef INDEX Index;

template <bool wide>
struct Register {
    typedef u32 type;
};
template <>
struct Register<true> {
    typedef u64 type;
};
typedef Register<sizeof(Word) == 8>::type Field;            // holds a word or its key
typedef Register<!FLAT || sizeof(Word) == 8>::type Packed;  // holds a row's packed key

constexpr int PACKED_COLUMNS = 8;  // as in keys.py
constexpr int MAX_COLUMNS = FLAT ? 1 : PACKED_COLUMNS;

// How rows pack, by the rules in keys.py: a column's field is (key - low) >> drop, at bit `shift`.
struct Layout {
    u64 low[PACKED_COLUMNS];
    u64 top;                  // the largest packed key
    u64 zero_word, nan_word;  // a zero and a NaN that the input holds
    u8 drop[PACKED_COLUMNS], bits[PACKED_COLUMNS], shift[PACKED_COLUMNS];
    bool whole;       // rows tie exactly when their keys do
    bool exact;       // ... and rows that tie are one unique
    bool unpackable;  // a key gives back the row's words
    bool plain;       // words tie only if they are the same
    bool ordered;
};

// Device memory that the kernels of one call share. It starts as garbage.
struct Control {
    u64 ready;  // the launch's ticket, once the next three are zero
    u32 arrived, failed;
    u64 listed;
    u64 total;  // the number of uniques
    Layout layout;
    u32 passes, cut, digit_of_pass[8];  // the radix sort's plan
    u64 partials[1];                    // rows of a value for each block: two, and three for each column
};

static_assert(sizeof(Control) - sizeof(u64) <= 192, "job.py allocates this much");

struct Outputs {
    Word* values;
    i64 *counts, *first;  // null if not wanted
    u64 capacity;         // uniques beyond it are counted, but not written
};

// A unique that `deliver` is to fetch from the input.
struct Staged {
    Index row, count;
};

// Mirrored field by field in job.py.
struct Job {
    const Word* input;
    u64 rows, columns, row_step, column_step;
    u64 sign, limit, odd_nan, paired, split_nan;
    Outputs out;
    Staged* staged;  // if set, uniques go here, and only the capacity of `out` counts
    i64* inverse;
    Control* control;
    volatile u64* mailbox;  // pinned host memory, or null if the host will not wait
    u64 ticket;             // differs from launch to launch
    Key* keys[2];           // a sort ends in the first
    Index* ids[2];          // what travels with the keys, or null
    Index* ranks;
    Index *tally, *earliest;  // for each bin: its count, later its rank; its first row
    u64* slots;
    u64 bins, shared_words, seed;
    void* status;  // look-back words, marks, a sketch or buckets
    Index* histograms;
    u64 step, shortcut;
    Outputs source;
    i64 *order, *total;
    u64 fill[2], first_fill;
};

#define KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#define DEVICE __device__ __forceinline__
#ifndef SHARED_POOL
extern __shared__ u64 shared_pool[];
#define SHARED_POOL(name) u64* name = shared_pool
#endif

template <class T>
DEVICE T least(T a, T b) {
    return b < a ? b : a;
}
template <class T>
DEVICE T most(T a, T b) {
    return a < b ? b : a;
}
DEVICE int bit_length(u64 x) { return 64 - __clzll(x); }
DEVICE bool splits_nan(const Job& job) { return FLOATING && job.split_nan; }
DEVICE bool is_complex(const Job& job) { return FLOATING && !FLAT && sizeof(Word) >= 4 && job.paired; }
DEVICE bool is_staged(const Job& job) { return !FLAT && job.staged; }
DEVICE int column_count(const Job& job) { return FLAT ? 1 : int(least<u64>(job.columns, PACKED_COLUMNS)); }
