// Reads what the sort's buckets left: the uniques by rank, and each row's label.
#pragma once
#include "../common/outputs.cuh"
#include "sort.cuh"

namespace sort {
struct ResultStorage {
    // With one level, by slot. Two levels have too many slots for shared memory.
    Index bases[MAX_BUCKETS], starts[MAX_BUCKETS];
    Index labels[TILE + MAX_BUCKETS];  // by place in a tile
};

// The rank of each slot's first unique, and after them the number of uniques.
DEVICE const Index* bases(const SortSpace& s) {
    return TWO_LEVELS ? s.bases : pool_as<ResultStorage>().bases;
}
DEVICE const Index* starts(const SortSpace& s) {
    return TWO_LEVELS ? s.starts : pool_as<ResultStorage>().starts;
}

// With one level, each block finds the bases for itself. Returns the number of uniques.
DEVICE Index load_bases(const SortSpace& s) {
    ResultStorage& own = pool_as<ResultStorage>();
    u32 slots = slot_count(s);
    _Pragma("unroll 2") for (u32 i = thread_id(); i <= slots; i += THREADS) {
        own.bases[i] = i < slots ? s.distinct[i] : 0;
        own.starts[i] = i < slots ? s.starts[i] : 0;
    }
    __syncthreads();
    return block_scan<Index>(
        slots + 1, [&](u32 i) { return own.bases[i]; }, [&](u32 i, Index sum) { own.bases[i] = sum; });
}

// With two levels, the grid finds them once. Returns the number of uniques, after a grid barrier.
DEVICE Index store_bases(const SortSpace& s, Grid& grid) {
    Index* group_bases = pool_as<ResultStorage>().bases;
    u32 slots = s.rules.group_buckets;
    Index total = block_scan<Index>(
        group_count(), [&](u32 i) { return Index(s.groups[i].distinct); },
        [&](u32 i, Index sum) { group_bases[i] = sum; });
    ROLLED for (u32 group = block_id(); group < group_count(); group += grid_blocks()) {
        block_scan<Index>(
            slots, [&](u32 i) { return s.distinct[group * slots + i]; },
            [&](u32 i, Index sum) { s.bases[group * slots + i] = group_bases[group] + sum; });
    }
    if (grid_thread() == 0) s.bases[slot_count(s)] = total;
    grid.sync();
    return total;
}

// Some uniques, for one thread. Those that the batch lacks repeat the last.
template <int N>
struct Uniques {
    Batch<N> ranks;
    Key keys[N];
    Index firsts[N], counts[N];
};

// Calls `use(uniques)` on whole warps for the first `total` ranks. Each warp takes a stretch of them.
template <int N, class Use>
DEVICE void each_batch_of_uniques(const SortSpace& s, Tracked tracked, Index total, Use use) {
    Index span = divide_up<Index>(total, grid_threads() * N) * 32 * N;
    Index begin = (warp_id() * grid_blocks() + block_id()) * span, end = minimum(begin + span, total);
    if (begin >= total) return;
    u32 slot = 0, last = slot_count(s) - 1;
    ROLLED for (u32 step = 1 << bit_length(last) >> 1; step; step /= 2) {
        if (slot + step <= last && bases(s)[slot + step] <= minimum(begin + lane_id(), end - 1)) slot += step;
    }
    Index slot_end = bases(s)[slot + 1], shift = starts(s)[slot] - bases(s)[slot];
    ROLLED for (Index first = begin + lane_id(); first - lane_id() < end; first += 32 * N) {
        Uniques<N> own{{first, 32, end}};
        Index places[N];
        UNROLL for (int j = 0; j < N; ++j) {
            Index rank = own.ranks.clamped(j);
            ROLLED while (slot_end <= rank) {
                ++slot;
                DEVICE_ASSERT(slot <= last);
                shift = starts(s)[slot] - slot_end;
                slot_end = bases(s)[slot + 1];
            }
            places[j] = rank + shift;
        }
        UNROLL for (int j = 0; j < N; ++j) own.keys[j] = __ldcs(&s.uniques.keys[places[j]]);
        if (tracked.counts) UNROLL for (int j = 0; j < N; ++j) own.counts[j] = __ldcs(&s.counts[places[j]]);
        if (tracked.rows)
            UNROLL for (int j = 0; j < N; ++j) own.firsts[j] =
                s.uniques.rows ? __ldcs(&s.uniques.rows[places[j]]) : own.keys[j];
        use(own);
    }
}

template <class Use>
DEVICE void each_unique(const SortSpace& s, Tracked tracked, Use use) {
    each_batch_of_uniques<4>(s, tracked, found.distinct, [&](const Uniques<4>& own) {
        UNROLL for (int j = 0; j < 4; ++j) {
            if (own.ranks.has(j)) use(own.ranks.at(j), own.keys[j], own.firsts[j], own.counts[j]);
        }
    });
}

// The usual way to the outputs: by rank, for rows that are not wide. It spares most of the branches that
// `each_unique` would take, and neighbouring lanes write neighbouring words.
DEVICE void write_by_rank(const Matrix& m, const SortSpace& s, Tracked tracked, const Outputs& out) {
    bool from_key = FLAT || found.layout.unpackable;
    u32 columns = columns_of(m);
    each_batch_of_uniques<BATCH>(
        s, tracked, minimum(found.distinct, out.capacity), [&](const Uniques<BATCH>& own) {
            ROLLED for (u32 word = lane_id(); word < 32 * columns; word += 32) {
                u32 owner = word / columns, column = word % columns;
                Batch<BATCH> ranks{own.ranks.first - lane_id() + owner, 32, own.ranks.end};
                Unpacker word_in(m, column);
                Field words[BATCH];
                UNROLL for (int j = 0; j < BATCH; ++j) {
                    if (FLAT)
                        words[j] = word_in(own.keys[j]);
                    else if (from_key)
                        words[j] = word_in(__shfl_sync(FULL_WARP, own.keys[j], owner));
                    else
                        words[j] = word_at(m, __shfl_sync(FULL_WARP, own.firsts[j], owner), column);
                }
                UNROLL for (int j = 0; j < BATCH; ++j) {
                    if (ranks.has(j)) out.values[u64(ranks.at(j)) * columns + column] = words[j];
                }
                if (FLAT) break;
            }
            UNROLL for (int j = 0; j < BATCH; ++j) {
                if (out.counts && own.ranks.has(j)) __stcs(&out.counts[own.ranks.at(j)], i64(own.counts[j]));
                if (out.first && own.ranks.has(j)) __stcs(&out.first[own.ranks.at(j)], i64(own.firsts[j]));
            }
        });
}

// The label of the rows that equal a slot's splitter, which is the slot's last unique.
DEVICE Index splitter_label(const GroupParams& p, u32 slot) {
    const SortSpace& s = p.scratch.sort;
    return BY_APPEARANCE ? s.splitters.rows[slot] : bases(s)[slot + 1] - 1;
}

// Undoes the last partition. A block brings a tile's labels into shared memory, in front of the splitters',
// and each position fetches its own. Calls `use(batch, labels)` on whole blocks.
template <class Use>
DEVICE void each_label(const GroupParams& p, Use use) {
    const SortSpace& s = p.scratch.sort;
    Index* table = pool_as<ResultStorage>().labels;
    u32 buckets = slots_per_group(s), shift = label_shift(s);
    each_share_of_tiles(s, [&](u32 group, const Tiles& tiles, Index first, Index end, u32 step) {
        auto moved_in = [&](Index tile) {
            return tile < end ? bucket_start(s, buckets, tiles.first + tile) : 0u;
        };
        const Index* group_bases = bases(s) + group * buckets;
        u32 moved = moved_in(first);
        __syncthreads();
        block_for(buckets - 1, [&](u32 i) { table[TILE + i] = splitter_label(p, group * buckets + i); });
        if (thread_id() == 0) table[TILE + APART - EQUAL] = NONE;
        ROLLED for (Index tile = first; tile < end; tile += step) {
            Index base = tiles.base_of(tile), labels[TILE_ITEMS] = {};
            u32 length = tiles.length_of(tile), next_moved = moved_in(tile + step);
            u32 places[TILE_ITEMS] = {};
            each_own<TILE_ITEMS>(moved, [&](u32 j, u32 i) { labels[j] = __ldcs(label_at(p, base + i)); });
            each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { places[j] = __ldcs(place_at(p, base + i)); });
            __syncthreads();
            each_own<TILE_ITEMS>(moved, [&](u32 j, u32 i) {
                table[i] = BY_APPEARANCE
                               ? labels[j]
                               : group_bases[labels[j] >> shift] + (labels[j] & ((Index(1) << shift) - 1));
            });
            __syncthreads();

            each_own<TILE_ITEMS>(length, [&](u32 j, u32) { labels[j] = table[places[j]]; });
            use(Batch<TILE_ITEMS>{base + thread_id(), THREADS, base + length}, labels);
            moved = next_moved;
        }
    });
}

