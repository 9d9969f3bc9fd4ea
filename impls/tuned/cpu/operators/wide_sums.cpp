#include "wide_sums.hpp"

#include "../core/positions.hpp"

namespace uniqbench {
namespace {

// A row's first bytes are fetched long before the rest, since finding its page takes longest.
constexpr i64 kPagesAhead = 24, kRowsAhead = 6, kPrefetchedBytes = 1024, kCacheLine = 64;

}  // namespace

// Long groups are left to `Reducer`, whose threads can share one.
bool suits_wide_sums(const Matrix& values, i64 groups) {
    return values.columns >= limits.gathered_columns && values.column_step == values.codec.width &&
           groups * values.columns >= limits.gathered_cells &&
           values.rows < 2 * limits.rows_per_total * groups;
}

Buffer<u8> sum_wide_rows(const Matrix& values, Float format, const Groups& groups, bool mean) {
    const i64 rows = values.rows, columns = values.columns, row_bytes = values.row_bytes();
    const Buffer<i64> order = rows_by_group(groups, rows);
    const auto row_at = [&](i64 position) { return order[std::min(position, rows - 1)]; };
    const auto group_at = [&](i64 position) {
        return std::min(groups.inverse[order[position]], groups.size - 1);
    };
    const auto starts_group = [&](i64 position) {
        return position == 0 || position == rows || group_at(position) != group_at(position - 1);
    };

    Buffer<u8> out(groups.size * row_bytes);
    // A chunk takes the groups that start in it.
    Split(rows, values.weight()).run([&](Chunk chunk) {
        const Buffer<double> totals(columns);
        i64 position = chunk.begin;
        while (position < chunk.end && !starts_group(position)) ++position;
        while (position < chunk.end) {
            const i64 start = position;
            do {
                __builtin_prefetch(values.row(row_at(position + kPagesAhead)));
                __builtin_prefetch(&groups.inverse[row_at(position + kPagesAhead)]);
                const u8* coming = values.row(row_at(position + kRowsAhead));
                for (i64 byte = kCacheLine; byte <= std::min(row_bytes, kPrefetchedBytes); byte += kCacheLine)
                    __builtin_prefetch(coming + byte - 1);
                if (position % kBlock == 0) Call::current()->poll();
                const bool alone = position == start && starts_group(position + 1);
                if (!alone)
                    simd->add_row(format, values.row(order[position]), columns, position == start,
                                  totals.data());
            } while (!starts_group(++position));
            u8* result = &out[group_at(start) * row_bytes];
            if (position == start + 1) {  // a lone row is its own sum
                std::memcpy(result, values.row(order[start]), row_bytes);
                continue;
            }
            if (mean) {
                const auto count = static_cast<double>(position - start);
                for (i64 column = 0; column < columns; ++column) totals[column] /= count;
            }
            simd->from_doubles(format, totals.data(), columns, result);
        }
    });
    return out;
}

}  // namespace uniqbench
