// The hash set's step: see strategies/set.cuh.
#include "strategies/fallback.cuh"
#include "strategies/set.cuh"

KERNEL(THREADS, 1) hash_set(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::SET)) return;
    Grid grid(p.barrier, true, found.seen);
    const SetSpace& s = p.scratch.set;
    set::insert_all(p, grid);
    grid.sync();
    if (peek(set::full_flag(s)) != set::FREE) return end_with_choice(p, Step::SET);
    set::list_keys(s, grid);
    grid.sync();
    if (block_id()) return;

    Index distinct = grid.control().listed;
    bool needs_order = p.request.order == Order::ASCENDING && distinct > 1;
    if (needs_order && distinct > CAPACITY) {
        record([] { found.sorts_set = true; });
        return end_with_sort(p, distinct);
    }
    if (needs_order) set::sort_few(p.matrix, s.list, distinct);
    record([&] { found.strategy = Strategy::HASH, found.distinct = distinct, found.list = {s.list}; });
    end_step(p, Step::RESULTS);
}
