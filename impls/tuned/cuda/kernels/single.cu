// The whole job in one block's shared memory, for small inputs, where only latency counts.
#include "common/outputs.cuh"
#include "common/ranking.cuh"
#include "common/survey.cuh"

KERNEL(THREADS, 1) single(const __grid_constant__ SingleParams p) {
    using namespace ranking;
    const Matrix& m = p.matrix;
    const Outputs& out = p.out;
    u32 count = m.rows;
    skip_roll_call();
    if (!count) return pad(m, out, 0);
    if (!FLAT) survey_in_block(m, {count, nullptr});
    load(m, count, [](Index row) { return row; });
    if (FLAT && FLOATING && thread_id() == 0) found.layout.exact = !splits_nan(m);
    // Floats that tie can differ, and which of them stands for the rest must not depend on timing.
    bool by_appearance = p.request.order == Order::APPEARANCE;
    bool with_rows = !FLAT || FLOATING || out.first || by_appearance;
    Ranked ranked = rank(m, count, {p.request.order == Order::ASCENDING, p.request.counts, with_rows});
    tell_host(p.mailbox, Message{ranked.uniques, Strategy::AUTOMATIC}.pack());
    if (by_appearance) {
        auto is_first = [](u32 row) { return rows()[leaders()[row]] == row; };
        block_scan<u32>(count, is_first, [&](u32 row, u32 rank) {
            if (is_first(row)) ranks()[leaders()[row]] = rank;
        });
    }
    ranked.each_leader([&](u32 node) {
        u32 rank = ranks()[node];
        if (rank >= out.capacity) return;
        if (FLAT) out.values[rank] = FLOATING ? word_at(m, rows()[node], 0) : word_of(m, keys()[node]);
        if (!FLAT) spare()[rank] = rows()[node];
        if (out.counts) out.counts[rank] = count_of(node);
        if (out.first) out.first[rank] = rows()[node];
    });
    if (out.inverse) block_for(count, [&](u32 row) { out.inverse[row] = ranks()[leaders()[row]]; });
    if (!FLAT) {
        __syncthreads();
        copy_rows(m, out.values, minimum<u64>(ranked.uniques, out.capacity),
                  [](u32 rank) { return spare()[rank]; });
    }
    pad(m, out, ranked.uniques);
}
