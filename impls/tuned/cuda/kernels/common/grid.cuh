// How the blocks of a cooperative launch work together.
#pragma once
#include "threads.cuh"

enum Seen : u32 { PLUS_ZERO = 1, MINUS_ZERO = 2, ANY_NAN = 4, DESCENT = 8, OUT_OF_RANGE = 16, OVERFLOW = 32 };

__shared__ Found found;
__shared__ u32 seen_by_block;

// Add to `found.seen`, in every block, at the next grid barrier. For a whole warp.
DEVICE void note(u32 seen) {
    seen = warp_or(seen);
    if (seen && lane_id() == 0) atomicOr(&seen_by_block, seen);
}

#ifndef EMULATED
DEVICE void add_and_release(u32* counter) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}
DEVICE u64 acquire(const void* address) {
    u64 value;
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}
#endif

__shared__ u32 arrivals_due;

// What a block's delegate does at a grid barrier.
OUTLINED void report_arrival(Control* control, u64 ticket) {
    if (grid_blocks() == 1) return;
    if (!arrivals_due)
        while (acquire(&control->ready) != ticket) SPIN();
    if (u32 seen = atomicOr(&seen_by_block, 0u)) atomicOr(&control->seen, seen);
    add_and_release(&control->arrived);
    arrivals_due += grid_blocks();
}

OUTLINED void await_arrivals(Control* control) {
    if (grid_blocks() == 1) return void(found.seen = atomicOr(&seen_by_block, 0u));
    u64 state;  // `arrived` and `seen`
    while (u32(state = acquire(&control->arrived)) < arrivals_due) SPIN();
    if (arrivals_due == grid_blocks() && block_id() == 0)
        post(&control->ready, u64(0));  // graphs replay the ticket
    found.seen = state >> 32;
}

// A barrier that sets up its own counters, which saves a memset before each launch.
class Grid {
    const Barrier& barrier;

    // A block's last thread has the least other work.
    static DEVICE bool is_delegate() { return thread_id() == THREADS - 1; }

public:
    DEVICE explicit Grid(const Barrier& barrier) : barrier(barrier) {
        Control* control = barrier.control;
        if (is_delegate()) seen_by_block = arrivals_due = 0;
        __syncthreads();
        if (is_delegate() && block_id() == 0 && control) {
            control->arrived = control->seen = control->listed = 0;
            if (grid_blocks() > 1) __threadfence(), post(&control->ready, barrier.ticket);
        }
    }

    DEVICE Control& control() const { return *barrier.control; }

    DEVICE void arrive() {
        __syncthreads();
        if (is_delegate()) report_arrival(barrier.control, barrier.ticket);
    }

    DEVICE void wait() {
        if (is_delegate()) await_arrivals(barrier.control);
        __syncthreads();
    }

    DEVICE void sync() { arrive(), wait(); }
};

// Change `found`. All of a block's threads call this, with the same effect.
template <class Change>
DEVICE void record(Change change) {
    __syncthreads();
    if (thread_id() == 0) change();
    __syncthreads();
}

// Calls `use(i)` for each i < length, shared among the grid's threads.
template <class T, class Use>
DEVICE void grid_for(T length, Use use) {
    ROLLED for (T i = grid_thread(); i < length; i += grid_threads()) use(i);
}

template <class T>
DEVICE void fill(T* array, u64 length, T value) {
    if (array) grid_for(length, [&](u64 i) { array[i] = value; });
}

// The N places that a thread works on together, so that their loads overlap.
template <int N>
struct Batch {
    Index first;
    u32 stride;
    Index end;

    typedef Choice<sizeof(Index) == 8, i64, int>::type Signed;
    DEVICE Index at(int j) const { return first + j * stride; }
    DEVICE bool has(int j) const { return Signed(end - first) > Signed(j * stride); }
    DEVICE Index clamped(int j) const { return least<Index>(at(j), end - 1); }
};

// Calls `use(batch)` on whole warps, for batches that cover [0, count). Lanes have neighbouring places.
// A pass that runs backwards meets what the pass before left in the cache.
template <int N, bool BACKWARDS = false, class Use>
DEVICE void each_batch(Index count, Use use) {
    Index batches = divide_up<Index>(count, 32 * N);
    ROLLED for (Index turn = warp_id() * grid_blocks() + block_id(); turn < batches;
                turn += 32 * grid_blocks()) {
        use(Batch<N>{(BACKWARDS ? batches - 1 - turn : turn) * 32 * N + lane_id(), 32, count});
    }
}

// The same on whole blocks, so that `use` may hold block barriers.
template <int N, class Use>
DEVICE void each_block_batch(Index count, Use use) {
    ROLLED for (Index base = block_id() * THREADS; base < count; base += N * grid_threads()) {
        use(Batch<N>{base + thread_id(), grid_threads(), count});
    }
}

// The host polls for this, so it can go on while the kernel still runs.
DEVICE void tell_host(u64* mailbox, u64 total) {
    if (mailbox && thread_id() == 0) post(mailbox, total);
}
