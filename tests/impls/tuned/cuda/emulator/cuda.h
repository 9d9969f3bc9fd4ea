// Just enough of CUDA to run our kernels on an x86-64 CPU. A block is an OS thread, and its CUDA threads are
// coroutines that switch at barriers and warp operations. It checks logic, not speed or memory ordering.
#include <sched.h>

#include <atomic>
#include <math.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define EMULATED
#define shared_pool ((unsigned char*)emulator::block->pool.data())
#define SPIN() emulator::spin()
#define EXIT_THREAD() emulator::exit_thread()
#define DEBUG
#define TRAP(condition) (fprintf(stderr, "%s: failed: %s\n", __func__, condition), abort())

struct uint4 {
    unsigned x, y, z, w;
};
struct Dim {
    unsigned x;
};
static thread_local Dim threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
constexpr size_t STACK = 32 << 10;

struct Barrier {
    unsigned waiting = 0, round = 0;
};
struct Warp {
    Barrier barrier;
    unsigned long long words[2][32];
};
struct Launch {
    unsigned workers;
    std::atomic<unsigned> next_block{0}, blocks_that_waited{0};
};
struct Block {
    std::vector<unsigned long long> pool;
    std::vector<Warp> warps;
    std::vector<void*> frames;  // null once a thread has returned
    Barrier barrier;
    void *scheduler, (*kernel)(const void*);
    const void* params;
    Launch* launch;
    unsigned live, spins = 0, votes = 0;
    std::optional<unsigned> spins_when_all_started;
    long long cycles = 0;
};
static thread_local Block* block;

__attribute__((naked, noinline, noipa)) static void swap_stacks(void**, void*) {
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

static void yield() { swap_stacks(&block->frames[threadIdx.x], block->scheduler); }

static void spin() {
    if (!block->spins) ++block->launch->blocks_that_waited;
    if (++block->spins % 4 == 0) sched_yield();
    yield();
}

static void wait(Barrier& barrier, const unsigned& members) {
    unsigned round = barrier.round;
    ++barrier.waiting;
    while (barrier.round == round) {
        if (barrier.waiting >= members)
            barrier.waiting = 0, ++barrier.round;
        else
            yield();
    }
}

// Every lane's value.
template <class T>
static const unsigned long long* exchange(T value) {
    Warp& warp = block->warps[threadIdx.x / 32];
    unsigned long long* words = warp.words[warp.barrier.round & 1];
    memcpy(&words[threadIdx.x % 32], &value, sizeof value);
    wait(warp.barrier, 32);
    return words;
}

static void exit_thread() {
    --block->live;
    block->frames[threadIdx.x] = nullptr;
    void* unused;
    swap_stacks(&unused, block->scheduler);
}

static void start() {
    block->kernel(block->params);
    exit_thread();
}

static void run_block(Block& own, char* stacks) {
    block = &own;
    own.live = blockDim.x;
    for (unsigned t = 0; t < blockDim.x; ++t) {
        void** top = (void**)(stacks + (t + 1) * STACK);
        top[-2] = (void*)start;
        own.frames[t] = top - 8;
    }
    while (own.live)
        for (unsigned warp = 0; warp < blockDim.x / 32; ++warp)
            for (unsigned round = ~0u; round != own.warps[warp].barrier.round;) {  // while the warp advances
                round = own.warps[warp].barrier.round;
                for (unsigned t = 32 * warp; t < 32 * warp + 32; ++t)
                    if (own.frames[t]) threadIdx.x = t, swap_stacks(&own.scheduler, own.frames[t]);
            }
}

// As on a GPU, only so many blocks run at a time as the free processors can hold. The rest start later.
template <class Params>
static void launch(void (*kernel)(Params), const void* params, unsigned blocks, unsigned threads,
                   unsigned shared, unsigned processors) {
    static thread_local void (*current)(Params);
    Launch state{std::min(blocks, processors * (1024 / threads))};
    auto work = [&] {
        current = kernel, blockDim.x = threads, gridDim.x = blocks;
        std::unique_ptr<char[]> stacks(new char[threads * STACK]);
        for (unsigned index; (index = state.next_block++) < blocks;) {
            Block own{std::vector<unsigned long long>(shared / 8, 0xA5A5A5A5A5A5A5A5),
                      std::vector<Warp>(threads / 32), std::vector<void*>(threads)};
            own.kernel = [](const void* params) { current(*(const Params*)params); };
            own.params = params, own.launch = &state, blockIdx.x = index;
            run_block(own, stacks.get());
        }
    };
    std::vector<std::thread> workers;
    for (unsigned worker = 0; worker < state.workers; ++worker) workers.emplace_back(work);
    for (auto& worker : workers) worker.join();
}
}  // namespace emulator

