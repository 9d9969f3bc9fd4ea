#include "positions.hpp"

#include <vector>

#include "group.hpp"
#include "rows.hpp"

namespace uniqbench {

// If the input changed during the call, an inverse may exceed the groups, and a group may have no row.
Buffer<i64> first_positions(const Groups& groups, i64 rows) {
    Buffer<i64> positions(groups.size);
    i64* first = positions.data();
    const i64 *inverse = groups.inverse.data(), last = groups.size - 1, unseen = rows - 1;
    parallel_fill(first, groups.size, unseen);
    // A few groups have all appeared long before the end.
    const int workers = workers_for(rows);
    const i64 head = 64 * groups.size < rows / workers ? rows / (8 * workers) : 0;
    i64 missing = groups.size;
    for (i64 row = 0; row < head; ++row) {
        if (i64& position = first[std::min(inverse[row], last)]; position == unseen) {
            position = row;
            if (--missing == 0) return positions;
        }
    }
    if (workers <= 2) {
        for (i64 row = rows - 1; row >= 0; --row) first[std::min(inverse[row], last)] = row;
        return positions;
    }
    Split(rows).run([=](Chunk chunk) {
        for (i64 row = chunk.begin; row < chunk.end; ++row) {
            if (row + 16 < rows) __builtin_prefetch(first + inverse[row + 16]);
            i64* position = first + std::min(inverse[row], last);
            i64 seen = __atomic_load_n(position, __ATOMIC_RELAXED);
            while (row < seen && !__atomic_compare_exchange_n(position, &seen, row, true, __ATOMIC_RELAXED,
                                                              __ATOMIC_RELAXED)) {
            }
        }
    });
    return positions;
}

void take_first_rows(const Matrix& matrix, const Buffer<i64>& first, Groups& groups) {
    Split(groups.size, 4 * matrix.weight()).run([&](Chunk chunk) {
        take(matrix, &first[chunk.begin], chunk.end - chunk.begin,
             &groups.values[chunk.begin * matrix.row_bytes()]);
    });
}

void take_first_zeros_and_nans(const Matrix& matrix, Groups& groups) {
    if (matrix.columns > 1) return take_first_rows(matrix, groups.first, groups);
    const i64* first = groups.first.data();
    const u64 zero_key = matrix.codec.sign - 1;
    const i64* zero = std::partition_point(first, first + groups.size - 1, [&](const i64& position) {
        return key_at(matrix.codec, groups.values.data(), &position - first) < zero_key;
    });
    // NaN is last. If there are several groups of it, each has been copied from the input already.
    for (const i64 group : {zero - first, groups.size - 1})
        take(matrix, first + group, 1, &groups.values[group * matrix.row_bytes()]);
}

void order_by_appearance(const Matrix& matrix, Groups& groups) {
    // Positions always suit a bitmap, which takes the least memory.
    Groups order =
        group_distinct(Matrix::of_u64(groups.first.data(), groups.size), {true}, Strategy::kBitmap);
    if (order.size != groups.size) return;  // the input changed
    const i64* rank = order.inverse.data();
    std::memcpy(groups.first.data(), order.values.data(), groups.first.bytes());
    order.values = {};
    take_first_rows(matrix, groups.first, groups);
    if (groups.counts) {
        const Buffer<i64> sorted = std::exchange(groups.counts, Buffer<i64>(groups.size));
        Split(groups.size, 2).run([&](Chunk chunk) {
            for (i64 i = chunk.begin; i < chunk.end; ++i) groups.counts[rank[i]] = sorted[i];
        });
    }
    Split(groups.inverse.size())
        .run([rank, inverse = groups.inverse.data(), last = groups.size - 1](Chunk chunk) {
            for (i64 row = chunk.begin; row < chunk.end; ++row)
                inverse[row] = rank[std::min(inverse[row], last)];
        });
}

// A counting sort by the high bits of the rank, and then within each bucket by the low bits, if any are left.
Buffer<i64> rows_by_group(const Groups& groups, i64 rows) {
    const Split split(rows, 2);
    const i64 *inverse = groups.inverse.data(), last = groups.size - 1;
    const int shift =
        split.chunks == 1 ? 0 : std::max(0, bit_width(last) - bit_width(limits.order_buckets - 1));
    const int row_bits = bit_width(rows);
    const i64 buckets = (last >> shift) + 1, stride = buckets + 16, low_mask = (i64{1} << shift) - 1;
    const Buffer<i64> cursors(split.chunks * stride), starts(buckets + 1);
    split.run([&](Chunk chunk) {
        i64* sizes = &cursors[chunk.index * stride];
        std::fill_n(sizes, buckets, 0);
        for (i64 row = chunk.begin; row < chunk.end; ++row) ++sizes[std::min(inverse[row], last) >> shift];
    });
    starts[0] = 0;
    for (i64 bucket = 0, next = 0; bucket < buckets; starts[++bucket] = next) {
        for (i64 chunk = 0; chunk < split.chunks; ++chunk)
            next += std::exchange(cursors[chunk * stride + bucket], next);
    }
    Buffer<i64> order(rows);
    split.run([=, out = order.data(), all = cursors.data()](Chunk chunk) {
        i64* __restrict next = all + chunk.index * stride;
        for (i64 row = chunk.begin; row < chunk.end; ++row) {
            const i64 rank = std::min(inverse[row], last);
            i64* to = out + next[rank >> shift]++;
            *to = (rank & low_mask) << row_bits | row;
            __builtin_prefetch(to + 8, 1);
        }
    });
    if (!shift) return order;
    std::vector<Buffer<i64>> scratch(split.workers);
    parallel(buckets, split.workers, [&, row_bits, low_mask](i64 bucket, int worker) {
        const i64 n = starts[bucket + 1] - starts[bucket];
        i64 *out = order.data() + starts[bucket], *items = scratch[worker].reserve(n + low_mask + 1),
            *next = items + n;
        std::fill_n(next, low_mask + 1, 0);
        for (i64 i = 0; i < n; ++i) ++next[(items[i] = out[i]) >> row_bits];
        for (i64 low = 0, start = 0; low <= low_mask; ++low) start += std::exchange(next[low], start);
        for (i64 i = 0; i < n; ++i) out[next[items[i] >> row_bits]++] = items[i] & ((i64{1} << row_bits) - 1);
    });
    return order;
}

}  // namespace uniqbench
