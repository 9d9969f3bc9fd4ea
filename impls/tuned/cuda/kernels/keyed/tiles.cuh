// Short segments, a tile of whole ones at a time, in one block's shared memory and one pass over the input.
//
// Each element gets a bin, so that the bins of the uniques are in the order of the result, and a bitmap ranks
// the bins. If the tile's keys are close together, a bin follows from the segment and the key. Otherwise each
// segment is merge sorted, and an element's bin is its place afterwards.
#pragma once
#include "apart.cuh"

namespace tiles {
constexpr u32 N = SEGMENT_ITEMS, TILE = SEGMENT_TILE;
constexpr u16 UNMARKED = 0xffff;

DEVICE Field* keys() { return pool_at<Field>(0); }        // by place while sorting, and then by rank
DEVICE u32* repeats() { return pool_at<u32>(8 * TILE); }  // by rank
DEVICE u32* firsts() { return pool_at<u32>(12 * TILE); }
DEVICE u32* bits() { return pool_at<u32>(16 * TILE); }
DEVICE u16* bits_before() { return pool_at<u16>(20 * TILE); }
// For ragged segments: where each starts; and its number, at its first element and at each multiple of 32.
DEVICE u16* starts() { return pool_at<u16>(22 * TILE); }
DEVICE u16* marks() { return pool_at<u16>(24 * TILE); }

__shared__ Index uniques_before;  // in the tiles before the block's present one

struct Tile {
    Index first_segment, segments, begin, length;
};

DEVICE Tile tile_at(const SegmentsParams& p, Index number) {
    if (p.offsets.data) {
        Index first = p.tile_segments[number], begin = p.tile_begins[number];
        return {first, p.tile_segments[number + 1] - first, begin, p.tile_begins[number + 1] - begin};
    }
    u32 length = p.offsets.row_length, rows = TILE / length;
    Index first = number * rows, segments = least<Index>(rows, p.offsets.segments - first);
    return {first, segments, first * length, segments * length};
}

DEVICE u32 start_of(const SegmentsParams& p, u32 segment) {
    return p.offsets.data ? starts()[segment] : segment * u32(p.offsets.row_length);
}

DEVICE u32 bins_below(u32 bin) {
    return bits_before()[bin / 32] + __popc(bits()[bin / 32] & ((1u << bin % 32) - 1));
}

DEVICE void mark_segments(const SegmentsParams& p, const Tile& tile) {
    if (thread_id() == 0) starts()[tile.segments] = tile.length;
    block_for(tile.segments, [&](u32 segment) {
        u32 begin = offset_at(p.offsets, tile.first_segment + segment) - tile.begin;
        u32 end = offset_at(p.offsets, tile.first_segment + segment + 1) - tile.begin;
        starts()[segment] = begin;
        ROLLED for (u32 i = begin; i < end; i = (i | 31) + 1) marks()[i] = segment;
    });
}

// The segments of this thread's elements, counted from the tile's first.
DEVICE void find_segments(const SegmentsParams& p, u32 length, u32 (&segments)[N]) {
    if (!p.offsets.data) {
        u32 reciprocal = divide_up<u32>(1u << 31, p.offsets.row_length);
        each_own<N>(length, [&](u32 j, u32 i) { segments[j] = __umulhi(2 * i, reciprocal); });
        return;
    }
    each_own<N>(divide_up(length, 32u) * 32, [&](u32 j, u32 i) {
        u32 mark = marks()[i], marked = __ballot_sync(FULL_WARP, mark != UNMARKED) & lanes_through();
        segments[j] = __shfl_sync(FULL_WARP, mark, 31 - __clz(marked));
        marks()[i] = UNMARKED;
    });
}

// A stable merge sort of each segment, in which an element finds its new place by a binary search of the
// other run. `own` holds distances from the `low` key, which fit a Distance. `places` holds the segments on
// entry. Returns a bit for each element that is the first of its unique.
template <class Distance>
DEVICE u32 sort_segments(const SegmentsParams& p, u32 length, const Field (&own)[N], Field low,
                         u32 (&places)[N]) {
    constexpr u32 TOGETHER = N % 4 ? 1 : 16 / sizeof(Distance);
    Distance* sorted = (Distance*)keys();
    auto distance = [&](u32 j) { return Distance(own[j]); };
    u32 extents[N] = {}, longest = 0, leads = 0;  // a segment's start, and in the upper half its length
    each_own<N>(length, [&](u32 j, u32 i) {
        u32 start = start_of(p, places[j]), size = start_of(p, places[j] + 1) - start;
        extents[j] = start | size << 16, longest = most(longest, size), places[j] = i,
        sorted[i] = distance(j);
    });
    ROLLED for (u32 run = 1; __syncthreads_or(run < longest); run *= 2) {
        UNROLL for (u32 group = 0; group < N; group += TOGETHER) {
            u32 cursors[TOGETHER], ends[TOGETHER], sizes = 0;
            Distance bounds[TOGETHER];  // the other run's keys up to this one go in front
            UNROLL for (u32 k = 0; k < TOGETHER; ++k) sizes = most(sizes, extents[group + k]);
            if (sizes >> 16 <= run) continue;
            UNROLL for (u32 k = 0; k < TOGETHER; ++k) {
                u32 j = group + k, start = extents[j] % 65536, place = places[j] - start;
                bool right = place & run;
                cursors[k] = start + ((place & -run) ^ run), bounds[k] = distance(j) - !right;
                ends[k] = right || distance(j) ? least(cursors[k] + run, start + (extents[j] >> 16)) : 0;
                places[j] -= (place & run) + cursors[k];
            }
            // Steps that are powers of two would bring all lanes to one bank, so the search starts wider.
            ROLLED for (u32 left = run * 0xB6D >> 11; left; left /= 2) {
                UNROLL for (u32 k = 0; k < TOGETHER; ++k) {
                    u32 probe = cursors[k] + (left + 1) / 2;
                    bool inside = probe <= ends[k];
                    Distance other = inside ? sorted[probe - 1] : 0;
                    cursors[k] = inside & (other <= bounds[k]) ? probe : cursors[k];
                }
            }
            UNROLL for (u32 k = 0; k < TOGETHER; ++k) places[group + k] += cursors[k];
        }
        __syncthreads();
        if (run < longest) each_own<N>(length, [&](u32 j, u32) { sorted[places[j]] = distance(j); });
    }
    each_own<N>(length, [&](u32 j, u32) {
        bool apart = splits_nan(p.matrix) && own[j] + low == NAN_KEY;
        if (places[j] != extents[j] % 65536 && sorted[places[j] - 1] == distance(j) && !apart) return;
        leads |= 1 << j, atomicOr(&bits()[places[j] / 32], 1u << places[j] % 32);
    });
    return leads;
}

DEVICE void announce(const SegmentsParams& p, Index number, Index uniques) {
    if (thread_id() == 0) post(&p.tile_uniques[number], uniques + 1);
}

// The blocks take tiles in turn, so only those since this block's last are still to be added. It ends with a
// block barrier.
DEVICE Index await_base(const SegmentsParams& p, Index number) {
    Index sum = 0;
    block_for(least<Index>(grid_blocks(), number), [&](u32 back) {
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
    u32 length = tile.length, segments = tile.segments;
    Field own[N] = {};
    each_own<N>(length, [&](u32 j, u32 i) { own[j] = word_at(m, tile.begin + i, 0); });
    __syncthreads();
    if (p.offsets.data) mark_segments(p, tile);
    fill_shared(bits(), 4 * TILE, 0);
    if (out.counts) fill_shared(repeats(), 4 * length, 0);
    if (out.first || FLOATING) fill_shared(firsts(), 4 * length, ~0u);
    Span span;
    each_own<N>(length, [&](u32 j, u32) { span.add(own[j] = key_of(m, own[j])); });
    span = span.of_block();

    u32 bins[N] = {}, leads = 0, width = span.high - span.low + 1;
    bool sorts =
        !length || span.high - span.low >= 32 * TILE / segments || (splits_nan(m) && span.high == NAN_KEY);
    UNROLL for (u32 j = 0; j < N; ++j) own[j] -= span.low;
    find_segments(p, length, bins);
    if (sorts) {
        leads = u64(span.high - span.low) >> 32 ? sort_segments<Field>(p, length, own, span.low, bins)
                                                : sort_segments<u32>(p, length, own, span.low, bins);
    } else {
        each_own<N>(length, [&](u32 j, u32) {
            u32 bin = bins[j] = bins[j] * width + u32(own[j]);
            leads |= (~atomicOr(&bits()[bin / 32], 1u << bin % 32) >> bin % 32 & 1) << j;
        });
    }
    __syncthreads();
    u32 uniques = block_scan<u32>(
        sorts ? length / 32 + 1 : divide_up(segments * width, 32u), [](u32 i) { return __popc(bits()[i]); },
        [](u32 i, u32 sum) { bits_before()[i] = sum; });
    announce(p, number, uniques);

    each_own<N>(length, [&](u32 j, u32 i) {
        u32 rank = bins[j] =
            bits_before()[bins[j] / 32] + __popc(bits()[bins[j] / 32] << (31 - bins[j] % 32)) - 1;
        if (leads >> j & 1)
            keys()[rank] = own[j];
        else if (out.counts)
            atomicAdd(&repeats()[rank], 1u);
        if (out.first || (FLOATING && own[j] + span.low == ZERO_KEY)) atomicMin(&firsts()[rank], i);
    });
    Index base = await_base(p, number);
    if (out.inverse)
        each_own<N>(length, [&](u32 j, u32 i) { __stcs(&out.inverse[tile.begin + i], i64(base + bins[j])); });
    each_own<N>(uniques, [&](u32, u32 rank) {
        Field key = keys()[rank] + span.low;
        Word word =
            FLOATING && key == ZERO_KEY ? word_at(m, tile.begin + firsts()[rank], 0) : word_of(m, key);
        __stcs(&out.values[base + rank], word);
        if (out.counts) __stcs(&out.counts[base + rank], i64(repeats()[rank] + 1));
        if (out.first) __stcs(&out.first[base + rank], i64(tile.begin + firsts()[rank]));
    });
    block_for(segments, [&](u32 segment) {
        p.value_offsets[tile.first_segment + segment] =
            base + bins_below(sorts ? start_of(p, segment) : segment * width);
    });
    return base + uniques;
}

// A long segment is a tile by itself, whose uniques are known. It only learns where they go.
DEVICE Index place_long(const SegmentsParams& p, Index number, const Tile& tile) {
    Index slot = p.long_slots[tile.begin / TILE];
    Index uniques = p.apart_count ? apart::uniques_in(p, slot) : long_segments::uniques_in(p, slot);
    announce(p, number, uniques);
    __syncthreads();
    Index base = await_base(p, number);
    if (thread_id() == 0) p.value_offsets[tile.first_segment] = p.long_bases[slot] = base;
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
    if (p.offsets.data) fill_shared(marks(), 2 * TILE, ~0u);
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

// Cut ragged segments into tiles, and list the long ones. It ends with a grid barrier.
//
// A tile holds the segments that start in one window, which leaves room for the last to end. A segment also
// takes up one place by itself, so that empty ones cannot pile up. One of over half a tile stays alone.
DEVICE void cut(const SegmentsParams& p, u32 longest_sharing, Grid& grid) {
    Index segments = p.offsets.segments, window = TILE - most(longest_sharing, 1u);
    grid_for(divide_up<Index>(segments, 32) * 32, [&](Index segment) {
        bool head = false;
        if (segment < segments) {
            Index before = offset_at(p.offsets, segment - (segment > 0)),
                  begin = offset_at(p.offsets, segment);
            Index length = offset_at(p.offsets, segment + 1) - begin;
            head = !segment || most(length, begin - before) > TILE / 2 ||
                   (begin + segment) / window != (before + segment - 1) / window;
            if (length > TILE) long_segments::add_to_list(p, begin, length, grid);
        }
        u32 heads = __ballot_sync(FULL_WARP, head);
        if (lane_id() == 0) p.tile_heads[segment / 32].bits = heads;
    });
    grid.sync();
    Index count = rank_cells(p.tile_heads, cells_for(segments), p.partials, grid);
    each_bit(p.tile_heads, cells_for(segments), [&](Index number, Index segment) {
        p.tile_segments[number] = segment, p.tile_begins[number] = offset_at(p.offsets, segment);
    });
    if (grid_thread() == 0)
        *p.tile_count = count, p.tile_segments[count] = segments, p.tile_begins[count] = p.matrix.rows;
    grid.sync();
}
}  // namespace tiles
