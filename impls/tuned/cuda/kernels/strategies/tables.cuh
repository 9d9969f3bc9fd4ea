// Tables indexed by the key itself. If one fits, each block fills its own in shared memory, and adds that to
// the grid's. `dense` has a counter for every possible key. `bitmap` has only a bit, and counts rows by rank
// in a second pass.
#pragma once
#include "../common/labels.cuh"
#include "../common/outputs.cuh"
#include "../common/recent.cuh"
#include "../common/steps.cuh"
#include "../common/survey.cuh"
#include "../common/tally.cuh"

namespace tables {
constexpr u32 NO_BIN = ~0u;

// A block's table starts at the front. Its cells, if it ranks them itself, lie at the end: see
// `shared_cells`.
union Storage {
    Index counters[POOL_BYTES / sizeof(Index)];  // by bin: the counts, and after them the first rows
    u32 words[POOL_BYTES / 4];                   // a bit for each bin
    Index places[POOL_BYTES / sizeof(Index)];    // see `places_by_appearance`
    Cell cells[POOL_BYTES / sizeof(Cell)];
};

DEVICE u32 bin_count() { return found.layout.top + 1; }
DEVICE bool fits_block() { return found.layout.top < 8 * POOL_BYTES; }
DEVICE const TableSpace& space(const Scratch& s) {
    return found.strategy == Strategy::DENSE ? s.dense : s.bitmap;
}

// Each block ranks a small table for itself, at the end of its pool, which saves two grid barriers.
DEVICE u32 shared_cells() { return cells_for(bin_count()) <= CAPACITY ? cells_for(bin_count()) : 0; }
DEVICE u32 free_bytes() { return POOL_BYTES - shared_cells() * sizeof(Cell); }
DEVICE Cell* block_cells() { return pool_as<Storage>().cells + free_bytes() / sizeof(Cell); }

// From keys to bins. A single element gets none if it is a NaN that is set apart, or lies outside a guess.
struct Binner {
    Field low = FLAT ? found.layout.low[0] : 0;
    u32 drop = FLAT ? found.layout.drop[0] : 0, top = found.layout.top;
    bool apart = FLAT && FLOATING && found.layout.nan_apart;

