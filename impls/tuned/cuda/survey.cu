// The survey for large inputs, with a HyperLogLog estimate of the number of uniques.
#include "survey.cuh"

constexpr int THREADS = 512, SKETCH_REGISTERS = THREADS;  // the grid's sketch is at job.status

struct Sketch {
    static constexpr bool wanted = !FLAT || sizeof(Word) > 2;  // shorter keys fit a dense table
    u32 *live, *snapshot;  // the snapshot spares most atomics, and is read without racing them
    u32 batches = 0;

    DEVICE void add(u32 hash) {
        u32 index = hash >> 23, rarity = __clz(hash << 9 | 256) + 1;
        if (wanted && rarity > snapshot[index]) atomicMax(&live[index], rarity);
    }
    DEVICE void between() {
        ++batches;
        if (!wanted || batches & (batches - 1)) return;
        __syncthreads();
        snapshot[threadIdx.x] = live[threadIdx.x];
        __syncthreads();
    }
};

DEVICE u64 estimate(u32 rarity) {
    float harmonic, m = SKETCH_REGISTERS;
    u32 unused;
    block_exclusive_sum(1.0f / float(u64(1) << rarity), harmonic);
    block_exclusive_sum(u32(rarity == 0), unused);
    float raw = 0.72f * m * m / harmonic;
    return u64(raw <= 2.5f * m && unused ? m * logf(m / unused) : raw) + 1;
}

KERNEL(THREADS, 2) survey(const __grid_constant__ Job job) {
    __shared__ u32 live[SKETCH_REGISTERS], snapshot[SKETCH_REGISTERS];
    u32* merged = (u32*)job.status + threadIdx.x;
    live[threadIdx.x] = snapshot[threadIdx.x] = 0;
    if (blockIdx.x == 0) *merged = 0;
    __syncthreads();
    Grid grid(job);
    Sketch sketch{live, snapshot};
    survey_rows<FLAT ? 8 : sizeof(Word) < 8 ? 4 : 2>(job, sketch);
    if (Sketch::wanted) {
        grid.await_first_block();
        if (live[threadIdx.x] > peek(merged)) atomicMax(merged, live[threadIdx.x]);
    }
    grid.sync(blockIdx.x == 0);
    if (blockIdx.x) return;
    u32 rarity = peek(merged);
    const Layout& layout = combine_survey(job);
    // A narrow range gets a dense table, whatever it holds.
    bool narrow = layout.exact && layout.top < 1 << 16;
    u64 distinct = narrow ? layout.top + 1 : Sketch::wanted ? estimate(rarity) : job.rows;
    if (threadIdx.x == 0) {
        u32 flags = layout.whole | layout.exact << 1 | layout.unpackable << 2 | layout.ordered << 3 |
                    layout.plain << 4;
        job.control->layout = layout;
        tell_host(job, layout.top, flags, distinct);
    }
}
