// The first step for wide rows: see strategies/hash.cuh. Uniques that are many are put in order by the sort.
#include "common/steps.cuh"
#include "strategies/hash.cuh"

KERNEL(THREADS, 1) hash_rows(const __grid_constant__ GroupParams p) {
    begin_first_step(p, Step::HASH);
    Grid grid(p.barrier);
    bool ranked;
    Rows uniques{hash::group(p, grid, ranked), p.scratch.hash.list};
    if (!ranked)
        FLAT ? keep_whole_keys(p.matrix, false) : survey(p.matrix, uniques, p.scratch.partials, grid);
    record([&] {
        found.strategy = Strategy::HASH;
        found.distinct = uniques.count;
        found.layout.unpackable = false;
    });
    ranked ? end_step(p, Step::RESULTS) : end_with_sort(p, uniques.count);
}
