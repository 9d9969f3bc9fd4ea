// The sort's partition into buckets: see strategies/sort.cuh.
#include "common/steps.cuh"
#include "strategies/partition.cuh"

using namespace sort;

// Stores a tagged tile's items in the order of their buckets.
DEVICE void store_tile(const GroupParams& p, Index tile, Index base, u32 length, Tracked tracked) {
    const SortSpace& s = p.scratch.sort;
    u32 buckets = slots_per_group(s);
    u32 moving = order_tile(
        length, buckets, [] {},
        [&](u32 i, u32 place, u32) {
            if (tracked.labels) *place_at(p, base + i) = place;
        });
    block_for(buckets + 1, [&](u32 i) {
        bucket_start(s, i, tile) = code_sizes()[i];
        code_sizes()[i] = 0;
    });
    _Pragma("unroll 2") for (u32 place = thread_id(); place < moving; place += THREADS) {
        u32 i = tile_order()[place] % 65536;
        s.items[base + place] = tile_keys()[i];
        if (tracked.rows) *origin_at(p, base + place) = base + i;
    }
    __syncthreads();

    Tails target = tails_of(p, tracked);
    if (!target.first) return;
    u32 own[TILE_ITEMS] = {}, *tails = tile_storage().tile_tails;
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { own[j] = tail_of(p.matrix, base + i); });
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { tails[i] = own[j]; });
    __syncthreads();
    block_for(moving, [&](u32 place) { *target.at(base + place) = tails[tile_order()[place] % 65536]; });
    __syncthreads();
}

// With two levels, one block chooses the splitters of a group.
DEVICE void choose_group_splitters(const GroupParams& p, Rows rows) {
    const SortSpace& s = p.scratch.sort;
    u32 slots = s.rules.group_buckets, bits = bit_length(CAPACITY) - 1;
    ROLLED for (u32 number = block_id(); number < group_count(); number += grid_blocks()) {
        Group& group = s.groups[number];
        if (!group.rows) continue;
        u32 count = sample_in_block(p.matrix, rows, group.begin, group.rows, bits, slots, p.seed + 1);
        block_for(count, [&](u32 i) {
            s.splitters.keys[number * slots + i] = shared_splitters().keys[i];
            if (!FLAT || HASHED) s.splitters.rows[number * slots + i] = shared_splitters().rows[i];
        });
        if (thread_id() == 0) group.splitters = count;
        __syncthreads();
    }
}

// Other blocks may lower a splitter's row meanwhile, but only to that of an equal one.
DEVICE u32 load_group_splitters(const SortSpace& s, u32 group) {
    u32 count = s.groups[group].splitters, first_slot = group * s.rules.group_buckets;
    __syncthreads();
    block_for(count + 1, [&](u32 i) {
        shared_splitters().keys[i] = i < count ? s.splitters.keys[first_slot + i] : ~Key(0);
        shared_splitters().rows[i] = i < count ? peek(&s.splitters.rows[first_slot + i]) : 0;
    });
    __syncthreads();
    return count;
}

KERNEL(THREADS, 1) partition(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::PARTITION)) return;
    Grid grid(p.barrier, TWO_LEVELS || p.shares_work, found.seen);
    const SortSpace& s = p.scratch.sort;
    Rows rows = partitioned_rows(p);
    Tracked tracked = tracked_for(p.request);
    if (TWO_LEVELS) {
        choose_group_splitters(p, rows);
        grid.sync();
    } else {
        const Cuts& cuts = found.cuts;
        u32 count = OPTION & WITH_LOCAL_SAMPLE ? sample_in_block(p.matrix, rows, 0, rows.count,
                                                                 cuts.sample_bits, cuts.buckets, p.seed)
                                               : load_picked(s);
        record([&] { found.splitters = count; });
        grid_for(found.splitters, [&](u32 i) { s.splitters.keys[i] = shared_splitters().keys[i]; });
    }

    u32 seen = 0;
    each_share_of_tiles(s, [&](u32 group, const Tiles& tiles, Index first, Index end, u32 step) {
        u32 splitters = TWO_LEVELS ? load_group_splitters(s, group) : found.splitters;
        if (first >= end) return;
        clear_code_sizes(slots_per_group(s));
        Classifier classifier(splitters);
        u32 turns = 0;
        ROLLED for (Index tile = first; tile < end; tile += step) {
            Index base = tiles.base_of(tile);
            u32 length = tiles.length_of(tile);
            seen |= tag_tile(p.matrix, rows, base, length, classifier, tracked.rows);
            if (tile + step < end)
                prefetch_keys(p.matrix, rows, tiles.base_of(tile + step), tiles.length_of(tile + step));
            store_tile(p, tiles.first + tile, base, length, tracked);
            if (tile + step < end && ++turns % TILES_PER_FLUSH) continue;
            flush_equal_rows(s, splitters, group * slots_per_group(s), 1, tracked.rows);
            __syncthreads();
        }
    });
    if (FLAT && FLOATING && !TWO_LEVELS) {
        note(seen);
        record([&] {
            if (seen_by_block) atomicOr(&grid.control().seen_by_partition, seen_by_block);
        });
    }
    end_step(p, Step::BUCKETS);
}
