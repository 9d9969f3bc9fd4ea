// For keys of any range that have few distinct values. Each block counts its rows in a hash table in shared
// memory, and adds that to the grid's. Every block then ranks all uniques for itself, and labels its rows.
// If the uniques prove too many, or a NaN is set apart, another strategy takes over.
#include "common/labels.cuh"
#include "common/outputs.cuh"
#include "common/ranking.cuh"
#include "strategies/fallback.cuh"

constexpr Key FREE = ~Key(0);  // that key itself has the slot after the last
constexpr u32 NO_SLOT = ~0u;
constexpr u32 MAX_SLOTS = POOL_BYTES / (sizeof(Key) + 2 * sizeof(Index) + 2) / 4 * 4 - 4;

static_assert(MAX_SLOTS > CAPACITY, "the table for the inverse must hold every unique");

struct TableStorage {
    Key keys[MAX_SLOTS + 4];
    union {
        Index counts[MAX_SLOTS + 4];
        Index ranks[MAX_SLOTS + 4];  // for the inverse
    };
    Index firsts[MAX_SLOTS + 4];
    u16 used_slots[MAX_SLOTS + 4];
};

// Open addressing, in shared or global memory.
struct KeyTable {
    Key* keys;
    u32 slots;
    u64 seed;

    DEVICE u32 home_of(Key key) const { return key == FREE ? slots : __umulhi(mix(key + seed) >> 32, slots); }
    DEVICE u32 after(u32 slot) const { return slot + 1 < slots ? slot + 1 : 0; }

    // The key's slot, or NO_SLOT if that would take more than `probes`. The read spares nearly every atomic.
    DEVICE u32 insert(Key key, u32 probes) const {
        ROLLED for (u32 slot = home_of(key); probes--; slot = after(slot)) {
            Key held = peek(&keys[slot]);
            if (held == FREE) held = atomicCAS(&keys[slot], FREE, key);
            if (held == FREE || held == key) return slot;
        }
        return NO_SLOT;
    }

    // Calls `use(j, slot)` for a batch of keys. Most are in their first slots, which are read together.
    // `search(key)` finds the slots of the others.
    template <class Search, class Use>
    DEVICE void look_up(const Key (&own)[BATCH], const Batch<BATCH>& batch, Search search, Use use) const {
        u32 found_slots[BATCH], missing = 0;
        UNROLL for (int j = 0; j < BATCH; ++j) {
            found_slots[j] = home_of(own[j]);
            missing |= (batch.has(j) && peek(&keys[found_slots[j]]) != own[j]) << j;
        }
        ROLLED for (; missing; missing &= missing - 1) {  // each lane at its own pace
            int next = __ffs(missing) - 1;
            Key key = own[0];
            UNROLL for (int j = 1; j < BATCH; ++j) key = j == next ? own[j] : key;
            u32 slot = search(key);
            UNROLL for (int j = 0; j < BATCH; ++j) found_slots[j] = j == next ? slot : found_slots[j];
        }
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (batch.has(j)) use(j, found_slots[j]);
        }
    }

    // The slot of a key that was inserted. It stops at a free slot too, should the input change under us.
    DEVICE u32 find(Key key) const {
        u32 slot = home_of(key);
        ROLLED while (keys[slot] != key && keys[slot] != FREE) slot = after(slot);
        return slot;
    }
};

// An empty table in shared memory for about so many keys. A block barrier must follow.
DEVICE KeyTable open_block_table(u64 keys, u64 seed) {
    KeyTable table{pool_as<TableStorage>().keys, u32(minimum<u64>(8 * keys, MAX_SLOTS)), seed};
    fill_shared(table.keys, (table.slots + 1) * sizeof(Key), ~0u);
    return table;
}

DEVICE void count_rows(const GroupParams& p, const KeyTable& table, bool with_first) {
    TableStorage& storage = pool_as<TableStorage>();
    u32 seen = 0;
    each_block_batch<BATCH>(p.matrix.rows, [&](const Batch<BATCH>& batch) {
        if (__any_sync(FULL_WARP, seen & TABLE_FULL)) return;
        Key keys[BATCH];
        if (load_keys(p.matrix, batch, keys)) seen |= PLUS_ZERO;
        table.look_up(
            keys, batch, [&](Key key) { return table.insert(key, MAX_FEW_PROBES); },
            [&](int j, u32 slot) {
                if (slot == NO_SLOT || (FLAT && splits_nan(p.matrix) && keys[j] == NAN_KEY))
                    seen |= TABLE_FULL;
                if (slot == NO_SLOT) return;
                atomicAdd(&storage.counts[slot], Index(1));
                if (with_first) atomicMin(&storage.firsts[slot], batch.at(j));
            });
    });
    note(seen);
}