// Time stands still until every block that can run has started, and the caller has polled once more and so
// has seen them all. Otherwise the outcome of a roll call would depend on load.
static long long clock64() {
    emulator::Block& block = *emulator::block;
    if (block.launch->blocks_that_waited < block.launch->workers) return block.cycles;
    if (!block.spins_when_all_started) block.spins_when_all_started = block.spins;
    if (block.spins > *block.spins_when_all_started) block.cycles += 1 << 20;
    return block.cycles;
}

static void __syncthreads() { emulator::wait(emulator::block->barrier, emulator::block->live); }
static int __syncthreads_count(int vote) {
    emulator::block->votes += vote != 0;
    __syncthreads();
    int count = emulator::block->votes;
    __syncthreads();
    emulator::block->votes = 0;
    __syncthreads();
    return count;
}
static int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
static void __syncwarp() { emulator::exchange(0); }
static void __threadfence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
    memcpy(&value, &emulator::exchange(value)[lane], sizeof value);
    return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ step);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int step) {
    int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane >= step ? lane - step : lane);
}
static unsigned __ballot_sync(unsigned, int vote) {
    const unsigned long long* votes = emulator::exchange((unsigned long long)(vote != 0));
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; ++lane) ballot |= votes[lane] << lane;
    return ballot;
}
static bool __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote); }

template <class T>
T atomicAdd(T* address, T value) {
    for (T old = *(volatile T*)address;;) {
        T sum = old + value;
        if (__atomic_compare_exchange(address, &old, &sum, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            return old;
    }
}
template <class T>
T atomicOr(T* address, T value) {
    return __atomic_fetch_or(address, value, __ATOMIC_SEQ_CST);
}
template <class T>
T atomicExch(T* address, T value) {
    return __atomic_exchange_n(address, value, __ATOMIC_SEQ_CST);
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
    return __sync_val_compare_and_swap(address, expected, value);
}
template <class T>
void atomicMin(T* address, T value) {
    for (T old; (old = *(volatile T*)address) > value;) atomicCAS(address, old, value);
}
template <class T>
void atomicMax(T* address, T value) {
    for (T old; (old = *(volatile T*)address) < value;) atomicCAS(address, old, value);
}

template <class T>
T __ldg(const T* address) {
    return *address;
}
template <class T>
T __ldcg(const T* address) {
    return *address;
}
template <class T>
T __ldcs(const T* address) {
    return *address;
}
template <class T>
void __stcs(T* address, T value) {
    *address = value;
}
static void add_and_release(unsigned* counter) { atomicAdd(counter, 1u); }
static unsigned long long acquire(const void* address) {
    return __atomic_load_n((const unsigned long long*)address, __ATOMIC_ACQUIRE);
}
#define __powf powf
static float __fdividef(float a, float b) { return a / b; }
static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
static int __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
static int __ffs(unsigned x) { return __builtin_ffs(x); }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

template <class To, class From>
To same_bits(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}
#define __uint_as_float same_bits<float, unsigned>
#define __float_as_uint same_bits<unsigned, float>
#define __longlong_as_double same_bits<double, long long>
#define __double_as_longlong same_bits<long long, double>

static double __dmul_rn(double a, double b) { return a * b; }
static double widen(float number) { return number; }
static float round_to_nearest(double wide) { return wide; }
static float round_towards_zero(double wide) {
    float number = wide;
    return fabs(number) > fabs(wide) ? nextafterf(number, 0) : number;
}
static float ieee_subtract(float a, float b) { return a - b; }
static float from_half(unsigned short word) { return same_bits<_Float16>(word); }
static unsigned short to_half(float number) { return same_bits<unsigned short>(_Float16(number)); }
