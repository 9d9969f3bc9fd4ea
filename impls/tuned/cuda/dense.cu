// The dense table, for large inputs.
#include "dense.cuh"

KERNEL(1024, 1) dense(const __grid_constant__ Job job) {
    Grid grid(job);
    const Layout& layout = load_layout(job);
    fill(job.tally, job.bins, Index(0));
    fill(job.earliest, job.bins, ~Index(0));
    grid.sync();
    group_dense<8>(job, layout, grid);
}
