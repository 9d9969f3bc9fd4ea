// One pass for the ranges of the leading columns, and the layout of keys that follows from them.
#pragma once
#include "rows.cuh"

DEVICE Range no_range() { return {NAN_KEY, 0, 1u << 31, 0}; }

DEVICE void widen(Range& range, const Range& other) {
    range = {minimum(range.low, other.low), maximum(range.high, other.high), range.varied | other.varied,
             range.seen | other.seen};
}

DEVICE Range warp_range(const Range& own) {
    return {warp_min(Field(own.low)), warp_max(Field(own.high)), warp_or(own.varied), warp_or(own.seen)};
}

// For a whole warp.
DEVICE Range union_of(const Range* ranges, u32 length) {
    Range range = no_range();
    _Pragma("unroll 2") for (u32 i = lane_id(); i < length; i += 32) widen(range, ranges[i]);
    return warp_range(range);
}

DEVICE u32 surveyed_columns(const Matrix& m) { return minimum<u64>(columns_of(m), PACKED_COLUMNS); }

// This block's share of `count` rows, as one of `blocks`. Warp c returns the range of column c.
// Each thread keeps to one column, and neighbouring threads read neighbouring words.
template <int N, class Row>
DEVICE Range survey_share(const Matrix& m, Index count, Row row_at, u32 block, u32 blocks) {
    u32 columns = surveyed_columns(m), height = THREADS / columns;
    bool across = m.column_step < m.row_step;
    u32 column = FLAT ? 0 : across ? thread_id() % columns : thread_id() / height;
    u32 line = FLAT ? thread_id() : across ? thread_id() / columns : thread_id() % height;
    bool active = column < columns && line < height;
    Field low = NAN_KEY, high = 0;
    u32 varied = 1u << 31, seen = 0;
    u32 reference = active ? key_in(m, word_at(m, row_at(0), column), row_at(0), column) : 0;
    ROLLED for (Index base = block * height + line; active && base < count; base += N * blocks * height) {
        Index rows[N];
        Field words[N];
        UNROLL for (int j = 0; j < N; ++j) rows[j] =
            row_at(minimum<Index>(base + j * blocks * height, count - 1));
        UNROLL for (int j = 0; j < N; ++j) words[j] = word_at(m, rows[j], column);
        UNROLL for (int j = 0; j < N; ++j) {
            Field key = key_in(m, words[j], rows[j], column);
            if (FLAT && splits_nan(m) && key == NAN_KEY) continue;
            if (FLOATING) seen |= key == NAN_KEY ? ANY_NAN : words[j] == Field(m.sign) ? MINUS_ZERO : 0;
            low = minimum(low, key), high = maximum(high, key), varied |= u32(key) ^ reference;
        }
    }
    Range own{low, high, varied, seen}, *ranges = pool_as<Range[THREADS]>();
    __syncthreads();
    if (FLAT) own = warp_range(own);
    if (FLAT ? lane_id() == 0 : active) ranges[FLAT ? warp_id() : column * height + line] = own;
    __syncthreads();
    return warp_id() < columns ? union_of(ranges + warp_id() * height, FLAT ? 32 : height) : no_range();
}

// Set `found.layout`, given each warp's range from the survey.
DEVICE void arrange(const Matrix& m, Range range) {
    __shared__ Range ranges[PACKED_COLUMNS];
    if (lane_id() == 0) ranges[warp_id()] = range;
    __syncthreads();
    if (warp_id() == 0) {
        Layout& layout = found.layout;
        u32 column = lane_id();
        range = ranges[column];
        u64 span = range.high > range.low ? range.high - range.low : 0;
        int steady = __ffs(range.varied) - 1, needed = bit_length(span >> steady);
        int through = warp_inclusive_sum(needed), all = minimum(__shfl_sync(FULL_WARP, through, 31), 64);
        int bits = maximum(0, needed - maximum(0, through - 64));
        int drop = bits ? steady + needed - bits : 0, shift = bits ? all - minimum(through, 64) : 0;
        layout.low[column] = range.low;
        layout.drop[column] = drop, layout.bits[column] = bits, layout.shift[column] = shift;
        u64 top = warp_sum(bits ? span >> drop << shift : u64(0));
        u32 used = __ballot_sync(FULL_WARP, bits), cut = __ballot_sync(FULL_WARP, bits < needed);
        u32 seen = warp_or(range.seen);
        if (column == 0) {
            layout.top = top;
            layout.columns = 32 - __clz(used);
            layout.settled = splits_nan(m) && seen & ANY_NAN ? 0 : cut ? __ffs(cut) - 1 : surveyed_columns(m);
            layout.exact = layout.settled == columns_of(m);
            layout.unpackable = layout.exact && (FLAT || (!seen && !WIDE));
            layout.nan_apart = FLAT && splits_nan(m);
        }
    }
    __syncthreads();
}

