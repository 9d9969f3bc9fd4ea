// Deals exact keys into buckets, groups each bucket within one core's cache, and joins the results.
#include <numeric>
#include <vector>

#include "buckets.hpp"
#include "strategies.hpp"

namespace uniqbench {
namespace {

// Each function below groups `n` keys in place, and returns the number of uniques. `ends`, if given, receives
// the running sum of their counts, and `ranks` each key's rank.

template <class Key>
i64 group_without_ranks(Key* keys, i64 n, u32* ends, Buffer<u8>& scratch) {
    const KeyKernels<Key>& kernels = simd_for<Key>();
    kernels.sort(keys, reinterpret_cast<Key*>(scratch.reserve(n * sizeof(Key))), n);
    if (ends) {
        i64 count = 0;
        Chunk{0, 0, n - 1, 0}.blocks([&](i64 at, i64 pairs) {
            u8 flags[kBlock];
            u32 found[kBlock + 16];
            simd->differ(Codec{sizeof(Key)}, keys + at, keys + at + 1, pairs, false, flags);
            const i64 more = simd->list_flags(flags, pairs, static_cast<u32>(at + 1), found);
            std::copy_n(found, more, ends + count);
            count += more;
        });
        ends[count] = static_cast<u32>(n);
        if (count + 1 == n) return n;
    }
    return kernels.drop_repeats(keys, n, keys);
}

// A key's place is the number of smaller ones, which takes no branch on the data.
template <int N, class Key>
i64 group_by_comparing(Key* keys, u32* ends, u32* ranks) {
    Key sorted[N] = {};
    u32 places[N] = {}, counts[N] = {}, rank_at[N], rank = 0;
    for (int i = 0; i < N; ++i) {
        for (int other = 0; other < N; ++other) places[i] += keys[other] < keys[i];
        sorted[places[i]] = keys[i], ++counts[places[i]];
    }
    for (u32 place = 0; place < N; rank += counts[place++] != 0) {
        keys[rank] = sorted[place], rank_at[place] = rank;
        if (ends) ends[rank] = place + counts[place];
    }
    for (int i = 0; ranks && i < N; ++i) ranks[i] = rank_at[places[i]];
    return rank;
}

// Sorts again, by the `dropped` low bits of their keys, the items that tie.
template <class Item, class Key>
void break_ties(Item* items, Item* spare, i64 n, const Key* keys, Key low, int dropped) {
    const int position_bits = bit_width(n - 1);
    const Item mask = (Item{1} << position_bits) - 1;
    for (i64 i = 1; i < n; ++i) {
        if ((items[i] ^ items[i - 1]) > mask) continue;
        const i64 begin = i - 1;
        while (i < n && (items[i] ^ items[begin]) <= mask) ++i;
        for (i64 tie = begin; tie < i; ++tie) {
            const Item position = items[tie] & mask,
                       rest = (keys[position] - low) & ((Key{1} << dropped) - 1);
            items[tie] = rest << position_bits | position;
        }
        simd_for<Item>().sort(items + begin, spare, i - begin);
    }
}

// Sorts items, which hold as many of a key's high bits as fit above its position.
template <class Item, class Key>
i64 group_by_items(Key* keys, i64 n, Key low, int bits, u32* ends, u32* ranks, Buffer<u8>& scratch) {
    Item *items = reinterpret_cast<Item*>(scratch.reserve(2 * n * i64{sizeof(u64)})), *spare = items + n;
    Key* uniques = reinterpret_cast<Key*>(scratch.data() + n * sizeof(u64));
    const int position_bits = bit_width(n - 1);
    const int dropped = std::max(0, bits + position_bits - 8 * static_cast<int>(sizeof(Item)));
    const Item mask = (Item{1} << position_bits) - 1;
    for (i64 i = 0; i < n; ++i)
        items[i] = static_cast<Item>((keys[i] - low) >> dropped) << position_bits | static_cast<Item>(i);
    simd_for<Item>().sort(items, spare, n);
    while (true) {
        Key previous = keys[items[0] & mask];
        i64 rank = 0, i = 0;
        for (; i < n; ++i) {
            const Item position = items[i] & mask;
            const Key key = keys[position];
            if (key < previous) break;
            rank += previous < key, previous = key;
            ranks[position] = static_cast<u32>(rank), uniques[rank] = key;
            if (ends) ends[rank] = static_cast<u32>(i + 1);
        }
        if (i == n) return std::copy_n(uniques, rank + 1, keys) - keys;
        break_ties(items, spare, n, keys, low, dropped);
    }
}

// For keys that lie close together: a key's rank is the number of bits set before its own.
template <class Key>
i64 group_by_bitmap(Key* keys, i64 n, Key low, Key high, u32* ends, u32* ranks, Buffer<u8>& scratch) {
    const i64 words = static_cast<i64>((high - low) / 64) + 1;
    const i64 bytes = words * i64{sizeof(u64) + 2 * sizeof(RankedBits)} + n * i64{sizeof(u32)};
    auto* bitmap = reinterpret_cast<u64*>(scratch.reserve(bytes));
    auto* ranked = reinterpret_cast<RankedBits*>(bitmap + words);
    auto* bins = reinterpret_cast<u32*>(ranked + 2 * words);
    for (i64 i = 0; i < n; ++i) bins[i] = ranks[i] = static_cast<u32>(keys[i] - low);
    std::fill_n(bitmap, words, 0);
    simd->set_bits(bins, n, bitmap);
    simd->index_bits(bitmap, words, 0, ranked);
    simd->rank_bits(ranked, ranks, n);
    for (i64 i = 0; i < n; ++i) keys[ranks[i]] = low + bins[i];
    const i64 size = ranked[2 * words - 2].before + simd->count_bits(bitmap + words - 1, 1);
    if (ends) {
        std::fill_n(ends, size, 0);
        for (i64 i = 0; i < n; ++i) ++ends[ranks[i]];
        std::partial_sum(ends, ends + size, ends);
    }
    return size;
}

template <class Key>
i64 group_bucket(Key* keys, i64 n, u32* ends, u32* ranks, Buffer<u8>& scratch) {
    if (n <= 4) {
        if (n == 0) return 0;
        if (n == 1) return group_by_comparing<1>(keys, ends, ranks);
        if (n == 2) return group_by_comparing<2>(keys, ends, ranks);
        return n == 3 ? group_by_comparing<3>(keys, ends, ranks) : group_by_comparing<4>(keys, ends, ranks);
    }
    Key low = 0, high = 1;
    if (ranks || keys[0] == keys[n - 1]) simd_for<Key>().min_max(keys, n, low, high);
    if (low == high) {
        if (ends) ends[0] = static_cast<u32>(n);
        if (ranks) std::fill_n(ranks, n, 0);
        return 1;
    }
    if (!ranks) return group_without_ranks(keys, n, ends, scratch);
    if (high - low < std::min<u64>(limits.bucket_bins_per_row * n, limits.bitmap_bins))
        return group_by_bitmap(keys, n, low, high, ends, ranks, scratch);
    const int bits = bit_width(high - low);
    if (bits + bit_width(n - 1) <= 32) return group_by_items<u32>(keys, n, low, bits, ends, ranks, scratch);
    return group_by_items<u64>(keys, n, low, bits, ends, ranks, scratch);
}

template <class Key>
Groups sort_keys(const Matrix& matrix, const Keys& keys, Wants wants) {
    const bool quick = !wants.inverse && simd_for<Key>().lanes >= 8;
    const Buckets<Key> buckets(matrix, keys, quick ? limits.unpartitioned_values : limits.unpartitioned_rows);
    const auto ends = Buffer<u32>::when(wants.counts, matrix.rows);
    const auto ranks = Buffer<u32>::when(wants.inverse, matrix.rows);
    const Buffer<i64> offsets(buckets.count() + 1);
    {
        std::vector<Buffer<u8>> scratch(buckets.workers());
        parallel(buckets.count(), buckets.workers(), [&](i64 bucket, int worker) {
            const i64 at = buckets.start(bucket);
            offsets[bucket + 1] = group_bucket(buckets.keys.data() + at, buckets.size(bucket),
                                               ends ? ends.data() + at : nullptr,
                                               ranks ? ranks.data() + at : nullptr, scratch[worker]);
        });
    }
    offsets[0] = 0;
    for (i64 bucket = 0; bucket < buckets.count(); ++bucket) offsets[bucket + 1] += offsets[bucket];

    if (!wants.values) {
        i64 last = buckets.count() - 1;
        while (!buckets.size(last)) --last;
        const Key greatest = buckets.keys[buckets.start(last) + offsets[last + 1] - offsets[last] - 1];
        return Groups::counted(offsets[buckets.count()], keys.may_be_nan(greatest));
    }
    Groups out;
    out.open(offsets[buckets.count()], matrix, wants);
    parallel(buckets.count(), buckets.workers(), [&](i64 bucket, int) {
        const i64 at = buckets.start(bucket), first = offsets[bucket], n = offsets[bucket + 1] - first;
        if (n == 0) return;
        keys.store(&buckets.keys[at], n, &out.values[first * matrix.row_bytes()]);
        if (!wants.counts) return;
        i64* counts = &out.counts[first];
        if (n == buckets.size(bucket)) return static_cast<void>(std::fill_n(counts, n, 1));
        const u32* sums = &ends[at];
        counts[0] = sums[0];
        for (i64 i = 1; i < n; ++i) counts[i] = sums[i] - sums[i - 1];
    });
    if (wants.inverse) {
        out.inverse = Buffer<i64>(matrix.rows);
        buckets.collect(ranks.data(), offsets.data(), out.inverse.data());
    }
    return out;
}

template <class Key>
Groups sort_segments(const Matrix& matrix, const Keys& source, Wants wants, const i64* offsets, i64 segments,
                     i64* sizes) {
    const Buffer<Key> keys(matrix.rows);
    source.load(matrix, 0, matrix.rows, keys.data());
    const auto ends = Buffer<u32>::when(wants.counts, matrix.rows),
               ranks = Buffer<u32>::when(wants.inverse, matrix.rows);
    Buffer<u8> scratch;
    Groups out;
    out.inverse = Buffer<i64>::when(wants.inverse, matrix.rows);
    i64 total = 0;
    for (i64 segment = 0; segment < segments; total += sizes[segment++]) {
        const i64 at = offsets[segment] - offsets[0], n = offsets[segment + 1] - offsets[segment];
        u32* sums = ends ? ends.data() + total : nullptr;
        const i64 size = sizes[segment] = group_bucket(keys.data() + at, n, sums, ranks.data(), scratch);
        for (i64 i = 0; total < at && i < size; ++i) keys[total + i] = keys[at + i];
        for (i64 i = 0; sums && i < size; ++i) sums[i] += static_cast<u32>(at);
        for (i64 i = 0; ranks && i < n; ++i) out.inverse[at + i] = total + ranks[i];
    }
    out.open(total, matrix, wants);
    source.store(keys.data(), total, out.values.data());
    if (!wants.counts) return out;
    out.counts[0] = ends[0];
    for (i64 i = 1; i < total; ++i) out.counts[i] = ends[i] - ends[i - 1];
    return out;
}

}  // namespace

Groups group_sort_segments(const Matrix& matrix, const Keys& keys, Wants wants, const i64* offsets,
                           i64 segments, i64* sizes) {
    return (keys.bits <= 32 ? sort_segments<u32> : sort_segments<u64>)(matrix, keys, wants, offsets, segments,
                                                                       sizes);
}

Groups group_sort(const Matrix& matrix, const Keys& keys, Wants wants) {
    return keys.bits <= 32 ? sort_keys<u32>(matrix, keys, wants) : sort_keys<u64>(matrix, keys, wants);
}

}  // namespace uniqbench
