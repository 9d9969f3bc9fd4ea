// A bit for every possible key: for ranges whose counters would not fit the L2 cache. A cell holds 32 bits
// and the number of bits before them, so one load gives a rank; rows are then counted by rank.
#define PACK_LOAD __ldcs
#include "rows.cuh"
#include "tally.cuh"

struct alignas(8) Cell {
    u32 bits, before;
};

constexpr u32 RECENT_BITS = 12;  // the shared pool holds this many bits' worth of keys

// Set every row's bit. A hot key must not queue for its cell, so a bit is read before it is set: through the
// L1 cache once the first batch has set the hot bits. Since that copy goes stale, a block also remembers
// recent keys.
template <int N>
DEVICE void set_bits(const Job& job, const Layout& layout, Cell* cells) {
    SHARED_POOL(pool);
    u32* recent = (u32*)pool;
    for (u32 i = threadIdx.x; i < 1 << RECENT_BITS; i += blockDim.x) recent[i] = ~0u;
    __syncthreads();
    Index rows = job.rows, stride = grid_threads();
    for (Index base = grid_thread(); base < rows; base += N * stride) {
        u32 keys[N], seen[N];
        pack(job, layout, keys, [&](int j) { return base + j * stride; });
#pragma unroll
        for (int j = 0; j < N; ++j) seen[j] = base < stride ? 0 : cells[keys[j] / 32].bits;
#pragma unroll
        for (int j = 0; j < N; ++j) {
            if (seen[j] >> keys[j] % 32 & 1) continue;
            if (atomicExch(&recent[keys[j] * 0x9E3779B1u >> (32 - RECENT_BITS)], keys[j]) == keys[j])
                continue;
            if (base < stride && __ldcg(&cells[keys[j] / 32].bits) >> keys[j] % 32 & 1) continue;
            atomicOr(&cells[keys[j] / 32].bits, 1u << keys[j] % 32);
        }
    }
}

// Number the keys of the cells [begin, end) from `rank` on. For one warp.
DEVICE void rank_cells(Cell* cells, u32 begin, u32 end, u32 rank) {
    for (u32 cell = begin + lane_id(); cell - lane_id() < end; cell += 32) {
        u32 count = cell < end ? __popc(cells[cell].bits) : 0, through = warp_inclusive_sum(count);
        if (count) cells[cell].before = rank + through - count;
        rank += __shfl_sync(FULL_WARP, through, 31);
    }
}

// A warp takes 32 cells, and its lanes then take their keys in turn, so that the writes are contiguous.
DEVICE void write_keys(const Job& job, const Layout& layout, const Cell* cells) {
    for (u32 base = grid_thread() - lane_id(); base < job.bins; base += grid_threads()) {
        Cell cell = base + lane_id() < job.bins ? cells[base + lane_id()] : Cell{0, 0};
        u32 used = __ballot_sync(FULL_WARP, cell.bits != 0);
        if (!used) continue;
        u32 through = warp_inclusive_sum(u32(__popc(cell.bits))), count = __shfl_sync(FULL_WARP, through, 31);
        u32 rank = __shfl_sync(FULL_WARP, cell.before, __ffs(used) - 1);
        for (u32 key = lane_id(); key - lane_id() < count; key += 32) {
            int lane = 0, bit = 0;
            for (int step = 16; step; step >>= 1)
                if (__shfl_sync(FULL_WARP, through, lane + step - 1) <= key) lane += step;
            u32 bits = __shfl_sync(FULL_WARP, cell.bits, lane),
                from_top = __shfl_sync(FULL_WARP, through, lane) - key;
            for (int step = 16; step; step >>= 1)
                if (__popc(bits >> (bit + step)) >= from_top) bit += step;
            if (key < count) write_unique(job, layout, rank + key, 32 * (base + lane) + bit, 0);
        }
    }
}

// job.bins is the number of cells. The tally and `earliest` have room for every unique.
KERNEL(1024, 1) bitmap(const __grid_constant__ Job job) {
    constexpr int N = FLAT ? 8 : 4;
    Grid grid(job);
    const Layout& layout = load_layout(job);
    Cell* cells = (Cell*)job.slots;
    Index rows = job.rows, stride = grid_threads();
    fill(job.slots, job.bins, u64(0));
    grid.sync();
    set_bits<N>(job, layout, cells);
    grid.sync();

    u32 span = ((u32(job.bins) - 1) / (stride >> 5) + 32) & ~31u;
    u32 begin = least<u64>(u64(grid_thread() >> 5) * span, job.bins),
        end = least<u64>(begin + span, job.bins);
    u32 present = 0, in_block, total;
#pragma unroll 8
    for (u32 cell = begin + lane_id(); cell < end; cell += 32) present += __popc(cells[cell].bits);
    u32 rank = __shfl_sync(FULL_WARP, block_exclusive_sum(present, in_block), 0);
    rank += grid_exclusive_sum(job, grid, in_block, total);
    if (grid_thread() == 0) report_total(job, total);
    if (total > job.out.capacity) return;
    rank_cells(cells, begin, end, rank);
    fill(job.tally, total, Index(0));
    fill(job.earliest, total, ~Index(0));
    grid.sync();
    if (!job.earliest) write_keys(job, layout, cells);
    if (!job.inverse && !job.tally && !job.earliest) return;

    Tally tally(job, total, job.tally);
    for (Index base = Index(blockIdx.x) * blockDim.x; base < rows; base += N * stride) {
        auto row = [&](int j) { return base + j * stride + threadIdx.x; };
        u32 keys[N];
        Cell found[N];
        pack(job, layout, keys, row);
#pragma unroll
        for (int j = 0; j < N; ++j) found[j] = cells[keys[j] / 32];
#pragma unroll
        for (int j = 0; j < N; ++j) {
            if (row(j) >= rows) continue;
            u32 own = found[j].before + __popc(found[j].bits & ((1u << keys[j] % 32) - 1));
            if (job.inverse) __stcs(&job.inverse[row(j)], i64(own));
            if (job.tally) tally.add(own);
            note_row(job.earliest, own, row(j));
        }
        tally.between();
    }
    tally.flush();
    grid.sync();
    for (Index own = grid_thread(); own < total; own += stride) {
        if (job.tally) job.out.counts[own] = job.tally[own];
        if (job.earliest) write_row(job, own, job.earliest[own]);
    }
}
