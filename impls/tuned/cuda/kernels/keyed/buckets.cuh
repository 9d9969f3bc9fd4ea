// Long segments whose keys are far apart: one step of a sample sort splits each into buckets of ascending
// keys.
//
// A bucket holds the keys above one splitter, up to and with the next. Keys that equal a splitter are stored
// once, at the start of its bucket, so a frequent key does not make a bucket long. Nothing here bounds a
// bucket's length: the buckets are grouped as segments, and a long one is split again.
#pragma once
#include "long_list.cuh"

namespace buckets {
constexpr u32 TILE = SEGMENT_TILE, N = TILE / THREADS;

constexpr u32 MAX_BUCKETS = TILE >= 4096 ? 1024 : TILE >= 2048 ? 512 : 256;  // for one segment
constexpr u32 SAMPLES_PER_BUCKET = 8, MAX_SAMPLES = MAX_BUCKETS * SAMPLES_PER_BUCKET;

// By bucket, while keys are counted.
struct Counting {
    Index others[MAX_BUCKETS], splitters[MAX_BUCKETS];
};

// While a tile of keys is moved. They are first put in order here, so that a warp writes neighbouring places.
struct Moving {
    Field keys[TILE];
    Index places[TILE];          // in `bucketed`
    Index starts[MAX_BUCKETS];   // of the bucket in `bucketed`
    Index cursors[MAX_BUCKETS];  // where this tile's keys go in `bucketed`
    u32 counts[MAX_BUCKETS];     // in this tile
    u16 offsets[MAX_BUCKETS];    // where they go in `keys`
};

struct BucketMemory {
    Field tree[MAX_BUCKETS];  // the splitters as a search tree: node i has the children 2i and 2i + 1
    union {
        Field padded_samples[MAX_SAMPLES + MAX_SAMPLES / 8];
        Counting counting;
        Moving moving;
    };
};
static_assert(TILE < 1 << 16, "an offset has 16 bits");

DEVICE BucketMemory& memory() { return pool_as<BucketMemory>(); }

// One segment's buckets. Those from `first + count` to the next segment's stay empty.
struct Buckets {
    Index first;
    u32 count;  // a power of two, and at least 8

    DEVICE Buckets(const SegmentsParams& p, Index slot) : first(long_list::buckets_before(p, slot)) {
        Index available = long_list::buckets_before(p, slot + 1) - first;
        count = 1 << (bit_length(minimum<Index>(available, MAX_BUCKETS)) - 1);
    }

    // Also calls `start(bucket)` for each bucket. It starts and ends with a block barrier.
    template <class Start>
    DEVICE void load_tree(const SegmentsParams& p, Start start) const {
        __syncthreads();
        block_for(count, [&](u32 i) {
            if (i) memory().tree[i] = p.longs.splitters[first + i];
            start(i);
        });
        __syncthreads();
    }

