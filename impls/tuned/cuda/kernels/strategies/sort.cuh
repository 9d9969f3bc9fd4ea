// A sample sort that drops duplicates: splitters, one partition, and then each bucket by itself.
#pragma once
#include "../common/outputs.cuh"
#include "buckets.cuh"

namespace sort {
// The rank of each bucket's first unique, and after them the number of uniques.
DEVICE Index* bases() { return pool_at<Index>(0); }
DEVICE Index* starts() { return bases() + MOST_BUCKETS; }

DEVICE Index find_bases(const SortSpace& s) {
    u32 buckets = found.splitters + 1;
    _Pragma("unroll 2") for (u32 i = thread_id(); i <= buckets; i += THREADS) {
        bases()[i] = i < buckets ? s.distinct[i] : 0, starts()[i] = i < buckets ? s.starts[i] : 0;
    }
    __syncthreads();
    return block_scan<Index>(
        buckets + 1, [&](u32 i) { return bases()[i]; }, [&](u32 i, Index sum) { bases()[i] = sum; });
}

// A sample that leaves some bucket without room is drawn again, which is very rare.
DEVICE void group(const GroupParams& p, Rows rows, const Cuts& cuts, Tracked tracked, Grid& grid) {
    const SortSpace& s = p.scratch.sort;
    ROLLED for (u64 seed = p.seed;; seed = mix(seed) + 1) {
        grid_for(cuts.buckets, [&](u32 i) { s.splitter_counts[i] = 0, s.splitters.rows[i] = NONE; });
        fill(s.cursors, CURSORS, Index(0));
        u32 splitters = choose_splitters(p.matrix, s, rows, cuts, seed, grid);
        record([&] { found.splitters = splitters; });
        partition(p, rows, cuts, tracked);
        grid.sync();
        rank_buckets(p, rows, cuts, tracked);
        grid.sync();
        if (!(found.seen & OVERFLOW) || !peek(&s.cursors[OVERFLOWS])) break;
        grid.sync();
    }
    Index distinct = find_bases(s);
    record([&] { found.strategy = Strategy::SORT, found.distinct = distinct; });
}

// Some uniques, for one thread. Those that the batch lacks repeat the last.
template <int N>
struct Uniques {
    Batch<N> ranks;
    Key keys[N];
    Index firsts[N], counts[N];
};

// Calls `use(uniques)` for the first `total` ranks. Each warp takes a stretch of them.
template <int N, class Use>
DEVICE void each_batch_of_uniques(const SortSpace& s, Tracked tracked, Index total, Use use) {
    Index span = divide_up<Index>(total, grid_threads() * N) * 32 * N;
    Index begin = (warp_id() * grid_blocks() + block_id()) * span, end = least(begin + span, total);
    if (begin >= total) return;
    u32 bucket = 0, last = found.splitters;
    ROLLED for (u32 step = 1 << bit_length(last) >> 1; step; step /= 2) {
        if (bucket + step <= last && bases()[bucket + step] <= begin + lane_id()) bucket += step;
    }
    Index bucket_end = bases()[bucket + 1], shift = starts()[bucket] - bases()[bucket];
    ROLLED for (Index first = begin + lane_id(); first < end; first += 32 * N) {
        Uniques<N> own{{first, 32, end}};
        Index places[N];
        UNROLL for (int j = 0; j < N; ++j) {
            Index rank = own.ranks.clamped(j);
            ROLLED while (bucket_end <= rank) shift = starts()[++bucket] - bucket_end,
                                              bucket_end = bases()[bucket + 1];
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

// The usual way to the outputs: by rank, from keys that give back their rows. It spares most of the
// branches that `each_unique` would take.
DEVICE void write_unpacked(const Matrix& m, const SortSpace& s, Tracked tracked, const Outputs& out) {
    each_batch_of_uniques<BATCH>(
        s, tracked, least(found.distinct, out.capacity), [&](const Uniques<BATCH>& own) {
            auto each = [&](auto write) {
                UNROLL for (int j = 0; j < BATCH; ++j) {
                    if (own.ranks.has(j)) write(own.ranks.at(j), j);
                }
            };
            ROLLED for (u32 column = 0; column < columns_of(m); ++column) {
                Unpacker word_in(m, column);
                each([&](Index rank, int j) {
                    out.values[rank * columns_of(m) + column] = word_in(own.keys[j]);
                });
            }
            if (out.counts) each([&](Index rank, int j) { __stcs(&out.counts[rank], i64(own.counts[j])); });
            if (out.first) each([&](Index rank, int j) { __stcs(&out.first[rank], i64(own.firsts[j])); });
        });
}

// A block brings a tile's labels into shared memory, in front of the splitters', and each row fetches its
// own. Calls `use(batch, labels)` on whole blocks.
template <class Use>
DEVICE void each_label(const GroupParams& p, Use use) {
    const SortSpace& s = p.scratch.sort;
    Index *table = starts() + MOST_BUCKETS, rows = p.matrix.rows, tiles = s.cuts.tiles;
    bool by_row = p.request.order == Order::APPEARANCE;
    u32 buckets = found.splitters + 1, shift = label_shift();
    auto moved_in = [&](Index tile) { return tile < tiles ? bucket_start(s, s.cuts, buckets, tile) : 0u; };
    u32 moved = moved_in(block_id());
    block_for(buckets - 1,
              [&](u32 i) { table[TILE + i] = by_row ? s.splitters.rows[i] : bases()[i + 1] - 1; });
    if (thread_id() == 0) table[TILE + APART - EQUAL] = NONE;
    ROLLED for (Index tile = block_id(); tile < tiles; tile += grid_blocks()) {
        Index base = tile * s.cuts.tile_length, labels[TILE_ITEMS] = {};
        u32 length = least<Index>(s.cuts.tile_length, rows - base),
            next_moved = moved_in(tile + grid_blocks());
        u32 places[TILE_ITEMS] = {};
        each_own<TILE_ITEMS>(moved, [&](u32 j, u32 i) { labels[j] = __ldcs(parked(p, base + i)); });
        each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { places[j] = __ldcs(place_at(p, base + i)); });
        __syncthreads();
        each_own<TILE_ITEMS>(moved, [&](u32 j, u32 i) {
            table[i] =
                by_row ? labels[j] : bases()[labels[j] >> shift] + (labels[j] & ((Index(1) << shift) - 1));
        });
        __syncthreads();

        each_own<TILE_ITEMS>(length, [&](u32 j, u32) { labels[j] = table[places[j]]; });
        use(Batch<TILE_ITEMS>{base + thread_id(), THREADS, base + length}, labels);
        moved = next_moved;
    }
}

// For the order of appearance, where a label is a first row: mark those, and the NaNs that were set apart.
DEVICE void mark_labelled(const GroupParams& p) {
    each_label(p, [&](const Batch<TILE_ITEMS>& batch, Index(&labels)[TILE_ITEMS]) {
        UNROLL for (u32 j = 0; j < TILE_ITEMS; ++j) {
            u32 bits =
                __ballot_sync(FULL_WARP, batch.has(j) && (labels[j] == batch.at(j) || labels[j] == NONE));
            if (lane_id() == 0 && batch.has(j)) p.scratch.marks[batch.at(j) / 32].bits = bits;
        }
    });
}

DEVICE void write_inverse(const GroupParams& p) {
    each_label(p, [&](const Batch<TILE_ITEMS>& batch, Index(&labels)[TILE_ITEMS]) {
        write_labels(p, batch, labels, p.request.order == Order::APPEARANCE);
    });
}
}  // namespace sort