    DEVICE bool is_apart(Key key) const { return apart && key == NAN_KEY; }
    DEVICE u32 operator()(Key key) const {
        if (!FLAT) return minimum<Key>(key, top);  // should the input change under us
        Field offset = Field(key) - low, bin = offset >> drop | offset << (-drop % (8 * sizeof(Field)));
        return bin > top || is_apart(key) ? NO_BIN : bin;
    }
};

// Guess the layout of single elements from a sample, with a margin. False if no table has room for it.
DEVICE bool guess_layout(const GroupParams& p) {
    const Matrix& m = p.matrix;
    const Scratch& s = p.scratch;
    Layout& layout = found.layout;
    bool whole = sizeof(Word) == 1 || (sizeof(Word) == 2 && !s.dense.bins);
    if (whole && maximum(s.dense.bins, s.bitmap.bins) > NAN_KEY) return keep_whole_keys(m, true), true;
    Field reference = key_of(m, word_at(m, 0, 0));
    Range range = sample_range(m, sample_key(m, p.seed), reference);
    if (thread_id() == 0) {
        u32 drop = range.high > range.low ? __ffs(range.varied) - 1 : 0;
        Field low = minimum(range.low, range.high), top = (range.high - low) >> drop;
        u32 in_block = minimum<u64>(s.bitmap.bins, 8 * POOL_BYTES);
        u32 room = top < s.dense.bins ? s.dense.bins : top < in_block / 16 * 15 ? in_block : s.bitmap.bins;
        if (top < room) {
            u32 margin =
                minimum(maximum<u32>(top / (FLOATING ? 8 : 2), MIN_GUESS_MARGIN), u32(room - 1 - top) / 2);
            u32 below = minimum<Field>(margin, low >> drop);
            low -= Field(below) << drop;
            top = minimum<Field>(top + below + margin, (NAN_KEY - low) >> drop);
        }
        layout.low[0] = low, layout.drop[0] = drop, layout.top = top;
        layout.exact = layout.unpackable = true, layout.nan_apart = splits_nan(m);
        found.is_guess = true;
    }
    __syncthreads();
    return layout.top < maximum(s.dense.bins, s.bitmap.bins);
}

// Calls `use(bin, row)` for each row that has a bin, and notes what it saw of single elements.
template <class Use>
DEVICE void each_bin(const Matrix& m, Use use) {
    Binner bin_of;
    u32 seen = 0;
    auto take = [&](Key key, Index row) {
        u32 bin = bin_of(key);
        if (FLAT && bin == NO_BIN)
            seen |= bin_of.is_apart(key) ? ANY_NAN : OUT_OF_RANGE;
        else
            use(bin, row);
    };
    Index done = 0;
    if (FLAT && m.row_step == 1 && u64(m.data) % 16 == 0 && m.rows >= 8 * grid_threads()) {
        constexpr int N = sizeof(Word) == 1 ? 2 : 4;
        done = m.rows / Vector::LENGTH * Vector::LENGTH;
        each_batch<N>(m.rows / Vector::LENGTH, [&](const Batch<N>& batch) {
            Vector words[N];
            UNROLL for (int j = 0; j < N; ++j) words[j] = ((const Vector*)m.data)[batch.clamped(j)];
            UNROLL for (int j = 0; j < N; ++j) {
                if (!batch.has(j)) break;
                UNROLL for (int i = 0; i < Vector::LENGTH; ++i) {
                    Field word = canonical(m, words[j].at[i]);
                    if (FLOATING && !word) seen |= PLUS_ZERO;
                    take(key_of(m, word), batch.at(j) * Vector::LENGTH + i);
                }
            }
        });
    }
    constexpr int N = 4;
    each_batch<N>(m.rows - done, [&](Batch<N> batch) {
        batch.first += done, batch.end += done;
        Key keys[N];
        if (load_keys(m, batch, keys)) seen |= PLUS_ZERO;
        UNROLL for (int j = 0; j < N; ++j) {
            if (batch.has(j)) take(keys[j], batch.at(j));
        }
    });
    if (FLAT) note(seen);
}

// If counts and first rows do not fit side by side, each gets a pass of its own.
DEVICE void fill_counters(const GroupParams& p, Grid& grid) {
    const TableSpace& s = p.scratch.dense;
    u32 length = cells_for(bin_count()) * 32;
    bool with_first = needs_first(p.request), with_counts = p.request.counts || !with_first;
    if (p.request.counts) fill(s.tally, length, Index(0));
    if (with_first) fill(s.earliest, length, NONE);
    int passes = with_first && with_counts && 2 * length * sizeof(Index) > POOL_BYTES ? 2 : 1;
    ROLLED for (int pass = 0; pass < passes; ++pass) {
        bool counting = with_counts && !pass, seeking = with_first && pass == passes - 1;
        Index *counts = pool_as<Storage>().counters, *firsts = counts + counting * length;
        if (pass) __syncthreads();
        if (counting) fill_shared(counts, length * sizeof(Index), 0);
        if (seeking) fill_shared(firsts, length * sizeof(Index), ~0u);
        pass ? __syncthreads() : grid.arrive();
        each_bin(p.matrix, [&](u32 bin, Index row) {
            if (counting) atomicAdd(&counts[bin], Index(1));
            if (seeking) atomicMin(&firsts[bin], row);
        });
        pass ? __syncthreads() : grid.wait();
        // Each block starts elsewhere, or all would queue for the same counters.
        u32 offset = block_id() * (length / 32 / grid_blocks()) * 32;
        _Pragma("unroll 2") for (u32 turn = thread_id(); turn < length; turn += THREADS) {
            u32 i = turn + offset - (turn + offset < length ? 0 : length);
            Index count = counting ? counts[i] : 0, first = seeking ? firsts[i] : NONE;
            if (count && p.request.counts) atomicAdd(&s.tally[i], count);
            if (first != NONE) atomicMin(&s.earliest[i], first);
            u32 bits = __ballot_sync(FULL_WARP, count || first != NONE);
            if (lane_id() == i / 32 % 32) counts[i] = bits;
        }
        // The bits go out together, since single ones would queue for their cache lines.
        __syncthreads();
        block_for(pass ? 0 : length / 32, [&](u32 cell) {
            if (u32 bits = counts[32 * cell + cell % 32]) atomicOr(&s.cells[cell].bits, bits);
        });
    }
}

DEVICE void fill_bits(const GroupParams& p, Grid& grid) {
    u32 *words = pool_as<Storage>().words, length = cells_for(bin_count());
    fill_shared(words, 4 * length, 0);
    grid.arrive();
    each_bin(p.matrix, [&](u32 bin, Index) { set_shared_bit(&words[bin / 32], 1u << bin % 32); });
    grid.wait();
    _Pragma("unroll 2") for (u32 i = thread_id(); i < length; i += THREADS) {
        if (words[i]) atomicOr(&p.scratch.bitmap.cells[i].bits, words[i]);
    }
}

// For a bitmap that only the L2 cache can hold.
DEVICE void fill_many_bits(const GroupParams& p, Grid& grid) {
    grid.arrive();
    Recent<u32> recent;
    grid.wait();
    Cell* cells = p.scratch.bitmap.cells;
    Binner bin_of;
    u32 seen = 0;
    each_batch<BATCH, true>(p.matrix.rows, [&](const Batch<BATCH>& batch) {
        Key keys[BATCH];
        u32 bins[BATCH], words[BATCH];
        if (load_keys(p.matrix, batch, keys)) seen |= PLUS_ZERO;
        UNROLL for (int j = 0; j < BATCH; ++j) {
            bins[j] = bin_of(keys[j]), words[j] = ~0u;
            if (bins[j] == NO_BIN)
                seen |= bin_of.is_apart(keys[j]) ? ANY_NAN : OUT_OF_RANGE;
            else if (recent.is_new(bins[j]))
                words[j] = cells[bins[j] / 32].bits;  // a stale word only costs an atomic
        }
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (~words[j] >> bins[j] % 32 & 1) atomicOr(&cells[bins[j] / 32].bits, 1u << bins[j] % 32);
        }
    });
    if (FLAT) note(seen);
}

