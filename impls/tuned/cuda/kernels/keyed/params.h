// What the host tells the kernels of unique_segments, reduce_by_key and return_order.
#pragma once
// In a block of the kernels of unique_segments, except `pairs`. Two such blocks share a processor, and hide
// each other's waits.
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

// A tile is the elements that one block groups in shared memory. A longer segment is called long.
// The 26 bytes for each element are TileMemory's, in tiles.cuh.
HOST_DEVICE constexpr u32 segment_tile(u32 pool_bytes) {
    return minimum(8u, pool_bytes / 26) * SEGMENT_THREADS;
}

// The long segments are counted in one word: their total length in these bits, and their number above.
// A tile has at least 2^10 elements, so that word fits in a message.
constexpr int LENGTH_BITS = 35;

// What a kernel tells the host, in the low bits of a message. The rest of the message is a number.
enum class Verdict : u8 {
    DONE,  // with the number of uniques
    BAD_OFFSETS,
    NEEDS_PAIRS,  // the input is for pairs.cu
    HAS_LONG,     // with the count of long segments
    RANKED,       // the long segments have bitmaps
    SPLIT,        // the long segments have buckets; with the total length of those
};
constexpr int VERDICT_BITS = 3;
HOST_DEVICE u64 message(u64 number, Verdict verdict) { return number << VERDICT_BITS | u8(verdict); }

// The keys that each long segment's bitmap covers: bit i stands for key low + i, up to i = top.
struct BitmapRange {
    u64 low;
    u32 top, cells_each;
};

// A long segment has at most one bucket for each so many elements.
HOST_DEVICE constexpr u32 bucket_spacing(u32 tile) { return tile / 8; }

// The long segments. A segment's slot is its place in the list of them.
struct LongSegments {
    u64 slots, elements;

    // Only for ragged segments. By slot: where it starts in the input, among the long segments' elements, and
    // in the output values.
    Index *input_starts, *element_starts, *value_starts;
    Index* slot_by_position;  // indexed by a segment's start in the input, divided by the length of a tile

    // If their keys are close together: see bitmaps.cuh.
    BitmapRange* range;
    Cell* cells;
    u64 max_cells;
    Index *counts, *firsts;  // by rank among the uniques of all long segments; null if not needed

    // Otherwise: see buckets.cuh. These share their memory with those above, and are null if not needed.
    u64* splitters;
    Index *bucket_sizes, *bucket_starts, *splitter_counts;
    Index* first_zeros;  // by slot, for floats: where the first zero is, which gives the unique its sign
    Word* bucketed;
    Index* places;  // for each element, where its key is in `bucketed`

    // The results of grouping the buckets.
    const i64* bucket_value_offsets;
    Outputs bucket_out;
};

struct SegmentsParams {
    Matrix matrix;
    Offsets offsets;
    Outputs out;  // with room for as many uniques as there can be
    i64* value_offsets;
    Barrier barrier;
    u64* mailbox;
    u64 seed;
    u32 blind_bits;  // as in Tuning

    Range* partials;      // two for each block
    u64 tiles;            // for rows their number, and otherwise a bound on it
    Index* tile_uniques;  // plus one, or zero until it is known

    // For ragged segments. Both lists end with one more entry.
    Cell* tile_heads;  // a bit for each segment
    Index *tile_count, *tile_segments, *tile_begins;

    LongSegments longs;
};

// Each element and the number of its segment, as a key that `unique` can sort.
struct PairsParams {
    Matrix matrix;
    Offsets offsets;
    Barrier barrier;
    Range *partials, *whole;  // for each block, and for the whole input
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
    for (u64 rest = (maximum<u64>(uniques, 1) - 1) >> DIGIT_BITS; rest; rest >>= DIGIT_BITS) ++passes;
    return passes;
}

#ifdef WORD
struct alignas(2 * sizeof(Index)) Placed {
    Index label, row;
};
#else
struct Placed;
#endif

struct OrderSpace {
    Index* histograms;   // for each block and digit
    Placed* buffers[2];  // pass i writes to buffer i % 2
};

struct OrderParams {
    const i64* inverse;
    u64 rows, uniques;
    const i64* total;  // if set, it holds the number of uniques
    i64* order;        // if null, the last pass leaves the rows and their labels in its buffer
    OrderSpace space;
    Barrier barrier;
};

enum class Reduction : u8 { SUM, MEAN, MIN, MAX };

// The arithmetic that serves a reduction of some dtype: see reductions.cuh.
enum class Accumulator : u8 { EXTREME, NARROW_FLOAT, INTEGER, DOUBLE, COMPENSATED };

// The bytes that it takes for one column.
HOST_DEVICE constexpr u32 total_size(Accumulator accumulator, u32 word_bytes) {
    if (accumulator == Accumulator::EXTREME) return maximum(word_bytes, 4u);
    return accumulator == Accumulator::COMPENSATED ? 16 : 8;
}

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

    // For `scatter`, which takes so many labels in each pass over the rows.
    u64 pass_labels;
    void* totals;  // for one pass; null if they lie in `out`

    // For `gather`.
    const Placed* placed;
    Index* partial_labels[2];
    void* partial_totals[2];
};
