// How threads cooperate: in a warp, in a block, across the grid, and with the host.
#pragma once
#include "job.cuh"

constexpr u32 FULL_WARP = 0xffffffffu;

DEVICE int lane_id() { return threadIdx.x & 31; }
DEVICE int warp_id() { return threadIdx.x >> 5; }
DEVICE u32 lanes_below() { return (1u << lane_id()) - 1; }
DEVICE Index grid_thread() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }
DEVICE Index grid_threads() { return Index(gridDim.x) * blockDim.x; }

template <class T>
DEVICE T peek(const T* address) {
    return *(const volatile T*)address;
}
template <class T>
DEVICE void post(T* address, T value) {
    *(volatile T*)address = value;
}
#ifndef SPIN
#define SPIN()
#endif

DEVICE void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Start `length` elements on their way to the L2 cache. For a whole block.
template <class T>
DEVICE void prefetch(const T* array, u32 length) {
    for (u32 i = threadIdx.x * (128 / sizeof(T)); i < length; i += blockDim.x * (128 / sizeof(T)))
        prefetch(array + i);
}

struct Sum {
    template <class T>
    DEVICE T operator()(T a, T b) const {
        return a + b;
    }
};
struct Least {
    template <class T>
    DEVICE T operator()(T a, T b) const {
        return least(a, b);
    }
};
struct Most {
    template <class T>
    DEVICE T operator()(T a, T b) const {
        return most(a, b);
    }
};
struct Either {
    template <class T>
    DEVICE T operator()(T a, T b) const {
        return a | b;
    }
};

template <class T, class Op>
DEVICE T warp_reduce(T value, Op op) {
    for (int step = 16; step; step >>= 1) value = op(value, __shfl_xor_sync(FULL_WARP, value, step));
    return value;
}

#if __CUDA_ARCH__ >= 800
DEVICE u32 warp_reduce(u32 value, Sum) { return __reduce_add_sync(FULL_WARP, value); }
DEVICE u32 warp_reduce(u32 value, Least) { return __reduce_min_sync(FULL_WARP, value); }
DEVICE u32 warp_reduce(u32 value, Most) { return __reduce_max_sync(FULL_WARP, value); }
DEVICE u32 warp_reduce(u32 value, Either) { return __reduce_or_sync(FULL_WARP, value); }
#endif

template <class T>
DEVICE T warp_inclusive_sum(T value) {
    for (int step = 1; step < 32; step <<= 1) {
        T other = __shfl_up_sync(FULL_WARP, value, step);
        if (lane_id() >= step) value += other;
    }
    return value;
}

// The sum over the block's earlier threads; `total` gets the sum over all.
template <class T>
DEVICE T block_exclusive_sum(T value, T& total) {
    __shared__ T sums[32];
    T inclusive = warp_inclusive_sum(value);
    __syncthreads();
    if (lane_id() == 31) sums[warp_id()] = inclusive;
    __syncthreads();
    T own = lane_id() < int(blockDim.x >> 5) ? sums[lane_id()] : T(0);
    T through = warp_inclusive_sum(own);
    total = __shfl_sync(FULL_WARP, through, 31);
    return __shfl_sync(FULL_WARP, through - own, warp_id()) + inclusive - value;
}

// A barrier for a cooperative launch. It sets up its own counter, which saves a memset before each launch.
class Grid {
    Control* control;
    u64 ticket;
    u32 expected = 0;

public:
    DEVICE Grid(const Job& job, bool keep_failure = false) : control(job.control), ticket(job.ticket) {
        if (grid_thread() == 0) {
            control->arrived = 0;
            control->listed = 0;
            if (!keep_failure) control->failed = 0;
            __threadfence();
            post(&control->ready, ticket);
        }
    }

    // Wait until the first block has made its Grid, and see what that block wrote before.
    DEVICE void await_first_block() {
        if (threadIdx.x == 0) {
            while (peek(&control->ready) != ticket) SPIN();
            __threadfence();
        }
        __syncthreads();
    }

    // Every kernel that makes a Grid must get here at least once. Unless `waits`, the block only signs off.
    DEVICE void sync(bool waits = true) {
        __syncthreads();
        if (threadIdx.x == 0) {
            if (!expected)
                while (peek(&control->ready) != ticket) SPIN();
            __threadfence();
            atomicAdd(&control->arrived, 1u);
            while (waits && peek(&control->arrived) < expected + gridDim.x) SPIN();
            if (!expected && blockIdx.x == 0) post(&control->ready, u64(0));  // a graph replays the ticket
            __threadfence();
        }
        expected += gridDim.x;
        __syncthreads();
    }
};

// The sum of `value`, which a block's threads agree on, over the earlier blocks; `total` gets it over all.
template <class T>
DEVICE T grid_exclusive_sum(const Job& job, Grid& grid, T value, T& total) {
    u64* partials = job.control->partials;
    if (threadIdx.x == 0) partials[blockIdx.x] = value;
    grid.sync();
    T own = threadIdx.x < gridDim.x ? partials[threadIdx.x] : 0, before;
    block_exclusive_sum(own, total);
    block_exclusive_sum(threadIdx.x < blockIdx.x ? own : 0, before);
    return before;
}

template <class T>
DEVICE void fill(T* array, u64 length, T value) {
    if (array)
        for (u64 i = grid_thread(); i < length; i += grid_threads()) array[i] = value;
}

// Hand three words to the host, which is polling for the ticket. One thread calls this, once a launch.
DEVICE void tell_host(const Job& job, u64 a, u64 b, u64 c) {
    if (!job.mailbox) return;
    job.mailbox[1] = a;
    job.mailbox[2] = b;
    job.mailbox[3] = c;
    __threadfence_system();
    job.mailbox[0] = job.ticket;
}

DEVICE void report_total(const Job& job, u64 total) {
    job.control->total = total;
    tell_host(job, total, peek(&job.control->failed), 0);
}
