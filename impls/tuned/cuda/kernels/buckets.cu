// Gathers each bucket of the sort from the tiles, and ranks it in one block's shared memory. Its uniques, and
// then the splitter that ends it, go to a stretch of `uniques`. See strategies/sort.cuh.
// Blocks claim buckets as they go, and never wait for each other.
#include "common/ranking.cuh"
#include "common/steps.cuh"
#include "strategies/sort.cuh"

using namespace sort;

DEVICE Index* sources() { return ranking::spare(); }  // where in `items` each of the block's items lies

// What one thread fetches for the block while the others load the items.
struct BucketMetadata {
    Index start;  // in `uniques`
    Index splitter_count, splitter_first;
    Key splitter;
    u32 claim;  // tells the slot after the next
};
__shared__ BucketMetadata metadata;

DEVICE Tiles tiles_of(const SortSpace& s, u32 slot) {
    return Tiles(s, TWO_LEVELS ? slot / s.rules.group_buckets : 0);
}
DEVICE u32 bucket_of(const SortSpace& s, u32 slot) {
    return TWO_LEVELS ? slot % s.rules.group_buckets : slot;
}

// Where a bucket's items lie in each of a thread's tiles.
struct Segments {
    static constexpr int N = SEGMENTS_PER_THREAD;
    u32 begins[N] = {}, ends[N] = {};

    DEVICE Segments(const SortSpace& s, u32 slot) {
        if (slot >= slot_count(s)) return;
        Tiles tiles = tiles_of(s, slot);
        u32 bucket = bucket_of(s, slot);
        UNROLL for (int j = 0; j < N; ++j) {
            if (tile(j) >= tiles.count) continue;
            begins[j] = bucket_start(s, bucket, tiles.first + tile(j));
            ends[j] = bucket_start(s, bucket + 1, tiles.first + tile(j));
        }
    }

    static DEVICE u32 tile(int j) { return thread_id() + j * THREADS; }
};

// The same in half the registers. Packing waits for the loads, so it is put off.
struct PackedSegments {
    u32 bounds[Segments::N];

    DEVICE PackedSegments(const Segments& from) {
        UNROLL for (int j = 0; j < Segments::N; ++j) bounds[j] = from.begins[j] | from.ends[j] << 16;
    }

    DEVICE u32 begin(int j) const { return bounds[j] % 65536; }
    DEVICE u32 size(int j) const { return bounds[j] / 65536 - begin(j); }
};

// A block knows its next slot, and starts to fetch it while it works on the present one.
struct Turn {
    u32 slot, next_slot;
    PackedSegments segments;  // of `slot`
};

// Divides the items of a bucket in two: those that compare below `side` to the pivot, and the rest.
struct Bound {
    Key key;
    Index row;
    int side;  // 0 puts the pivot's equals above the bound, and 1 below it
    bool is_set;
};

class Bucket {
    const GroupParams& p;
    const SortSpace& s;
    Tracked tracked;
    u32 slot, distinct = 0;

    DEVICE Index row_of(Index source) const {
        return partitioned_rows(p)(origin_of(source, *origin_at(p, source)));
    }

    DEVICE void keep(Index place, Key key, Index first, Index count) const {
        DEVICE_ASSERT(place < found.sort_rows + slot_count(s));
        if (tracked.rows && s.uniques.rows) s.uniques.rows[place] = first;
        s.uniques.keys[place] = tracked.rows && !s.uniques.rows ? first : key;
        if (tracked.counts) s.counts[place] = count;
    }

    DEVICE Index first_label() const { return Index(bucket_of(s, slot)) << label_shift(s) | distinct; }

    DEVICE BucketMetadata fetch_metadata(u32 length) const {
        Control& control = *p.barrier.control;
        u32 claim = atomicAdd(&control.next_bucket, u64(1));
        Index start = atomicAdd(&control.next_unique, u64(length + 1));
        return {start, s.splitter_counts[slot], s.splitters.rows[slot], s.splitters.keys[slot], claim};
    }

    // In `sources()`, which starts as NONE, each segment is marked where it starts and at each multiple
    // of 32. Returns the bucket's length, or NONE with nothing marked if the bucket does not fit in shared
    // memory.
    DEVICE Index mark_segments(const Turn& turn) const {
        Tiles tiles = tiles_of(s, slot);
        u32 own = 0, length;
        each_own<ITEMS>(CAPACITY, [](u32, u32 i) { sources()[i] = NONE; });
        UNROLL for (int j = 0; j < Segments::N; ++j) own += turn.segments.size(j);
        u32 place = block_exclusive_sum(own, length);
        if (length > CAPACITY || tiles.count > Segments::N * THREADS) return NONE;
        UNROLL for (int j = 0; j < Segments::N; ++j) {
            Index shift = tiles.base_of(Segments::tile(j)) + turn.segments.begin(j) - place;
            u32 end = place + turn.segments.size(j);
            ROLLED for (u32 i = place; i < end; i = (i | 31) + 1) sources()[i] = shift + i;
            place = end;
        }
        __syncthreads();
        return length;
    }

