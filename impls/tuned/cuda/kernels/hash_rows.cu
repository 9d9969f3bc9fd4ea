// The first step for wide rows: see strategies/hash.cuh. The uniques are put in order by the sort, or if they
// are few by one block of `results`.
#include "common/steps.cuh"
#include "strategies/hash.cuh"

KERNEL(THREADS, 1) hash_rows(const __grid_constant__ GroupParams p) {
    begin_step(p, Step::HASH);
    Grid grid(p.barrier);
    bool ranked;
    Rows uniques{hash::group(p, grid, ranked), p.scratch.hash.list};
    bool is_few = uniques.count <= p.scratch.hash.block_sort_rows;
    if (!ranked) {
        if (is_few && block_id()) return;
        // Reading all rows in order is faster than gathering many whose words lie far apart.
        const Matrix& m = p.matrix;
        bool reads_all =
            !is_few && m.row_step < m.column_step && uniques.count > m.rows / TRANSPOSING_ROWS_PER_UNIQUE;
        Rows surveyed = reads_all ? Rows{Index(m.rows), nullptr} : uniques;
        FLAT ? keep_whole_keys(m, false) : survey(m, surveyed, p.scratch.partials, grid, is_few);
    }
    record([&] {
        found.strategy = Strategy::HASH;
        found.distinct = uniques.count;
        found.needs_ranks = !ranked && is_few;
        found.layout.unpackable = false;
    });
    ranked || is_few ? end_step(p, Step::RESULTS) : end_with_sort(p, uniques.count);
}
