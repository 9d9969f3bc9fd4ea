// How threads cooperate in a warp and in a block. Needs no toolkit header, so NVRTC compiles it anywhere.
#pragma once
#include "../params.h"

#define KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#define DEVICE __device__ __forceinline__
#define OUTLINED static __device__ __noinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#ifndef EMULATED
extern __shared__ __align__(16) u8 shared_pool[];
#define SPIN()
#define EXIT_THREAD() asm volatile("exit;")
#define TRAP(condition) __trap()
#endif

// DEVICE_CHECK stops the kernel in every build. DEVICE_ASSERT does so if DEBUG is defined, as on the
// emulator.
#define DEVICE_CHECK(condition) ((condition) ? void() : TRAP(#condition))
#ifdef DEBUG
#define DEVICE_ASSERT(condition) DEVICE_CHECK(condition)
#else
#define DEVICE_ASSERT(condition) void()
#endif

constexpr u32 FULL_WARP = 0xffffffffu;
constexpr Room ROOM{POOL, sizeof(Key), sizeof(Index)};
constexpr u32 POOL_BYTES = POOL * THREADS, ITEMS = ROOM.items(), TILE_ITEMS = ROOM.tile_items();
constexpr u32 CAPACITY = ITEMS * THREADS;  // the items that a block can rank
constexpr Index NONE = ~Index(0);

template <bool first, class A, class B>
struct Choice {
    typedef A type;
};
template <class A, class B>
struct Choice<false, A, B> {
    typedef B type;
};

// The block's dynamic shared memory, which each phase lays out anew with a type of its own.
template <class Storage>
DEVICE Storage& pool_as() {
    static_assert(sizeof(Storage) <= POOL_BYTES, "the layout does not fit in shared memory");
    static_assert(alignof(Storage) <= 16, "the pool is aligned to 16 bytes");
    return *(Storage*)shared_pool;
}

// Opaque to the compiler, which would otherwise compute all that follows from it up front, and spill that.
DEVICE u32 thread_id() {
    u32 id = threadIdx.x;
#ifndef EMULATED
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(id));
    __builtin_assume(id < THREADS);
#endif
    return id;
}

// The blocks that share a launch's work, which may be fewer than were launched. Set by Grid, in grid.cuh.
struct Roster {
    u32 own_number, blocks;
};
__shared__ Roster roster;

DEVICE u32 block_id() {
    DEVICE_ASSERT(roster.own_number < roster.blocks);
    return roster.own_number;
}
DEVICE u32 grid_blocks() {
    DEVICE_ASSERT(roster.blocks);
    return roster.blocks;
}

DEVICE u32 grid_threads() { return grid_blocks() * THREADS; }
DEVICE u32 lane_id() { return thread_id() & 31; }
DEVICE u32 warp_id() { return thread_id() >> 5; }
DEVICE u32 lanes_below() { return (1u << lane_id()) - 1; }
DEVICE u32 lanes_through() { return (2u << lane_id()) - 1; }
DEVICE u32 grid_thread() { return block_id() * THREADS + thread_id(); }
DEVICE int bit_length(u64 x) { return 64 - __clzll(x); }

template <class T>
DEVICE T peek(const T* address) {
    return *(const volatile T*)address;
}
template <class T>
DEVICE void post(T* address, T value) {
    *(volatile T*)address = value;
}