// With one level, for the order of appearance, where a label is a first row: marks those, and the NaNs that
// were set apart.
DEVICE void mark_labelled(const GroupParams& p) {
    each_label(p, [&](const Batch<TILE_ITEMS>& batch, Index(&labels)[TILE_ITEMS]) {
        UNROLL for (u32 j = 0; j < TILE_ITEMS; ++j) {
            u32 bits =
                __ballot_sync(FULL_WARP, batch.has(j) && (labels[j] == batch.at(j) || labels[j] == NONE));
            if (lane_id() == 0 && batch.has(j)) p.scratch.marks[batch.at(j) / 32].bits = bits;
        }
    });
}

// With two levels, it holds a grid barrier.
DEVICE void write_inverse(const GroupParams& p, Grid& grid) {
    const SortSpace& s = p.scratch.sort;
    each_label(p, [&](const Batch<TILE_ITEMS>& batch, Index(&labels)[TILE_ITEMS]) {
        if (!TWO_LEVELS) return write_labels(p, batch, labels, BY_APPEARANCE);
        UNROLL for (u32 j = 0; j < TILE_ITEMS; ++j) {
            if (batch.has(j)) s.labels[batch.at(j)] = labels[j];
        }
    });
    if (!TWO_LEVELS) return;
    grid_for(found.splitters, [&](u32 group) {
        s.labels[found.sort_rows + group] = splitter_label(p, (group + 1) * s.rules.group_buckets - 1);
    });
    grid.sync();
    write_parked_labels(p, s.labels);
}
}  // namespace sort
