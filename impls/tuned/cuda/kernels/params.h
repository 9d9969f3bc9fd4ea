// What the host tells each kernel. The host's compiler and the device's both read this file.
#pragma once
#include "tuning.h"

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
constexpr u32 MAX_BLOCKS = 1024;        // in a launch with a roll call
constexpr u32 NARROW_COLUMNS = 8;   // a thread reads a row of up to this many words; lanes share wider ones
constexpr u32 PACKED_COLUMNS = 32;  // the leading columns that may go into a key
constexpr u32 PAIRED_ROWS = 32;     // the most rows that are compared pair by pair
constexpr u32 MAX_LOCAL_BUCKETS = 512;  // that one block can choose the splitters for
constexpr u32 MAX_RANGES = 128;         // that a larger sample is cut into at first
constexpr u32 SEGMENTS_PER_THREAD = 2;  // when a block gathers a bucket from the tiles
constexpr u32 OFFSET_RUN = 8;           // buckets whose offsets in one tile lie together
constexpr u32 RUN_ITEMS = 8;            // for each thread of `consecutive`, in a tile
constexpr u32 FRAC_THREADS = 256, FRAC_BLOCK_BYTES = 32 * FRAC_THREADS;

template <class T>
HOST_DEVICE constexpr T minimum(T a, T b) {
    return b < a ? b : a;
}
template <class T>
HOST_DEVICE constexpr T maximum(T a, T b) {
    return a < b ? b : a;
}
template <class T>
HOST_DEVICE constexpr T divide_up(T a, T b) {
    return (a + b - 1) / b;
}

// What fits in a block's dynamic shared memory. Every number is for one thread. `pool_as` checks each layout.
struct Room {
    u32 pool_bytes, key_bytes, index_bytes;

