// The step for a bitmap that needs counts or first rows, or that only the L2 cache can hold.
// See strategies/tables.cuh.
#include "strategies/fallback.cuh"
#include "strategies/tables.cuh"

KERNEL(THREADS, 1) bitmap(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::BITMAP)) return;
    Grid grid(p.barrier, true, found.seen);
    auto fill_table = [&] {
        bool in_block = (FLAT && !LONG_KEYS) || tables::fits_block();
        in_block ? tables::fill_bits(p, grid) : tables::fill_many_bits(p, grid);
    };
    const Cell* cells;
    ROLLED for (bool guessed = FLAT && found.is_guess;; guessed = false) {
        if (tables::group<Strategy::BITMAP>(p, grid, guessed, cells, fill_table)) break;
        survey(p.matrix, {Index(p.matrix.rows), nullptr}, p.scratch.partials, grid);
        if (found.layout.top >= p.scratch.bitmap.bins) return end_with_choice(p, Step::BITMAP);
    }
    tables::finish(p, grid, cells, tables::needs_tallies(p.request));
}
