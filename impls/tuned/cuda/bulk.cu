// One launch for larger inputs: a radix sort for elements, and a merge sort for rows of any width.
#include "merge_path.cuh"
#include "onesweep.cuh"
#include "single.cuh"

#if FLAT
// Sort into job.keys[0] and job.ids[0], by every digit of the range. Ends on a grid barrier.
DEVICE void sort_by_digits(const Job& job, const Layout& layout, Grid& grid) {
    SHARED_POOL(pool);
    int passes = count_digits<4>(job, layout, (u32*)pool);
    grid.sync();
    for (int pass = 0; pass < passes; ++pass) {
        bool side = (passes - 1 - pass) & 1;
        const Key* keys_in = side ? job.keys[0] : job.keys[1];
        const Index* ids_in = side ? job.ids[0] : job.ids[1];
        auto load = [&](auto& keys, auto place) {
            if (!pass) return pack(job, layout, keys, place);
#pragma unroll
            for (int j = 0; j < SORT_ITEMS; ++j) keys[j] = __ldcg(&keys_in[place(j)]);
        };
        Index all, own = threadIdx.x < DIGITS ? job.histograms[pass * DIGITS + threadIdx.x] : 0;
        Index start = block_exclusive_sum(own, all);
        for (Index tile = blockIdx.x; tile < sort_tiles(job); tile += gridDim.x) {
            sweep(job, tile, pass, 8 * pass, start, side ? job.keys[1] : job.keys[0],
                  side ? job.ids[1] : job.ids[0], load,
                  [&](Index place) { return pass ? __ldcg(&ids_in[place]) : place; });
            __syncthreads();
        }
        grid.sync();
    }
}

KERNEL(512, 2) bulk(const __grid_constant__ Job job) {
    clear_sweeps(job);
    group_alone<4>(job, [&](const Layout& layout, Grid& grid) {
        sort_by_digits(job, layout, grid);
        return SortedRows{job, layout};
    });
}
#else
KERNEL(512, 2) bulk(const __grid_constant__ Job job) {
    group_alone<1>(job, [&](const Layout& layout, Grid& grid) {
        TaggedRows rows(job, layout);
        sort_tags(rows, grid);
        return rows;
    });
}
#endif
