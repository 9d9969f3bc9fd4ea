// The step for consecutive rows, and for input that seems to be in order. See strategies/runs.cuh.
#include "strategies/fallback.cuh"
#include "strategies/runs.cuh"

KERNEL(THREADS, 1) find_runs(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::RUNS)) return;
    Grid grid(p.barrier, true, found.seen);
    if (runs::group(p, grid)) {
        runs::list_starts(p);
        return end_step(p, Step::RESULTS);
    }
    if (!FLAT) survey(p.matrix, {Index(p.matrix.rows), nullptr}, p.scratch.partials, grid);
    end_with_choice(p, Step::RUNS);
}
