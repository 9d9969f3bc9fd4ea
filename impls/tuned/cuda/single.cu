// The whole job in one launch, with no help from the host: survey, then runs, a dense table or a merge sort.
// For small inputs, and for rows that do not pack. job.bins says how large a table there is room for;
// with none, it always sorts.
#include "dense.cuh"
#include "merge.cuh"
#include "runs.cuh"
#include "survey.cuh"

KERNEL(512, 2) single(const __grid_constant__ Job job) {
    Grid grid(job);
    NoSketch sketch;
    survey_rows<1>(job, sketch);
    fill(job.tally, job.bins, Index(0));
    fill(job.earliest, job.bins, ~Index(0));
    fill((u32*)job.status, run_tiles<1>(job), 0u);
    grid.sync();
    const Layout& layout = combine_survey(job);
    if (layout.exact && layout.top < job.bins) return group_dense<1>(job, layout, grid);
    if (layout.ordered && job.bins) {
        group_runs<1>(job, GivenRows{job});
    } else {
        merge_sort(job.keys, job.ids, Order{job, !FLAT && !layout.whole, nullptr}, job.rows, grid,
                   [&](Index row, Key& key, Index& id) {
                       Key keys[1];
                       pack(job, layout, keys, [&](int) { return row; });
                       key = keys[0];
                       id = row;
                   });
        group_runs<1>(job, SortedRows{job, layout});
    }
}
