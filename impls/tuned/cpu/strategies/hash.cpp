// Finds the distinct rows with one hash table that all threads share, and then sorts only those.
//
// A slot holds an exact key plus one; or, for longer rows, 32 bits of their hash and a row's number plus one.
// Rows are compared as bytes, so -0 and +0 may take two slots. The sort merges them.
#include <cmath>

#include "../core/group.hpp"
#include "../core/rows.hpp"
#include "strategies.hpp"
#include "tally.hpp"

namespace uniqbench {
namespace {

constexpr int kLongestProbe = 500;

class Table {
public:
    explicit Table(i64 size) : size_(size), slots_(size + kSlotGroup) {
        parallel_fill(slots_.data(), slots_.size(), u64{0});
    }

    // Inserts every row, and notes its slot if `where` is given. Stops early if the table gets too full.
    bool insert(const Matrix& matrix, const Keys* keys, u32* where) {
        const Split split(matrix.rows, 2 * matrix.weight());
        shared_ = split.workers > 1;
        split.run([&](Chunk chunk) {
            i64 rows = 0, added = 0;
            for (i64 at = chunk.begin; at < chunk.end && !full_.load(std::memory_order_relaxed);
                 at += kBlock) {
                const i64 n = std::min(kBlock, chunk.end - at);
                u32 scratch[kBlock];
                u32* found = where ? where + at : scratch;
                added += keys                       ? insert_keys(matrix, *keys, at, n, found)
                         : matrix.row_bytes() <= 16 ? insert_rows<8, 16>(matrix, at, n, found)
                         : matrix.row_bytes() <= 32 ? insert_rows<17, 32>(matrix, at, n, found)
                         : matrix.row_bytes() <= 48 ? insert_rows<33, 48>(matrix, at, n, found)
                         : matrix.row_bytes() <= 64 ? insert_rows<49, 64>(matrix, at, n, found)
                                                    : insert_rows<65, INT64_MAX>(matrix, at, n, found);
                rows += n;
                if (added <= size_ / 256) continue;
                const i64 seen = rows_seen_ += std::exchange(rows, 0),
                          used = used_ += std::exchange(added, 0);
                if (used <= size_ * 3 / 8) rows_at_half_ = seen;
                if (used > size_ * 3 / 4) full_ = true;
            }
            used_ += added, rows_seen_ += rows;
        });
        return !full_;
    }

    // After a failed `insert`: the uniques to expect, if each doubling multiplies the rows as the last one
    // did.
    i64 extrapolate(i64 rows) const {
        const auto seen = static_cast<double>(rows_seen_);
        const double factor = rows_at_half_ ? seen / static_cast<double>(rows_at_half_) : 2.7;
        const double growth =
            std::pow(static_cast<double>(rows) / seen, 1 / std::log2(std::max(factor, 2.0)));
        return std::min(rows, static_cast<i64>(static_cast<double>(used_) * growth));
    }

    // Lists the used slots, and what each holds, less one. Frees the table.
    void drain(Buffer<u32>& places, Buffer<u64>& entries) {
        const Split split(size_ + 1, 0.5);
        const auto flag = [&](i64 at, i64 n, u8* flags) {
            static constexpr u64 kEmpty[kBlock] = {};
            simd->differ(Codec{8}, &slots_[at], kEmpty, n, false, flags);
        };
        const Buffer<i64> offsets = split.offsets([&](Chunk chunk) {
            if (split.chunks == 1) return i64{used_};
            i64 count = 0;
            u8 flags[kBlock];
            chunk.blocks([&](i64 at, i64 n) { flag(at, n, flags), count += simd->count_flags(flags, n); });
            return count;
        });
        places = Buffer<u32>(offsets[split.chunks]), entries = Buffer<u64>(offsets[split.chunks]);
        split.run([&](Chunk chunk) {
            i64 next = offsets[chunk.index];
            chunk.blocks([&](i64 at, i64 n) {
                u8 flags[kBlock];
                u32 used[kBlock + 16];
                flag(at, n, flags);
                for (i64 i = 0, count = simd->list_flags(flags, n, static_cast<u32>(at), used); i < count;
                     ++i) {
                    places[next] = used[i];
                    entries[next++] = used[i] == size_ ? ~u64{0} : slots_[used[i]] - 1;
                }
            });
        });
        slots_ = {};
    }

private:
    // Moves `place` on to the slot that `matches`, or else claims one. Returns the number of new entries.
    template <class F>
    int probe(u32& place, u64 entry, const F& matches) {
        for (int tries = 0; tries < kLongestProbe; ++tries) {
            u64 seen = read(place);
            if (!seen && claim(&slots_[place], seen, entry)) return 1;
            if (matches(seen)) return 0;
            if (++place == size_) place = 0;
        }
        full_ = true;
        return 0;
    }

