// Counts or marks every possible key in a table, and reads the uniques off it in order.
#include "strategies.hpp"
#include "tally.hpp"

namespace uniqbench {
namespace {

// The first rows that would hold every key if all are evenly used, as labels tend to be; or 0 if reading
// them twice might cost more than it saves.
i64 telling_rows(const Matrix& matrix, i64 bins) {
    const i64 rows = bins * (bit_width(bins) + 2);
    return rows * 4 * workers_for(matrix.rows) > matrix.rows ? 0 : rows;
}

// A flag for each key: whether it occurs in the first `rows` rows.
Buffer<u8> mark_keys(const Matrix& matrix, const Keys& keys, i64 rows) {
    const i64 bins = static_cast<i64>(keys.top) + 1;
    if (matrix.row_bytes() > 1 || matrix.codec.floating || rows < limits.small_set_rows_per_bin * bins)
        return mark(rows, matrix.weight(), bins,
                    [&](i64 at, i64 n, u32* block) { keys.load(matrix, at, n, block); });
    // 8-bit integers are marked as they are, and only the distinct ones become keys.
    Buffer<u8> flags = mark_bytes(matrix.data, rows, bins);
    u32 found[kSmallSetBins + 16];
    const i64 count = simd->list_flags(flags.data(), kSmallSetBins, 0, found);
    u8 distinct[kSmallSetBins];
    std::copy_n(found, count, distinct);
    keys.load(Matrix::packed(distinct, count, 1, matrix.codec), 0, count, found);
    std::fill_n(flags.data(), bins, 0);
    for (i64 i = 0; i < count; ++i) flags[found[i]] = 1;
    return flags;
}

}  // namespace

Groups group_dense(const Matrix& matrix, const Keys& keys, Wants wants) {
    const i64 bins = static_cast<i64>(keys.top) + 1, row_bytes = matrix.row_bytes();
    const auto load = [&](i64 at, i64 n, u32* block) { keys.load(matrix, at, n, block); };
    Groups out;
    const i64 marked = bins <= 2 ? 0 : wants.counts ? telling_rows(matrix, bins) : matrix.rows;
    const auto marks = marked ? mark_keys(matrix, keys, marked) : Buffer<u8>(bins);
    // If every key occurs, each is its own rank. The survey saw the least and the greatest.
    if (bins <= 2 || (marked && !std::memchr(marks.data(), 0, bins))) {
        if (!wants.values) return Groups::counted(bins);
        out.open(bins, matrix, wants);
        Split(bins, 0.5).run([&](Chunk chunk) {
            chunk.blocks([&](i64 at, i64 n) {
                u32 block[kBlock];
                for (i64 i = 0; i < n; ++i) block[i] = static_cast<u32>(at + i);
                keys.store(block, n, &out.values[at * row_bytes]);
            });
        });
        if (bins == 1 && std::exchange(wants.counts, false)) out.counts[0] = matrix.rows;
        write_ranks(matrix.rows, matrix.weight(), wants, load, out);
        return out;
    }

    const auto totals = wants.counts ? tally(matrix.rows, matrix.weight(), bins, load)
                                     : Buffer<u32>::when(wants.inverse, bins);
    u32* table = totals.data();  // first counts, then ranks
    const Split split(bins, wants.counts ? 1 : 0.5);
    const Buffer<i64> offsets = split.offsets([&](Chunk chunk) {
        u8* __restrict flags = marks.data();
        for (i64 bin = chunk.begin; wants.counts && bin < chunk.end; ++bin) flags[bin] = table[bin] != 0;
        return simd->count_flags(flags + chunk.begin, chunk.end - chunk.begin);
    });
    if (!wants.values) return Groups::counted(offsets[split.chunks]);
    out.open(offsets[split.chunks], matrix, wants);
    split.run([&](Chunk chunk) {
        i64 rank = offsets[chunk.index];
        chunk.blocks([&](i64 at, i64 n) {
            u32 used[kBlock + 16];
            const i64 found = simd->list_flags(&marks[at], n, static_cast<u32>(at), used);
            keys.store(used, found, &out.values[rank * row_bytes]);
            for (i64 i = 0; wants.counts && i < found; ++i) out.counts[rank + i] = table[used[i]];
            for (i64 i = 0; wants.inverse && i < found; ++i) table[used[i]] = static_cast<u32>(rank + i);
            rank += found;
        });
    });
    if (!wants.inverse) return out;
    out.inverse = Buffer<i64>(matrix.rows);
    Split(matrix.rows, matrix.weight()).run([&](Chunk chunk) {
        chunk.blocks([&, table](i64 at, i64 n) {
            alignas(64) u32 block[kBlock];
            load(at, n, block);
            i64* inverse = &out.inverse[at];
#pragma GCC unroll 4
            for (i64 i = 0; i < n; ++i) inverse[i] = table[block[i]];
        });
    });
    return out;
}

}  // namespace uniqbench