// For single elements, which need no survey: an element's key is its word's.
DEVICE void keep_whole_keys(const Matrix& m, bool nan_apart) {
    record([&] {
        Layout& layout = found.layout;
        layout.low[0] = layout.drop[0] = 0;
        layout.top = NAN_KEY;
        layout.nan_apart = nan_apart && splits_nan(m);
        layout.exact = nan_apart || !splits_nan(m);
        layout.unpackable = true;
        found.is_guess = true;  // a survey could find a narrower range
    });
}

DEVICE void survey_in_block(const Matrix& m, Rows rows) {
    arrange(m, survey_share<4>(m, rows.count, rows, 0, 1));
}

// The same by the whole grid, with a grid barrier, or by one block `alone`.
DEVICE void survey(const Matrix& m, Rows rows, Range* partials, Grid& grid, bool alone = false) {
    Range range = survey_share<8>(m, rows.count, rows, alone ? 0 : block_id(), alone ? 1 : grid_blocks());
    if (!alone) {
        bool owns_column = warp_id() < surveyed_columns(m);
        if (owns_column && lane_id() == 0) partials[warp_id() * grid_blocks() + block_id()] = range;
        grid.sync();
        range = owns_column ? union_of(partials + warp_id() * grid_blocks(), grid_blocks()) : no_range();
    }
    if (thread_id() == 0) found.is_guess = false;
    arrange(m, range);
}

// A random position in the i-th of 2^bits equal stretches of [0, count).
DEVICE Index sampled(Index count, u32 i, u32 bits, u64 seed) {
    u32 fraction = i << (32 - bits) | mix(seed + i) >> (32 + bits);
    return sizeof(Index) == 4 ? __umulhi(fraction, count) : __umul64hi(u64(fraction) << 32, count);
}

// A single element's key for each thread. Every block draws the same ones.
DEVICE Field sample_key(const Matrix& m, u64 seed) {
    return key_of(m, word_at(m, sampled(m.rows, thread_id(), 10, seed), 0));
}

// Sets `found.repeats`, from a key for each thread. Every block must get the same answer, so it may not
// depend on which thread comes first.
OUTLINED void count_repeats(Key key) {
    constexpr u32 LINES = 4 * THREADS;
    struct Storage {
        u32 prints[LINES], repeats[LINES];
    };
    Storage& table = pool_as<Storage>();
    __syncthreads();
    fill_shared(&table, sizeof table, 0);
    __syncthreads();
    u32 print = u32(mix(key) >> 32) | 1, line = __umulhi(print, LINES), held;
    ROLLED while ((held = atomicCAS(&table.prints[line], 0u, print)) && held != print) line =
        (line + 1) % LINES;
    if (held == print) atomicAdd(&table.repeats[line], 1u);
    u32 count = __syncthreads_count(held == print);
    u32 singles = __syncthreads_count(!table.repeats[line]);
    bool skewed = __syncthreads_or(table.repeats[line] + 1 >= FREQUENT_IN_SAMPLE);
    if (thread_id() == 0) found.repeats = {count, singles, skewed};
    __syncthreads();
}

// The range of the sampled keys, for the first warp.
DEVICE Range sample_range(const Matrix& m, Field key, Field reference) {
    __shared__ Range ranges[32];
    Range own{key, key, u32(key ^ reference) | 1u << 31, 0};
    own = warp_range(splits_nan(m) && key == NAN_KEY ? no_range() : own);
    if (lane_id() == 0) ranges[warp_id()] = own;
    __syncthreads();
    return warp_id() == 0 ? warp_range(ranges[lane_id()]) : no_range();
}