    // From those marks to the first `count` items.
    DEVICE void load_marked(u32 count) const {
        Key own[ITEMS] = {};
        u32 origins[ITEMS] = {};
        u32 lane = lane_id(), through = lanes_through();
        each_own<ITEMS>(divide_up(count, 32u) * 32, [&](u32 j, u32 i) {
            Index mark = sources()[i];
            u32 head = 31 - __clz(__ballot_sync(FULL_WARP, mark != NONE) & through);
            Index source = __shfl_sync(FULL_WARP, mark, head) + lane - head;
            if (i >= count) return;
            DEVICE_ASSERT(source < found.sort_rows);
            if (tracked.rows || tracked.labels) sources()[i] = source;
            own[j] = s.items[source];
            if (tracked.rows) origins[j] = *origin_at(p, source);
        });
        each_own<ITEMS>(count, [&](u32 j, u32 i) {
            ranking::keys()[i] = own[j];
            if (tracked.rows) ranking::rows()[i] = origin_of(sources()[i], origins[j]);
        });
        if ((HASHED || TWO_LEVELS) && tracked.rows) {
            const Index* list = partitioned_rows(p).list;
            Index rows[ITEMS] = {};
            each_own<ITEMS>(count, [&](u32 j, u32 i) { rows[j] = list[ranking::rows()[i]]; });
            each_own<ITEMS>(count, [&](u32 j, u32 i) { ranking::rows()[i] = rows[j]; });
        }
    }

    // Starts the next bucket's items on their way to the L2 cache.
    DEVICE void look_ahead(Turn& turn, const PackedSegments& next) const {
        constexpr u32 LINE = 128 / sizeof(Key), MAX_LINES = TWO_LEVELS ? 8 : 1;
        turn.segments = next;
        UNROLL for (int j = 0; j < Segments::N; ++j) {
            if (!next.size(j)) continue;
            Index source = tiles_of(s, turn.next_slot).base_of(Segments::tile(j)) + next.begin(j);
            ROLLED for (u32 i = 0; i < minimum(next.size(j), MAX_LINES * LINE); i += LINE) {
                prefetch(s.items + source + i);
            }
            if (tracked.rows) prefetch(origin_at(p, source));
            // A write to part of a sector that is not in the cache would have to wait for the rest.
            if (tracked.labels)
                prefetch(label_at(p, source));  // which is also where a tail lies
            else if (Tails tails = tails_of(p, tracked); tails.first)
                prefetch(tails.at(source));
        }
    }

    DEVICE void rank_loaded(u32 count) {
        using ranking::ranks;
        auto ranked = ranking::rank(p.matrix, count,
                                    {p.request.order == Order::ASCENDING, tracked.counts, tracked.rows},
                                    tails_of(p, tracked));
        Index start = metadata.start + distinct, label = first_label();
        ranked.each_leader([&](u32 node) {
            keep(start + ranks()[node], ranking::keys()[node], tracked.rows ? ranking::rows()[node] : 0,
                 tracked.counts ? ranking::count_of(node) : 0);
        });
        bool by_row = p.request.order == Order::APPEARANCE;
        block_for(tracked.labels ? count : 0, [&](u32 i) {
            u32 leader = ranking::leaders()[i];
            *label_at(p, sources()[i]) = by_row ? ranking::rows()[leader] : label + ranks()[leader];
        });
        distinct += ranked.uniques;
    }

    // The rest is for the rare bucket that does not fit in shared memory. It is ranked in pieces, each a
    // range of keys that is picked out by a pass over the whole bucket. That needs no scratch, and no stack.

    // Calls `use(source, wanted)` on whole warps for the bucket's items. Those between the bounds are
    // `wanted`.
    template <class Use>
    DEVICE void each_between(const Bound& lower, const Bound& upper, Use use) const {
        Index* shifts = ranking::rows();  // by segment: from a place in this round to a source
        u32* ends = ranking::tallies();
        Tiles tiles = tiles_of(s, slot);
        u32 bucket = bucket_of(s, slot);
        ROLLED for (Index base = 0; base < tiles.count; base += THREADS) {
            Index tile = base + thread_id();
            u32 begin = 0, size = 0, total;
            if (tile < tiles.count) {
                begin = bucket_start(s, bucket, tiles.first + tile);
                size = bucket_start(s, bucket + 1, tiles.first + tile) - begin;
            }
            u32 place = block_exclusive_sum(size, total);
            shifts[thread_id()] = tiles.base_of(tile) + begin - place;
            ends[thread_id()] = place + size;
            __syncthreads();
            ROLLED for (u32 i = thread_id(); i - lane_id() < total; i += THREADS) {
                u32 own = minimum(i, total - 1), segment = 0;
                UNROLL for (u32 step = THREADS / 2; step; step /= 2) {
                    if (ends[segment + step - 1] <= own) segment += step;
                }
                Index source = shifts[segment] + own;
                Key key = s.items[source];
                auto is_below = [&](const Bound& bound) {
                    return compare(
                               p.matrix, found.layout.exact, key, bound.key, [&] { return row_of(source); },
                               [&] { return bound.row; }) < bound.side;
                };
                use(source,
                    i < total && !(lower.is_set && is_below(lower)) && (!upper.is_set || is_below(upper)));
            }
        }
        __syncthreads();
    }

