// The first step for all but hashed rows. It chooses a strategy from a sample or a survey of the input, and
// every block reaches the same choice. If a table in shared memory will do, it usually does the whole job.
#include "strategies/fallback.cuh"
#include "strategies/runs.cuh"
#include "strategies/tables.cuh"

// The one kind of table that this kernel holds. Other bitmaps are left to the step `bitmap`.
constexpr Strategy TABLE = OPTION & WITH_COUNTERS ? Strategy::DENSE : Strategy::BITMAP;

DEVICE bool fits_own_table(const GroupParams& p) {
    if (TABLE == Strategy::DENSE) return found.layout.top < p.scratch.dense.bins;
    return found.layout.top < p.scratch.bitmap.bins && tables::fits_block() &&
           !tables::needs_tallies(p.request);
}

DEVICE void sample_repeats(const GroupParams& p) {
    Index rows[1] = {sampled(p.matrix.rows, thread_id(), 10, p.seed)};
    Key keys[1];
    load_keys(p.matrix, rows, keys);
    count_repeats(keys[0]);
}

// For single elements whose sample fits no table in shared memory: whether their exact range is worth a pass.
// A wrong guess at a cached bitmap wastes about as much time as a sort of 32-bit keys takes.
DEVICE bool needs_survey(const GroupParams& p) {
    const Scratch& s = p.scratch;
    u64 top = found.layout.top;
    if (suits_few_keys(p)) return false;
    bool pages_take_any_key = NAN_KEY < s.pages.bins;
    if (prefers_pages(p)) return top < (pages_take_any_key ? s.pages.bins / WHOLE_KEY_DIVISOR : s.pages.bins);
    return sizeof(Key) < 8 && top < s.bitmap.bins && suits_cached_bitmap(p);
}

// The host gives scratch only to the strategies that may run.
KERNEL(THREADS, 1) choose(const __grid_constant__ GroupParams p) {
    begin_step(p, Step::CHOOSE);
    const Matrix& m = p.matrix;
    const Scratch& s = p.scratch;
    bool has_tables = !WIDE && (s.dense.bins || s.bitmap.bins);
    bool is_small = FLAT && has_tables && tables::guess_layout(p) && tables::fits_block();
    bool is_sampled = LONG_KEYS && !is_small;
    if (is_sampled) sample_repeats(p);
    if (!is_small && s.run_starts && runs::seems_ordered(m, p.seed)) return end_step(p, Step::RUNS);

    if (!FLAT || is_small || (has_tables && needs_survey(p))) {
        Grid grid(p.barrier);
        ROLLED for (bool guessed = is_small;; guessed = false) {
            if (!guessed) survey(m, {Index(m.rows), nullptr}, s.partials, grid);
            if (WIDE || !found.layout.exact || !fits_own_table(p)) break;
            const Cell* cells;
            auto fill_table = [&] {
                TABLE == Strategy::DENSE ? tables::fill_counters(p, grid) : tables::fill_bits(p, grid);
            };
            if (tables::group<TABLE>(p, grid, guessed, cells, fill_table))
                return tables::finish(p, grid, cells, false);
        }
    }
    if (blockIdx.x) return;
    bool may_hash = s.few.max_expected || s.set.slots || s.pages.bins;
    if (!WIDE && !is_sampled && may_hash && found.layout.exact && !tables::fits_block()) sample_repeats(p);
    end_with_choice(p, Step::CHOOSE);
}
