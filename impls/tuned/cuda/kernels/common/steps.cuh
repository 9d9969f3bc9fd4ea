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

// A block barrier must follow.
DEVICE void begin_first_step(const GroupParams& p, Step step) {
    if (thread_id()) return;
    found.seen = 0;
    found.route = bit_of(step);
    found.sorts_set = found.has_total = false;
    found.has_inverse = !p.request.inverse;
}

// Loads `found`. False if the call does not need this step.
DEVICE bool begin_step(const GroupParams& p, Step step) {
    copy_found(&found, &p.barrier.control->handovers[(p.turn - 1) % 2]);
    __syncthreads();
    if (found.next != step) return hand_over(p), false;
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

// Ends a step with `rows` rows left to sort.
DEVICE void end_with_sort(const GroupParams& p, u64 rows) {
    const SortSpace& s = p.scratch.sort;
    if (blockIdx.x == 0 && thread_id() == 0) {
        found.sort_rows = rows;
        found.cuts = rows == p.matrix.rows ? s.cuts : s.rules.cuts(rows, gridDim.x);
    }
    end_step(p, s.rules.group_buckets ? Step::DISTRIBUTE : Step::PARTITION);
}
