// Short segments, a tile of whole ones at a time, in one block's shared memory and one pass over the input.
//
// The elements are ranked from the most significant bits down, without being moved. Each has a label, which
// starts as the number of its segment. In a round, the label and the next digit of the key name a bit of a
// bitmap, and the number of set bits before that one becomes the new label. The rounds end when elements
// with one label have one key. Keys that are close together need a single round.
#pragma once
#include "long_list.cuh"

namespace tiles {
constexpr u32 TILE = SEGMENT_TILE, N = TILE / THREADS, BINS = 32 * TILE;
constexpr u16 UNMARKED = 0xffff;

struct TileMemory {
    Field keys[TILE];                 // by label
    u32 repeats[TILE], firsts[TILE];  // by label, after the last round
    u32 bits[BINS / 32];
    u16 bits_before[BINS / 32];
    u16 segment_labels[TILE];  // by segment: the number of labels in earlier segments
    u16 marks[TILE];  // for ragged segments: a segment's number, at its first element and each multiple of 32
};
static_assert(TILE < UNMARKED, "labels and the numbers of segments have 16 bits");
static_assert(TILE >= 1024, "LENGTH_BITS relies on this");

DEVICE TileMemory& memory() { return pool_as<TileMemory>(); }

__shared__ Index uniques_before;  // in the tiles before the block's present one

// It has at most TILE segments. It has at most TILE elements too, unless it is one long segment.
struct Tile {
    Index first_segment, segments, begin, length;
};

DEVICE Tile tile_at(const SegmentsParams& p, Index number) {
    if (p.offsets.data) {
        Index first = p.tile_segments[number], begin = p.tile_begins[number];
        return {first, p.tile_segments[number + 1] - first, begin, p.tile_begins[number + 1] - begin};
    }
    u32 length = p.offsets.row_length, rows = TILE / length;
    Index first = number * rows, segments = minimum<Index>(rows, p.offsets.segments - first);
    return {first, segments, first * length, segments * length};
}

DEVICE u32 bins_below(u32 bin) {
    return memory().bits_before[bin / 32] + __popc(memory().bits[bin / 32] & ((1u << bin % 32) - 1));
}

DEVICE void mark_segments(const SegmentsParams& p, const Tile& tile) {
    block_for(tile.segments, [&](u32 segment) {
        u32 begin = offset_at(p.offsets, tile.first_segment + segment) - tile.begin;
        u32 end = offset_at(p.offsets, tile.first_segment + segment + 1) - tile.begin;
        ROLLED for (u32 i = begin; i < end; i = (i | 31) + 1) memory().marks[i] = segment;
    });
}

// The segments of this thread's elements, counted from the tile's first. It clears the marks.
DEVICE void find_segments(const SegmentsParams& p, u32 length, u32 (&segments)[N]) {
    if (!p.offsets.data) {
        u32 reciprocal = divide_up<u32>(1u << 31, p.offsets.row_length);
        each_own<N>(length, [&](u32 j, u32 i) { segments[j] = __umulhi(2 * i, reciprocal); });
        return;
    }
    each_own<N>(divide_up(length, 32u) * 32, [&](u32 j, u32 i) {
        u32 mark = memory().marks[i];
        u32 marked = __ballot_sync(FULL_WARP, mark != UNMARKED) & lanes_through();
        segments[j] = __shfl_sync(FULL_WARP, mark, 31 - __clz(marked));
        memory().marks[i] = UNMARKED;
    });
}

// The greatest of the block's values. It holds a block barrier, and another must come before its next use.
DEVICE u32 block_greatest(u32 value) {
    __shared__ u32 by_warp[THREADS / 32];
    value = warp_max(value);
    if (lane_id() == 0) by_warp[warp_id()] = value;
    __syncthreads();
    return warp_max(by_warp[lane_id() % (THREADS / 32)]);
}

DEVICE void announce(const SegmentsParams& p, Index number, Index uniques) {
    if (thread_id() == 0) post(&p.tile_uniques[number], uniques + 1);
}

// One thread's elements of a tile. The block calls each method together.
struct Ranking {
    u32 length, segments;  // of the tile
    Field keys[N];         // less the tile's least key
    u32 labels[N];
    u32 label_count;
    u32 leaders;  // a bit for each element: of those with one label, exactly one has it

    // The first half of a round, in which `digit_of(j, i)` is below `radix`. The bitmap must be clear.
    // Returns the number of new labels. If `crowded`, many elements may share a bin.
    template <class DigitOf>
    DEVICE u32 mark_bins(u32 radix, bool crowded, DigitOf digit_of) {
        DEVICE_ASSERT(label_count * radix <= BINS);
        leaders = 0;
        each_own<N>(length, [&](u32 j, u32 i) {
            u32 bin = labels[j] = labels[j] * radix + digit_of(j, i);
            u32 *word = &memory().bits[bin / 32], bit = 1u << bin % 32;
            if (crowded && peek(word) & bit) return;  // atomics on one word would queue
            if (!(atomicOr(word, bit) & bit)) leaders |= 1 << j;
        });
        __syncthreads();
        return block_scan<u32>(
            divide_up(label_count * radix, 32u), [](u32 i) { return __popc(memory().bits[i]); },
            [](u32 i, u32 sum) { memory().bits_before[i] = sum; });
    }

