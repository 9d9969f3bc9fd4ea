// Reading, packing, comparing, hashing and writing rows, by the rules in keys.py.
#pragma once
#include "grid.cuh"

constexpr Field NAN_KEY = Word(~Word(0));

#ifndef PACK_LOAD  // a kernel that needs the L2 cache for a table streams its input past it
#define PACK_LOAD __ldg
#endif

DEVICE const Word* address_of(const Job& job, Index row, u64 column) {
    return job.input + (row * job.row_step + (FLAT ? 0 : column * job.column_step));
}

DEVICE Field word_at(const Job& job, Index row, u64 column) { return __ldg(address_of(job, row, column)); }

DEVICE bool is_nan(const Job& job, Field word) {
    return FLOATING && ((word & Field(job.sign - 1)) > Field(job.limit) || word == Field(job.odd_nan));
}

DEVICE Field key_of(const Job& job, Field word) {
    Field sign = job.sign, zero = sign - 1, magnitude = word & zero;
    if (!FLOATING) return word ^ sign;
    return is_nan(job, word) ? NAN_KEY : word & sign ? zero - magnitude : zero + magnitude;
}

// The key of `word`, which came from that place. Both parts of a complex number are NaN if either is.
DEVICE Field key_in(const Job& job, Field word, Index row, u64 column) {
    if (is_complex(job) && is_nan(job, word_at(job, row, column ^ 1))) return NAN_KEY;
    return key_of(job, word);
}

DEVICE Field key_at(const Job& job, Index row, u64 column) {
    return key_in(job, word_at(job, row, column), row, column);
}

DEVICE Word word_of(const Job& job, const Layout& layout, Field key) {
    Field sign = job.sign, zero = sign - 1;
    if (!FLOATING) return key ^ sign;
    if (key == NAN_KEY) return layout.nan_word;
    return key == zero ? layout.zero_word : key > zero ? key - zero : (zero - key) | sign;
}

// Pack the N rows `row(0)`, ..., with the loads of one column in flight together. Rows past the end repeat
// the last.
template <int N, class T, class Row>
DEVICE void pack(const Job& job, const Layout& layout, T (&keys)[N], Row row) {
    Index last = job.rows - 1;
#pragma unroll
    for (int j = 0; j < N; ++j) keys[j] = 0;
    for (int column = 0; column < column_count(job); ++column) {
        if (!FLAT && !layout.bits[column]) continue;
        Field words[N], low = layout.low[column];
        int drop = layout.drop[column], shift = FLAT ? 0 : layout.shift[column];
#pragma unroll
        for (int j = 0; j < N; ++j) words[j] = PACK_LOAD(address_of(job, least<Index>(row(j), last), column));
#pragma unroll
        for (int j = 0; j < N; ++j) {
            Field key = key_in(job, words[j], least<Index>(row(j), last), column);
            keys[j] |= T(Packed((key - low) >> drop) << shift);
        }
    }
}

// Calls `use(row, key)` for every row, and `between()` on all of a block's threads after each batch.
template <int N, class Use, class Between>
DEVICE void for_each_key(const Job& job, const Layout& layout, Use use, Between between) {
    Index rows = job.rows, stride = grid_threads();
    for (Index base = Index(blockIdx.x) * blockDim.x; base < rows; base += N * stride) {
        auto row = [&](int j) { return base + j * stride + threadIdx.x; };
        Packed keys[N];
        pack(job, layout, keys, row);
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (row(j) < rows) use(row(j), keys[j]);
        between();
    }
}

// Negative, zero or positive as row `a` sorts before, with or after row `b`.
DEVICE int compare_rows(const Job& job, Index a, Index b) {
    constexpr int BATCH = FLAT ? 1 : 4;
    u64 columns = FLAT ? 1 : job.columns;
    for (u64 base = 0; base < columns; base += BATCH) {
        Field left[BATCH], right[BATCH];
#pragma unroll
        for (int j = 0; j < BATCH; ++j) {
            u64 column = least(base + j, columns - 1);
            left[j] = word_at(job, a, column);
            right[j] = word_at(job, b, column);
        }
#pragma unroll
        for (int j = 0; j < BATCH; ++j) {
            if (left[j] == right[j] && !is_complex(job)) continue;
            u64 column = least(base + j, columns - 1);
            Field x = key_in(job, left[j], a, column), y = key_in(job, right[j], b, column);
            if (x != y) return x < y ? -1 : 1;
        }
    }
    return 0;
}

// Ties are rare, and inlining this at every comparison would triple the time to compile.
static __device__ __noinline__ bool row_precedes(const Job& job, Index a, Index b) {
    int order = compare_rows(job, a, b);
    return order ? order < 0 : a < b;
}

// The low bits that hold a row's number. They are never all set.
DEVICE Index row_number_mask(const Job& job) { return (Index(1) << bit_length(job.rows)) - 1; }

// Whether the row holds a NaN that makes it differ from every row.
DEVICE bool stands_alone(const Job& job, Index row) {
    bool found = false;
    if (splits_nan(job))
        for (u64 column = 0; column < (FLAT ? 1 : job.columns); ++column)
            found |= is_nan(job, word_at(job, row, column));
    return found;
}

DEVICE u64 mix(u64 value) {
    value *= 0x9E3779B97F4A7C15ull;
    return (value ^ (value >> 32)) * 0xD6E8FEB86659FD93ull;
}

DEVICE bool is_wide(const Job& job) { return !FLAT && job.columns > PACKED_COLUMNS; }

DEVICE void write_count(const Job& job, u64 rank, Index count) {
    if (is_staged(job))
        job.staged[rank].count = count;
    else if (job.out.counts)
        job.out.counts[rank] = count;
}

// Write a unique's values from its row, and its index. Wide rows are always staged.
DEVICE void write_row(const Job& job, u64 rank, Index row) {
    if (is_staged(job)) return void(job.staged[rank].row = row);
    if (job.out.first) job.out.first[rank] = row;
    for (int column = 0; column < column_count(job); ++column)
        job.out.values[rank * column_count(job) + column] = word_at(job, row, column);
}

DEVICE bool needs_rows(const Job& job, const Layout& layout) {
    return job.out.first || !layout.unpackable || is_staged(job);
}

// The same, from its key where that suffices. `row` need only be right if `needs_rows`.
DEVICE void write_unique(const Job& job, const Layout& layout, u64 rank, Packed key, Index row) {
    if (!layout.unpackable || is_staged(job)) return write_row(job, rank, row);
    if (job.out.first) job.out.first[rank] = row;
    for (int column = 0; column < column_count(job); ++column) {
        int bits = layout.bits[column];
        Field field = FLAT ? key : bits ? key >> layout.shift[column] & (~u64(0) >> (64 - bits)) : 0;
        Field column_key = Field(layout.low[column]) + (field << layout.drop[column]);
        job.out.values[rank * column_count(job) + column] = word_of(job, layout, column_key);
    }
}

// The survey's layout, in shared memory.
DEVICE const Layout& load_layout(const Job& job) {
    __shared__ Layout layout;
    if (threadIdx.x < sizeof(Layout) / 8)
        ((u64*)&layout)[threadIdx.x] = ((const u64*)&job.control->layout)[threadIdx.x];
    __syncthreads();
    return layout;
}
