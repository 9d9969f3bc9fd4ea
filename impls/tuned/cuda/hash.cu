// An open-addressing table finds the uniques; only those are sorted. A slot holds the packed key if that is
// exact, else 24 bits of the row's hash and the row's number. If the table or the outputs prove too small,
// the kernel reports failure and the host tries again with more room.
#define PACK_LOAD __ldcs
#include "merge.cuh"
#include "tally.cuh"

constexpr u64 EMPTY = ~u64(0);  // the key that equals it has the slot after the last
constexpr int MAX_PROBES = 512;

// Each row with a NaN that stands alone gets a hash of its own.
DEVICE u64 hash_row(const Job& job, Index row) {
    u64 hash = 0;
#pragma unroll 4
    for (u64 column = 0; column < (FLAT ? 1 : job.columns); ++column) {
        Field key = key_at(job, row, column);
        if (splits_nan(job) && key == NAN_KEY) hash += mix(row);
        hash = mix((hash ^ (hash >> 29)) + key + 0x2545F4914F6CDD1Dull);
    }
    return hash;
}

// The slot of `entry`, starting from `slot`, which held `held` a moment ago.
template <bool EXACT> DEVICE Index find(const Job& job, u64 entry, Index slot, u64 held, Index row) {
    if (EXACT && entry == EMPTY) {
        job.slots[job.bins] = 0;
        return job.bins;
    }
    for (int probes = 0; probes < MAX_PROBES; ++probes) {
        // A slot never changes once taken, so only EMPTY can be stale in the L1 cache.
        if (held == EMPTY) held = peek(&job.slots[slot]);
        if (held == EMPTY) held = atomicCAS(&job.slots[slot], EMPTY, entry);
        if (held == EMPTY || held == entry) return slot;
        if (!EXACT && (held ^ entry) <= SLOT_ROW && !compare_rows(job, row, held & SLOT_ROW) && !stands_alone(job, row))
            return slot;
        slot = slot + 1 == job.bins ? 0 : slot + 1;
        held = job.slots[slot];
    }
    post(&job.control->failed, 1u);
    return slot;
}

template <bool EXACT, int N> DEVICE void insert(const Job& job, const Layout& layout) {
    Tally tally(job, job.bins + 1, job.out.counts);
    Index rows = job.rows, stride = grid_threads();
    for (Index base = Index(blockIdx.x) * blockDim.x; base < rows; base += N * stride) {
        auto row = [&](int j) { return base + j * stride + threadIdx.x; };
        u32 failed = peek(&job.control->failed);
        u64 entries[N], held[N];
        Index slots[N];
        if (EXACT) pack(job, layout, entries, row);
#pragma unroll
        for (int j = 0; j < N; ++j) {
            u64 hash = EXACT ? mix(entries[j]) : hash_row(job, least(row(j), rows - 1));
            if (!EXACT) entries[j] = (mix(hash) & ~SLOT_ROW) | row(j);
            slots[j] = __umul64hi(hash, job.bins);
            held[j] = job.slots[slots[j]];
        }
#pragma unroll
        for (int j = 0; j < N; ++j) {
            if (row(j) >= rows || failed) continue;
            Index slot = find<EXACT>(job, entries[j], slots[j], held[j], row(j));
            if (job.out.counts) tally.add(slot);
            note_row(job.earliest, slot, row(j));
            if (job.inverse) __stcs(&job.inverse[row(j)], i64(slot));
        }
        tally.between();
    }
    tally.flush();
}

// List the taken slots in job.ids[0], in any order.
DEVICE void list_slots(const Job& job) {
    constexpr int N = 4;
    __shared__ u64 start;
    for (u64 base = u64(blockIdx.x) * blockDim.x * N; base <= job.bins; base += u64(grid_threads()) * N) {
        auto slot = [&](int j) { return base + j * blockDim.x + threadIdx.x; };
        u32 taken = 0, in_block;
#pragma unroll
        for (int j = 0; j < N; ++j) taken |= u32(slot(j) <= job.bins && job.slots[slot(j)] != EMPTY) << j;
        u64 place = block_exclusive_sum(u32(__popc(taken)), in_block);
        if (threadIdx.x == 0) start = atomicAdd(&job.control->listed, u64(in_block));
        __syncthreads();
        place += start;
        for (int j = 0; j < N; ++j)
            if (taken >> j & 1 && place < job.out.capacity) job.ids[0][place++] = slot(j);
    }
}

KERNEL(512, 2) hash(const Job job) {
    Grid grid(job);
    const Layout& layout = load_layout(job);
    fill(job.slots, job.bins + 1, EMPTY);
    fill(job.tally, job.bins + 1, Index(0));
    fill(job.earliest, job.bins + 1, ~Index(0));
    grid.sync();
    if (layout.exact) insert<true, 4>(job, layout);
    else insert<false, 2>(job, layout);
    grid.sync();
    list_slots(job);
    grid.sync();
    u64 total = peek(&job.control->listed);
    bool failed = peek(&job.control->failed) || total > job.out.capacity;
    if (grid_thread() == 0) {
        job.control->total = total;
        tell_host(job, total, failed, 0);
    }
    if (failed) return;

    merge_sort(job, Order{job, !layout.exact, job.slots}, total, grid, [&](Index place, Key& key, Index& slot) {
        slot = job.ids[0][place];
        Key keys[1] = {Key(slot == job.bins ? EMPTY : job.slots[slot])};
        if (!layout.exact) pack(job, layout, keys, [&](int) { return Index(job.slots[slot] & SLOT_ROW); });
        key = keys[0];
    });
    for (Index rank = grid_thread(); rank < total; rank += grid_threads()) {
        Index slot = job.ids[0][rank];
        Index row = job.earliest ? job.earliest[slot] : layout.exact ? 0 : job.slots[slot] & SLOT_ROW;
        if (job.out.counts) job.out.counts[rank] = job.tally[slot];
        if (job.inverse) job.tally[slot] = rank;
        write_unique(job, layout, rank, job.keys[0][rank], row);
    }
    if (!job.inverse) return;
    grid.sync();

    constexpr int N = 8;
    Index rows = job.rows, stride = grid_threads();
    for (Index base = grid_thread(); base < rows; base += N * stride) {
        Index ranks[N];
#pragma unroll
        for (int j = 0; j < N; ++j) ranks[j] = base + j * stride < rows ? __ldcs(&job.inverse[base + j * stride]) : 0;
#pragma unroll
        for (int j = 0; j < N; ++j) ranks[j] = job.tally[ranks[j]];
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (base + j * stride < rows) __stcs(&job.inverse[base + j * stride], i64(ranks[j]));
    }
}
