// The first step for all but hashed rows. It chooses a strategy from a sample or a survey of the input, and
// every block reaches the same choice. If a table in shared memory will do, it usually does the whole job.
#include "strategies/fallback.cuh"
#include "strategies/runs.cuh"
#include "strategies/tables.cuh"

// The one kind of table that this kernel holds. Other bitmaps are left to the step `bitmap`.
constexpr Strategy TABLE = OPTION & WITH_COUNTERS ? Strategy::DENSE : Strategy::BITMAP;

DEVICE bool fits_own_table(const GroupParams& p) {
    if (TABLE == Strategy::DENSE) return found.layout.top < p.scratch.dense.bins;
    return tables::fits_block() && !tables::needs_tallies(p.request);
}

// The host gives scratch only to the strategies that may run.
KERNEL(THREADS, 1) choose(const __grid_constant__ GroupParams p) {
    begin_first_step(p, Step::CHOOSE);
    Grid grid(p.barrier);
    const Matrix& m = p.matrix;
    const Scratch& s = p.scratch;
    u64 bins = WIDE ? 0 : most(s.dense.bins, s.bitmap.bins);
    bool wants_runs = p.request.order == Order::CONSECUTIVE || p.request.force == Strategy::RUNS;
    bool may_fit_table = !FLAT || (bins && tables::guess_layout(p));
    bool is_small = FLAT && may_fit_table && tables::fits_block();
    // Pages take longer than one bitmap in the L2 cache if the sample has many repeats.
    bool may_use_pages = s.pages.bins && !is_small && !suits_set(p);
    if (FLAT && may_use_pages) {
        bool takes_whole_keys = NAN_KEY < s.pages.bins && found.layout.top >= s.pages.bins / 8;
        may_fit_table = found.layout.top < s.pages.bins && !takes_whole_keys;
    }
    if (s.run_starts && (wants_runs || (!is_small && runs::seems_ordered(m, p.seed))) && runs::group(p, grid))
        return end_step(p, Step::RESULTS);

    // A wrong guess wastes a pass. Over a large table, that takes about as long as a sort of 32-bit keys.
    ROLLED for (bool guessed = is_small || (FLAT && sizeof(Key) == 8 && !may_use_pages); may_fit_table;
                guessed = false) {
        if (!guessed) survey(m, {Index(m.rows), nullptr}, s.partials, grid);
        if (may_use_pages && !tables::fits_block() && suits_pages(p)) return end_step(p, Step::PAGES);
        if (WIDE || !found.layout.exact || found.layout.top >= bins) break;
        if (!fits_own_table(p)) {
            if (thread_id() == 0) found.is_guess = guessed;
            return end_step(p, Step::BITMAP);
        }
        const Cell* cells;
        auto fill_table = [&] {
            TABLE == Strategy::DENSE ? tables::fill_counters(p, grid) : tables::fill_bits(p, grid);
        };
        if (tables::group<TABLE>(p, grid, guessed, cells, fill_table))
            return tables::finish(p, grid, cells, false);
    }
    end_without_table(p);
}
