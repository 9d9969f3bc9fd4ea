// Gathers each bucket from the tiles, and ranks it in one block's shared memory. Its uniques, and then the
// splitter that ends it, go to a stretch of `uniques`. An item's label holds its bucket and its rank there.
#pragma once
#include "spans.cuh"

namespace sort {
enum Cursor { NEXT_BUCKET, NEXT_UNIQUE, NEXT_SLICE, OVERFLOWS, CURSORS };
constexpr u32 NO_SLICE = ~0u, NO_BUCKET = ~0u;

DEVICE int label_shift() { return 8 * sizeof(Index) - bit_length(found.splitters); }
DEVICE Index* sources() { return ranking::spare(); }  // where in `items` each of the block's items lies

// What one thread fetches for the block while the others load the items.
struct Errand {
    Index start, splitter_count, splitter_first;
    Key splitter;
    u32 later_bucket;  // the one after the next
};
__shared__ Errand errand;
__shared__ u32 own_slice;

// A stretch of a bucket that outgrows shared memory: in its own part of `uniques` (side 0), or in the block's
// slice.
struct Piece {
    u32 begin, end;
    bool side, equal;  // `equal` says that all its items are one unique
};

// Where a bucket's items lie in each of a thread's tiles, from tile `base` on.
struct Segments {
    static constexpr int N = 2;
    u32 begins[N] = {}, ends[N] = {};

    DEVICE Segments(const SortSpace& s, const Cuts& cuts, u32 bucket, Index base) {
        Batch<N> tiles{base + thread_id(), THREADS, bucket <= found.splitters ? Index(cuts.tiles) : 0};
        UNROLL for (int j = 0; j < N; ++j) {
            if (!tiles.has(j)) continue;
            begins[j] = bucket_start(s, cuts, bucket, tiles.at(j)),
            ends[j] = bucket_start(s, cuts, bucket + 1, tiles.at(j));
        }
    }
};

// A block knows its next bucket, and starts to fetch it while it works on the present one.
struct Turn {
    u32 bucket, next;
    u32 segments[Segments::N];  // of `bucket` in the first tiles: begin and end, in 16 bits each

    DEVICE void keep(const Segments& of) {
        UNROLL for (int j = 0; j < Segments::N; ++j) segments[j] = of.begins[j] | of.ends[j] << 16;
    }
};

class Bucket {
    const GroupParams& p;
    const SortSpace& s;
    const Cuts& cuts;
    Rows rows;
    Tracked tracked;
    Turn& turn;
    u32 number, distinct = 0;

    DEVICE bool needs_sources() const { return tracked.rows || tracked.labels; }
    DEVICE Index row_of(Index source) const { return rows(origin_of(source, *origin_at(p, source))); }
    DEVICE Key* keys_on(bool side) const {
        return side ? s.spare_keys + own_slice * s.slice_length : s.uniques.keys + errand.start;
    }
    DEVICE Index* sources_on(bool side) const {
        return s.spare_sources + (2 * own_slice + side) * s.slice_length;
    }

    DEVICE void keep(Index place, Key key, Index first, Index count) const {
        if (tracked.rows && s.uniques.rows) s.uniques.rows[place] = first;
        s.uniques.keys[place] = tracked.rows && !s.uniques.rows ? first : key;
        if (tracked.counts) s.counts[place] = count;
    }

    DEVICE Index first_label() const { return Index(number) << label_shift() | distinct; }

