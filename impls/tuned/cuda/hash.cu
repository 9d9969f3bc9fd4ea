// An open-addressing table finds the uniques; only those are sorted. A slot holds the packed key if that is
// exact, else the row's number below some bits of its hash. If the table or the outputs prove too small,
// the kernel reports failure and the host tries again with more room.
#define PACK_LOAD __ldcs
#include "sample_sort.cuh"
#include "tally.cuh"

constexpr u64 EMPTY = ~u64(0);  // the key that equals it has the slot after the last
constexpr int MAX_PROBES = 512;

// Until ranks are known, the inverse holds slots: those of 32 rows packed at the start of the rows' places.
DEVICE Index* slot_of_row(const Job& job, Index row) {
    return (Index*)(job.inverse + (row & ~31)) + row % 32;
}

// Each row with a NaN that stands alone gets a hash of its own.
DEVICE u64 hash_row(const Job& job, Index row, bool& alone) {
    u64 hash = job.seed;
    alone = false;
#pragma unroll 4
    for (u64 column = 0; column < (FLAT ? 1 : job.columns); ++column) {
        Field key = key_at(job, row, column);
        if (splits_nan(job) && key == NAN_KEY) hash += mix(row), alone = true;
        hash = mix((hash ^ (hash >> 29)) + key + 0x2545F4914F6CDD1Dull);
    }
    return hash;
}

// The slot of `entry`, starting from `slot`, which held `held` a moment ago. The cheap probes have a loop of
// their own, so that a warp's lanes take each slow step (a claim, or a comparison of rows) together.
template <bool EXACT, class Entry>
DEVICE Index find(const Job& job, Entry entry, Index slot, Entry held, Index row, bool alone) {
    constexpr Entry FREE = Entry(EMPTY);
    Entry *table = (Entry*)job.slots, row_mask = row_number_mask(job);
    auto promising = [&] { return EXACT ? held == entry : (held ^ entry) <= row_mask && !alone; };
    if (EXACT && entry == FREE) {
        table[job.bins] = 0;
        return job.bins;
    }
    for (int probes = 0; probes < MAX_PROBES;) {
        for (; held != FREE && !promising() && probes < MAX_PROBES; ++probes) {
            slot = slot + 1 == job.bins ? 0 : slot + 1;
            held = table[slot];
        }
        // A slot never changes once taken, so only a free one can be stale in the L1 cache.
        if (held == FREE) held = peek(&table[slot]);
        if (held == FREE) held = atomicCAS(&table[slot], FREE, entry);
        if (held == FREE) return slot;
        if (!promising()) continue;
        if (EXACT || !compare_rows(job, row, held & row_mask)) return slot;
        held = ~entry & ~Entry(1);  // anything that makes the probes move on
    }
    post(&job.control->failed, 1u);
    return slot;
}

template <bool EXACT, class Entry, int N>
DEVICE void insert(const Job& job, const Layout& layout) {
    bool counted = job.out.counts || (is_staged(job) && job.tally);
    Tally tally(job, job.bins + 1, counted);
    Index rows = job.rows, stride = grid_threads();
    for (Index base = Index(blockIdx.x) * blockDim.x; base < rows; base += N * stride) {
        auto row = [&](int j) { return base + j * stride + threadIdx.x; };
        u32 failed = peek(&job.control->failed);
        Entry entries[N], held[N];
        Index slots[N];
        bool alone[N] = {};
        if (EXACT) pack(job, layout, entries, row);
#pragma unroll
        for (int j = 0; j < N; ++j) {
            u64 hash = EXACT ? mix(entries[j] + job.seed) : hash_row(job, least(row(j), rows - 1), alone[j]);
            if (!EXACT)
                entries[j] = (Entry(mix(hash) >> (64 - 8 * sizeof(Entry))) & ~row_number_mask(job)) | row(j);
            slots[j] = __umul64hi(hash, job.bins);
            held[j] = ((const Entry*)job.slots)[slots[j]];
        }
#pragma unroll
        for (int j = 0; j < N; ++j) {
            bool active = row(j) < rows && !failed;
            Index slot = active ? find<EXACT>(job, entries[j], slots[j], held[j], row(j), alone[j]) : 0;
            __syncwarp();
            if (!active) continue;
            if (counted) tally.add(slot);
            note_row(job.earliest, slot, row(j));
            if (job.inverse) __stcs(slot_of_row(job, row(j)), slot);
        }
        tally.between();
    }
    tally.flush();
}

