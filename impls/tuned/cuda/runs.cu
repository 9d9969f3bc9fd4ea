// Runs: the whole job for consecutive or ordered input, and the last step of the radix sort.
#include "runs.cuh"

// If the outputs are too short and the host can hear of it, they are left for a second launch with job.step
// set.
template <int N, class Rows>
DEVICE void group_runs(const Job& job, const Rows& source, bool keep_failure) {
    if (!job.step) {
        Grid grid(job, keep_failure);
        if (mark_runs<N>(job, source, grid) > job.out.capacity && job.mailbox) return;
    }
    if (FLAT && !job.inverse && !job.ranks && !job.out.counts && !job.out.first)
        write_runs<N, true>(job, source);
    else
        write_runs<N, false>(job, source);
}

KERNEL(512, 2) runs_given(const __grid_constant__ Job job) {
    group_runs<FLAT ? 8 : 2>(job, GivenRows{job}, false);
}

KERNEL(512, 2) runs_sorted(const __grid_constant__ Job job) {
    group_runs<FLAT ? 8 : 4>(job, SortedRows{job, load_layout(job)}, true);
}
