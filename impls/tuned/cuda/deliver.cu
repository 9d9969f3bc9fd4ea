// Moves results to their final arrays: trimmed to the number of uniques, padded to `size`, or reordered.
#include "rows.cuh"

// Unique r goes to place order[r] of job.out, or to r. It comes from job.source or, if staged, from the
// input. With neither, job.out is only padded. Without a Control, the source's capacity is the number of
// uniques.
KERNEL(256, 8) deliver(const __grid_constant__ Job job) {
    const Outputs &from = job.source, &to = job.out;
    u64 total = job.control ? job.control->total : from.capacity, columns = FLAT ? 1 : job.columns;
    u64 held = least(total, from.capacity), start = grid_thread(), stride = grid_threads();
    bool staged = is_staged(job);
    if (job.total && start == 0) *job.total = total;
    for (u64 rank = start / columns, column = start % columns; rank < held;) {
        u64 place = job.order ? job.order[rank] : rank;
        if (place < to.capacity)
            to.values[place * columns + column] =
                staged ? word_at(job, job.staged[rank].row, column) : from.values[rank * columns + column];
        rank += stride / columns, column += stride % columns;
        if (column >= columns) column -= columns, ++rank;
    }
    for (u64 rank = start; rank < held; rank += stride) {
        u64 place = job.order ? job.order[rank] : rank;
        if (place >= to.capacity) continue;
        if (to.counts) to.counts[place] = staged ? job.staged[rank].count : from.counts[rank];
        if (to.first) to.first[place] = staged ? job.staged[rank].row : from.first[rank];
    }
    for (u64 i = total * columns + start; i < to.capacity * columns; i += stride)
        to.values[i] = is_complex(job) && i & 1 ? job.fill[1] : job.fill[0];
    for (u64 rank = total + start; rank < to.capacity; rank += stride) {
        if (to.counts) to.counts[rank] = 0;
        if (to.first) to.first[rank] = job.first_fill;
    }
    if (job.order && job.inverse)
        for (u64 row = start; row < job.rows; row += stride) job.inverse[row] = job.order[job.inverse[row]];
}
