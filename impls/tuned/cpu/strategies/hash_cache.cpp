// Drops repeats with a direct-mapped cache for each thread, and then groups only the keys that missed it.
//
// A key that collides evicts the other, which is kept once more when it returns. So there is no probing, and
// no branch depends on the data.
#include <vector>

#include "representatives.hpp"
#include "strategies.hpp"

namespace uniqbench {
namespace {

// A cache that stays within kSparseBytes is kept sparse, to spare collisions. A larger one is kept fuller.
constexpr i64 kSparseBytes = 256 << 10, kSparseSlotsPerKey = 32, kSlotsPerKey = 4, kMinSlots = 64;
constexpr i64 kFirstPiece = 32;

// One thread's cache. A key's number is its position in `kept`.
template <class Key>
class alignas(128) Deduplicator {
public:
    // Expects about `rows` rows with `estimate` uniques, and keeps at most `max_kept` keys.
    Deduplicator(Wants wants, i64 rows, i64 estimate, i64 max_kept)
        : numbered_(wants.inverse || wants.counts),
          counted_(wants.counts),
          rows_(rows),
          estimate_(estimate),
          max_kept_(max_kept) {}

    // Takes up to kBlock keys, and writes their numbers if they are wanted. False if too many were kept.
    bool add(const Key* keys, i64 n, u32* numbers) {
        if (size + n >= kept.size()) grow_lists(size + n + 1);
        if (!size) {
            kept[size++] = keys[0];
            if (counted_) counts[0] = 0;
            resize(estimate_);
        }
        const i64 before = size;
        // Repeats within one piece all miss, so the first pieces are short.
        for (i64 at = 0; at < n; at += piece_, piece_ = std::min(kBlock, 4 * piece_))
            look_up(keys + at, std::min(piece_, n - at), numbered_ ? numbers + at : nullptr);
        if (counted_) {
            std::fill(counts.data() + before, counts.data() + size, 0);
            count(numbers, n);
        }
        if (size > resize_at_) resize(size);
        return size <= max_kept_;
    }

    void free_cache() { entries_ = {}; }

    i64 size = 0;
    Buffer<Key> kept;
    Buffer<u32> counts;  // by number

private:
    void look_up(const Key* keys, i64 n, u32* numbers) {
        const KeyKernels<Key>& kernels = simd_for<Key>();
        const i64 max_matched = std::min(kMaxMatched, 2 * kernels.lanes);
        if (size <= max_matched && kernels.match(keys, n, kept.data(), size, numbers)) return;
        size = kernels.keep_misses(keys, n, cache_, kept.data(), size, numbers);
    }

    i64 slot_entries() const { return numbered_ ? 2 : 1; }

    // A power of two.
    i64 slots_for(i64 uniques) const {
        const i64 slot_bytes = slot_entries() * i64{sizeof(Key)};
        const i64 sparse = std::min(kSparseSlotsPerKey * uniques, kSparseBytes / slot_bytes);
        const i64 wanted = std::max(sparse, kSlotsPerKey * uniques);
        const i64 affordable = limits.cache_bytes_per_row * rows_ / slot_bytes / 2;
        return i64{1} << bit_width(std::max(kMinSlots, std::min(wanted, affordable)) - 1);
    }

    // Makes room for `uniques`. An unused slot holds the first key, so that no value has to stand for
    // "empty".
    void resize(i64 uniques) {
        resize_at_ = 2 * uniques + kFirstPiece;
        const i64 slots = slots_for(uniques);
        if (slots * slot_entries() == entries_.size()) return;
        entries_ = {};
        entries_ = Buffer<Key>(slots * slot_entries());
        const u64 random = scramble(rows_ + slots);
        cache_ = {entries_.data(),
                  {static_cast<u32>(random) | 1, static_cast<u32>(random >> 32) | 1},
                  33 - bit_width(slots)};
        simd_for<Key>().fill_cache(cache_, numbered_, kept.data(), size);
    }

    void grow_lists(i64 needed) {
        const i64 capacity = std::max(needed, std::min(2 * std::max(size, estimate_), max_kept_) + kBlock);
        const Buffer<Key> old_kept = std::exchange(kept, Buffer<Key>(capacity));
        std::copy_n(old_kept.data(), size, kept.data());
        if (!counted_) return;
        const Buffer<u32> old_counts = std::exchange(counts, Buffer<u32>(capacity));
        std::copy_n(old_counts.data(), size, counts.data());
    }

    // Very few numbers are compared in vectors, since one counter would be waited on.
    void count(const u32* numbers, i64 n) {
        u32* __restrict tallies = counts.data();
        if (size <= limits.compared_uniques) return simd->count_small(numbers, n, size, tallies);
#pragma GCC unroll 4
        for (i64 i = 0; i < n; ++i) ++tallies[numbers[i]];
    }

