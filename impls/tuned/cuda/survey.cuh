// One pass over the input for the columns' ranges and its order, and the layout that follows from them.
#pragma once
#include "rows.cuh"

enum Seen : u32 { PLUS_ZERO = 1, MINUS_ZERO = 2, DESCENT = 4 };

struct NoSketch {
    static constexpr bool wanted = false;
    DEVICE void add(u32) {}
    DEVICE void between() {}
};

// A block's share of the survey is its largest NaN word, its flags, then each column's least key, greatest
// key and varying bits. This combines two values, given their place in that list.
struct Combine {
    int which;
    template <class T>
    DEVICE T operator()(T a, T b) const {
        return which % 3 == 0 ? most(a, b) : which % 3 == 1 ? a | b : least(a, b);
    }
};

// Add one key to a row's hash, which need only be good enough to count by. Each NaN that stands alone counts.
DEVICE u32 absorb(const Job& job, u32 hash, Field key, Index row) {
    if (splits_nan(job) && key == NAN_KEY) key = row;
    if (sizeof(Field) == 8) hash += u32(u64(key) >> 32) * 0x9E3779B1u;
    hash = (hash ^ hash >> 15 ^ u32(key)) * 0x85EBCA6Bu;
    return (hash ^ hash >> 16) * 0xC2B2AE35u;
}

// Leave this block's share in the Control.
template <int N, class Sketch>
DEVICE void survey_rows(const Job& job, Sketch& sketch) {
    Field low[MAX_COLUMNS], high[MAX_COLUMNS], nan_word = 0;
    u32 varied[MAX_COLUMNS], flags = 0;  // only the low 32 bits of a key can be dropped
    Index rows = job.rows, stride = grid_threads();
    bool in_order = true;  // as far as this warp knows
#pragma unroll
    for (int c = 0; c < MAX_COLUMNS; ++c) {
        low[c] = high[c] = c < column_count(job) ? key_at(job, 0, c) : 0;
        varied[c] = 1u << 31;
    }
    for (Index base = Index(blockIdx.x) * blockDim.x; base < rows; base += N * stride) {
        auto row = [&](int j) { return least<Index>(base + j * stride + threadIdx.x, rows - 1); };
        u32 hashes[N] = {};
#pragma unroll
        for (int c = 0; c < MAX_COLUMNS; ++c) {
            if (c >= column_count(job)) break;
            Field words[N], reference = low[c];
#pragma unroll
            for (int j = 0; j < N; ++j) words[j] = word_at(job, row(j), c);
#pragma unroll
            for (int j = 0; j < N; ++j) {
                Field key = key_in(job, words[j], row(j), c);
                low[c] = least(low[c], key);
                high[c] = most(high[c], key);
                varied[c] |= u32(key ^ reference);
                if (Sketch::wanted) hashes[j] = absorb(job, hashes[j], key, row(j));
                if (FLOATING) {
                    flags |= words[j] == 0 ? PLUS_ZERO : words[j] == Field(job.sign) ? MINUS_ZERO : 0;
                    if (is_nan(job, words[j])) nan_word = most(nan_word, words[j]);
                }
            }
        }
#pragma unroll
        for (int j = 0; j < N; ++j) sketch.add(hashes[j]);
        if (in_order) {
#pragma unroll
            for (int j = 0; j < N; ++j)
                if (row(j) && compare_rows(job, row(j) - 1, row(j)) > 0) flags |= DESCENT;
            in_order = !__any_sync(FULL_WARP, flags & DESCENT);
        }
        sketch.between();
    }

    // Each warp reduces its own values; then a warp for each value reduces across the block.
    constexpr int VALUES = 3 * MAX_COLUMNS + 2;
    __shared__ Field by_warp[VALUES][32];
    auto keep = [&](int which, Field value) {
        if (lane_id() == 0) by_warp[which][warp_id()] = value;
    };
#pragma unroll
    for (int c = 0; c < MAX_COLUMNS; ++c) {
        if (c >= column_count(job)) break;
        keep(3 * c + 2, warp_reduce(low[c], Least()));
        keep(3 * c + 3, warp_reduce(high[c], Most()));
        keep(3 * c + 4, warp_reduce(varied[c], Either()));
    }
    keep(0, warp_reduce(nan_word, Most()));
    keep(1, warp_reduce(flags, Either()));
    __syncthreads();
    int warps = blockDim.x >> 5;
    for (int which = warp_id(); which < 3 * column_count(job) + 2; which += warps) {
        u64 value = warp_reduce(by_warp[which][least(lane_id(), warps - 1)], Combine{which});
        if (lane_id() == 0) job.control->partials[which * gridDim.x + blockIdx.x] = value;
    }
}

DEVICE void arrange(const Job& job, const u64* values, Layout& layout) {
    bool whole = !is_wide(job), has_nan = values[0] != 0;
    int used = 0;
    for (int c = 0; c < column_count(job); ++c) {
        int steady = __ffs(u32(values[3 * c + 4])) - 1;
        int needed = bit_length((values[3 * c + 3] - values[3 * c + 2]) >> steady),
            bits = least(needed, 64 - used);
        whole &= bits == needed;
        layout.low[c] = values[3 * c + 2];
        layout.drop[c] = bits ? steady + needed - bits : 0;
        layout.bits[c] = bits;
        used += bits;
    }
    layout.top = 0;
    for (int c = 0; c < column_count(job); ++c) {
        used -= layout.bits[c];
        layout.shift[c] = used & 63;
        if (layout.bits[c]) layout.top |= (values[3 * c + 3] - layout.low[c]) >> layout.drop[c] << used;
    }
    layout.nan_word = values[0];
    layout.zero_word = values[1] & PLUS_ZERO ? 0 : job.sign;
    layout.whole = whole;
    layout.exact = whole && !(has_nan && splits_nan(job));
    layout.plain = !FLOATING || !(is_wide(job) || has_nan || values[1] & MINUS_ZERO);
    layout.unpackable = whole && (FLAT || layout.plain);
    layout.ordered = !(values[1] & DESCENT);
}

// Combine all blocks' shares, after a grid barrier. The layout is in shared memory.
DEVICE const Layout& combine_survey(const Job& job) {
    __shared__ u64 values[3 * MAX_COLUMNS + 2];
    __shared__ Layout layout;
    for (int which = warp_id(); which < 3 * column_count(job) + 2; which += blockDim.x >> 5) {
        const u64* partials = job.control->partials + which * gridDim.x;
        u64 value = partials[least<u32>(lane_id(), gridDim.x - 1)];
#pragma unroll 8
        for (u32 block = lane_id() + 32; block < gridDim.x; block += 32)
            value = Combine{which}(value, partials[block]);
        value = warp_reduce(value, Combine{which});
        if (lane_id() == 0) values[which] = value;
    }
    __syncthreads();
    if (threadIdx.x == 0) arrange(job, values, layout);
    __syncthreads();
    return layout;
}
