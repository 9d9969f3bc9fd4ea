// How the blocks of a launch work together.
//
// A launch is an ordinary one, so its blocks start as processors become free, and some may not start while
// another stream's kernel runs. A kernel therefore begins with a roll call, and shares its work among the
// blocks that answer. A grid barrier waits only for those, and they are already running.
#pragma once
#include "threads.cuh"

enum Seen : u32 {
    PLUS_ZERO = 1,
    MINUS_ZERO = 2,
    ANY_NAN = 4,
    DESCENT = 8,
    OUT_OF_RANGE = 16,
    TABLE_FULL = 32
};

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

// Block 0 holds the roll call. Like CUB's scan, this relies on block 0 being among the first to start.
// Each block clears its own words of Control, because a CUDA graph replays a launch with the same ticket.
namespace roll_call {
// With `present` blocks the job takes longer than with all of them. Waiting for at most that extra time keeps
// the total within twice the best choice.
DEVICE bool waited_enough(const Barrier& barrier, u64 cycles, u32 present) {
    return cycles > barrier.min_wait && cycles * present > barrier.job_cycles * (gridDim.x - present);
}

// For all threads of block 0. Thread t looks after blocks t, t + THREADS, and so on.
DEVICE void hold(const Barrier& barrier) {
    constexpr u32 N = divide_up(MAX_BLOCKS, THREADS);
    Control& control = *barrier.control;
    u64 start = clock64();
    u32 present = thread_id() == 0;  // a bit for each of this thread's blocks
    if (thread_id() == 0) {
        control.arrived = control.seen = control.listed = 0;
        __threadfence();
    }
    u32 blocks;
    ROLLED while (true) {
        blocks = 0;
        UNROLL for (u32 j = 0; j < N; ++j) {
            u32 block = j * THREADS + thread_id();
            if (block < gridDim.x && peek(&control.present[block]) == barrier.ticket) present |= 1 << j;
            blocks += __syncthreads_count(present >> j & 1);
        }
        if (blocks == gridDim.x) break;
        if (__syncthreads_or(waited_enough(barrier, clock64() - start, blocks))) break;
        SPIN();
    }
    u32 next = 0, total;
    if (blocks < gridDim.x) next = block_exclusive_sum(u32(__popc(present)), total);
    UNROLL for (u32 j = 0; j < N; ++j) {
        u32 block = j * THREADS + thread_id();
        u32 number = blocks == gridDim.x ? block : present >> j & 1 ? next++ : MAX_BLOCKS;
        if (block == 0 || block >= gridDim.x) continue;
        post(&control.seats[block].number, barrier.ticket ^ number);
        post(&control.seats[block].blocks, barrier.ticket ^ blocks);
    }
    if (thread_id() == 0) roster = {0, blocks};
}

// For one thread of every other block.
DEVICE void answer(const Barrier& barrier) {
    u64* present = &barrier.control->present[blockIdx.x];
    Seat* seat = &barrier.control->seats[blockIdx.x];
    post(present, barrier.ticket);
    ROLLED while (true) {
        u64 number = peek(&seat->number) ^ barrier.ticket;
        u64 blocks = acquire(&seat->blocks) ^ barrier.ticket;
        roster = {u32(number), u32(blocks)};
        if (number <= MAX_BLOCKS && blocks <= MAX_BLOCKS) break;
        SPIN();
    }
    post(present, u64(0));
    *seat = {0, 0};
}
}  // namespace roll_call

// For a kernel whose blocks never wait for each other: they all take part, whenever they start.
DEVICE void skip_roll_call() {
    if (thread_id() == 0) roster = {blockIdx.x, gridDim.x};
    __syncthreads();
}

__shared__ u32 arrivals_due;

// What a block's delegate does at a grid barrier.
OUTLINED void report_arrival(Control* control) {
    if (grid_blocks() == 1) return;
    if (u32 seen = atomicOr(&seen_by_block, 0u)) atomicOr(&control->seen, seen);
    add_and_release(&control->arrived);
    arrivals_due += grid_blocks();
}

OUTLINED void await_arrivals(Control* control) {
    if (grid_blocks() == 1) return void(found.seen = atomicOr(&seen_by_block, 0u));
    u64 state;  // `arrived` and `seen`
    while (u32(state = acquire(&control->arrived)) < arrivals_due) SPIN();
    found.seen = state >> 32;
}

// The blocks that answered the roll call, and a barrier among them.
class Grid {
    const Barrier& barrier;
    bool has_barriers;

    // A block's last thread has the least other work.
    static DEVICE bool is_delegate() { return thread_id() == THREADS - 1; }

public:
    // A block that misses the roll call ends here. `seen` is what earlier kernels of the call have seen.
    DEVICE explicit Grid(const Barrier& barrier, bool calls_roll = true, u32 seen = 0)
        : barrier(barrier), has_barriers(gridDim.x == 1 || (calls_roll && barrier.ticket)) {
        if (is_delegate()) seen_by_block = seen, arrivals_due = 0;
        if (!has_barriers || gridDim.x == 1) {
            if (has_barriers && barrier.control && is_delegate()) barrier.control->listed = 0;
            skip_roll_call();
            return;
        }
        if (blockIdx.x == 0)
            roll_call::hold(barrier);
        else if (is_delegate())
            roll_call::answer(barrier);
        __syncthreads();
        if (roster.own_number == MAX_BLOCKS) EXIT_THREAD();
    }

    DEVICE Control& control() const { return *barrier.control; }

    DEVICE void arrive() {
        DEVICE_ASSERT(has_barriers);
        __syncthreads();
        if (is_delegate()) report_arrival(barrier.control);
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
    DEVICE Index clamped(int j) const { return minimum<Index>(at(j), end - 1); }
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
