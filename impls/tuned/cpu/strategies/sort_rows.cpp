// Sorts rows that do not fit a key. An item is a prefix of a row above the row's number. Items that tie are
// sorted again by their next columns or, if most of them agree in those too, by where they depart from a
// pivot.
#include <cstdlib>
#include <vector>

#include "../core/rows.hpp"
#include "buckets.hpp"
#include "strategies.hpp"

namespace uniqbench {
namespace {

constexpr i64 kFewTies = 8, kLookAhead = 16, kPrefetchedBytes = 256, kWindowBytes = 32;
// Rows that agree in this many columns beyond their common prefix are better told apart by a pivot.
constexpr i64 kLongAgreement = 3;
// From these depths on, only pivots are used; and then rows are compared whole, so that no input takes
// quadratic time.
constexpr int kMaxRepackDepth = 10, kMaxDepth = 80;

struct Sorter {
    const Matrix& matrix;
    int row_bits;
    Buffer<u64>& spare;

    u64 number(u64 item) const { return item & ((u64{1} << row_bits) - 1); }
    const u8* row(u64 item) const { return matrix.row(static_cast<i64>(number(item))); }

    // Sorts items, and flags each that starts a group. `unsettled(item)` is the first column in which rows
    // with that item's prefix may differ.
    template <class F>
    void sort(u64* items, i64 n, int depth, u8* heads, const F& unsettled) const {
        simd->wide.sort(items, spare.reserve(n), n);
        for (i64 begin = 0, fetched = 0; begin < n;) {
            i64 end = begin + 1;
            while (end < n && (items[end] ^ items[begin]) >> row_bits == 0) ++end;
            if (const i64 column = unsettled(items[begin]); end - begin > 1 && column < matrix.columns) {
                fetched = std::max(fetched, begin);
                for (; fetched < std::min(n, begin + 2 * kLookAhead); ++fetched)
                    prefetch(items[fetched], unsettled(items[fetched]));
                break_ties(items + begin, end - begin, column, depth, heads + begin);
            }
            heads[begin] = 1, begin = end;
        }
    }

    // The same for prefixes that all settle the columns before `column`.
    void sort_from(u64* items, i64 n, i64 column, int depth, u8* heads) const {
        sort(items, n, depth, heads, [column](u64) { return column; });
    }

    // The first few cache lines from `column` on, as far as the row reaches.
    void prefetch(u64 item, i64 column) const {
        const i64 begin = column * matrix.codec.width,
                  end = std::min(begin + kPrefetchedBytes, matrix.row_bytes());
        for (i64 at = begin; at < end; at += 64) __builtin_prefetch(row(item) + at);
        __builtin_prefetch(row(item) + end - 1);
    }

    // For rows that agree before `column`. Leaves the first flag alone.
    void break_ties(u64* items, i64 n, i64 column, int depth, u8* heads) const {
        const i64 settled = column * matrix.codec.width;
        i64 differing = matrix.columns;
        const u8* first = row(items[0]);
        for (i64 i = 1; i < n && differing > column; ++i) {
            if (i + kLookAhead < n) prefetch(items[i + kLookAhead], column);
            if (differing == matrix.columns &&
                same_bytes(first + settled, row(items[i]) + settled, matrix.row_bytes() - settled))
                continue;
            differing = mismatch(matrix.codec, first, row(items[i]), column, differing);
        }
        if (differing == matrix.columns) return;
        if (n > kFewTies && depth < kMaxDepth) {
            if (depth >= kMaxRepackDepth || mostly_agree(items, n, differing))
                return sort_by_pivot(items, n, differing, depth + 1, heads);
            return sort_from(items, n, repack(items, n, differing), depth + 1, heads);
        }
        // Unlike std::sort, these stay in bounds if the rows change meanwhile.
        const auto less = [&](u64 a, u64 b) { return compare_rows(matrix, row(a), row(b), differing) < 0; };
        if (n > kFewTies) {
            std::make_heap(items, items + n, less), std::sort_heap(items, items + n, less);
        } else {
            for (i64 i = 1; i < n; ++i) {
                for (i64 at = i; at > 0 && less(items[at], items[at - 1]); --at)
                    std::swap(items[at], items[at - 1]);
            }
        }
        for (i64 i = 1; i < n; ++i) heads[i] = less(items[i - 1], items[i]);
    }

    // Whether two of three pairs of rows agree well beyond `column`, as sparse rows do.
    bool mostly_agree(const u64* items, i64 n, i64 column) const {
        const i64 end = column + kLongAgreement;
        if (end >= matrix.columns) return false;
        int agreeing = 0;
        for (i64 pair = 0; pair < 3; ++pair)
            agreeing += mismatch(matrix.codec, row(items[pair * n / 6]), row(items[(pair + 3) * n / 6]),
                                 column, end) == end;
        return agreeing >= 2;
    }

    // Offset-value coding against a random row. Rows below the pivot are the lower the sooner they depart
    // from it, and rows above it the higher. Each row is read once, up to where it departs, and never again
    // before there.
    void sort_by_pivot(u64* items, i64 n, i64 column, int depth, u8* heads) const {
        const u8* pivot = row(items[scramble(items[0] + depth) % n]);
        const i64 columns = matrix.columns;
        for (i64 i = 0; i < n; ++i) {
            if (i + kLookAhead < n) prefetch(items[i + kLookAhead], column);
            const u8* other = row(items[i]);
            const i64 departs = mismatch(matrix.codec, pivot, other, column, columns);
            const bool above = departs < columns &&
                               key_at(matrix.codec, other, departs) > key_at(matrix.codec, pivot, departs);
            items[i] =
                static_cast<u64>(above ? 2 * columns - departs : departs) << row_bits | number(items[i]);
        }
        sort(items, n, depth, heads,
             [&](u64 item) { return columns - std::abs(columns - static_cast<i64>(item >> row_bits)); });
    }

