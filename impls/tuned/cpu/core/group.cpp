#include "group.hpp"

#include "../strategies/strategies.hpp"
#include "planner.hpp"
#include "positions.hpp"
#include "rows.hpp"

namespace uniqbench {
namespace {

// Rows that are compared whole need contiguous words.
Matrix with_whole_rows(const Matrix& matrix, Buffer<u8>& storage) {
    return matrix.column_step == matrix.codec.width ? matrix : pack_rows(matrix, storage);
}

bool is_small(const Matrix& matrix) { return matrix.columns > 1 && matrix.rows <= limits.small_rows; }

// `keys` are null for a plan that was made before the survey. Only the two kinds of hashing may give up.
std::optional<Groups> run(const Matrix& matrix, const Keys* keys, Wants wants, const Plan& plan) {
    const Keys* exact_keys = keys && keys->exact ? keys : nullptr;
    switch (plan.method) {
        case Method::kSorted:
            return group_runs(matrix, wants, false);
        case Method::kRunHeads:
            return group_by_run_heads(matrix, wants);
        case Method::kDense:
            return group_dense(matrix, *keys, wants);
        case Method::kBitmap:
            return group_bitmap(matrix, *keys, wants);
        case Method::kCache:
            return group_cached(matrix, exact_keys, wants, plan.estimate);
        case Method::kSharedTable:
            return group_hash(matrix, exact_keys, wants, plan.estimate, plan.budget);
        default:
            return exact_keys ? group_sort(matrix, *keys, wants) : group_sort_rows(matrix, keys, wants);
    }
}

Groups group_slab(const Matrix& input, Wants wants, Strategy force, Known known) {
    Buffer<u8> storage;
    if (force == Strategy::kAny && is_small(input))
        return group_sort_rows(with_whole_rows(input, storage), nullptr, wants);
    Planner planner(force, known);
    if (const auto plan = planner.before_survey(input, wants)) {
        if (auto groups = run(input, nullptr, wants, *plan)) return std::move(*groups);
        planner.rule_out(*plan);
    }
    const bool tabled = force == Strategy::kDense || force == Strategy::kBitmap;
    const Keys keys(input,
                    tabled ? limits.bitmap_bins
                           : static_cast<u64>(limits.bitmap_bins_per_row * static_cast<double>(input.rows)));
    const Matrix matrix = keys.exact ? input : with_whole_rows(input, storage);
    // A key does not say which zero it came from, and the answer may only hold one that the input does.
    const bool lost_zero =
        wants.values && keys.exact && keys.negative_zero && (matrix.columns > 1 || !keys.positive_zero);
    const Wants needs{wants.inverse || (lost_zero && matrix.columns > 1), wants.counts, wants.values};
    std::optional<Groups> found;
    while (!found) {
        const Plan plan = planner.after_survey(matrix, keys, needs);
        found = run(matrix, &keys, needs, plan);
        planner.rule_out(plan);
    }
    Groups out = std::move(*found);
    out.may_hold_nan &= keys.may_hold_nan;
    if (lost_zero && matrix.columns > 1) {
        take_first_rows(matrix, first_positions(out, matrix.rows), out);
        if (!wants.inverse) out.inverse = {};
    } else if (lost_zero) {
        const Codec& codec = matrix.codec;
        i64 at = 0;
        for (i64 step = i64{1} << bit_width(out.size); step; step /= 2) {
            if (at + step < out.size && key_at(codec, out.values.data(), at + step) < codec.sign) at += step;
        }
        const bool is_zero = key_at(codec, out.values.data(), at) == codec.sign - 1;
        if (is_zero && (keys.surveyed || !holds_positive_zero(matrix)))
            std::memcpy(&out.values[at * codec.width], &codec.sign, codec.width);
    }
    return out;
}

// Groups the two halves of a very long matrix, and merges their uniques.
Groups group_halves(const Matrix& matrix, Wants wants, Strategy force) {
    wants.values = true;
    const i64 middle = matrix.rows / 2, bytes = matrix.row_bytes();
    const Groups halves[2] = {group(matrix.slice(0, middle), wants, force),
                              group(matrix.slice(middle, matrix.rows), wants, force)};
    const Buffer<i64> ranks[2] = {Buffer<i64>(halves[0].size), Buffer<i64>(halves[1].size)};
    i64 size = 0;
    for (i64 a = 0, b = 0; a < halves[0].size || b < halves[1].size; ++size) {
        int order = a == halves[0].size ? 1 : -1;
        if (a < halves[0].size && b < halves[1].size) {
            order = compare_rows(matrix, &halves[0].values[a * bytes], &halves[1].values[b * bytes]);
        }
        if (order <= 0) ranks[0][a++] = size;
        if (order >= 0) ranks[1][b++] = size;
    }
    Groups out;
    out.open(size, matrix, wants);
    out.inverse = Buffer<i64>::when(wants.inverse, matrix.rows);
    if (wants.counts) parallel_fill(out.counts.data(), size, i64{0});
    for (int side : {0, 1}) {
        const Groups& half = halves[side];
        for (i64 i = 0; i < half.size; ++i) {
            std::memcpy(&out.values[ranks[side][i] * bytes], &half.values[i * bytes], bytes);
            if (wants.counts) out.counts[ranks[side][i]] += half.counts[i];
        }
        Split(half.inverse.size()).run([&](Chunk chunk) {
            for (i64 i = chunk.begin; i < chunk.end; ++i) {
                out.inverse[side * middle + i] = ranks[side][std::min(half.inverse[i], half.size - 1)];
            }
        });
    }
    return out;
}

}  // namespace

Groups group(const Matrix& matrix, Wants wants, Strategy force, Known known) {
    if (matrix.rows <= limits.slab_rows) return group_slab(matrix, wants, force, known);
    return group_halves(matrix, wants, known == Known::kDistinct ? Strategy::kSort : force);
}

Strategy first_strategy(const Matrix& input, Wants wants) {
    if (!input.rows || is_small(input)) return Strategy::kSmall;
    const Matrix slab = input.slice(0, std::min(input.rows, limits.slab_rows));
    Planner planner(Strategy::kAny, Known::kNothing);
    if (const auto plan = planner.before_survey(slab, wants)) return plan->strategy();
    const Keys keys(slab);
    Buffer<u8> storage;
    return planner.after_survey(keys.exact ? slab : with_whole_rows(slab, storage), keys, wants).strategy();
}

}  // namespace uniqbench