// Fills the table by `fill_table()`, and ranks its bins. False if a key lay outside a guess. Otherwise
// `cells` says where the ranks are.
template <Strategy STRATEGY, class Fill>
DEVICE bool group(const GroupParams& p, Grid& grid, bool guessed, const Cell*& cells, Fill fill_table) {
    const TableSpace& s = STRATEGY == Strategy::DENSE ? p.scratch.dense : p.scratch.bitmap;
    DEVICE_ASSERT(found.layout.top < s.bins);
    Cell* common = s.cells;
    u32 length = cells_for(bin_count());
    clear_cells(common, length);
    fill_table();
    grid.sync();
    if (FLAT && guessed && found.seen & OUT_OF_RANGE) return false;

    Index distinct;
    static_assert(POOL_BYTES / sizeof(Index) / 32 <= CAPACITY,
                  "the cells of a dense table must fit in a block");
    if (STRATEGY == Strategy::DENSE || shared_cells()) {
        Cell* own = block_cells();
        _Pragma("unroll 4") for (u32 i = thread_id(); i < length; i += THREADS) own[i].bits = common[i].bits;
        __syncthreads();
        distinct = block_scan<u32>(
            length, [&](u32 i) { return __popc(own[i].bits); }, [&](u32 i, u32 sum) { own[i].before = sum; });
        grid_for(length, [&](u32 i) { common[i].before = own[i].before; });
        cells = own;
    } else {
        distinct = rank_cells(common, length, p.scratch.partials, grid);
        cells = common;
    }
    record([&] { found.strategy = STRATEGY, found.distinct = distinct; });
    return true;
}

// The bins of a batch, or their ranks. NONE for a NaN that is set apart.
template <int N>
DEVICE void look_up(const Matrix& m, const Binner& bin_of, const Cell* cells, const Batch<N>& batch,
                    Index (&labels)[N]) {
    Key keys[N];
    load_keys(m, batch, keys);
    UNROLL for (int j = 0; j < N; ++j) {
        u32 bin = minimum(bin_of(keys[j]), bin_of.top);
        Cell cell = cells ? cells[bin / 32] : Cell{};
        labels[j] = bin_of.is_apart(keys[j]) ? NONE : cells ? cell.rank(bin) : bin;
    }
}

