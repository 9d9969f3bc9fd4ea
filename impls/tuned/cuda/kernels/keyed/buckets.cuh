// Long segments whose keys are far apart: one step of a sample sort splits each into buckets of ascending
// keys.
//
// A bucket holds the keys above one splitter, up to and with the next. Keys that equal a splitter are stored
// once, at the start of its bucket, so a frequent key does not make a bucket long. Nothing here bounds a
// bucket's length: the buckets are grouped as segments, and a long one is split again.
#pragma once
#include "long_list.cuh"

namespace buckets {
constexpr u32 SAMPLES_PER_BUCKET = 8;
constexpr u32 MAX_SAMPLES = POOL_BYTES >= 64 << 10 ? 8192 : POOL_BYTES >= 32 << 10 ? 4096 : 2048;
constexpr u32 MAX_BUCKETS = MAX_SAMPLES / SAMPLES_PER_BUCKET;  // for one segment

union BucketMemory {
    Field samples[MAX_SAMPLES];
    struct {
        Field tree[MAX_BUCKETS];  // the splitters as a search tree: node i has the children 2i and 2i + 1
        Index counts[MAX_BUCKETS];
        Index starts[MAX_BUCKETS];   // in `bucketed`
        Index cursors[MAX_BUCKETS];  // where the present batch's keys go
    } by_bucket;
};
static_assert(sizeof(BucketMemory) <= POOL_BYTES);

DEVICE BucketMemory& memory() { return *pool_at<BucketMemory>(0); }

// One segment's buckets. Those from `first + count` to the next segment's stay empty.
struct Buckets {
    Index first;
    u32 count;  // a power of two, and at least 8

    DEVICE Buckets(const SegmentsParams& p, Index slot) : first(long_list::buckets_before(p, slot)) {
        Index available = long_list::buckets_before(p, slot + 1) - first;
        count = 1 << (bit_length(least<Index>(available, MAX_BUCKETS)) - 1);
    }

    // It ends with a block barrier.
    DEVICE void load(const SegmentsParams& p, bool with_starts) const {
        __syncthreads();
        block_for(count, [&](u32 i) {
            if (i) memory().by_bucket.tree[i] = p.longs.splitters[first + i];
            if (with_starts) memory().by_bucket.starts[i] = p.longs.bucket_starts[first + i];
            memory().by_bucket.counts[i] = 0;
        });
        __syncthreads();
    }

