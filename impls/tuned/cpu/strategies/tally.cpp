#include "tally.hpp"

namespace uniqbench {
namespace {

// Each worker counts in a table of its own. With `Lanes` counters for a bin, a run of equal numbers does not
// wait on one. Byte counters carry into the shared totals.
template <class Counter, int Lanes>
Buffer<u32> tally_in(const Split& split, i64 bins, RowNumbers numbers) {
    constexpr bool kCarries = sizeof(Counter) == 1;
    const bool compared = bins <= limits.compared_uniques;
    Buffer<u32> totals(bins);
    parallel_fill(totals.data(), bins, 0U);
    const i64 stride = (bins * Lanes + 255) & -128;
    const Buffer<Counter> tables(split.workers * stride);
    bool used[kMostThreads] = {};
    split.run([&](Chunk chunk) {
        Counter* table = &tables[chunk.worker * stride];
        if (!std::exchange(used[chunk.worker], true)) std::fill_n(table, bins * Lanes, 0);
        chunk.blocks([&, table](i64 at, i64 n) {
            alignas(64) u32 block[kBlock];
            numbers(at, n, block);
            if constexpr (!kCarries && Lanes == 1) {
                if (compared) return simd->count_small(block, n, bins, table);
            }
            const auto count = [&, table](u32 bin, int lane) {
                if (++table[i64{bin} * Lanes + lane % Lanes] == 0 && kCarries) {
                    __atomic_fetch_add(&totals[bin], 256, __ATOMIC_RELAXED);
                }
            };
            i64 i = 0;
            for (; i + 4 <= n; i += 4) {
                count(block[i], 0), count(block[i + 1], 1), count(block[i + 2], 2), count(block[i + 3], 3);
            }
            for (; i < n; ++i) count(block[i], 0);
        });
    });
    Split(bins, 0.1 * split.workers).run([&](Chunk chunk) {
        chunk.blocks([&](i64 at, i64 n) {
            u32* __restrict sums = &totals[at];
            for (int worker = 0; worker < split.workers; ++worker) {
                if (!used[worker]) continue;
                const Counter* __restrict table = &tables[worker * stride + at * Lanes];
                for (i64 i = 0; i < n; ++i) {
                    for (int lane = 0; lane < Lanes; ++lane) sums[i] += table[i * Lanes + lane];
                }
            }
        });
    });
    return totals;
}

// Each worker marks in a table of its own.
template <class Flag>
Buffer<u8> mark_in(const Split& split, i64 bins, RowNumbers numbers) {
    const i64 stride = (bins + 255) & -128;
    Buffer<Flag> tables(split.workers * stride);
    parallel_fill(tables.data(), tables.size(), Flag{0});
    std::atomic<bool> complete{false};
    split.run([&](Chunk chunk) {
        Flag* table = &tables[chunk.worker * stride];
        const Flag* gap = table;  // the first number that is still missing
        for (i64 at = chunk.begin; at < chunk.end && !complete; at += kBlock) {
            const i64 n = std::min(kBlock, chunk.end - at);
            alignas(64) u32 block[kBlock];
            numbers(at, n, block);
#pragma GCC unroll 4
            for (i64 i = 0; i < n; ++i) table[block[i]] = 1;
            while (*gap) ++gap;
            if (gap == table + bins) complete = true;
        }
    });
    Split(bins, 0.1 * (split.workers - 1)).run([&](Chunk chunk) {
        Flag* __restrict all = tables.data();
        for (int worker = 1; worker < split.workers; ++worker) {
            const Flag* __restrict own = &tables[worker * stride];
            for (i64 bin = chunk.begin, end = chunk.end; bin < end; ++bin) all[bin] |= own[bin];
        }
    });
    if constexpr (sizeof(Flag) == 1) {
        return tables;
    } else {
        Buffer<u8> flags(bins);
        std::copy_n(tables.data(), bins, flags.data());
        return flags;
    }
}

// Each chunk marks in a set that fits one vector, by `add(begin, n, set)`, until that holds `possible`
// numbers. Returns kSmallSetBins flags.
template <class F>
Buffer<u8> mark_in_vector(const Split& split, i64 possible, const F& add) {
    constexpr int kWords = kSmallSetBins / 64;
    std::atomic<u64> all[kWords] = {};
    std::atomic<bool> complete{false};
    split.run([&](Chunk chunk) {
        u64 set[kWords];
        std::copy_n(all, kWords, set);
        for (i64 at = chunk.begin; at < chunk.end && !complete; at += kBlock) {
            if (add(at, std::min(kBlock, chunk.end - at), set) && simd->count_bits(set, kWords) == possible)
                complete = true;
        }
        for (int word = 0; word < kWords; ++word) all[word] |= set[word];
    });
    auto flags = Buffer<u8>::zeros(kSmallSetBins);
    for (int word = 0; word < kWords; ++word) {
        for (u64 bits = all[word]; bits; bits &= bits - 1) flags[64 * word + __builtin_ctzll(bits)] = 1;
    }
    return flags;
}

}  // namespace

Buffer<u32> tally(i64 rows, double weight, i64 bins, RowNumbers numbers) {
    if (bins > limits.wide_counter_bins)
        return tally_in<u8, 1>(Split(rows, weight, 8 * rows / bins), bins, numbers);
    const Split split(rows, weight);
    if (bins > limits.compared_uniques && bins <= 1024 && 16 * bins <= rows)
        return tally_in<u32, 4>(split, bins, numbers);
    return tally_in<u32, 1>(split, bins, numbers);
}

Buffer<u8> mark(i64 rows, double weight, i64 bins, RowNumbers numbers) {
    const Split split(rows, weight, 8 * rows / bins);
    if (bins <= kSmallSetBins && rows >= limits.small_set_rows_per_bin * bins) {
        return mark_in_vector(split, bins, [&](i64 at, i64 n, u64* set) {
            alignas(64) u32 block[kBlock];
            numbers(at, n, block);
            return simd->add_to_small_set(block, n, set);
        });
    }
    if (bins <= limits.wide_mark_bins && 4 * bins <= rows) return mark_in<u32>(split, bins, numbers);
    return mark_in<u8>(split, bins, numbers);
}

Buffer<u8> mark_bytes(const u8* bytes, i64 size, i64 possible) {
    return mark_in_vector(Split(size, 0.1), possible, [=](i64 at, i64 n, u64* set) {
        return simd->add_bytes_to_small_set(bytes + at, n, set);
    });
}

void write_ranks(i64 rows, double weight, Wants wants, RowNumbers ranks, Groups& out) {
    if (!wants.inverse && !wants.counts) return;
    out.inverse = Buffer<i64>::when(wants.inverse, rows);
    const auto write = [&](i64 at, i64 n, u32* block) {
        ranks(at, n, block);
        if (wants.inverse) simd->widen(block, n, &out.inverse[at]);
    };
    if (!wants.counts) {
        return Split(rows, weight).run([&](Chunk chunk) {
            alignas(64) u32 block[kBlock];
            chunk.blocks([&](i64 at, i64 n) { write(at, n, block); });
        });
    }
    const Buffer<u32> totals = tally(rows, weight, out.size + 1, write);
    Split(out.size, 0.25).run([&](Chunk chunk) {
        simd->widen(&totals[chunk.begin], chunk.end - chunk.begin, &out.counts[chunk.begin]);
    });
}

}  // namespace uniqbench
