// The first of a sort's two levels, which moves the keys into groups: see strategies/sort.cuh.
// One pass counts each group's rows, and a second moves them.
#include "common/steps.cuh"
#include "strategies/partition.cuh"

using namespace sort;

DEVICE void flush_counts(const SortSpace& s, Tracked tracked) {
    u32 slots = s.rules.group_buckets;
    flush_equal_rows(s, found.splitters, slots - 1, slots, tracked.rows);
    block_for(group_count(), [&](u32 group) {
        if (u32 count = code_sizes()[group]) atomicAdd(&s.groups[group].rows, u64(count));
        code_sizes()[group] = 0;
    });
    __syncthreads();
}

// For one block.
DEVICE void lay_out_groups(const SortSpace& s) {
    Group* groups = s.groups;
    block_scan<u64>(
        group_count(), [&](u32 i) { return groups[i].rows; },
        [&](u32 i, u64 sum) {
            groups[i].begin = groups[i].cursor = sum;
            groups[i].tiles = divide_up<u64>(groups[i].rows, TILE);
        });
    block_scan<u64>(
        group_count(), [&](u32 i) { return groups[i].tiles; },
        [&](u32 i, u64 sum) { groups[i].first_tile = sum; });
}

// Moves a tagged tile's keys to their groups. Each row parks in the inverse where its label will be.
DEVICE void distribute_tile(const GroupParams& p, Rows rows, Index base, u32 length, Tracked tracked) {
    const SortSpace& s = p.scratch.sort;
    Index* shifts = tile_storage().shifts;
    u32* starts = code_sizes();
    auto reserve = [&] {
        block_for(group_count(), [&](u32 group) {
            if (u32 size = starts[group + 1] - starts[group])
                shifts[group] = atomicAdd(&s.groups[group].cursor, u64(size)) - starts[group];
        });
        if (tracked.labels) __syncthreads();
    };
    u32 moving = order_tile(length, group_count(), reserve, [&](u32 i, u32 place, u32 code) {
        if (!tracked.labels) return;
        Index of_splitter = code == APART ? NONE : rows.count + code - EQUAL;
        *parked(p, base + i) = code < EQUAL ? shifts[code] + place : of_splitter;
    });
    block_for(group_count() + 1, [&](u32 group) { starts[group] = 0; });
    _Pragma("unroll 2") for (u32 place = thread_id(); place < moving; place += THREADS) {
        u32 i = tile_order()[place] % 65536;
        Index position = shifts[tile_order()[place] >> 16] + place;
        DEVICE_CHECK(position < rows.count);  // fails only if the input changed between the passes
        s.items[position] = tile_keys()[i];
        if (s.moved_rows) s.moved_rows[position] = rows(base + i);
    }
    __syncthreads();
}

KERNEL(THREADS, 1) distribute(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::DISTRIBUTE)) return;
    Grid grid(p.barrier, true, found.seen);
    const SortSpace& s = p.scratch.sort;
    Rows rows = input_rows(p);
    Tracked tracked = tracked_for(p.request);
    u32 splitters = load_picked(s);
    record([&] { found.splitters = splitters; });
    grid_for(found.splitters, [&](u32 i) {
        s.splitters.keys[(i + 1) * s.rules.group_buckets - 1] = shared_splitters().keys[i];
    });

    clear_code_sizes(group_count());
    Classifier classifier(found.splitters);
    ROLLED for (int pass = 0; pass < 2; ++pass) {
        bool moves = pass == 1;
        u32 seen = 0, turns = 0;
        ROLLED for (Index tile = block_id(); tile < found.cuts.tiles; tile += grid_blocks()) {
            Index base = tile * found.cuts.tile_length;
            u32 length = minimum<Index>(found.cuts.tile_length, rows.count - base);
            seen |= tag_tile(p.matrix, rows, base, length, classifier, tracked.rows && !moves);
            if (moves)
                distribute_tile(p, rows, base, length, tracked);
            else if (tile + grid_blocks() >= found.cuts.tiles || ++turns % TILES_PER_FLUSH == 0)
                flush_counts(s, tracked);
        }
        if (moves) break;
        if (FLAT && FLOATING) note(seen);
        grid.sync();
        if (block_id() == 0) lay_out_groups(s);
        grid.sync();
    }
    end_step(p, Step::PARTITION);
}
