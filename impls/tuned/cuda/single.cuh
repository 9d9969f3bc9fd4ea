// The whole job in one launch, with no help from the host: survey, then runs, a dense table or a sort.
// job.bins says how large a table there is room for; with none, it always sorts.
#pragma once
#include "dense.cuh"
#include "runs.cuh"
#include "survey.cuh"

// `sort(layout, grid)` ends on a grid barrier, and returns the rows in order. A thread has N rows in flight.
template <int N, class Sort>
DEVICE void group_alone(const Job& job, Sort sort) {
    Grid grid(job);
    NoSketch sketch;
    survey_rows<N>(job, sketch);
    fill(job.tally, job.bins, Index(0));
    fill(job.earliest, job.bins, ~Index(0));
    grid.sync();
    const Layout& layout = combine_survey(job);
    if (layout.exact && layout.top < job.bins) return group_dense<N>(job, layout, grid);
    auto group = [&](const auto& rows) {
        mark_runs<N>(job, rows, grid);
        write_runs<N, false>(job, rows);
    };
    if (layout.ordered && job.bins)
        group(GivenRows{job});
    else
        group(sort(layout, grid));
}
