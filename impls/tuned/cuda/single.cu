// One launch for small inputs, where only latency counts.
#include "merge.cuh"
#include "single.cuh"

KERNEL(512, 2) single(const __grid_constant__ Job job) {
    group_alone<1>(job, [&](const Layout& layout, Grid& grid) {
        merge_sort(job.keys, job.ids, Order{job, !FLAT && !layout.whole, nullptr}, job.rows, grid,
                   [&](Index row, Key& key, Index& id) {
                       Key keys[1];
                       pack(job, layout, keys, [&](int) { return row; });
                       key = keys[0];
                       id = row;
                   });
        return SortedRows{job, layout};
    });
}
