// `unique` is a chain of kernels, the steps. Each one names the next, from what it finds in the data.
//
// The host launches the steps that it expects to be needed, in the order of Step. A step that is not the next
// one does nothing. If the next step has not been launched, the host is told, and launches it.
#pragma once
#include "grid.cuh"

DEVICE void copy_found(Found* target, const Found* source) {
    static_assert(sizeof(Found) % 8 == 0 && sizeof(Found) / 8 <= THREADS);
    if (thread_id() < sizeof(Found) / 8) ((u64*)target)[thread_id()] = ((const u64*)source)[thread_id()];
}

// A late block may still read what the previous step left, so each step writes to the other place.
DEVICE void hand_over(const GroupParams& p) {
    if (blockIdx.x == 0) copy_found(&p.barrier.control->handovers[p.turn % 2], &found);
}

// Loads `found`, or in the first step clears it. False if the call does not need this step.
DEVICE bool begin_step(const GroupParams& p, Step step) {
    if (p.turn)
        copy_found(&found, &p.barrier.control->handovers[(p.turn - 1) % 2]);
    else if (thread_id() < sizeof(Found) / 8)
        ((u64*)&found)[thread_id()] = 0;
    __syncthreads();
    if (p.turn && found.next != step) return hand_over(p), false;
    if (thread_id() == 0) found.route |= bit_of(step);
    return true;
}

DEVICE void end_step(const GroupParams& p, Step next) {
    if (blockIdx.x) return;
    record([&] { found.next = next; });
    hand_over(p);
    if (!found.has_total && !(p.queued & bit_of(next)))
        tell_host(p.mailbox, Message{0, Strategy::AUTOMATIC, 0, next}.pack());
}

// The host can return from the call as soon as it knows the number of uniques.
DEVICE void report_total(const GroupParams& p, u64 total) {
    record([&] { found.total = total, found.has_total = true; });
    if (blockIdx.x == 0) tell_host(p.mailbox, Message{total, found.strategy, found.route}.pack());
}

DEVICE bool outputs_fit(const Outputs& out) { return out.total || found.total <= out.capacity; }

// Clears the slots and cursors of a sort with these cuts. Calls `each(count, use)` to share out the work.
template <class Each>
DEVICE void clear_sort(const GroupParams& p, const Cuts& cuts, Each each) {
    const SortSpace& s = p.scratch.sort;
    each(cuts.buckets * maximum(s.rules.group_buckets, 1u), [&](u32 slot) {
        s.splitter_counts[slot] = 0;
        s.splitters.rows[slot] = NONE;
    });
    if (blockIdx.x == 0 && thread_id() == 0) {
        Control& control = *p.barrier.control;
        control.next_bucket = control.next_unique = control.seen_by_partition = 0;
    }
}

// Ends a step with `rows` rows left to sort. A small sort is cleared here, which spares it a grid barrier.
DEVICE void end_with_sort(const GroupParams& p, u64 rows, const Cuts& cuts) {
    if (blockIdx.x) return;
    record([&] { found.sort_rows = rows, found.cuts = cuts; });
    if (!p.scratch.sort.rules.samples_locally) return end_step(p, Step::SPLITTERS);
    clear_sort(p, cuts, [](u32 count, auto use) { block_for(count, use); });
    end_step(p, Step::PARTITION);
}

DEVICE void end_with_sort(const GroupParams& p, u64 rows) {
    if (blockIdx.x == 0) end_with_sort(p, rows, p.scratch.sort.rules.cuts(rows, gridDim.x));
}