    // In `sources()`, which starts as NONE, a segment is marked where it starts and at each multiple of 32.
    static DEVICE void mark_segment(Index source, int begin, int end) {
        if (begin < 0) source -= begin, begin = 0;
        end = least<int>(end, CAPACITY);
        ROLLED for (int i = begin; i < end; i = (i | 31) + 1) sources()[i] = source + (i - begin);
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
            if (needs_sources()) sources()[i] = source;
            own[j] = s.items[source];
            if (tracked.rows) origins[j] = *origin_at(p, source);
        });
        each_own<ITEMS>(count, [&](u32 j, u32 i) {
            ranking::keys()[i] = own[j];
            if (tracked.rows) ranking::rows()[i] = origin_of(sources()[i], origins[j]);
        });
        if (HASHED) block_for(count, [&](u32 i) { ranking::rows()[i] = rows(ranking::rows()[i]); });
    }

    static DEVICE void clear_marks() {
        each_own<ITEMS>(CAPACITY, [](u32, u32 i) { sources()[i] = NONE; });
    }

    // Copy loaded items to the block's slice, from `begin` on, if there is room.
    DEVICE void spill(u32 begin, u32 count) const {
        // A plain read would be hoisted to all threads, and racecheck would report it.
        if (thread_id() == 0 && peek(&own_slice) == NO_SLICE)
            own_slice = atomicAdd(&s.cursors[NEXT_SLICE], Index(1));
        __syncthreads();
        block_for(has_room(begin + count) ? count : 0, [&](u32 i) {
            keys_on(1)[begin + i] = ranking::keys()[i];
            if (needs_sources()) sources_on(1)[begin + i] = sources()[i];
        });
        clear_marks();
        __syncthreads();
    }

    DEVICE bool has_room(u32 length) const { return own_slice < s.slices && length <= s.slice_length; }

    // Start the next bucket's items on their way to the L2 cache. A segment ends where a neighbour's begins.
    DEVICE void look_ahead(const Segments& next) const {
        turn.keep(next);
        UNROLL for (int j = 0; j < Segments::N; ++j) {
            if (next.begins[j] == next.ends[j]) continue;
            Index source = (thread_id() + j * THREADS) * cuts.tile_length + next.begins[j];
            prefetch(s.items + source);
            if (tracked.rows) prefetch(origin_at(p, source));
            if (Tails tails = tails_of(p, tracked); tails.first) prefetch(tails.at(source));
        }
    }

    DEVICE Errand run_errand(u32 length) const {
        Index later = atomicAdd(&s.cursors[NEXT_BUCKET], Index(1));
        Index start = atomicAdd(&s.cursors[NEXT_UNIQUE], Index(length + 1));
        return {start, s.splitter_counts[number], s.splitters.rows[number], s.splitters.keys[number],
                u32(later)};
    }

    // Returns the bucket's length. Its items are then in shared memory if they fit, and else in the slice.
    DEVICE u32 gather() const {
        constexpr int N = Segments::N;
        u32 length = 0, window = 0;
        clear_marks();
        ROLLED for (Index base = 0; base < cuts.tiles; base += N * THREADS) {
            if (base) turn.keep(Segments(s, cuts, number, base));
            auto begin = [&](int j) { return turn.segments[j] % 65536; };
            auto size = [&](int j) { return turn.segments[j] / 65536 - begin(j); };
            u32 own = 0, added;
            UNROLL for (int j = 0; j < N; ++j) own += size(j);
            u32 start = length + block_exclusive_sum(own, added);
            length += added;
            bool last = base + N * THREADS >= cuts.tiles;
            ROLLED for (;; window += CAPACITY) {
                int place = start - window;
                UNROLL for (int j = 0; j < N; ++j) {
                    Index tile = base + j * THREADS + thread_id();
                    mark_segment(tile * cuts.tile_length + begin(j), place, place + size(j));
                    place += size(j);
                }
                bool more = length - window > CAPACITY;
                if (!more && !last) break;
                __syncthreads();
                // All three fetches wait together.
                bool runs_errand = !more && thread_id() == THREADS - 1;
                Errand fetched = runs_errand ? run_errand(length) : Errand{};
                Segments next(s, cuts, more ? NO_BUCKET : turn.next, 0);
                load_marked(least(length - window, CAPACITY));
                if (runs_errand) errand = fetched;
                if (!more) look_ahead(next);
                if (length > CAPACITY) spill(window, least(length - window, CAPACITY));
                if (!more) break;
            }
        }
        return length;
    }

    DEVICE void load_piece(const Piece& piece) const {
        const Key* from = keys_on(piece.side) + piece.begin;
        _Pragma("unroll 4") for (u32 i = thread_id(); i < piece.end - piece.begin; i += THREADS) {
            ranking::keys()[i] = from[i];
            if (needs_sources()) sources()[i] = sources_on(piece.side)[piece.begin + i];
        }
        block_for(tracked.rows ? piece.end - piece.begin : 0,
                  [&](u32 i) { ranking::rows()[i] = row_of(sources()[i]); });
    }

    DEVICE void rank_loaded(u32 count) {
        using ranking::ranks;
        auto ranked = ranking::rank(p.matrix, count,
                                    {p.request.order == Order::ASCENDING, tracked.counts, tracked.rows},
                                    tails_of(p, tracked));
        Index start = errand.start + distinct, label = first_label();
        ranked.each_leader([&](u32 node) {
            keep(start + ranks()[node], ranking::keys()[node], tracked.rows ? ranking::rows()[node] : 0,
                 tracked.counts ? ranking::count_of(node) : 0);
        });
        bool by_row = p.request.order == Order::APPEARANCE;
        block_for(tracked.labels ? count : 0, [&](u32 i) {
            u32 leader = ranking::leaders()[i];
            *parked(p, sources()[i]) = by_row ? ranking::rows()[leader] : label + ranks()[leader];
        });
        distinct += ranked.uniques;
    }

    DEVICE void rank_equal(const Piece& piece) {
        __shared__ Index first;
        u32 count = piece.end - piece.begin;
        const Index* from = sources_on(piece.side) + piece.begin;
        Index own = NONE;
        record([&] { first = NONE; });
        block_for(tracked.rows ? count : 0, [&](u32 i) { own = least(own, row_of(from[i])); });
        if (own = warp_least(own); lane_id() == 0) atomicMin(&first, own);
        __syncthreads();
        Index label = p.request.order == Order::APPEARANCE ? first : first_label();
        block_for(tracked.labels ? count : 0, [&](u32 i) { *parked(p, from[i]) = label; });
        if (thread_id() == 0) keep(errand.start + distinct, keys_on(piece.side)[piece.begin], first, count);
        ++distinct;
    }

    // The place of the median key among 32 random ones.
    DEVICE u32 pivot_of(const Piece& piece) const {
        u32 place =
            piece.begin + __umulhi(mix(mix(p.seed + piece.end) + lane_id()) >> 32, piece.end - piece.begin);
        Key key = keys_on(piece.side)[place];
        u32 rank = 0;
        ROLLED for (u32 lane = 0; lane < 32; ++lane) {
            Key other = __shfl_sync(FULL_WARP, key, lane);
            rank += other < key || (other == key && lane < lane_id());
        }
        return warp_most(rank == 16 ? place : 0u);
    }

    // Copy a piece to the other side, with the items that compare below `bound` to the pivot in front.
    // Returns their number.
    DEVICE u32 split(const Piece& piece, u32 pivot, int bound) const {
        constexpr int N = 4;
        __shared__ u32 fronts, backs;
        record([&] { fronts = backs = 0; });
        Key pivot_key = keys_on(piece.side)[pivot];
        bool exact = found.layout.exact;
        ROLLED for (u32 base = piece.begin + warp_id() * 32 * N; base < piece.end; base += N * THREADS) {
            Batch<N> batch{base + lane_id(), 32, piece.end};
            Key own[N];
            Index own_sources[N] = {};
            UNROLL for (int j = 0; j < N; ++j) {
                own[j] = keys_on(piece.side)[batch.clamped(j)];
                if (needs_sources()) own_sources[j] = sources_on(piece.side)[batch.clamped(j)];
            }
            UNROLL for (int j = 0; j < N; ++j) {
                auto row = [&] { return row_of(own_sources[j]); };
                auto pivot_row = [&] { return row_of(sources_on(piece.side)[pivot]); };
                bool low =
                    batch.has(j) && compare(p.matrix, exact, own[j], pivot_key, row, pivot_row) < bound;
                u32 front = append(&fronts, low), back = append(&backs, batch.has(j) && !low);
                if (!batch.has(j)) continue;
                u32 place = low ? piece.begin + front : piece.end - 1 - back;
                keys_on(!piece.side)[place] = own[j];
                if (needs_sources()) sources_on(!piece.side)[place] = own_sources[j];
            }
        }
        __syncthreads();
        return fronts;
    }

    // As by quicksort, until the pieces fit in shared memory.
    DEVICE void rank_in_pieces(u32 length) {
        constexpr int DEPTH = 96;  // random pivots stay far within it
        __shared__ Piece pending[DEPTH];
        Piece piece{0, length, true, false};
        ROLLED for (int waiting = 0;;) {
            u32 count = piece.end - piece.begin;
            if (piece.equal || count <= CAPACITY) {
                if (piece.equal)
                    rank_equal(piece);
                else if (count)
                    load_piece(piece), rank_loaded(count);
                __syncthreads();
                if (!waiting) return;
                piece = pending[--waiting];
                continue;
            }
            u32 pivot = pivot_of(piece), front = 0;
            int bound = -1;
            // If none is below the pivot, its equals go in front.
            ROLLED while (!front) front = split(piece, pivot, ++bound);
            record([&] { pending[waiting] = {piece.begin + front, piece.end, !piece.side, false}; });
            ++waiting;
            piece = {piece.begin, piece.begin + front, !piece.side, bound > 0};
        }
    }

    // False if the bucket does not suit a Span.
    DEVICE bool rank_as_span() {
        if (!number || number == found.splitters) return false;
        Key low = s.splitters.keys[number - 1], keys = s.splitters.keys[number] - low;
        if (keys > Span::MOST_KEYS) return false;
        Span span(low, keys);
        if (!span.mark(s, cuts, number)) return false;
        Segments next(s, cuts, turn.next, 0);
        span.list(
            [&](u32 total) {
                if (distinct = total; thread_id() == THREADS - 1) errand = run_errand(total);
                look_ahead(next);
            },
            [&](u32 rank, Key key) { s.uniques.keys[errand.start + rank] = key; });
        return true;
    }

    DEVICE void gather_and_rank() {
        u32 length = gather();
        if (!length) {
            __syncthreads();
        } else if (length <= CAPACITY) {
            rank_loaded(length);
        } else if (has_room(length)) {
            rank_in_pieces(length);
        } else {
            note(OVERFLOW), post(&s.cursors[OVERFLOWS], Index(1));
        }
    }