// The block that first counts a key lists its slot.
DEVICE void merge_tables(const GroupParams& p, const KeyTable& own, bool with_first, Grid& grid) {
    const FewSpace& s = p.scratch.few;
    TableStorage& storage = pool_as<TableStorage>();
    // Listed first, so that a warp waits for global memory as seldom as it can.
    u32 used = block_scan<u32>(
        own.slots + 1, [&](u32 i) { return storage.counts[i] != 0; },
        [&](u32 i, u32 place) {
            if (storage.counts[i]) storage.used_slots[place] = i;
        });
    KeyTable common{s.table.keys, s.slots, mix(p.seed)};
    bool is_full = false;
    ROLLED for (u32 turn = thread_id(); turn - lane_id() < used; turn += THREADS) {
        // Each block starts elsewhere, or all would queue for the same counters.
        u32 i = storage.used_slots[(turn + block_id() * used / grid_blocks()) % used];
        Index count = turn < used && !is_full ? storage.counts[i] : 0;
        u32 slot = count ? common.insert(storage.keys[i], MAX_FEW_PROBES) : NO_SLOT;
        is_full |= count && slot == NO_SLOT;
        if (slot != NO_SLOT && with_first) atomicMin(&s.table.firsts[slot], storage.firsts[i]);
        bool is_new = slot != NO_SLOT && atomicAdd(&s.table.counts[slot], count) == 0;
        u64 place = append(&grid.control().listed, is_new);
        if (is_new && place < CAPACITY) s.used_slots[place] = slot;
        is_full = __any_sync(FULL_WARP, is_full || (is_new && place >= CAPACITY));
    }
    note(is_full ? TABLE_FULL : 0);
}

KERNEL(THREADS, 1) few_keys(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::FEW)) return;
    Grid grid(p.barrier, true, found.seen);
    const Matrix& m = p.matrix;
    const FewSpace& s = p.scratch.few;
    TableStorage& storage = pool_as<TableStorage>();
    bool with_first = needs_first(p.request);
    fill(s.table.keys, s.slots + 1, FREE);
    fill(s.table.counts, s.slots + 1, Index(0));
    if (with_first) fill(s.table.firsts, s.slots + 1, NONE);
    u64 own_rows = divide_up<u64>(m.rows, grid_blocks()) + THREADS;
    KeyTable table = open_block_table(own_rows / 2, p.seed);
    fill_shared(storage.counts, (table.slots + 1) * sizeof(Index), 0);
    if (with_first) fill_shared(storage.firsts, (table.slots + 1) * sizeof(Index), ~0u);
    grid.arrive();
    count_rows(p, table, with_first);
    grid.wait();
    merge_tables(p, table, with_first, grid);
    grid.sync();
    if (found.seen & TABLE_FULL) return end_with_choice(p, Step::FEW);

    u32 distinct = grid.control().listed, slots[ITEMS] = {};
    record([&] { found.strategy = Strategy::HASH, found.distinct = distinct, found.list = s.list; });
    report_total(p, distinct);
    bool fits = outputs_fit(p.out), from_key = found.layout.unpackable;
    if (!p.request.inverse && block_id() >= divide_up(distinct, THREADS)) return pad(m, p.out, distinct);

    // Even for an unsorted result, since only the ascending order comes out the same in every block.
    Key keys[ITEMS] = {};
    each_own<ITEMS>(distinct, [&](u32 j, u32 i) { slots[j] = s.used_slots[i]; });
    each_own<ITEMS>(distinct, [&](u32 j, u32) { keys[j] = s.table.keys[slots[j]]; });
    each_own<ITEMS>(distinct,
                    [&](u32 j, u32 i) { ranking::keys()[i] = keys[j], ranking::spare()[i] = slots[j]; });
    ranking::rank(m, distinct, {true, false, false});
    ROLLED for (u32 i = grid_thread(); i < distinct; i += grid_threads()) {
        u32 node = ranking::leaders()[i], rank = ranking::ranks()[node], slot = ranking::spare()[i];
        Key key = ranking::keys()[node];
        Index first = with_first ? s.table.firsts[slot] : 0, count = s.table.counts[slot];
        if (fits)
            write_unique(m, p.scratch, p.out, rank, key, first, count, from_key);
        else
            s.list.keys[rank] = key, s.list.firsts[rank] = first, s.list.counts[rank] = count;
    }
    pad(m, p.out, distinct);

    if (p.request.inverse) {
        u32 ranks[ITEMS] = {};
        each_own<ITEMS>(distinct, [&](u32 j, u32 i) {
            u32 node = ranking::leaders()[i];
            keys[j] = ranking::keys()[node], ranks[j] = ranking::ranks()[node];
        });
        __syncthreads();
        table = open_block_table(distinct, p.seed);
        __syncthreads();
        each_own<ITEMS>(distinct,
                        [&](u32 j, u32) { storage.ranks[table.insert(keys[j], table.slots)] = ranks[j]; });
        if (thread_id() == 0) found.has_inverse = true;
        __syncthreads();
        each_block_batch<BATCH>(m.rows, [&](const Batch<BATCH>& batch) {
            Key own[BATCH];
            load_keys(m, batch, own);
            table.look_up(
                own, batch, [&](Key key) { return table.find(key); },
                [&](int j, u32 slot) { __stcs(&p.out.inverse[batch.at(j)], i64(storage.ranks[slot])); });
        });
    }
    end_step(p, fits ? Step::DONE : Step::RESULTS);
}
