// Runs: the whole job for consecutive or ordered input, and the last step of the radix sort.
#include "runs.cuh"

KERNEL(512, 2) runs_given(const __grid_constant__ Job job) {
    constexpr int N = FLAT ? 8 : 2;
    Grid grid(job);
    fill((u32*)job.status, run_tiles<N>(job), 0u);
    grid.sync();
    group_runs<N>(job, GivenRows{job});
}

KERNEL(512, 2) runs_sorted(const __grid_constant__ Job job) {
    constexpr int N = FLAT ? 8 : 4;
    Grid grid(job, true);
    const Layout& layout = load_layout(job);
    fill((u32*)job.status, run_tiles<N>(job), 0u);
    grid.sync();
    group_runs<N>(job, SortedRows{job, layout});
}