// The bitmap's second pass. It writes the inverse too if `labelling`.
DEVICE void tally_ranks(const GroupParams& p, Grid& grid, const Cell* cells, bool labelling) {
    const TableSpace& s = p.scratch.bitmap;
    Index* earliest = needs_first(p.request) ? s.earliest : nullptr;
    fill(s.tally, found.distinct, Index(0));
    fill(earliest, found.distinct, NONE);
    grid.sync();
    Binner bin_of;
    Tally tally(s.tally, earliest, found.distinct, free_bytes());
    each_block_batch<BATCH>(p.matrix.rows, [&](const Batch<BATCH>& batch) {
        Index ranks[BATCH];
        look_up(p.matrix, bin_of, cells, batch, ranks);
        if (labelling) write_labels(p, batch, ranks, false);
        tally.add(batch, ranks);
    });
    tally.flush();
    grid.sync();
}

template <class Use>
DEVICE void each_unique(const Request& request, const Scratch& scratch, const Cell* cells, Use use) {
    const TableSpace& s = space(scratch);
    bool dense = found.strategy == Strategy::DENSE, with_first = needs_first(request);
    each_bit(cells, cells_for(bin_count()), [&](Index rank, u32 bin) {
        Index place = dense ? bin : rank;
        use(rank, bin, with_first ? s.earliest[place] : 0, request.counts ? s.tally[place] : 0);
    });
}

// For the order of appearance: each bin's or rank's place in the result, in shared memory if it fits.
DEVICE const Index* places_by_appearance(const GroupParams& p, Grid& grid) {
    const TableSpace& s = space(p.scratch);
    u32 length = found.strategy == Strategy::DENSE ? bin_count() : found.distinct;
    bool few = length <= 2 * THREADS;
    auto place = [&](u32 i) {
        Index row = s.earliest[i];
        return row == NONE ? 0 : p.scratch.marks[row / 32].rank(row);
    };
    if (!few) grid_for(length, [&](u32 i) { s.labels[i] = place(i); }), grid.sync();
    if (length * sizeof(Index) > free_bytes()) return s.labels;
    Index* own = pool_as<Storage>().places;
    __syncthreads();
    _Pragma("unroll 4") for (u32 i = thread_id(); i < length; i += THREADS) {
        own[i] = few ? place(i) : s.labels[i];
    }
    __syncthreads();
    return own;
}

// The cells of a table that an earlier step filled, in shared memory if they fit.
DEVICE const Cell* load_cells(const Scratch& s) {
    if (!shared_cells()) return space(s).cells;
    Cell* own = block_cells();
    block_for(shared_cells(), [&](u32 i) { own[i] = space(s).cells[i]; });
    __syncthreads();
    return own;
}

// `places` is null but for the order of appearance.
DEVICE void write_inverse(const GroupParams& p, const Cell* cells, const Index* places) {
    const Matrix& m = p.matrix;
    if (places && found.strategy == Strategy::DENSE) cells = nullptr;
    Binner bin_of;
    each_batch<BATCH, true>(m.rows, [&](const Batch<BATCH>& batch) {
        Index labels[BATCH];
        look_up(m, bin_of, cells, batch, labels);
        if (places) {
            UNROLL for (int j = 0; j < BATCH; ++j) labels[j] = labels[j] == NONE ? NONE : places[labels[j]];
        }
        write_labels(p, batch, labels, false);
    });
}

// Ends a step that has filled a table. It writes the outputs if they are in the order of the keys, with no
// NaN set apart, and leaves others to `results`. With `tallies`, a second pass finds the counts and first
// rows.
DEVICE void finish(const GroupParams& p, Grid& grid, const Cell* cells, bool tallies) {
    const Matrix& m = p.matrix;
    bool marked = uses_marks(p.request);
    if (!marked) report_total(p, found.distinct);
    if (tallies) tally_ranks(p, grid, cells, p.request.inverse && !marked);
    if (marked) return end_step(p, Step::RESULTS);

    bool fits = outputs_fit(p.out), from_key = found.layout.unpackable;
    if (fits && p.out.capacity) {
        each_unique(p.request, p.scratch, cells, [&](Index rank, Key key, Index row, Index count) {
            write_unique(m, p.scratch, p.out, rank, key, row, count, from_key);
        });
    }
    pad(m, p.out, found.total);
    if (p.request.inverse && !tallies) write_inverse(p, cells, nullptr);
    if (thread_id() == 0) found.has_inverse = true;
    end_step(p, fits ? Step::DONE : Step::RESULTS);
}

// Whether a bitmap needs its second pass.
DEVICE bool needs_tallies(const Request& request) { return request.counts || needs_first(request); }
}  // namespace tables