    // Gives each key's bucket. Returns a bit for each key that equals a splitter.
    template <int N>
    DEVICE u32 find(const Key (&keys)[N], u32 (&found_buckets)[N]) const {
        u32 equal = 0;
        UNROLL for (int j = 0; j < N; ++j) found_buckets[j] = 1;
        ROLLED for (u32 level = 1; level < count; level *= 2) {
            UNROLL for (int j = 0; j < N; ++j) {
                Field splitter = memory().by_bucket.tree[found_buckets[j]];
                found_buckets[j] = 2 * found_buckets[j] + (splitter < keys[j]);
                if (splitter == keys[j]) equal |= 1 << j;
            }
        }
        UNROLL for (int j = 0; j < N; ++j) found_buckets[j] -= count;
        return equal;
    }
};

// A bitonic sort. `length` is a power of two. It starts and ends with a block barrier.
DEVICE void sort_samples(u32 length) {
    Field* samples = memory().samples;
    __syncthreads();
    ROLLED for (u32 run = 2; run <= length; run *= 2) {
        ROLLED for (u32 distance = run / 2; distance; distance /= 2) {
            _Pragma("unroll 2") for (u32 pair = thread_id(); pair < length / 2; pair += THREADS) {
                u32 left = 2 * pair - (pair & (distance - 1)), right = left + distance;
                Field a = samples[left], b = samples[right];
                if ((a > b) == bool(left & run)) continue;
                samples[left] = b;
                samples[right] = a;
            }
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
    _Pragma("unroll 4") for (u32 i = thread_id(); i < samples; i += THREADS) {
        Index position = start + __umul64hi(mix(mix(p.seed + start + i)), length);
        memory().samples[i] = key_of(p.matrix, word_at(p.matrix, position, 0));
    }
    sort_samples(samples);
    auto splitter_of = [](u32 bucket) { return memory().samples[(bucket + 1) * SAMPLES_PER_BUCKET - 1]; };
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
    });
}

// Adds a part's keys to the sizes of their buckets. Notes ANY_NAN if there is one that must stay distinct.
DEVICE void count_keys(const SegmentsParams& p, const long_list::Part& part) {
    const Buckets buckets(p, part.slot);
    Index* counts = memory().by_bucket.counts;
    bool has_nan = false;
    buckets.load(p, false);
    long_list::each_batch_of<false>(part, [&](const Batch<BATCH>& batch) {
        Key keys[BATCH];
        u32 targets[BATCH];
        load_keys(p.matrix, batch, keys);
        u32 equal = buckets.find(keys, targets);
        UNROLL for (int j = 0; j < BATCH; ++j) {
            has_nan |= splits_nan(p.matrix) && keys[j] == NAN_KEY;
            if (batch.has(j) && !(equal >> j & 1)) atomicAdd(&counts[targets[j]], Index(1));
        }
    });
    if (FLOATING) note(has_nan ? ANY_NAN : 0);
    __syncthreads();
    block_for(buckets.count, [&](u32 i) {
        if (counts[i]) atomicAdd(&p.longs.bucket_sizes[buckets.first + i], counts[i]);
    });
}

// The prefix sums of the sizes. There are few buckets, so each block adds up all those before its share.
DEVICE void find_starts(const SegmentsParams& p, Index buckets) {
    const Index* sizes = p.longs.bucket_sizes;
    Index share = divide_up<Index>(buckets, grid_blocks());
    Index begin = least(block_id() * share, buckets), end = least(begin + share, buckets);
    Index own = 0, before;
    _Pragma("unroll 8") for (Index i = thread_id(); i < begin; i += THREADS) own += sizes[i];
    block_exclusive_sum(own, before);
    Index sum = block_scan<Index>(
        end - begin, [&](u32 i) { return sizes[begin + i]; },
        [&](u32 i, Index earlier) { p.longs.bucket_starts[begin + i] = before + earlier; });
    if (begin < end && end == buckets && thread_id() == 0) p.longs.bucket_starts[buckets] = before + sum;
}

// Copies a part's keys to their buckets. A bucket fills from its end, which leaves its start to the splitter.
DEVICE void move_keys(const SegmentsParams& p, const long_list::Part& part) {
    const Buckets buckets(p, part.slot);
    auto& shared = memory().by_bucket;
    buckets.load(p, true);
    if (part.begin == long_list::input_start(p, part.slot)) {
        block_for(buckets.count - 1, [&](u32 i) {
            Key splitter[1] = {shared.tree[i + 1]};
            u32 target[1];
            buckets.find(splitter, target);
            p.longs.bucketed[shared.starts[target[0]]] = word_of(p.matrix, splitter[0]);
        });
    }
    long_list::each_batch_of<true>(part, [&](const Batch<BATCH>& batch) {
        Key keys[BATCH];
        u32 targets[BATCH], ranks[BATCH] = {};
        load_keys(p.matrix, batch, keys);
        u32 equal = buckets.find(keys, targets);
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (batch.has(j) && !(equal >> j & 1)) ranks[j] = atomicAdd(&shared.counts[targets[j]], Index(1));
        }
        __syncthreads();
        block_for(buckets.count, [&](u32 i) {
            Index count = shared.counts[i];
            if (!count) return;
            Index free_places = atomicAdd(&p.longs.bucket_sizes[buckets.first + i], Index(0) - count);
            shared.cursors[i] = shared.starts[i] + free_places - count;
            shared.counts[i] = 0;
        });
        __syncthreads();
        UNROLL for (int j = 0; j < BATCH; ++j) {
            if (!batch.has(j)) break;
            bool is_splitter = equal >> j & 1;
            Index place = is_splitter ? shared.starts[targets[j]] : shared.cursors[targets[j]] + ranks[j];
            if (!is_splitter) p.longs.bucketed[place] = word_of(p.matrix, keys[j]);
            if (p.longs.places) p.longs.places[batch.at(j) - part.shift] = place;
        }
    });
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
