// The whole job in one cooperative launch. The strategy is chosen on the device, and every block reaches the
// same choice. If the outputs prove too short, the host makes new ones and `deliver` fills them.
#include "strategies/results.cuh"

// Leaves the uniques with `hash`. Those that are many are put in order by `sort`.
DEVICE void hash_uniques(const GroupParams& p, Grid& grid) {
    __shared__ Cuts cuts;
    const Scratch& s = p.scratch;
    bool ranked;
    Rows rows{hash::group(p, grid, ranked), s.hash.list};
    if (!ranked) {
        FLAT ? keep_whole_keys(p.matrix, false) : survey(p.matrix, rows, s.partials, grid);
        record([&] { cuts = s.sort.rules.cuts(rows.count, gridDim.x); });
        sort::Tracked tracked{true, false, false};
        sort::group(p, rows, cuts, tracked, grid);
        sort::each_unique(s.sort, tracked,
                          [&](Index rank, Key, Index row, Index) { hash::place(s.hash, rank, row); });
        grid.sync();
    }
    record([&] {
        found.strategy = Strategy::HASH, found.distinct = rows.count, found.layout.unpackable = false;
    });
}

// Leaves the uniques with one of the other strategies. The host gives scratch only to those that may run.
DEVICE void find_uniques(const GroupParams& p, Grid& grid, const Cell*& cells) {
    const Matrix& m = p.matrix;
    const Scratch& s = p.scratch;
    Rows rows{Index(m.rows), nullptr};
    u64 bins = WIDE ? 0 : most(s.dense.bins, s.bitmap.bins);
    bool insists = p.request.order == Order::CONSECUTIVE || p.request.force == Strategy::RUNS;
    Field sample = 0;
    bool tabled = !FLAT || (bins && tables::guess_layout(p, sample));
    bool small = FLAT && tabled && tables::fits_block();
    if (s.run_starts && (insists || (!small && runs::seems_ordered(m, p.seed))) && runs::group(p, grid))
        return;

    // A wrong guess wastes a pass. Over a large table, that takes about as long as a sort of 32-bit keys.
    ROLLED for (bool guessed = small || (FLAT && sizeof(Key) == 8); tabled; guessed = false) {
        if (!guessed) survey(m, rows, s.partials, grid);
        tabled = found.layout.exact && found.layout.top < bins;
        if (tabled && tables::group(p, grid, guessed, cells)) return;
    }
    if (FLAT) keep_whole_keys(m, true);
    if (LONG_KEYS && set::suits(s.set, sample) && set::group(p, grid, rows)) return;
    __shared__ Cuts cuts;
    record([&] { cuts = rows.keys ? s.sort.rules.cuts(rows.count, gridDim.x) : s.sort.cuts; });
    sort::group(p, rows, cuts, tracked_for(p.request), grid);
}

KERNEL(THREADS, 1) group(const __grid_constant__ GroupParams p) {
    Grid grid(p.barrier);
    const Cell* cells = nullptr;
    HASHED ? hash_uniques(p, grid) : find_uniques(p, grid, cells);

    Strategy strategy = HASHED ? Strategy::HASH : found.strategy;
    bool marked = uses_marks(p.request), labelled = !p.request.inverse;
    Index total = found.distinct;
    if (!marked && block_id() == 0) tell_host(p.mailbox, message(total, strategy));
    if (strategy == Strategy::RUNS) runs::list_starts(p, grid);
    if (!WIDE && strategy == Strategy::BITMAP && (p.request.counts || needs_first(p.request))) {
        tables::tally_ranks(p, grid, cells, !labelled && !marked);
        labelled |= !marked;
    }
    if (marked) total = mark_rows(p, cells, grid);
    if (marked && block_id() == 0) tell_host(p.mailbox, message(total, strategy));

    if (p.out.total || total <= p.out.capacity) {
        write_results(p.matrix, p.request, p.scratch, p.out, total, cells, grid);
    } else if (block_id() == 0) {
        block_for(sizeof(Found) / 8,
                  [&](u32 i) { ((u64*)&grid.control().found)[i] = ((const u64*)&found)[i]; });
    }

    if (labelled) return;
    if (HASHED)
        hash::write_inverse(p);
    else if (strategy == Strategy::RUNS)
        runs::write_inverse(p);
    else if (strategy == Strategy::SORT)
        sort::write_inverse(p);
    else if (!WIDE)
        tables::write_inverse(p, grid, cells);
}