    // For one warp: a bound that about CAPACITY * 2/3 of `count` items lie below, from the ones in
    // `sources()`.
    DEVICE void pick_pivot(Bound& bound, u32 count, u32 attempt) const {
        Index source = sources()[__umulhi(mix(mix(p.seed + attempt) + lane_id()) >> 32, CAPACITY)];
        Key key = s.items[source];
        u32 rank = 0;
        ROLLED for (u32 lane = 0; lane < 32; ++lane) {
            Key other = __shfl_sync(FULL_WARP, key, lane);
            rank += other < key || (other == key && lane < lane_id());
        }
        if (rank == maximum(21 * CAPACITY / count, 2u))
            bound = {key, tracked.rows ? row_of(source) : 0, 0, true};
    }

    DEVICE void rank_in_pieces() {
        __shared__ Bound lower, upper;
        __shared__ u32 selected;
        __shared__ Index first_row;
        record([&] { lower.is_set = upper.is_set = false; });
        bool all_equal = false;  // whether the piece is known to hold only the upper bound's equals
        bool labelling = false;  // whether this pass labels those
        ROLLED for (u32 attempt = 0;; ++attempt) {
            Index label = labelling && p.request.order == Order::APPEARANCE ? first_row : first_label();
            record([&] { selected = 0, first_row = NONE; });
            each_between(lower, upper, [&](Index source, bool wanted) {
                u32 place = append(&selected, wanted);
                if (!wanted) return;
                if (place < CAPACITY) sources()[place] = source;
                if (all_equal && tracked.rows) atomicMin(&first_row, row_of(source));
                if (labelling) *label_at(p, source) = label;
            });
            u32 count = selected;
            if (!attempt && thread_id() == THREADS - 1) metadata = fetch_metadata(count);
            if (all_equal && tracked.labels && !labelling) {
                labelling = true;
                continue;
            }
            if (all_equal) {
                if (thread_id() == 0) keep(metadata.start + distinct, upper.key, first_row, count);
                ++distinct;
                all_equal = labelling = false;
            } else if (count > CAPACITY) {
                if (warp_id() == 0) pick_pivot(upper, count, attempt);
                continue;
            } else if (count) {
                block_for(count, [&](u32 i) {
                    ranking::keys()[i] = s.items[sources()[i]];
                    if (tracked.rows) ranking::rows()[i] = row_of(sources()[i]);
                });
                rank_loaded(count);
            } else if (upper.is_set) {  // nothing lies below the pivot, so its equals come next
                record([&] { upper.side = 1; });
                all_equal = true;
                continue;
            }
            if (!upper.is_set) break;
            record([&] { lower = upper, upper.is_set = false; });
        }
        __syncthreads();
        // A bucket would have to be over a hundred times as long as the mean. Random splitters make that less
        // likely than 2^-1000, whatever the input.
        DEVICE_CHECK(!tracked.labels || distinct < Index(1) << label_shift(s));
    }

public:
    DEVICE Bucket(const GroupParams& p, Tracked tracked, u32 slot)
        : p(p), s(p.scratch.sort), tracked(tracked), slot(slot) {}

    // It moves `turn` on.
    DEVICE void rank(Turn& turn) {
        bool is_last_thread = thread_id() == THREADS - 1;
        Index length = mark_segments(turn);
        if (length == NONE) {
            rank_in_pieces();
            turn.segments = Segments(s, turn.next_slot);
        } else {
            // All three fetches wait together.
            BucketMetadata fetched = is_last_thread ? fetch_metadata(length) : BucketMetadata{};
            Segments next(s, turn.next_slot);
            load_marked(length);
            if (is_last_thread) metadata = fetched;
            look_ahead(turn, next);
            length ? rank_loaded(length) : __syncthreads();
        }
        if (is_last_thread) {
            if (metadata.splitter_count)
                keep(metadata.start + distinct++, metadata.splitter, metadata.splitter_first,
                     metadata.splitter_count);
            s.starts[slot] = metadata.start;
            s.distinct[slot] = distinct;
            if (TWO_LEVELS) atomicAdd(&s.groups[slot / s.rules.group_buckets].distinct, u64(distinct));
        }
        turn.slot = turn.next_slot;
        turn.next_slot = 2 * grid_blocks() + metadata.claim;
    }
};

KERNEL(THREADS, 1) buckets(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::BUCKETS)) return;
    skip_roll_call();
    const SortSpace& s = p.scratch.sort;
    Tracked tracked = tracked_for(p.request);
    Turn turn{block_id(), block_id() + grid_blocks(), Segments(s, block_id())};
    ROLLED while (turn.slot < slot_count(s)) Bucket(p, tracked, turn.slot).rank(turn);
    if (block_id() == 0 && thread_id() == 0) {
        found.strategy = HASHED ? Strategy::HASH : Strategy::SORT;
        if (FLAT && FLOATING) found.seen |= p.barrier.control->seen_by_partition;
    }
    end_step(p, Step::RESULTS);
}
