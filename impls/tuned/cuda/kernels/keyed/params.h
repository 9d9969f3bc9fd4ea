// What the host tells the kernels of unique_segments, reduce_by_key and return_order.
#pragma once
// In a block of `segments`. Two such blocks share a processor, and hide each other's waits.
constexpr unsigned SEGMENT_THREADS = 512;

#include "../params.h"

// Where the segments start. Without `data`, they are rows of one length.
struct Offsets {
    const void* data;
    i64 step;
    u32 width;
    bool is_signed;
    u64 segments, row_length;
};

// The elements of a tile, for each thread. See the layout in tiles.cuh.
HOST_DEVICE constexpr u32 segment_items(u32 pool_bytes) { return least(8u, pool_bytes / 26); }

// A count of long segments holds their total length in these bits, and their number above.
constexpr int LENGTH_BITS = 36;

// What `segments` tells the host, in two bits. Above them is the number of uniques, or the count of those set
// apart.
enum class Verdict : u8 { DONE, BAD_OFFSETS, TOO_SPARSE, SET_APART };
HOST_DEVICE u64 message(u64 number, Verdict verdict) { return number << 2 | u8(verdict); }

struct SegmentsParams {
    Matrix matrix;
    Offsets offsets;
    Outputs out;  // with room for as many uniques as there can be
    i64* value_offsets;
    Barrier barrier;
    u64* mailbox;
    u64 seed;

    Range* partials;      // two for each block
    u64 tiles;            // for rows their number, and otherwise a bound on it
    Index* tile_uniques;  // plus one, or zero until it is known

    // For ragged segments. Both lists end with one more entry.
    Cell* tile_heads;  // a bit for each segment
    Index *tile_count, *tile_segments, *tile_begins;

    // For segments that are longer than a tile. Only ragged ones need the four lists.
    // Three are by slot: where it starts in the input, among the long segments, and in the values.
    Index *long_begins, *long_before, *long_bases;
    Index* long_slots;  // by the tile's worth of the input in which it starts
    u64 most_cells;
    Cell* cells;
    Index *tally, *earliest;  // by rank

    u64 most_apart;  // elements of long segments that may be set apart
    // Set for the second launch: their count, and their results.
    u64 apart_count;
    const i64* apart_offsets;
    Outputs apart;
};

// Each element and the number of its segment, as a key that `group` can sort.
struct PairsParams {
    Matrix matrix;
    Offsets offsets;
    Barrier barrier;
    Range* partials;  // for each block, and then the whole input's
    // For the columns in use, and above their byte whether the values have to be read from the input.
    u64* mailbox;
    u64* pairs;  // a column after another, or for unpacking a unique after another

    // Set for unpacking.
    i64* value_offsets;
    Word* values;
    const i64* first;
    u64 uniques;
};

constexpr u32 DIGIT_BITS = 9;  // of a label, that one counting pass places rows by

HOST_DEVICE u32 counting_passes(u64 uniques) {
    u32 passes = 1;
    for (u64 rest = (most<u64>(uniques, 1) - 1) >> DIGIT_BITS; rest; rest >>= DIGIT_BITS) ++passes;
    return passes;
}

struct Placed;  // a row and its label

struct OrderSpace {
    Index* histograms;  // for each block and digit
    Placed* buffers[2];
};

struct OrderParams {
    const i64* inverse;
    u64 rows, uniques;
    const i64* total;  // if set, it holds the number of uniques
    i64* order;
    OrderSpace space;
    Barrier barrier;
};

enum class Reduction : u8 { SUM, MEAN, MIN, MAX };

constexpr u32 CHUNK_ROWS = 32;  // that one thread adds up in order

// The partial results that adding up `rows` in chunks leaves: two for each chunk.
HOST_DEVICE u64 partial_rows(u64 rows) { return 2 * divide_up<u64>(rows, CHUNK_ROWS); }

struct ReduceParams {
    Matrix values;
    Reduction reduction;
    const i64 *inverse, *counts;  // counts only for a mean
    u64 uniques;
    void* out;
    Barrier barrier;

    void* totals;  // set to add with atomics; it may be `out`

    // Otherwise the rows are put in order.
    OrderSpace order;
    Index* partial_labels[2];
    void* partial_totals[2];
};