    bool numbered_, counted_;
    i64 rows_, estimate_, max_kept_;
    i64 resize_at_ = 0, piece_ = kFirstPiece;
    Buffer<Key> entries_;
    KeyCache<Key> cache_{};
};

// Joins the threads' lists into the first one's. Returns where each starts.
template <class Key>
Buffer<i64> concatenate(std::vector<Deduplicator<Key>>& threads, bool counted) {
    const auto workers = static_cast<int>(threads.size());
    Buffer<i64> starts(workers + 1);
    starts[0] = 0;
    for (int worker = 0; worker < workers; ++worker) {
        threads[worker].free_cache();
        starts[worker + 1] = starts[worker] + threads[worker].size;
    }
    const i64 total = starts[workers];
    if (total == threads[0].size) return starts;
    Buffer<Key> kept(total);
    auto counts = Buffer<u32>::when(counted, total);
    parallel(workers, std::min(workers, workers_for(total)), [&](i64 worker, int) {
        Deduplicator<Key>& own = threads[worker];
        std::copy_n(own.kept.data(), own.size, kept.data() + starts[worker]);
        if (counted) std::copy_n(own.counts.data(), own.size, counts.data() + starts[worker]);
        own.kept = {};
        own.counts = {};
    });
    threads[0].size = total;
    threads[0].kept = std::move(kept);
    threads[0].counts = std::move(counts);
    return starts;
}

// Without `keys`, the matrix's own words serve as keys.
template <class Key>
std::optional<Groups> group_keys(const Matrix& matrix, const Keys* keys, Wants wants, i64 estimate) {
    const Split split(matrix.rows, matrix.weight());
    const i64 share = matrix.rows / split.workers;
    const auto max_kept = static_cast<i64>(limits.cache_max_kept_share * static_cast<double>(share));
    std::vector<Deduplicator<Key>> threads;
    threads.reserve(split.workers);
    for (int worker = 0; worker < split.workers; ++worker)
        threads.emplace_back(wants, share, estimate, max_kept);
    const auto numbers = Buffer<u32>::when(wants.inverse, matrix.rows);
    const Buffer<int> worker_of(split.chunks);
    std::atomic<bool> full{false};
    split.run([&](Chunk chunk) {
        worker_of[chunk.index] = chunk.worker;
        for (i64 at = chunk.begin; at < chunk.end && !full; at += kBlock) {
            const i64 n = std::min(kBlock, chunk.end - at);
            alignas(64) Key packed[kBlock];
            alignas(64) u32 scratch[kBlock];
            if (keys) keys->load(matrix, at, n, packed);
            const Key* block = keys ? packed : reinterpret_cast<const Key*>(matrix.row(at));
            if (!threads[chunk.worker].add(block, n, numbers ? &numbers[at] : scratch)) full = true;
        }
    });
    if (full) return std::nullopt;

    const Buffer<i64> starts = concatenate(threads, wants.counts);
    const Deduplicator<Key>& all = threads[0];
    const Matrix kept =
        Matrix::packed(all.kept.data(), all.size, 1, keys ? Codec{sizeof(Key)} : matrix.codec);
    const bool worth_repeating = 2 * all.size > 3 * estimate && 2 * all.size <= matrix.rows;
    Groups out = group_representatives(kept, all.counts.data(), wants,
                                       worth_repeating ? Known::kUnordered : Known::kDistinct);
    threads.clear();
    if (keys) unpack_values<Key>(matrix, *keys, out);
    const Buffer<i64> ranks = std::exchange(out.inverse, Buffer<i64>::when(wants.inverse, matrix.rows));
    if (!wants.inverse) return out;
    split.run([&](Chunk chunk) {
        const i64* __restrict rank_of = ranks.data() + starts[worker_of[chunk.index]];
        const u32* __restrict from = numbers.data();
        i64* __restrict inverse = out.inverse.data();
#pragma GCC unroll 4
        for (i64 row = chunk.begin; row < chunk.end; ++row) inverse[row] = rank_of[from[row]];
    });
    return out;
}

}  // namespace

std::optional<Groups> group_cached(const Matrix& matrix, const Keys* keys, Wants wants, i64 estimate) {
    if (matrix.is_wide_column()) keys = nullptr;
    const bool narrow = keys ? keys->bits <= 32 : matrix.codec.width == 4;
    return (narrow ? group_keys<u32> : group_keys<u64>)(matrix, keys, wants, estimate);
}

}  // namespace uniqbench