    // Gives each key's bucket. Returns a bit for each key that equals a splitter.
    template <int LENGTH>
    DEVICE u32 find(const Key (&keys)[LENGTH], u32 (&found_buckets)[LENGTH]) const {
        u32 equal = 0;
        UNROLL for (int j = 0; j < LENGTH; ++j) found_buckets[j] = 1;
        ROLLED for (u32 level = 1; level < count; level *= 2) {
            UNROLL for (int j = 0; j < LENGTH; ++j) {
                Field splitter = memory().tree[found_buckets[j]];
                found_buckets[j] = 2 * found_buckets[j] + (splitter < keys[j]);
                if (splitter == keys[j]) equal |= 1 << j;
            }
        }
        UNROLL for (int j = 0; j < LENGTH; ++j) found_buckets[j] -= count;
        return equal;
    }
};

// The padding spreads threads that each read 8 neighbouring samples over all banks.
DEVICE Field& sample(u32 i) { return memory().padded_samples[i + i / 8]; }

// Up to three stages of a bitonic merge into runs of length `run`, on 8 samples that lie `stride` apart.
DEVICE void merge_in_registers(u32 first, u32 stride, u32 stages, u32 run) {
    Field own[8];
    UNROLL for (u32 k = 0; k < 8; ++k) own[k] = sample(first + k * stride);
    UNROLL for (u32 distance = 4; distance; distance /= 2) {
        if (distance >> stages) continue;
        UNROLL for (u32 k = 0; k < 8; ++k) {
            if (k & distance) continue;
            Field left = own[k], right = own[k | distance];
            bool descends = (first + k * stride) & run;
            bool swaps = (left > right) != descends;
            own[k] = swaps ? right : left;
            own[k | distance] = swaps ? left : right;
        }
    }
    UNROLL for (u32 k = 0; k < 8; ++k) sample(first + k * stride) = own[k];
}

// A bitonic sort. `length` is a power of two, and at least 8. It starts and ends with a block barrier.
DEVICE void sort_samples(u32 length) {
    __syncthreads();
    ROLLED for (u32 run_bits = 1; 1u << run_bits <= length; ++run_bits) {
        ROLLED for (u32 stages_left = run_bits; stages_left;) {
            u32 stages = minimum(stages_left, 3u);
            stages_left -= stages;
            u32 stride = 1 << stages_left;
            block_for(length / 8, [&](u32 i) {
                merge_in_registers((i & -stride) * 8 + (i & (stride - 1)), stride, stages, 1 << run_bits);
            });
            __syncthreads();
        }
    }
}

// Stores a segment's tree of splitters, and starts the sizes of its buckets with the splitters themselves.
DEVICE void choose_splitters(const SegmentsParams& p, Index slot) {
    const Buckets buckets(p, slot);
    Index start = long_list::input_start(p, slot);
    Index length = long_list::elements_before(p, slot + 1) - long_list::elements_before(p, slot);
    u32 samples = buckets.count * SAMPLES_PER_BUCKET;
    __syncthreads();
    _Pragma("unroll 8") for (u32 i = thread_id(); i < samples; i += THREADS) {
        Index position = start + __umul64hi(mix(mix(p.seed + start + i)), length);
        sample(i) = key_of(p.matrix, word_at(p.matrix, position, 0));
    }
    sort_samples(samples);
    auto splitter_of = [](u32 bucket) { return sample((bucket + 1) * SAMPLES_PER_BUCKET - 1); };
    block_for(buckets.count, [&](u32 node) {
        if (!node) return;
        u32 level = 1 << (bit_length(node) - 1);  // its first node
        u32 bucket = (2 * (node - level) + 1) * (buckets.count / 2 / level) - 1;
        p.longs.splitters[buckets.first + node] = splitter_of(bucket);
    });
    block_for(long_list::buckets_before(p, slot + 1) - buckets.first, [&](u32 bucket) {
        // The last bucket has no splitter, and the search finds the first of equal ones.
        bool has_splitter =
            bucket < buckets.count - 1 && (!bucket || splitter_of(bucket) != splitter_of(bucket - 1));
        p.longs.bucket_sizes[buckets.first + bucket] = has_splitter;
        p.longs.splitter_counts[buckets.first + bucket] = 0;
    });
    if (FLOATING && thread_id() == 0) p.longs.first_zeros[slot] = NONE;
}

// Starts the tile after `batch`, or the one before it, on its way to the L2 cache.
template <bool BACKWARDS>
DEVICE void prefetch_next(const Matrix& m, const long_list::Part& part, const Batch<N>& batch) {
    Index begin = batch.first - thread_id();
    if (m.row_step != 1) return;
    if (BACKWARDS && begin > part.begin) prefetch(m.data + begin - TILE, TILE);
    if (!BACKWARDS && part.end - begin > TILE)
        prefetch(m.data + begin + TILE, minimum<Index>(TILE, part.end - begin - TILE));
}

// Adds a part's keys to the sizes of their buckets. Notes ANY_NAN if there is one that must stay distinct.
DEVICE void count_keys(const SegmentsParams& p, const long_list::Part& part) {
    const Buckets buckets(p, part.slot);
    Counting& counts = memory().counting;
    bool has_nan = false;
    Index first_zero = NONE;
    buckets.load_tree(p, [&](u32 i) { counts.others[i] = counts.splitters[i] = 0; });
    long_list::each_batch_of<N, false>(part, [&](const Batch<N>& batch) {
        Key keys[N];
        u32 targets[N];
        prefetch_next<false>(p.matrix, part, batch);
        load_keys(p.matrix, batch, keys);
        u32 equal = buckets.find(keys, targets);
        UNROLL for (u32 j = 0; j < N; ++j) {
            if (!batch.has(j)) break;
            has_nan |= splits_nan(p.matrix) && keys[j] == NAN_KEY;
            if (FLOATING && keys[j] == ZERO_KEY) first_zero = minimum(first_zero, batch.at(j));
            atomicAdd(&(equal >> j & 1 ? counts.splitters : counts.others)[targets[j]], Index(1));
        }
    });
    if (FLOATING) {
        note(has_nan ? ANY_NAN : 0);
        first_zero = warp_min(first_zero);
        if (lane_id() == 0 && first_zero != NONE) atomicMin(&p.longs.first_zeros[part.slot], first_zero);
    }
    __syncthreads();
    block_for(buckets.count, [&](u32 i) {
        if (counts.others[i]) atomicAdd(&p.longs.bucket_sizes[buckets.first + i], counts.others[i]);
        if (counts.splitters[i]) atomicAdd(&p.longs.splitter_counts[buckets.first + i], counts.splitters[i]);
    });
}

// The prefix sums of the sizes. There are few buckets, so each block adds up all those before its share.
DEVICE void find_starts(const SegmentsParams& p, Index buckets) {
    const Index* sizes = p.longs.bucket_sizes;
    Index share = divide_up<Index>(buckets, grid_blocks());
    Index begin = minimum(block_id() * share, buckets), end = minimum(begin + share, buckets);
    Index own = 0, before;
    _Pragma("unroll 8") for (Index i = thread_id(); i < begin; i += THREADS) own += sizes[i];
    block_exclusive_sum(own, before);
    Index sum = block_scan<Index>(
        end - begin, [&](u32 i) { return sizes[begin + i]; },
        [&](u32 i, Index earlier) { p.longs.bucket_starts[begin + i] = before + earlier; });
    if (begin < end && end == buckets && thread_id() == 0) p.longs.bucket_starts[buckets] = before + sum;
}

// Copies a tile's keys to their buckets. A bucket fills from its end, which leaves its start to the splitter.
DEVICE void move_tile(const SegmentsParams& p, const long_list::Part& part, const Buckets& buckets,
                      const Batch<N>& batch) {
    Moving& shared = memory().moving;
    Key keys[N];
    u32 targets[N], ranks[N] = {};
    prefetch_next<true>(p.matrix, part, batch);
    load_keys(p.matrix, batch, keys);
    u32 equal = buckets.find(keys, targets);
    UNROLL for (u32 j = 0; j < N; ++j) {
        if (batch.has(j) && !(equal >> j & 1)) ranks[j] = atomicAdd(&shared.counts[targets[j]], 1u);
    }
    __syncthreads();
    block_for(buckets.count, [&](u32 i) {
        Index count = shared.counts[i];
        if (!count) return;
        Index free_places = atomicAdd(&p.longs.bucket_sizes[buckets.first + i], Index(0) - count);
        DEVICE_ASSERT(free_places >= count);
        shared.cursors[i] = shared.starts[i] + free_places - count;
    });
    u32 moved = block_scan<u32>(
        buckets.count, [&](u32 i) { return shared.counts[i]; },
        [&](u32 i, u32 before) {
            shared.offsets[i] = before;
            shared.counts[i] = 0;
        });
    UNROLL for (u32 j = 0; j < N; ++j) {
        if (!batch.has(j)) break;
        bool is_splitter = equal >> j & 1;
        Index place = (is_splitter ? shared.starts : shared.cursors)[targets[j]] + ranks[j];
        if (p.longs.places) p.longs.places[batch.at(j) - part.shift] = place;
        if (is_splitter) continue;
        u32 offset = shared.offsets[targets[j]] + ranks[j];
        shared.keys[offset] = keys[j];
        shared.places[offset] = place;
    }
    __syncthreads();
    each_own<N>(moved,
                [&](u32, u32 i) { p.longs.bucketed[shared.places[i]] = word_of(p.matrix, shared.keys[i]); });
}

DEVICE void move_keys(const SegmentsParams& p, const long_list::Part& part) {
    const Buckets buckets(p, part.slot);
    Moving& shared = memory().moving;
    buckets.load_tree(p, [&](u32 i) {
        shared.starts[i] = p.longs.bucket_starts[buckets.first + i];
        shared.counts[i] = 0;
    });
    if (part.begin == long_list::input_start(p, part.slot)) {
        block_for(buckets.count - 1, [&](u32 i) {
            Key splitter[1] = {memory().tree[i + 1]};
            u32 target[1];
            buckets.find(splitter, target);
            p.longs.bucketed[shared.starts[target[0]]] = word_of(p.matrix, splitter[0]);
        });
    }
    long_list::each_batch_of<N, true>(part,
                                      [&](const Batch<N>& batch) { move_tile(p, part, buckets, batch); });
}

DEVICE void split(const SegmentsParams& p, Grid& grid) {
    Index buckets = long_list::buckets_before(p, p.longs.slots);
    ROLLED for (Index slot = block_id(); slot < p.longs.slots; slot += grid_blocks())
        choose_splitters(p, slot);
    grid.sync();
    long_list::each_part(p, [&](const long_list::Part& part) { count_keys(p, part); });
    grid.sync();
    if (FLOATING && found.seen & ANY_NAN) return report(p, Verdict::NEEDS_PAIRS);
    find_starts(p, buckets);
    grid.sync();
    report(p, Verdict::SPLIT, p.longs.bucket_starts[buckets]);
    long_list::each_part(p, [&](const long_list::Part& part) { move_keys(p, part); });
}
}  // namespace buckets
