// unique_segments for complex numbers, and for long segments that are huge or hold distinct NaNs. One launch
// pairs each key with the number of its segment, `unique` finds the unique pairs, and another launch takes
// those apart. A pair is one word if it fits.
#include "keyed/offsets.cuh"

// A key's code is its distance from the least key. The codes of NaNs follow those of the numbers, in the
// order of their positions if they must stay distinct.
struct Packing {
    u64 low, first_nan;
    u32 bits, columns;

    DEVICE Packing(const PairsParams& p, const Range& range) {
        low = minimum(range.low, range.high);  // with only NaNs, the range is empty
        first_nan = range.high - low + 1;
        u64 nan_codes = 0;
        if (range.seen & ANY_NAN) nan_codes = splits_nan(p.matrix) ? p.matrix.rows : 1;
        bits = bit_length(first_nan - 1 + nan_codes);
        columns = COMPLEX ? 3 : bits + bit_length(p.offsets.segments - 1) <= 64 ? 1 : 2;
    }

    DEVICE u64 join(u64 segment, u64 code) const { return (bits < 64 ? segment << bits : 0) | code; }
    DEVICE u64 segment_of(const u64* pair) const {
        return columns > 1 ? *pair : bits < 64 ? *pair >> bits : 0;
    }
    DEVICE u64 code_of(const u64* pair) const {
        return columns > 1 ? pair[1] : *pair ^ join(segment_of(pair), 0);
    }
};

DEVICE Range survey(const PairsParams& p, Grid& grid) {
    const Matrix& m = p.matrix;
    Span span;
    u32 seen = 0;
    each_batch<BATCH>(COMPLEX ? 0 : m.rows, [&](const Batch<BATCH>& batch) {
        Field words[BATCH];
        UNROLL for (int j = 0; j < BATCH; ++j) words[j] = word_at(m, batch.clamped(j), 0);
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (FLOATING && words[j] == m.sign) seen |= MINUS_ZERO;
            if (is_nan(m, words[j]))
                seen |= ANY_NAN;
            else
                span.add(key_of(m, words[j]));
        }
    });
    note(seen);
    span = span.of_grid(p.partials, grid);
    return {span.low, span.high, 0, found.seen};
}

// The segment that holds an element, searched for from an earlier one. `end` gets its end.
DEVICE u64 seek(const Offsets& offsets, u64 segment, u64 element, u64& end) {
    auto reaches = [&](u64 step) {
        return segment + step < offsets.segments && offset_at(offsets, segment + step) <= element;
    };
    u64 step = 1;
    ROLLED for (; reaches(step); step *= 2) segment += step;
    ROLLED for (step /= 2; step; step /= 2) segment += reaches(step) ? step : 0;
    end = offset_at(offsets, segment + 1);
    return segment;
}

// Each warp takes one stretch of the input, so that its lanes seldom have to search far.
DEVICE void pack(const PairsParams& p, const Packing& packing) {
    constexpr int N = 4;
    const Matrix& m = p.matrix;
    u64 stretch = divide_up<u64>(m.rows, grid_threads()) * 32, segment = 0, segment_end = 0;
    Index begin = minimum(grid_thread() / 32 * stretch, m.rows), end = minimum(begin + stretch, m.rows);
    ROLLED for (Index first = begin + lane_id(); first < end; first += 32 * N) {
        Batch<N> batch{first, 32, end};
        Field words[N];
        UNROLL for (int j = 0; j < N; ++j) words[j] = word_at(m, batch.clamped(j), 0);
        UNROLL for (int j = 0; j < N; ++j) {
            if (!batch.has(j)) break;
            Index row = batch.at(j);
            if (row >= segment_end) segment = seek(p.offsets, segment, row, segment_end);
            Field key = key_in(m, words[j], row, 0);
            bool nan = FLOATING && key == NAN_KEY;
            u64 turn = splits_nan(m) ? row : 0, code = COMPLEX ? key
                                                       : nan   ? packing.first_nan + turn
                                                               : key - packing.low;
            p.pairs[row] = packing.columns == 1 ? packing.join(segment, code) : segment;
            if (packing.columns > 1) p.pairs[m.rows + row] = code;
            if (COMPLEX) p.pairs[2 * m.rows + row] = nan ? turn : key_of(m, word_at(m, row, 1));
        }
    }
}

DEVICE void unpack(const PairsParams& p, const Packing& packing, bool from_input) {
    constexpr int N = 4;
    const Matrix& m = p.matrix;
    grid_for(p.offsets.segments + 1, [&](u64 segment) {
        u64 before = 0;
        ROLLED for (u64 step = u64(1) << bit_length(p.uniques) >> 1; step; step /= 2) {
            if (before + step <= p.uniques &&
                packing.segment_of(p.pairs + (before + step - 1) * packing.columns) < segment)
                before += step;
        }
        p.value_offsets[segment] = before;
    });
    each_batch<N>(p.uniques, [&](const Batch<N>& batch) {
        u64 codes[N];
        UNROLL for (int j = 0; j < N; ++j) codes[j] =
            packing.code_of(p.pairs + u64(batch.clamped(j)) * packing.columns);
        UNROLL for (int j = 0; j < N; ++j) {
            if (!batch.has(j)) break;
            Word* value = p.values + u64(batch.at(j)) * columns_of(m);
            Field key = FLOATING && codes[j] >= packing.first_nan ? NAN_KEY : codes[j] + packing.low;
            if (COMPLEX || (FLOATING && key == ZERO_KEY))
                value[0] = from_input ? word_at(m, p.first[batch.at(j)], 0) : 0;
            else
                value[0] = word_of(m, key);
            if (COMPLEX) value[1] = word_at(m, p.first[batch.at(j)], 1);
        }
    });
}

KERNEL(THREADS, 1) pairs(const __grid_constant__ PairsParams p) {
    auto from_input = [](const Range& range) { return COMPLEX || range.seen & MINUS_ZERO; };
    Grid grid(p.barrier);  // with no roll call for unpacking
    Range& whole = *p.whole;
    if (p.value_offsets) return unpack(p, Packing(p, whole), from_input(whole));
    Range range = survey(p, grid);
    Packing packing(p, range);
    if (grid_thread() == 0) whole = range;
    if (block_id() == 0) tell_host(p.mailbox, packing.columns | from_input(range) << 8);
    pack(p, packing);
}
