// One thread's sort: a vectorised quicksort, until a part fits a sorting network or its keys are spread
// evenly enough for one pass of counting sort.
#pragma once

#include <algorithm>

#include "compress.hpp"
#include "network.hpp"

namespace uniqbench {
namespace {

constexpr int kSample = 16;
constexpr i64 kMostBins = 1 << 14, kCrowdedBin = 32;
constexpr i64 kMaxSplitAtMean = 1 << 13;

// Counting pays less against a quicksort with many lanes, and against a large network.
template <class Key>
bool counting_pays(i64 n) {
    return n <= kMostBins && (Lanes<Key>::kCount <= 4 || (sizeof(Key) == 8 && n > 700));
}

template <class Key>
void min_max(const Key* keys, i64 n, Key& low, Key& high) {
    using Signed = std::make_signed_t<Key>;
    constexpr Key kSign = ~(~Key{0} >> 1);
    auto least = Signed(keys[0] ^ kSign), most = least, least2 = least, most2 = least;
    const i64 half = (n + 1) / 2;
    for (i64 i = 0; i < half; ++i) {
        const auto x = Signed(keys[i] ^ kSign), y = Signed(keys[n - half + i] ^ kSign);
        least = x < least ? x : least, most = x > most ? x : most;
        least2 = y < least2 ? y : least2, most2 = y > most2 ? y : most2;
    }
    low = Key(least < least2 ? least : least2) ^ kSign, high = Key(most > most2 ? most : most2) ^ kSign;
}

// Whether no third of the sorted sample crowds into a sixteenth of `span`.
template <class Key>
bool spreads_evenly(const Key* sample, Key span) {
    bool even = true;
    for (int i = 0; i + 5 < kSample; ++i) even &= sample[i + 5] - sample[i] > span / 16;
    return even;
}

// About the mean of the first and last few keys. It is a quicker pivot than a median, and a better one for
// keys that are spread evenly, as those of a small part tend to be.
template <class Key>
Key mean_of_ends(const Key* keys, i64 n) {
    Key mean = kSample;  // makes up for rounding down
    for (int i = 0; i < kSample; ++i) mean += keys[i] / (2 * kSample) + keys[n - kSample + i] / (2 * kSample);
    return mean;
}

// Insertion sort for keys that are nearly in place. The three greatest so far stay in registers, where they
// are ordered without a branch. `from` may be `out`.
template <class Key>
void settle(const Key* from, i64 n, Key* out) {
    const auto order = [](Key& low, Key& high) {
        const Key least = low < high ? low : high;
        high = low < high ? high : low, low = least;
    };
    Key a = from[0], b = from[1], c = from[2], last = 0;
    order(a, b), order(b, c), order(a, b);
    for (i64 i = 3; i < n; ++i) {
        Key key = from[i];
        order(key, c), order(key, b), order(key, a);
        i64 at = i - 3;
        if (__builtin_expect(key < last, 0)) {
            for (; at > 0 && key < out[at - 1]; --at) out[at] = out[at - 1];
        } else {
            last = key;
        }
        out[at] = key;
    }
    out[n - 3] = a, out[n - 2] = b, out[n - 1] = c;
}

struct Bin {
    u16 start, size;
};

// Moves the keys into about one bin each. Lists the crowded bins that may hold different keys, and returns
// their number.
template <class Key>
__attribute__((noinline)) int distribute(const Key* from, i64 n, Key low, Key span, Key* out, Bin* crowded) {
    const i64 most = 2 * n < kMostBins ? 2 * n : kMostBins;
    int shift = __builtin_clzll(most) - __builtin_clzll(span);
    if (shift < 0) shift = 0;
    if (i64(span >> shift) >= most) ++shift;
    const i64 bins = i64(span >> shift) + 1;
    alignas(8) u16 next[kMostBins + 4];
    std::memset(next, 0, (bins + 4) * sizeof(u16));
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) ++next[(from[i] - low) >> shift];
    // A multiplication sums four 16-bit counters at once.
    constexpr u64 kOnes = 0x0001000100010001;
    int count = 0;
    u64 before = 0;
    for (i64 bin = 0; bin < bins; bin += 4) {
        u64 sizes = 0;
        std::memcpy(&sizes, next + bin, 8);
        const u64 sums = sizes * kOnes, starts = (sums << 16) + before * kOnes;
        std::memcpy(next + bin, &starts, 8);
        if (__builtin_expect(sums >> 48 >= kCrowdedBin, 0) && shift)
            crowded[count++] = {u16(before), u16(sums >> 48)};
        before += sums >> 48;
    }
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) {
        const Key key = from[i];
        out[next[(key - low) >> shift]++] = key;
    }
    return count;
}

// Sorts `from` into `out`, which is either `from` or `spare`. After `depth` levels it turns to heapsort.
// `try_mean` holds until a small part has been split badly.
template <class Key>
void sort_into(Key* from, Key* spare, Key* out, i64 n, int depth, bool try_mean = true) {
    const auto deliver = [&](const Key* sorted, i64 count) {
        if (sorted != out) std::memcpy(out, sorted, count * sizeof(Key));
    };
    while (n > Network<Key>::kMostKeys) {
        if (--depth < 0) {
            const auto less = [](Key a, Key b) { return a < b; };
            std::make_heap(from, from + n, less), std::sort_heap(from, from + n, less);
            return deliver(from, n);
        }
        Key pivot = 0;
        if (sizeof(Key) == 4 && try_mean && n <= kMaxSplitAtMean && !counting_pays<Key>(n) &&
            from[0] != from[n - 1]) {
            pivot = mean_of_ends(from, n);
        } else {
            Key sample[kSample], low = 0, high = 0;
            for (i64 i = 0, step = (n - 1) / kSample; i < kSample; ++i)
                sample[i] = from[i * step + (i * depth) % 2];
            Network<Key>::sort(sample, kSample, sample);
            const Key median = sample[kSample / 2], seen = sample[kSample - 1] - sample[0];
            if (seen == 0) {
                min_max(from, n, low, high);
                if (low == high) return deliver(from, n);
            } else if (counting_pays<Key>(n) && spreads_evenly(sample, seen)) {
                min_max(from, n, low, high);
                if (spreads_evenly(sample, high - low)) {
                    Bin crowded[kMostBins / kCrowdedBin];
                    for (int i = distribute(from, n, low, high - low, spare, crowded); i--;) {
                        const auto [start, size] = crowded[i];
                        sort_into(spare + start, from + start, spare + start, size, depth);
                    }
                    return settle(spare, n, out);
                }
            }
            // A median that is the least of the sample goes to the left, or that side might be empty.
            const bool left = median == sample[0] && (seen != 0 || median == low);
            pivot = median + left;
        }
        const i64 below = partition(from, n, pivot, spare);
        try_mean &= n > kMaxSplitAtMean || (5 * below > n && 5 * below < 4 * n);
        sort_into(spare, from, out, below, depth, try_mean);
        std::swap(from, spare);
        from += below, spare += below, out += below, n -= below;
    }
    if (n) Network<Key>::sort(from, n, out);
}

template <class Key>
void sort(Key* keys, Key* spare, i64 n) {
    sort_into(keys, spare, keys, n, 2 * (64 - __builtin_clzll(n | 1)));
}

}  // namespace
}  // namespace uniqbench