    // Gives the items new prefixes, from `column` on. Returns the first column that they do not settle.
    i64 repack(u64* items, i64 n, i64 column) const {
        // A few columns at a time are copied together, so that their rows are fetched from memory once.
        const i64 width = matrix.codec.width,
                  window = std::min(kWindowBytes / width, matrix.columns - column);
        u64 *words = spare.reserve(2 * n + (n * window * width + 7) / 8), *rows = words + n;
        u8* copy = reinterpret_cast<u8*>(rows + n);
        i64 begin = column, end = column;  // the columns in `copy`
        for (i64 i = 0; i < n; ++i) rows[i] = items[i] = number(items[i]);
        // Two rows seldom agree in more bits than this.
        const int wanted = std::min(64 - row_bits, 2 * bit_width(n) + 4);
        for (int shift = 64; 64 - shift < wanted && column < matrix.columns; ++column) {
            if (column == end) {
                begin = column;
                end = std::min(matrix.columns, begin + window);
                take(matrix.slice_columns(begin, end), reinterpret_cast<const i64*>(rows), n, copy);
            }
            simd->gather(matrix.codec.width, copy + (column - begin) * width, (end - begin) * width, n,
                         words);
            Range range = kEmptyRange;
            simd->survey(matrix.codec, words, n, range);
            Field field = field_of(range);
            if (!field.bits) continue;
            const int excess = std::max(0, field.bits - (shift - row_bits));
            field.drop += excess;
            field.shift = shift -= field.bits - excess;
            simd->wide.pack(matrix.codec, field, words, n, items, true, 0);
            if (excess) break;
        }
        return column;
    }
};

// Writes the groups of `n` sorted items, of which the first has the rank `rank`.
void write_groups(const Sorter& sorter, const u64* items, const u8* heads, i64 n, i64 rank, Groups& out) {
    if (n == 0) return;
    if (i64* inverse = out.inverse.data()) {
        for (i64 i = 0, current = rank - 1; i < n; ++i)
            inverse[sorter.number(items[i])] = current += heads[i];
    }
    i64 open_since = -1;
    Chunk{0, 0, n, 0}.blocks([&](i64 at, i64 count) {
        u32 starts[kBlock + 16], rows[kBlock];
        const i64 found = simd->list_flags(heads + at, count, static_cast<u32>(at), starts);
        for (i64 i = 0; i < found; ++i) {
            rows[i] = static_cast<u32>(sorter.number(items[starts[i]]));
            __builtin_prefetch(sorter.matrix.row(rows[i]), 0, 2);
            if (out.counts && open_since >= 0) out.counts[rank + i - 1] = starts[i] - open_since;
            open_since = starts[i];
        }
        take(sorter.matrix, rows, found, out.values.data() + rank * sorter.matrix.row_bytes());
        rank += found;
    });
    if (out.counts) out.counts[rank - 1] = n - open_since;
}

}  // namespace

Groups group_sort_rows(const Matrix& matrix, const Keys* keys, Wants wants) {
    const int row_bits = bit_width(matrix.rows);
    const Buffer<u8> heads(matrix.rows);
    Groups out;
    out.inverse = Buffer<i64>::when(wants.inverse, matrix.rows);
    if (!keys) {
        Buffer<u64> items(matrix.rows), spare;
        for (i64 row = 0; row < matrix.rows; ++row) items[row] = row, heads[row] = row == 0;
        const Sorter sorter{matrix, row_bits, spare};
        sorter.break_ties(items.data(), matrix.rows, 0, 0, heads.data());
        out.open(simd->count_flags(heads.data(), matrix.rows), matrix, wants);
        write_groups(sorter, items.data(), heads.data(), matrix.rows, 0, out);
        return out;
    }
    const Buckets<u64> buckets(matrix, *keys, limits.unpartitioned_rows, row_bits);
    std::vector<Buffer<u64>> spare(buckets.workers());
    const Buffer<i64> offsets(buckets.count() + 1);
    parallel(buckets.count(), buckets.workers(), [&](i64 bucket, int worker) {
        const i64 at = buckets.start(bucket), n = buckets.size(bucket);
        std::fill_n(heads.data() + at, n, 0);
        Sorter{matrix, row_bits, spare[worker]}.sort_from(buckets.keys.data() + at, n, keys->whole_columns, 0,
                                                          heads.data() + at);
        offsets[bucket + 1] = simd->count_flags(heads.data() + at, n);
    });
    offsets[0] = 0;
    for (i64 bucket = 0; bucket < buckets.count(); ++bucket) offsets[bucket + 1] += offsets[bucket];
    if (!wants.values) return Groups::counted(offsets[buckets.count()]);
    out.open(offsets[buckets.count()], matrix, wants);
    parallel(buckets.count(), buckets.workers(), [&](i64 bucket, int worker) {
        const i64 at = buckets.start(bucket);
        write_groups({matrix, row_bits, spare[worker]}, buckets.keys.data() + at, heads.data() + at,
                     buckets.size(bucket), offsets[bucket], out);
    });
    return out;
}

}  // namespace uniqbench
