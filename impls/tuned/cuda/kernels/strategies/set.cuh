// For the values alone of single elements that repeat: a hash set of keys, small enough for the L2 cache,
// finds the uniques, and only those are sorted. A set that fills up is abandoned.
#pragma once
#include "../common/ranking.cuh"
#include "../common/recent.cuh"
#include "../common/rows.cuh"

namespace set {
constexpr Key FREE = ~Key(0);

// Two more slots follow the table: one stands for the key FREE, and the next says that the set is full.
DEVICE Key* full_flag(const SetSpace& s) { return s.table + s.slots + 1; }

// Insert the keys that `pending` has a bit for. All take a step together, so that their latencies overlap.
// Returns how many were new.
template <int N>
DEVICE u32 insert(const SetSpace& s, u64 seed, Key (&keys)[N], u32 pending) {
    u32 slots[N], added = 0;
    Key held[N] = {};
    UNROLL for (int j = 0; j < N; ++j) {
        slots[j] = keys[j] == FREE ? s.slots : __umulhi(mix(keys[j] + seed) >> 32, s.slots);
        if (keys[j] == FREE) keys[j] = 0;
        if (pending >> j & 1) held[j] = __ldcg(&s.table[slots[j]]);
    }
    ROLLED for (int probe = 0; pending; ++probe) {
        if (probe == MAX_SET_PROBES) return post(full_flag(s), Key(0)), added;
        UNROLL for (int j = 0; j < N; ++j) {
            bool won = probe && pending >> j & 1 && held[j] == FREE;
            if (won || held[j] == keys[j]) pending &= ~(1 << j), added += won;
            if (!(pending >> j & 1)) continue;
            if (held[j] != FREE && ++slots[j] == s.slots) slots[j] = 0;
            held[j] = atomicCAS(&s.table[slots[j]], FREE, keys[j]);
        }
    }
    return added;
}

DEVICE void insert_all(const GroupParams& p, Grid& grid) {
    constexpr int N = sizeof(Key) == 4 ? 8 : 6;
    const Matrix& m = p.matrix;
    const SetSpace& s = p.scratch.set;
    fill(s.table, s.slots + 2, FREE);
    grid.arrive();
    Recent<Key> recent;
    grid.wait();
    u32 seen = 0, added = 0, turns = 0, share = s.slots / SET_SLOTS_PER_KEY / (grid_threads() / 32) + 32 * N;
    bool full = false;
    each_batch<N>(m.rows, [&](const Batch<N>& batch) {
        if (full) return;
        Key keys[N];
        Key flag = peek(full_flag(s));
        if (load_keys(m, batch, keys)) seen |= PLUS_ZERO;
        u32 pending = 0;
        UNROLL for (int j = 0; j < N; ++j) {
            if (splits_nan(m) && keys[j] == NAN_KEY)
                seen |= ANY_NAN;
            else
                pending |= recent.is_new(keys[j]) << j;
        }
        u32 fresh = warp_sum(insert(s, p.seed, keys, pending));
        // Once the frequent keys are in, half of the present rate of new ones is expected to last a while.
        u32 left = (Index(m.rows) - (batch.first - lane_id())) / (N * grid_threads());
        u32 ahead = ++turns < 3 ? 0 : minimum(left, 3 * turns);
        bool outgrows = (added += fresh) + fresh * ahead / 2 > share;
        if (outgrows) post(full_flag(s), Key(0));
        full = outgrows || __any_sync(FULL_WARP, flag != FREE);
    });
    if (FLOATING) note(seen);
}

DEVICE void list_keys(const SetSpace& s, Grid& grid) {
    __shared__ u32 start;
    u32 taken = 0, in_block, stride = grid_threads();
    _Pragma("unroll 4") for (u32 i = grid_thread(); i <= s.slots; i += stride) taken += s.table[i] != FREE;
    u32 place = block_exclusive_sum(taken, in_block);
    record([&] { start = in_block ? atomicAdd(&grid.control().listed, u64(in_block)) : 0; });
    place += start;
    ROLLED for (u32 first = grid_thread(); taken; first += 4 * stride) {
        Key keys[4];
        UNROLL for (u32 j = 0; j < 4; ++j) keys[j] =
            first + j * stride <= s.slots ? s.table[first + j * stride] : FREE;
        UNROLL for (u32 j = 0; j < 4; ++j) {
            if (keys[j] != FREE) s.list[place++] = first + j * stride == s.slots ? FREE : keys[j], --taken;
        }
    }
}

// For one block.
DEVICE void sort_few(const Matrix& m, Key* list, u32 count) {
    block_for(count, [&](u32 i) { ranking::keys()[i] = list[i]; });
    ranking::rank(m, count, {true, false, false}).each_leader([&](u32 node) {
        list[ranking::ranks()[node]] = ranking::keys()[node];
    });
}
}  // namespace set