    // The second half of a round.
    DEVICE void relabel(u32 radix, u32 new_count, bool stores_keys) {
        each_own<N>(length, [&](u32 j, u32) {
            labels[j] = bins_below(labels[j]);
            if (stores_keys && leaders >> j & 1) memory().keys[labels[j]] = keys[j];
        });
        block_for(segments, [&](u32 segment) {
            u16& label = memory().segment_labels[segment];
            label = label == label_count ? new_count : bins_below(label * radix);
        });
        label_count = new_count;
    }

    // The number of low bits in which keys with one label differ. It holds a block barrier.
    DEVICE u32 unsettled_bits() const {
        Field differences = 0;
        each_own<N>(length, [&](u32 j, u32) { differences |= keys[j] ^ memory().keys[labels[j]]; });
        return block_greatest(bit_length(differences));
    }

    // There are at most TILE labels, so a round settles at least 5 bits. `top` is the greatest key. If
    // `nans_differ` it is NaN's, and the positions of the NaNs serve as further bits of their keys.
    // It calls `announce(uniques)` once, as early as it can.
    template <class Announce>
    DEVICE void rank(Field top, bool nans_differ, u32 blind_bits, Announce announce) {
        bool by_position = false;
        ROLLED for (u32 bits = bit_length(top);;) {
            u32 digit_bits = minimum<u32>(bits, 31 - __clz(BINS / label_count));
            u32 shift = bits - digit_bits, mask = (1u << digit_bits) - 1;
            u32 radix = 1 + (by_position ? mask : u32(minimum<Field>(top >> shift, mask)));
            bool is_last = !shift && (!nans_differ || by_position);
            bool is_only_round = is_last && top <= mask;
            u32 new_count = mark_bins(radix, !is_only_round, [&](u32 j, u32 i) {
                if (FLOATING && by_position) return keys[j] == top ? i >> shift & mask : 0;
                return u32(keys[j] >> shift) & mask;
            });
            if (is_last) announce(new_count);
            bool few_split = 8 * (new_count - label_count) < new_count;
            bool compares = !by_position && shift && (shift > blind_bits || few_split);
            relabel(radix, new_count, is_last || compares);
            if (is_last) return;
            __syncthreads();
            fill_shared(memory().bits, sizeof(memory().bits), 0);
            if (compares) {
                bits = unsettled_bits();
            } else {
                bits = shift;
                __syncthreads();
            }
            if (bits) continue;
            if (!nans_differ) return announce(label_count);
            by_position = true;
            bits = bit_length(length - 1);
        }
    }
};

// The number of uniques in earlier tiles. The blocks take tiles in turn, so only those since this block's
// last are still to be added, and each of them belongs to a block that is running. It ends with a block
// barrier.
DEVICE Index await_base(const SegmentsParams& p, Index number) {
    Index sum = 0;
    block_for(minimum<Index>(grid_blocks(), number), [&](u32 back) {
        Index known;
        while (!(known = peek(&p.tile_uniques[number - 1 - back]))) SPIN();
        sum += known - 1;
    });
    if (sum = warp_sum(sum); sum && lane_id() == 0) atomicAdd(&uniques_before, sum);
    __syncthreads();
    return uniques_before;
}

// Returns the number of uniques up to the tile's end.
DEVICE Index group_short(const SegmentsParams& p, Index number, const Tile& tile) {
    const Matrix& m = p.matrix;
    const Outputs& out = p.out;
    TileMemory& shared = memory();
    u32 length = tile.length, segments = tile.segments;
    DEVICE_ASSERT(length <= TILE && segments && segments <= TILE);
    Ranking own{length, segments, {}, {}, segments, 0};
    each_own<N>(length, [&](u32 j, u32 i) { own.keys[j] = word_at(m, tile.begin + i, 0); });
    __syncthreads();
    if (p.offsets.data) mark_segments(p, tile);
    block_for(segments, [&](u32 segment) { shared.segment_labels[segment] = segment; });
    fill_shared(shared.bits, sizeof(shared.bits), 0);
    if (out.counts) fill_shared(shared.repeats, 4 * length, 0);
    if (out.first || FLOATING) fill_shared(shared.firsts, 4 * length, ~0u);
    Span span;
    each_own<N>(length, [&](u32 j, u32) { span.add(own.keys[j] = key_of(m, own.keys[j])); });
    span = span.of_block();

    UNROLL for (u32 j = 0; j < N; ++j) own.keys[j] -= span.low;
    find_segments(p, length, own.labels);
    own.rank(length ? span.high - span.low : 0, splits_nan(m) && span.high == NAN_KEY, p.blind_bits,
             [&](u32 uniques) { announce(p, number, uniques); });
    u32 uniques = own.label_count;

    each_own<N>(length, [&](u32 j, u32 i) {
        if (out.counts && !(own.leaders >> j & 1)) atomicAdd(&shared.repeats[own.labels[j]], 1u);
        bool is_zero = FLOATING && own.keys[j] + span.low == ZERO_KEY;  // which takes the sign of the first
        if (out.first || is_zero) atomicMin(&shared.firsts[own.labels[j]], i);
    });
    Index base = await_base(p, number);
    if (out.inverse)
        each_own<N>(length,
                    [&](u32 j, u32 i) { __stcs(&out.inverse[tile.begin + i], i64(base + own.labels[j])); });
    each_own<N>(uniques, [&](u32, u32 label) {
        Field key = shared.keys[label] + span.low;
        bool is_zero = FLOATING && key == ZERO_KEY;
        Word word = is_zero ? word_at(m, tile.begin + shared.firsts[label], 0) : word_of(m, key);
        __stcs(&out.values[base + label], word);
        if (out.counts) __stcs(&out.counts[base + label], i64(shared.repeats[label] + 1));
        if (out.first) __stcs(&out.first[base + label], i64(tile.begin + shared.firsts[label]));
    });
    block_for(segments, [&](u32 segment) {
        p.value_offsets[tile.first_segment + segment] = base + shared.segment_labels[segment];
    });
    return base + uniques;
}

// A long segment is a tile by itself, whose uniques are known. It only learns where they go.
DEVICE Index place_long(const SegmentsParams& p, Index number, const Tile& tile) {
    Index slot = p.longs.slot_by_position[tile.begin / TILE];
    Index uniques = long_list::uniques_before(p, slot + 1) - long_list::uniques_before(p, slot);
    announce(p, number, uniques);
    __syncthreads();
    Index base = await_base(p, number);
    if (thread_id() == 0) p.value_offsets[tile.first_segment] = p.longs.value_starts[slot] = base;
    return base + uniques;
}

DEVICE void prefetch_tile(const SegmentsParams& p, Index number) {
    Tile tile = tile_at(p, number);
    if (p.matrix.row_step == 1 && tile.length <= TILE) prefetch(p.matrix.data + tile.begin, tile.length);
    if (p.offsets.data && p.offsets.step == 1)
        prefetch((const u8*)p.offsets.data + u64(tile.first_segment) * p.offsets.width,
                 tile.segments * p.offsets.width);
}

DEVICE void group(const SegmentsParams& p, Index count) {
    if (p.offsets.data) fill_shared(memory().marks, sizeof(memory().marks), ~0u);
    if (thread_id() == 0) uniques_before = 0;
    ROLLED for (Index number = block_id(); number < count; number += grid_blocks()) {
        Tile tile = tile_at(p, number);
        if (number + grid_blocks() < count) prefetch_tile(p, number + grid_blocks());
        Index total = tile.length > TILE ? place_long(p, number, tile) : group_short(p, number, tile);
        if (number < count - 1) continue;
        if (thread_id() == 0) p.value_offsets[p.offsets.segments] = total;
        tell_host(p.mailbox, message(total, Verdict::DONE));
    }
}

// Cuts ragged segments into tiles, and lists the long ones. Returns whether there are any, after telling the
// host. It ends with a grid barrier.
//
// A segment of over half a tile stays alone. The others share a tile if they start in the same window, which
// is shorter than a tile by the longest of them, so that the last one fits. Each segment also counts as one
// element of the window, which bounds the number of segments in a tile.
DEVICE bool cut(const SegmentsParams& p, u32 longest_sharing, Grid& grid) {
    Index segments = p.offsets.segments, window = TILE - maximum(longest_sharing, 1u);
    grid_for(divide_up<Index>(segments, 32) * 32, [&](Index segment) {
        bool head = false;
        if (segment < segments) {
            Index before = offset_at(p.offsets, segment - (segment > 0)),
                  begin = offset_at(p.offsets, segment);
            Index length = offset_at(p.offsets, segment + 1) - begin;
            head = !segment || maximum(length, begin - before) > TILE / 2 ||
                   (begin + segment) / window != (before + segment - 1) / window;
            if (length > TILE) long_list::append(p, begin, length, grid);
        }
        u32 heads = __ballot_sync(FULL_WARP, head);
        if (lane_id() == 0) p.tile_heads[segment / 32].bits = heads;
    });
    grid.sync();
    u64 listed = grid.control().listed;
    if (listed) report(p, Verdict::HAS_LONG, listed);
    Index count = rank_cells(p.tile_heads, cells_for(segments), p.partials, grid);
    DEVICE_CHECK(count <= p.tiles);
    each_bit(p.tile_heads, cells_for(segments), [&](Index number, Index segment) {
        p.tile_segments[number] = segment;
        p.tile_begins[number] = offset_at(p.offsets, segment);
    });
    if (grid_thread() == 0) {
        *p.tile_count = count;
        p.tile_segments[count] = segments;
        p.tile_begins[count] = p.matrix.rows;
    }
    grid.sync();
    return listed;
}
}  // namespace tiles