    u64 read(i64 place) const { return __atomic_load_n(&slots_[place], __ATOMIC_RELAXED); }

    // Fills an empty slot. If another thread was faster, returns false with its entry in `seen`.
    bool claim(u64* slot, u64& seen, u64 entry) const {
        if (shared_)
            return __atomic_compare_exchange_n(slot, &seen, entry, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        *slot = entry;
        return true;
    }

    i64 insert_keys(const Matrix& matrix, const Keys& keys, i64 begin, i64 n, u32* found) {
        alignas(64) u64 entries[kBlock];
        keys.load(matrix, begin, n, entries);
        // The greatest key would look like an empty slot, so it has one past the table's end.
        const bool wrapped = simd->hash(entries, n, kSeed, static_cast<u32>(size_), found);
        for (i64 i = 0; wrapped && i < n; ++i) {
            if (!entries[i]) entries[i] = 1, found[i] = static_cast<u32>(size_);
        }
        u8 flags[kBlock];
        u32 missed[kBlock + 16];
        simd->look_up(slots_.data(), size_, entries, ~u64{0}, n, found, flags);
        i64 added = 0;
        for (i64 at = 0, misses = simd->list_flags(flags, n, 0, missed); at < misses; ++at) {
            const u64 entry = entries[missed[at]];
            added += probe(found[missed[at]], entry, [entry](u64 seen) { return seen == entry; });
        }
        return added;
    }

    // Knowing the bounds of a row's bytes, the compiler drops the loops over short rows.
    template <i64 Least, i64 Most>
    i64 insert_rows(const Matrix& matrix, i64 begin, i64 n, u32* found) {
        const i64 bytes = std::clamp(matrix.row_bytes(), Least, Most),
                  block = std::clamp<i64>(32768 / bytes, 1, kBlock);
        const auto row_of = [data = matrix.data, step = matrix.row_step](u64 entry) {
            return data + (i64{static_cast<u32>(entry)} - 1) * step;
        };
        i64 added = 0;
        for (i64 at = 0; at < n; at += block) {
            const i64 count = std::min(block, n - at);
            const u64 size = size_;
            u64 entries[kBlock];
            u8 flags[kBlock];
            u32* places = found + at;
            for (i64 i = 0; i < count; ++i) {
                const u64 row = begin + at + i + 1, hash = hash_row(row_of(row), bytes);
                entries[i] = (hash | 1) << 32 | row;
                places[i] = static_cast<u32>((hash >> 32) * size >> 32) & -kSlotGroup;
            }
            simd->look_up(slots_.data(), size_, entries, ~u64{0} << 32, count, places, flags);
            // Rows whose hash is there only need to be compared, in a loop whose branches are predictable.
            u32 listed[kBlock + 16];
            u64 seen[kBlock];
            u8 present[kBlock];
            for (i64 i = 0; i < count; ++i) present[i] = flags[i] ^ 1;
            const i64 hits = simd->list_flags(present, count, 0, listed);
            for (i64 hit = 0; hit < hits; ++hit)
                __builtin_prefetch(row_of(seen[hit] = read(places[listed[hit]])));
            for (i64 hit = 0; hit < hits; ++hit) {
                flags[listed[hit]] = !same_bytes(row_of(seen[hit]), row_of(entries[listed[hit]]), bytes);
            }
            for (i64 miss = 0, misses = simd->list_flags(flags, count, 0, listed); miss < misses; ++miss) {
                const u64 entry = entries[listed[miss]];
                added += probe(places[listed[miss]], entry, [&](u64 other) {
                    return (other ^ entry) >> 32 == 0 && same_bytes(row_of(other), row_of(entry), bytes);
                });
            }
        }
        return added;
    }

    const i64 size_;
    Buffer<u64> slots_;
    bool shared_ = false;
    std::atomic<bool> full_{false};
    alignas(64) std::atomic<i64> used_{0};
    std::atomic<i64> rows_seen_{0}, rows_at_half_{0};
};

// The groups of the table's entries, with the values that they stand for.
Groups sort_entries(const Matrix& matrix, const Keys* keys, Buffer<u64> entries, bool inverse) {
    const i64 n = entries.size(), row_bytes = matrix.row_bytes();
    if (keys) {
        Groups out = group_distinct(Matrix::of_u64(entries.data(), n), {inverse});
        entries = {};
        unpack_values<u64>(matrix, *keys, out);
        return out;
    }
    const Buffer<u8> rows(n * row_bytes);
    Split(n, 4 * matrix.weight()).run([&](Chunk chunk) {
        for (i64 i = chunk.begin; i < chunk.end; ++i) entries[i] &= UINT32_MAX;
        take(matrix, reinterpret_cast<const i64*>(&entries[chunk.begin]), chunk.end - chunk.begin,
             &rows[chunk.begin * row_bytes]);
    });
    entries = {};
    return group_distinct(Matrix::packed(rows.data(), n, matrix.columns, matrix.codec), {inverse});
}

}  // namespace

std::optional<Groups> group_hash(const Matrix& matrix, const Keys* keys, Wants wants, i64 estimate,
                                 i64 budget) {
    const bool ranked = wants.inverse || wants.counts;
    const auto where = Buffer<u32>::when(ranked, matrix.rows);
    Buffer<u32> places;
    Buffer<u64> entries;
    // A sparse table has few collisions, and a small one can afford to be sparser.
    const i64 largest = std::min<i64>(std::max(matrix.rows, 2 * budget) + 64, INT32_MAX) & -kSlotGroup;
    i64 slots = 0;
    while (!entries) {
        const i64 roomy = std::min({16 * estimate, matrix.rows / 2, i64{1} << 15});
        slots = std::min(largest, std::max({3 * estimate, roomy, 4 * slots, i64{64}}) & -kSlotGroup);
        Table table(slots);
        if (table.insert(matrix, keys, where.data())) {
            table.drain(places, entries);
        } else if (estimate = table.extrapolate(matrix.rows); estimate > 2 * budget || slots == largest) {
            return std::nullopt;
        }
    }
    if (!wants.values && !matrix.codec.floating) return Groups::counted(entries.size());
    if (!wants.values && keys) {
        u64 least = 0, greatest = 0;
        simd->wide.min_max(entries.data(), entries.size(), least, greatest);
        return Groups::counted(entries.size(), keys->may_be_nan(greatest));
    }
    Groups out = sort_entries(matrix, keys, std::move(entries), ranked);
    if (!ranked) return out;

    const Buffer<u32> rank_of(slots + 1);
    Split(places.size(), 2).run([&](Chunk chunk) {
        for (i64 i = chunk.begin; i < chunk.end; ++i) rank_of[places[i]] = static_cast<u32>(out.inverse[i]);
    });
    places = {}, out.inverse = {};
    out.counts = Buffer<i64>::when(wants.counts, out.size);
    const auto ranks = [table = rank_of.data(), slot = where.data()](i64 at, i64 n, u32* block) {
#pragma GCC unroll 4
        for (i64 i = 0; i < n; ++i) block[i] = table[slot[at + i]];
    };
    write_ranks(matrix.rows, 1.5, wants, ranks, out);
    return out;
}

}  // namespace uniqbench