public:
    DEVICE Bucket(const GroupParams& p, Rows rows, const Cuts& cuts, Tracked tracked, Turn& turn)
        : p(p),
          s(p.scratch.sort),
          cuts(cuts),
          rows(rows),
          tracked(tracked),
          turn(turn),
          number(turn.bucket) {}

    // It moves `turn` on.
    DEVICE void rank(bool spans) {
        if (spans) __syncthreads();  // a Span lays out the pool in another way
        if (!spans || !rank_as_span()) gather_and_rank();
        if (thread_id() == THREADS - 1) {
            if (errand.splitter_count)
                keep(errand.start + distinct++, errand.splitter, errand.splitter_first,
                     errand.splitter_count);
            s.starts[number] = errand.start, s.distinct[number] = distinct;
        }
        turn.bucket = turn.next, turn.next = 2 * grid_blocks() + errand.later_bucket;
    }
};

DEVICE void rank_buckets(const GroupParams& p, Rows rows, const Cuts& cuts, Tracked tracked) {
    if (thread_id() == 0) own_slice = NO_SLICE;
    const Key* splitters = shared_splitters().keys;
    u32 quarter = found.splitters / 4;  // spans are tried if they suit the usual bucket of either half
    bool spans = LONG_KEYS && !tracked.rows && !tracked.counts && !tracked.labels &&
                 rows.count >= p.scratch.sort.span_rows && quarter &&
                 least(splitters[quarter + quarter / 2] - splitters[quarter / 2],
                       splitters[3 * quarter + quarter / 2] - splitters[2 * quarter + quarter / 2]) /
                         Span::MOST_KEYS <
                     quarter;
    __syncthreads();
    Turn turn{block_id(), block_id() + grid_blocks()};
    turn.keep(Segments(p.scratch.sort, cuts, turn.bucket, 0));
    ROLLED while (turn.bucket <= found.splitters) Bucket(p, rows, cuts, tracked, turn).rank(spans);
}
}  // namespace sort
