// What the host tells each kernel. The host's compiler and the device's both read this file.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// A kernel is compiled for one kind of input, by the macros that gpu.py lists. The host needs only addresses.
#ifdef WORD
typedef WORD Word;    // an element of the input, or half of a complex one
typedef KEY Key;      // a row's packed key
typedef INDEX Index;  // a row number
#define HOST_DEVICE __host__ __device__ __forceinline__
struct Cell;
#else
typedef void Word, Key, Index, Cell;
#define HOST_DEVICE inline
#endif

#ifndef BLOCK_THREADS  // segments.cu has its own
#define BLOCK_THREADS 1024
#endif
constexpr u32 THREADS = BLOCK_THREADS;  // in a block of every kernel but `frac`
constexpr u32 MAX_BLOCKS = 1024;  // in a launch with a roll call
constexpr u32 NARROW_COLUMNS = 8;   // a thread reads a row of up to this many words; lanes share wider ones
constexpr u32 PACKED_COLUMNS = 32;  // the leading columns that may go into a key
constexpr u32 PAIRED_ROWS = 32;     // the most rows that are compared pair by pair
constexpr u32 OVERSAMPLING = 32;    // sampled rows for each bucket
constexpr u32 MOST_SHARES = 512;    // that a block cuts a sample of its own into
constexpr u32 MOST_RANGES = 128;    // that a larger sample is cut into at first
constexpr u32 BUCKET_GROUP = 8;     // buckets whose offsets in one tile lie together
constexpr u32 RUN_ITEMS = 8;        // for each thread of `consecutive`, in a tile
constexpr u32 FRAC_THREADS = 256, FRAC_BLOCK_BYTES = 32 * FRAC_THREADS;

template <class T>
HOST_DEVICE constexpr T least(T a, T b) {
    return b < a ? b : a;
}
template <class T>
HOST_DEVICE constexpr T most(T a, T b) {
    return a < b ? b : a;
}
template <class T>
HOST_DEVICE constexpr T divide_up(T a, T b) {
    return (a + b - 1) / b;
}

// What fits in a block's dynamic shared memory. All five are for one thread.
struct Room {
    u32 pool_bytes, key_bytes, index_bytes;

    // That a block can rank. See the layout in ranking.cuh.
    HOST_DEVICE constexpr u32 items() const {
        return least(8u, pool_bytes / (key_bytes + 2 * index_bytes + 10));
    }
    // That it can partition. See the layout in partition.cuh.
    HOST_DEVICE constexpr u32 tile_items() const {
        return least(16u, (pool_bytes - items() * (key_bytes / 2 + index_bytes + 6)) / (key_bytes + 4));
    }
};

// The input, as a matrix of words with a row for each element or slice.
struct Matrix {
    const Word* data;
    u64 rows, columns, row_step, column_step;
    u64 sign, limit, odd_nan;  // as Codec in keys.py
    bool boolean;
    bool split_nan;  // whether a row with a NaN differs from every row
    bool vectors;    // whether rows can be read 16 bytes at a time
};

enum class Order : u8 { ASCENDING, ANY, APPEARANCE, CONSECUTIVE };
enum class Strategy : u8 { AUTOMATIC, RUNS, DENSE, BITMAP, HASH, SORT };

struct Request {
    bool inverse, counts, first;
    Order order;
    Strategy force;
};

// The arrays that the caller gets. Those not asked for are null.
struct Outputs {
    Word* values;
    i64 *counts, *first, *inverse;
    u64 capacity;  // in uniques
    i64* total;    // set if the length is fixed: the outputs are then cut, or padded with `fill`
    u64 fill[2];
};

// How rows pack into keys: a column's field is (key - low) >> drop, at bit `shift`.
struct Layout {
    u64 low[PACKED_COLUMNS];
    u64 top;  // the largest key
    u8 drop[PACKED_COLUMNS], bits[PACKED_COLUMNS], shift[PACKED_COLUMNS];
    u32 columns;      // those past this many have no bits
    u32 settled;      // rows with equal keys agree in this many leading columns
    bool exact;       // rows with equal keys are one unique
    bool unpackable;  // a key gives back its row's words
    bool nan_apart;   // NaNs get no key, and are numbered after all other elements
};

// What `group` has learnt, and hands on to `deliver`.
struct Found {
    Layout layout;
    u64 distinct;  // the uniques that the strategy holds
    u32 seen;      // bits of Seen
    u32 splitters;
    Strategy strategy;
};

// What block 0 tells another block after the roll call. Both words are XORed with the launch's ticket, so
// that stale memory is not taken for them.
struct alignas(16) Seat {
    u64 number;  // the block's number among those that take part, or MAX_BLOCKS if it came too late
    u64 blocks;  // how many take part
};

// Device memory that the blocks of one call share. It starts as garbage.
struct Control {
    u32 arrived, seen;  // read together by the grid barrier
    u64 listed;
    Found found;
    u64 present[MAX_BLOCKS];  // by block: the launch's ticket, once that block runs
    Seat seats[MAX_BLOCKS];
};

// What a Grid needs. The caller sets `control`, and Call::launch the rest.
struct Barrier {
    Control* control;
    u64 ticket;        // differs from launch to launch; zero for a launch without a roll call
    u32 min_wait;      // cycles that the roll call always waits for missing blocks
    u64 job_cycles;    // an estimate of the kernel's time if every block takes part
};

