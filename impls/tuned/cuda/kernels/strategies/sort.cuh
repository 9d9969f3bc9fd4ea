// A sample sort that drops duplicates. This file holds what its steps share.
//
// With one level, `partition` orders each tile of rows by bucket, and stores its keys, the items, in the
// tile's own place. A bucket is then a short segment of every tile. `buckets` gathers each bucket, and ranks
// it in one block's shared memory. Rows that equal a splitter are only counted, so hot keys never move.
//
// An input with too many buckets for that gets two levels. `distribute` first moves the keys into groups,
// which are ranges of keys. Each group is then sorted as above, with splitters of its own.
//
// A slot is a bucket and the splitter that ends it. Each group has the same number of slots, and its last
// slot holds the group's own splitter. Slots that a group does not need stay empty.
#pragma once
#include "../common/labels.cuh"

namespace sort {
constexpr bool TWO_LEVELS = OPTION & WITH_TWO_LEVELS;
constexpr u32 MAX_BUCKETS = CAPACITY / 2, TILE = TILE_ITEMS * THREADS;

// A row's code is its bucket, or EQUAL plus the splitter that it equals, or APART for a NaN that gets no key.
// Its place is its item's in the tile, or else TILE plus its code minus EQUAL.
constexpr u32 EQUAL = MAX_BUCKETS, APART = 2 * MAX_BUCKETS - 1;
static_assert(TILE + MAX_BUCKETS <= 1 << 15, "a place, and the distance between two, must fit in 16 bits");

// What a sort keeps track of, besides the keys.
struct Tracked {
    bool rows, counts, labels;
};

DEVICE Tracked tracked_for(const Request& request) {
    if (HASHED) return {true, false, false};
    return {needs_first(request), request.counts, request.inverse};
}

// What the first partition reads.
DEVICE Rows input_rows(const GroupParams& p) {
    if (HASHED) return {Index(found.sort_rows), p.scratch.hash.list};
    return {Index(found.sort_rows), nullptr, LONG_KEYS && found.sorts_set ? p.scratch.set.list : nullptr};
}

// What the last partition reads.
DEVICE Rows partitioned_rows(const GroupParams& p) {
    if (!TWO_LEVELS) return input_rows(p);
    return {Index(found.sort_rows), p.scratch.sort.moved_rows, p.scratch.sort.items};
}

DEVICE u32 group_count() { return TWO_LEVELS ? found.splitters + 1 : 1; }
DEVICE u32 slots_per_group(const SortSpace& s) {
    return TWO_LEVELS ? s.rules.group_buckets : found.splitters + 1;
}
DEVICE u32 slot_count(const SortSpace& s) { return group_count() * slots_per_group(s); }

// The tiles of a group, or with one level all of them.
struct Tiles {
    Index first, count;
    Index begin, end;  // positions
    u32 length;        // of all but the last

    DEVICE Tiles(const SortSpace& s, u32 group) {
        if (TWO_LEVELS) {
            const Group& own = s.groups[group];
            first = own.first_tile, count = own.tiles;
            begin = own.begin, end = own.begin + own.rows;
            length = TILE;
        } else {
            first = 0, count = found.cuts.tiles;
            begin = 0, end = found.sort_rows;
            length = found.cuts.tile_length;
        }
    }

    // These take a tile's number within the group.
    DEVICE Index base_of(Index tile) const { return begin + tile * length; }
    DEVICE u32 length_of(Index tile) const { return minimum<Index>(length, end - base_of(tile)); }
};

// Calls `use(group, tiles, first, end, step)` for each group of which this block takes some tiles: those from
// `first` to `end` within the group, in that step.
template <class Use>
DEVICE void each_share_of_tiles(const SortSpace& s, Use use) {
    if (!TWO_LEVELS) return use(0u, Tiles(s, 0), Index(block_id()), Index(found.cuts.tiles), grid_blocks());
    u32 last = found.splitters, group = 0;
    u64 total = s.groups[last].first_tile + s.groups[last].tiles;
    Index next = total * block_id() / grid_blocks(), end = total * (block_id() + 1) / grid_blocks();
    ROLLED for (u32 step = 1 << bit_length(last) >> 1; step; step /= 2) {
        if (group + step <= last && s.groups[group + step].first_tile <= next) group += step;
    }
    ROLLED for (; next < end; ++group) {
        Tiles tiles(s, group);
        Index stop = minimum(end, tiles.first + tiles.count);
        if (next < stop) use(group, tiles, next - tiles.first, stop - tiles.first, 1u);
        next = stop;
    }
}

// Where a bucket's items start in a tile, and those of the bucket before end. A block writes those of one
// tile and reads those of one bucket, so they lie in short runs of either.
DEVICE u16& bucket_start(const SortSpace& s, u32 bucket, Index tile) {
    DEVICE_ASSERT(tile < s.offset_tiles);
    return s.offsets[(bucket / OFFSET_RUN * s.offset_tiles + tile) * OFFSET_RUN + bucket % OFFSET_RUN];
}

// With one level, an item's label is parked in the inverse. So are these two if they have no array.
DEVICE Index* label_at(const GroupParams& p, Index item) {
    return TWO_LEVELS ? p.scratch.sort.labels + item : parked(p, item);
}
DEVICE u16* place_at(const GroupParams& p, Index position) {
    return !TWO_LEVELS && sizeof(Index) == 4 ? parked_short(p, position, 0)
                                             : p.scratch.sort.places + position;
}
DEVICE u16* origin_at(const GroupParams& p, Index item) {
    return TWO_LEVELS || p.scratch.sort.origins ? p.scratch.sort.origins + item : parked_short(p, item, 1);
}

// The position that an item came from. It lies in the same tile, so its low bits tell it.
DEVICE Index origin_of(Index item, u16 low_bits) { return item + short(low_bits - item); }

// Its tail spares an item a random access to its row. Until the item has a label, it can lie in that place.
DEVICE Tails tails_of(const GroupParams& p, Tracked tracked) {
    if (TWO_LEVELS || !has_tail(p.matrix)) return {};
    return {tracked.labels ? (u32*)p.out.inverse : p.scratch.sort.tails, tracked.labels};
}

// Until the buckets' sizes are known, a label holds a bucket above this many bits, and a rank within it.
DEVICE int label_shift(const SortSpace& s) { return 8 * sizeof(Index) - bit_length(slots_per_group(s)); }
}  // namespace sort