// List the taken slots in job.ids[0], and their keys in job.keys[0], in an order that the hash made random.
template <bool EXACT, class Entry>
DEVICE void list_slots(const Job& job, const Layout& layout) {
    constexpr int N = 4;
    __shared__ u64 start;
    for (u64 base = u64(blockIdx.x) * blockDim.x * N; base <= job.bins; base += u64(grid_threads()) * N) {
        auto slot = [&](int j) { return base + j * blockDim.x + threadIdx.x; };
        u32 taken = 0, in_block;
        u64 held[N];
#pragma unroll
        for (int j = 0; j < N; ++j) {
            held[j] = slot(j) <= job.bins ? ((const Entry*)job.slots)[slot(j)] : Entry(EMPTY);
            taken |= u32(held[j] != Entry(EMPTY)) << j;
        }
        if (!EXACT) {
            u64 keys[N];
            pack(job, layout, keys,
                 [&](int j) { return taken >> j & 1 ? held[j] & row_number_mask(job) : 0; });
#pragma unroll
            for (int j = 0; j < N; ++j) held[j] = keys[j];
        }
        u64 place = block_exclusive_sum(u32(__popc(taken)), in_block);
        if (threadIdx.x == 0) start = atomicAdd(&job.control->listed, u64(in_block));
        __syncthreads();
        place += start;
#pragma unroll
        for (int j = 0; j < N; ++j) {
            if (!(taken >> j & 1) || place >= job.out.capacity) continue;
            job.keys[0][place] = slot(j) == job.bins ? EMPTY : held[j];
            job.ids[0][place++] = slot(j);
        }
    }
}

template <bool EXACT, class Entry, int N>
DEVICE void find_uniques(const Job& job, const Layout& layout, Grid& grid) {
    fill((Entry*)job.slots, job.bins + 1, Entry(EMPTY));
    fill(job.tally, job.bins + 1, Index(0));
    fill(job.earliest, job.bins + 1, ~Index(0));
    grid.sync();
    insert<EXACT, Entry, N>(job, layout);
    grid.sync();
    list_slots<EXACT, Entry>(job, layout);
    grid.sync();
}

KERNEL(512, 2) hash(const __grid_constant__ Job job) {
    Grid grid(job);
    const Layout& layout = load_layout(job);
    if (layout.exact)
        find_uniques<true, u64, 4>(job, layout, grid);
    else
        find_uniques<false, Index, 2>(job, layout, grid);
    u64 total = peek(&job.control->listed);
    bool failed = peek(&job.control->failed) || total > job.out.capacity;
    if (grid_thread() == 0) {
        job.control->total = total;
        tell_host(job, total, failed, 0);
    }
    if (failed) return;

    Order order{job, !layout.exact, (const Index*)job.slots};
    rank_distinct(job, order, total, grid, [&](Index rank, Key key, Index slot) {
        Index row = job.earliest   ? job.earliest[slot]
                    : order.by_row ? order.slots[slot] & row_number_mask(job)
                                   : 0;
        if (job.tally) write_count(job, rank, job.tally[slot]);
        if (job.inverse) job.tally[slot] = rank;
        write_unique(job, layout, rank, key, row);
    });
    if (!job.inverse) return;
    grid.sync();

    constexpr int N = 8;
    Index rows = job.rows, stride = grid_threads();
    for (Index base = grid_thread(); base - lane_id() < rows; base += N * stride) {
        Index ranks[N];
#pragma unroll
        for (int j = 0; j < N; ++j)
            ranks[j] = base + j * stride < rows ? __ldcs(slot_of_row(job, base + j * stride)) : 0;
#pragma unroll
        for (int j = 0; j < N; ++j) ranks[j] = job.tally[ranks[j]];
        __syncwarp();  // a rank overwrites other lanes' slots
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * stride < rows) __stcs(&job.inverse[base + j * stride], i64(ranks[j]));
    }
}