// A column's keys. Only the low 32 bits of a key can be dropped.
struct Range {
    u64 low, high;
    u32 varied, seen;
};

// Scratch for a table indexed by the key itself.
struct TableSpace {
    u64 bins;  // the most that there is room for
    Cell* cells;
    Index *tally, *earliest, *labels;  // by bin for `dense`, by rank for `bitmap`
};

// Keys, and the numbers of their rows.
struct Pile {
    Key* keys;
    Index* rows;
};

// How a sort cuts up its rows: into tiles by position, and into buckets by key.
struct Cuts {
    u64 tiles;
    u32 tile_length;
    u32 buckets;      // at most
    u32 sample_bits;  // each block ranks 2^sample_bits rows; zero if the blocks share a larger sample
};

struct SortRules {
    u32 capacity;  // the items that a block can rank
    u32 least_tile, most_tile, least_bucket, usual_bucket;

    HOST_DEVICE u64 most_tiles(u64 rows, u64 blocks) const {
        return least(divide_up<u64>(rows, least_tile), divide_up(rows, blocks * most_tile) * blocks);
    }

    HOST_DEVICE Cuts cuts(u64 rows, u64 blocks) const {
        u32 length = divide_up(rows, 32 * most_tiles(rows, blocks)) * 32;
        u64 buckets = divide_up<u64>(rows, usual_bucket);
        buckets = buckets > blocks ? divide_up(buckets, blocks) * blocks
                                   : most(buckets, least(blocks, rows / least_bucket));
        buckets = most<u64>(2, least<u64>(buckets, capacity / 2 - 1));
        // The fuller the buckets, the more precise the splitters must be.
        u64 fill = 12 * rows / (buckets * capacity);
        u64 samples = buckets * (fill < 3 ? 7 : fill < 5 ? 15 : OVERSAMPLING - 1);
        u32 bits = 10;
        while (samples > 1u << bits) ++bits;
        return {divide_up<u64>(rows, length), length, u32(buckets),
                1u << bits <= capacity && buckets <= MOST_SHARES ? bits : 0};
    }
};

// The rows' keys are moved twice: into `items`, where each tile is ordered by bucket, and from there, once
// for each unique, into `uniques`.
struct SortSpace {
    SortRules rules;
    Cuts cuts;  // for all rows

    Index* samples;  // `range_length` rows for each range
    u32* range_sizes;
    u32 range_length;
    Pile picked;  // by quantile
    u8* is_picked;

    Pile splitters;  // each with its first row
    Index* splitter_counts;
    Key* items;
    u16* origins;  // beside `items`: the low bits of each one's position before the move
    u16* offsets;  // where each bucket's items start in each tile: see `bucket_start` in partition.cuh
    u16* places;   // for each row, where its label is; it and `origins` lie in the inverse if null
    u32* tails;    // beside `items`, for narrow rows; they lie in the inverse if there is one

    u64 span_rows;     // from here on, buckets of close keys become bitmaps
    Index* cursors;    // by Cursor
    u32 slices;        // this many blocks have room to split a bucket that outgrows shared memory,
    u64 slice_length;  // and no bucket may be longer than this
    Key* spare_keys;
    Index* spare_sources;  // two for each spare key

    Pile uniques;  // without `rows`, a first row takes the place of a key that does not give back its row
    Index *counts, *starts, *distinct;  // the last two by bucket
};

struct SetSpace {
    u32 slots;
    u32 least_repeats, least_skewed_repeats;  // in a sample of THREADS keys, for the set to be tried
    Key *table, *list;
};

struct HashSpace {
    u64 slots;
    Index *table, *slot_of_row;
    Index* list;             // each unique's first row
    Index *tally, *labels;   // by first row
    u64* first_differences;  // set if the rows are few and long
    u32 team;                // the lanes that share a row
    u32 block_sort_rows;     // up to this many uniques are sorted by one block
};

// The strategies take turns, so their parts overlap.
struct Scratch {
    Range* partials;  // for each column and block
    Cell* marks;      // a bit for each row
    Index* run_starts;
    Index* chosen;  // each unique's row, if rows are wide
    TableSpace dense, bitmap;
    SortSpace sort;
    SetSpace set;
    HashSpace hash;
};

// A kernel's `mailbox` is host memory for this word, or null if the host will not wait.
HOST_DEVICE u64 message(u64 total, Strategy strategy) { return total << 8 | u8(strategy); }

struct SingleParams {
    Matrix matrix;
    Request request;
    Outputs out;
    u64* mailbox;
};

struct GroupParams {
    Matrix matrix;
    Request request;
    Outputs out;
    Scratch scratch;
    Barrier barrier;
    u64* mailbox;
    u64 seed;  // no sorted result depends on it; it keeps prepared keys from colliding
};

struct DeliverParams {
    Matrix matrix;
    Request request;
    Outputs out;
    Scratch scratch;
    Barrier barrier;
};

struct ConsecutiveParams {
    Matrix matrix;
    Outputs out;
    Barrier barrier;
    u32* tiles;  // what each tile tells the later ones
    u64* mailbox;
};

struct FracParams {
    Matrix matrix;
    Word* out;
};