DEVICE void prefetch(const void* address) {
#ifndef EMULATED
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Start `length` elements on their way to the L2 cache. For a whole block.
template <class T>
DEVICE void prefetch(const T* array, u32 length) {
    ROLLED for (u32 i = thread_id() * (128 / sizeof(T)); i < length; i += THREADS * (128 / sizeof(T))) {
        prefetch(array + i);
    }
}

DEVICE u64 mix(u64 value) {
    value *= 0x9E3779B97F4A7C15ull;
    return (value ^ (value >> 32)) * 0xD6E8FEB86659FD93ull;
}

template <class T, class Op>
DEVICE T warp_reduce(T value, Op op) {
    UNROLL for (int step = 16; step; step >>= 1) value = op(value, __shfl_xor_sync(FULL_WARP, value, step));
    return value;
}

#if __CUDA_ARCH__ >= 800
DEVICE u32 warp_sum(u32 value) { return __reduce_add_sync(FULL_WARP, value); }
DEVICE u32 warp_max(u32 value) { return __reduce_max_sync(FULL_WARP, value); }
DEVICE u32 warp_or(u32 value) { return __reduce_or_sync(FULL_WARP, value); }
#else
DEVICE u32 warp_sum(u32 value) {
    return warp_reduce(value, [](u32 a, u32 b) { return a + b; });
}
DEVICE u32 warp_max(u32 value) {
    return warp_reduce(value, [](u32 a, u32 b) { return maximum(a, b); });
}
DEVICE u32 warp_or(u32 value) {
    return warp_reduce(value, [](u32 a, u32 b) { return a | b; });
}
#endif

DEVICE u64 warp_sum(u64 value) {
    return warp_reduce(value, [](u64 a, u64 b) { return a + b; });
}
DEVICE u64 warp_max(u64 value) {
    u32 high = warp_max(u32(value >> 32));
    return u64(high) << 32 | warp_max(value >> 32 == high ? u32(value) : 0u);
}
template <class T>
DEVICE T warp_min(T value) {
    return ~warp_max(~value);
}

template <class T>
DEVICE T warp_inclusive_sum(T value) {
    u32 lane = lane_id();
    UNROLL for (u32 step = 1; step < 32; step <<= 1) {
        T other = __shfl_up_sync(FULL_WARP, value, step);
        if (lane >= step) value += other;
    }
    return value;
}

// The sum over the block's earlier threads; `total` gets the sum over all. It holds a block barrier.
template <class T>
DEVICE T block_exclusive_sum(T value, T& total) {
    __shared__ T sums[32];
    T inclusive = warp_inclusive_sum(value);
    __syncthreads();
    if (lane_id() == 31) sums[warp_id()] = inclusive;
    __syncthreads();
    T own = lane_id() < THREADS / 32 ? sums[lane_id()] : 0;
    total = warp_sum(own);
    return warp_sum(lane_id() < warp_id() ? own : T(0)) + inclusive - value;
}

// Calls `put(i, sum of value(0), ..., value(i - 1))` for each i < length. Returns the whole sum, after a
// block barrier.
template <class T, class Value, class Put>
DEVICE T block_scan(u32 length, Value value, Put put) {
    u32 span = divide_up(length, THREADS) | 1;  // odd, so that threads meet different banks
    u32 begin = thread_id() * span, end = minimum(begin + span, length);
    __shared__ T sums[32];
    T sum = 0;
    ROLLED for (u32 i = begin; i < end; ++i) sum += value(i);
    T inclusive = warp_inclusive_sum(sum);
    if (lane_id() == 31) sums[warp_id()] = inclusive;
    __syncthreads();
    T by_warp = lane_id() < THREADS / 32 ? sums[lane_id()] : 0, total = warp_sum(by_warp);
    sum = warp_sum(lane_id() < warp_id() ? by_warp : T(0)) + inclusive - sum;
    ROLLED for (u32 i = begin; i < end; ++i) {
        T own = value(i);
        put(i, sum);
        sum += own;
    }
    __syncthreads();
    return total;
}

// A place in a list for each lane that wants one. For a whole warp.
template <class T>
DEVICE T append(T* length, bool wanted) {
    u32 ballot = __ballot_sync(FULL_WARP, wanted);
    T start = lane_id() == 0 && ballot ? atomicAdd(length, T(__popc(ballot))) : 0;
    return __shfl_sync(FULL_WARP, start, 0) + __popc(ballot & lanes_below());
}

// Calls `use(i)` for each i < length, shared among the block's threads.
template <class Use>
DEVICE void block_for(u32 length, Use use) {
    ROLLED for (u32 i = thread_id(); i < length; i += THREADS) use(i);
}

// The same for up to N * THREADS places, as `use(j, i)`. Unrolled, so that j can index arrays in registers.
// Give those arrays an initial value, or the compiler keeps them alive, and spilled, from the kernel's start.
template <u32 N, class Use>
DEVICE void each_own(u32 length, Use use) {
    DEVICE_ASSERT(length <= N * THREADS);
    u32 thread = thread_id();
    int left = length - thread;
    UNROLL for (u32 j = 0; j < N; ++j) {
        if (left <= int(j * THREADS)) break;
        use(j, j * THREADS + thread);
    }
}

struct alignas(16) Quad {
    u32 at[4];
};

// It rounds up to 16 bytes.
DEVICE void fill_shared(void* start, u32 bytes, u32 word) {
    DEVICE_ASSERT((u8*)start >= shared_pool && (u8*)start + bytes <= shared_pool + POOL_BYTES);
    block_for(divide_up(bytes, 16u), [&](u32 i) { ((Quad*)start)[i] = {word, word, word, word}; });
}

// The read spares nearly every atomic, which would queue if lanes share a word. A stale one does no harm.
DEVICE void set_shared_bit(u32* word, u32 bit) {
    if (!(peek(word) & bit)) atomicOr(word, bit);
}