    // The items that a block can rank: see Storage in ranking.cuh.
    HOST_DEVICE constexpr u32 items() const {
        return minimum(8u, pool_bytes / (key_bytes + 2 * index_bytes + 10));
    }
    // The items that it can partition: see PartitionStorage in partition.cuh.
    HOST_DEVICE constexpr u32 tile_items() const {
        return minimum(16u, (pool_bytes - items() * (key_bytes / 2 + index_bytes + 6)) / (key_bytes + 4));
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

// How a partition cuts up its rows: into tiles by position, and into buckets by key.
struct Cuts {
    u64 tiles;
    u32 tile_length;
    u32 buckets;      // at most
    u32 sample_bits;  // one block can rank the 2^sample_bits sampled rows; zero if the blocks share a larger
                      // sample
};

// The kernels of `unique`, in the order in which they can run. See kernels/common/steps.cuh.
enum class Step : u8 {
    CHOOSE,
    HASH,
    RUNS,
    FEW,
    BITMAP,
    SET,
    PAGES,
    SPLITTERS,
    DISTRIBUTE,
    PARTITION,
    BUCKETS,
    RESULTS,
    DONE
};
HOST_DEVICE constexpr u32 bit_of(Step step) { return 1u << u32(step); }

// What a sample of THREADS keys tells of their number.
struct Repeats {
    u32 count;    // of the sampled keys that equal an earlier one, near enough
    u32 singles;  // of those that equal no other
    bool skewed;  // whether some key is frequent
};

// Uniques in their final order, for `results` to copy. Arrays that are not needed are null.
struct UniqueList {
    Key* keys;
    Index *firsts, *counts;
};

// What a step has learnt, and hands on to the next.
struct Found {
    Layout layout;
    Repeats repeats;
    UniqueList list;  // if the strategy leaves one
    Cuts cuts;        // of the sort's first partition
    u64 sort_rows;    // how many rows the sort takes
    u64 distinct;     // the uniques that the strategy holds
    u64 total;        // those, and the NaNs that were set apart
    u32 seen;         // bits of Seen
    u32 splitters;    // of the sort's first partition
    u32 route;        // a bit for each step that has run
    Step next;
    Strategy strategy;
    bool is_guess;     // `layout` does not come from a survey
    bool needs_ranks;  // the few uniques that `hash_rows` has listed are not in order yet
    bool sorts_set;    // the sort takes the set's keys, and not the input
    bool has_total;    // the host has been told `total`
    bool has_inverse;  // the inverse is written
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
    u64 next_bucket, next_unique;  // cursors of the sort, and of the pages
    u32 seen_by_partition;
    Found handovers[2];       // a step reads one, and writes the other
    u64 present[MAX_BLOCKS];  // by block: the launch's ticket, once that block runs
    Seat seats[MAX_BLOCKS];
};

// What a Grid needs. The caller sets `control`, and Call::launch the rest.
struct Barrier {
    Control* control;
    u64 ticket;      // differs from launch to launch; zero for a launch without a roll call
    u32 min_wait;    // cycles that the roll call always waits for missing blocks
    u64 job_cycles;  // an estimate of the kernel's time if every block takes part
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

struct SortRules {
    u32 capacity;  // the items that a block can rank
    u32 min_tile, max_tile;
    u32 min_bucket, usual_bucket;
    u32 oversampling;      // rows in a shared sample, for each bucket; a power of two
    u32 group_buckets;     // with two levels, the buckets in each group; zero with one level
    bool samples_locally;  // whether each block chooses the splitters for itself, with no step `splitters`

    HOST_DEVICE u32 max_buckets() const { return capacity / 2 - 1; }
    HOST_DEVICE u64 max_tiles(u64 rows, u64 blocks) const {
        return minimum(divide_up<u64>(rows, min_tile), divide_up(rows, blocks * max_tile) * blocks);
    }
    // That a shared sample is cut into at first.
    HOST_DEVICE u32 ranges(u32 buckets) const { return minimum(buckets * oversampling / 64, MAX_RANGES); }

    // For the first partition. With two levels, its buckets are the groups. Fewer rows never get more
    // buckets.
    HOST_DEVICE Cuts cuts(u64 rows, u64 blocks) const {
        u32 length = divide_up(rows, 32 * max_tiles(rows, blocks)) * 32;
        u64 tiles = divide_up<u64>(rows, length);
        u64 buckets = divide_up<u64>(rows, usual_bucket);
        if (group_buckets)
            buckets = divide_up<u64>(buckets, group_buckets);
        else if (buckets > blocks)
            buckets = divide_up(buckets, blocks) * blocks;
        else
            buckets = maximum(buckets, minimum(blocks, rows / min_bucket));
        buckets = maximum<u64>(2, minimum<u64>(buckets, max_buckets()));

        // The fuller the buckets, the more precise the splitters must be.
        u64 twelfths_full = 12 * rows / (buckets * capacity);
        u64 samples = buckets * (twelfths_full < 3 ? 7 : twelfths_full < 5 ? 15 : oversampling - 1);
        u32 bits = 10;
        while (samples > 1u << bits) ++bits;
        while (samples_locally && 1u << bits > capacity) --bits;
        bool is_local = !group_buckets && 1u << bits <= capacity && buckets <= MAX_LOCAL_BUCKETS;
        return {tiles, length, u32(buckets), is_local ? bits : 0};
    }
};

// With two levels: the rows between two splitters of the first. They lie together in `items`.
struct Group {
    u64 begin, rows;
    u64 first_tile, tiles;
    u64 cursor;  // where the next of its rows go
    u64 distinct;
    u64 splitters;
};

// See strategies/sort.cuh. A slot is a bucket and the splitter that ends it.
struct SortSpace {
    SortRules rules;
    Cuts cuts;  // for all rows

    // A sample that the blocks share.
    Index* samples;  // `range_length` positions for each range
    u32* range_sizes;
    u32 range_length;
    Pile picked;  // by quantile
    u8* is_picked;

    Pile splitters;          // by slot, each with its first row
    Index* splitter_counts;  // by slot
    Key* items;              // the keys, with each tile in the order of its buckets
    u16* offsets;            // where each bucket starts in each tile: see `bucket_start`
    u64 offset_tiles;        // the tiles that `offsets` has room for
    // With one level, these three lie in the inverse if they are null.
    u16* origins;  // beside `items`: the low bits of each one's position before the partition
    u16* places;   // by position: its item's place in the tile
    u32* tails;    // beside `items`, for narrow rows

    // Only with two levels.
    Group* groups;
    Index* moved_rows;  // the row at each position
    Index* labels;      // by item, and in the end by position; after those, one for each group's splitter
    Index* bases;       // by slot: the rank of its first unique

    Pile uniques;  // without `rows`, a first row takes the place of a key that does not give back its row
    Index* counts;
    Index *starts, *distinct;  // by slot: its stretch of `uniques`
};

// See pages.cu.
constexpr u32 MAX_PAGES = 4096;
constexpr u64 MAX_PAGED_ROWS = 3ull << 30;  // so that 32 bits can number them, with room to round up

// The layout of shared memory in pages.cu, from the bytes that a thread has.
struct PageRoom {
    u32 pool_bytes;

    HOST_DEVICE constexpr u32 tile_items() const { return minimum(32u, (pool_bytes - 20) / 4); }
    // A page has at most 2^page_bits() bins.
    HOST_DEVICE constexpr u32 page_bits() const {
        u32 bits = 20;
        while ((1u << bits) / 8 / THREADS + 16 > pool_bytes) --bits;
        return bits;
    }
};

struct PageSpace {
    u64 bins;       // the most that there is room for; zero if the strategy may not run
    u32 min_pages;  // pages shrink until there are about this many
    u32 min_part;   // a page with more rows than this, and more than a block's share, is split into parts
    u32 tile_length, tiles;
    u32* items;       // the rows' bins, with each tile in the order of its pages
    u16* offsets;     // where each page starts in each tile
    u32* sizes;       // by page: its rows
    u32* parts_done;  // by page
    u32* distinct;    // by page
    u32* uniques;     // each page has a stretch as long as its rows
    Key* list;        // where the uniques go if not straight to the outputs; it may overlap `items`
};

// See few_keys.cu.
struct FewSpace {
    u32 max_expected;  // the most uniques that the sample may suggest; zero if the strategy may not run
    u32 slots;
    UniqueList table;  // by slot; one more slot stands for the key that marks a free one
    u32* used_slots;
    UniqueList list;
};

struct SetSpace {
    u32 slots;
    u32 min_repeats, min_skewed_repeats;  // in a sample of THREADS keys, for the set to be tried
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

// Only one strategy is at work at a time, so their parts overlap.
struct Scratch {
    Range* partials;  // for each column and block
    Cell* marks;      // a bit for each row
    Index* run_starts;
    Index* rank_of_row;  // for `copy_in_input_order`
    Index* chosen;       // each unique's row, if rows are wide
    TableSpace dense, bitmap;
    SortSpace sort;
    FewSpace few;
    SetSpace set;
    PageSpace pages;
    HashSpace hash;
};

// What a kernel tells the host. Its `mailbox` is host memory for one, or null if the host will not wait.
struct Message {
    u64 total;  // of uniques
    Strategy strategy;
    u32 route = 0;            // as in Found
    Step needs = Step::DONE;  // a step that the host has yet to launch; there is no total then

    HOST_DEVICE u64 pack() const { return total << 20 | route << 8 | u32(needs) << 4 | u32(strategy); }
    static HOST_DEVICE Message unpack(u64 word) {
        return {word >> 20, Strategy(word & 0xf), u32(word >> 8 & 0xfff), Step(word >> 4 & 0xf)};
    }
};
static_assert(u32(Step::DONE) <= 12, "a route must fit in 12 bits");

struct SingleParams {
    Matrix matrix;
    Request request;
    Outputs out;
    u64* mailbox;
};

// Bits of the macro OPTION for the steps. Each leaves out code that a call cannot need, to compile faster.
enum StepOption : u32 {
    WITH_TWO_LEVELS = 1,     // for the sort's steps and `results`
    WITH_APPEARANCE = 2,     // for `results`: the order is that of appearance
    WITH_COUNTERS = 4,       // for `choose`: its table has counters, and not bits
    WITH_PAIRED_ROWS = 8,    // for `hash_rows`: the rows are few and long
    WITH_VECTORS = 16,       // for `hash_rows` and `find_runs`: as Matrix::vectors
    WITH_LOCAL_SAMPLE = 32,  // for `partition`: as SortRules::samples_locally
};

// For every step.
struct GroupParams {
    Matrix matrix;
    Request request;
    Outputs out;
    Scratch scratch;
    Barrier barrier;
    u64* mailbox;
    u64 seed;  // no sorted result depends on it; it keeps prepared keys from colliding

    u32 turn;          // how many steps the host has launched before this one
    u32 queued;        // a bit for each step that it launches before it waits
    bool shares_work;  // whether to hold a roll call even in a step with no grid barrier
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
