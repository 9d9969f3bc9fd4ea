#include "planner.hpp"

#include "estimate.hpp"
#include "rows.hpp"

namespace uniqbench {
namespace {

// A single column needs no `keys`.
bool is_ascending(const Matrix& matrix, const Keys* keys) {
    const auto ascends = [&](i64 begin, i64 pairs) {
        if (!keys) return simd->ascends(matrix.codec, matrix.row(begin), pairs);
        if (keys->exact) {
            u64 block[kBlock + 1];
            keys->load(matrix, begin, pairs + 1, block);
            return simd->ascends(Codec{8}, block, pairs);
        }
        for (i64 row = begin; row < begin + pairs; ++row) {
            if (compare_rows(matrix, matrix.row(row), matrix.row(row + 1)) > 0) return false;
        }
        return true;
    };
    if (!ascends(0, std::min<i64>(matrix.rows - 1, 16))) return false;
    std::atomic<bool> ascending{true};
    Split(matrix.rows - 1, matrix.weight()).run([&](Chunk chunk) {
        for (i64 at = chunk.begin; at < chunk.end && ascending; at += kBlock) {
            if (!ascends(at, std::min(kBlock, chunk.end - at))) ascending = false;
        }
    });
    return ascending;
}

// Whether a few rows spread over a single column equal its first.
bool interior_agrees(const Matrix& matrix) {
    constexpr i64 kParts = 7;
    for (i64 part = 1; part < kParts; ++part) {
        if (!same_bytes(matrix.data, matrix.row(matrix.rows * part / kParts), matrix.codec.width))
            return false;
    }
    return true;
}

i64 share_of(const Matrix& matrix, double share) {
    return static_cast<i64>(share * static_cast<double>(matrix.rows));
}

// Whether a table with a bin for each key up to `top` stays within both limits.
bool fits(const Matrix& matrix, u64 top, i64 max_bins, double bins_per_row) {
    return top < static_cast<u64>(max_bins) &&
           static_cast<double>(top) < bins_per_row * static_cast<double>(matrix.rows);
}

// The better of the two tables for exact keys up to `top`, or else the sort.
Method table_or_sort(const Matrix& matrix, u64 top, Wants wants) {
    const int workers = workers_for(matrix.rows), bytes_per_bin = workers + (wants.inverse ? 4 : 0);
    const double markable =
        std::min(limits.dense_bins_per_row_marks, limits.dense_bytes_per_row / bytes_per_bin);
    if (fits(matrix, top, limits.dense_bins, wants.counts ? limits.dense_bins_per_row : markable))
        return Method::kDense;
    const double worthwhile =
        wants.counts && !wants.inverse ? limits.bitmap_bins_per_row_counts : limits.bitmap_bins_per_row;
    const double affordable = 8 * limits.bitmap_bytes_per_row / workers;
    return fits(matrix, top, limits.bitmap_bins, std::min(worthwhile, affordable)) ? Method::kBitmap
                                                                                   : Method::kSort;
}

// Whether to collapse runs before all else, if `run_share` of the rows equal the next.
bool runs_repay(const Matrix& matrix, Wants wants, double run_share) {
    if (run_share >= limits.long_run_share) return matrix.is_packed();
    const bool quick_to_collapse = matrix.is_wide_column() && !wants.inverse && !wants.counts;
    return quick_to_collapse && run_share >= limits.long_run_share_values &&
           table_or_sort(matrix, leading_span(matrix), wants) != Method::kDense;
}

// The number of uniques up to which caches are expected to beat `rival`, for exact keys up to `top`.
i64 cache_budget(const Matrix& matrix, u64 top, Wants wants, Method rival) {
    if (rival == Method::kDense || matrix.rows < limits.hash_rows) return 0;
    const bool narrow = !wants.inverse && top <= UINT32_MAX;
    if ((narrow || rival == Method::kBitmap) && matrix.rows < limits.hash_rows_narrow) return 0;
    double share = wants.inverse  ? limits.cache_share
                   : wants.counts ? limits.cache_share_counts
                                  : limits.cache_share_values;
    if (narrow) share *= limits.cache_share_narrow;
    if (rival == Method::kBitmap) share = limits.cache_share_bitmap;
    // Every thread keeps each unique, and then one thread adds up their counts.
    const int workers = workers_for(matrix.rows);
    share /= workers * (wants.counts ? (workers + 1) / 2 : 1);
    const auto repaid = static_cast<i64>(share * static_cast<double>(matrix.rows - limits.cache_setup_rows));
    const i64 cached = wants.inverse || wants.counts ? limits.cache_uniques_numbered : limits.cache_uniques;
    return std::min(repaid, std::max(limits.few_uniques, cached / workers));
}

// The same for a shared table, against a sort. `keys` are exact, or null.
i64 shared_table_budget(const Matrix& matrix, const Keys* keys, Wants wants) {
    const bool narrow = keys && !wants.inverse && keys->bits <= 32;
    if (matrix.rows < (narrow ? limits.hash_rows_narrow : limits.hash_rows)) return 0;
    if (!keys && matrix.row_bytes() < 8) return 0;
    const double share =
        !keys           ? (matrix.row_bytes() > 64 ? limits.hash_share_wide_rows : limits.hash_share_rows)
        : wants.inverse ? limits.hash_share
        : narrow        ? limits.hash_share_narrow
                        : limits.hash_share_values;
    return std::min(limits.hash_uniques, share_of(matrix, share));
}

}  // namespace

Strategy Plan::strategy() const {
    switch (method) {
        case Method::kSorted:
        case Method::kRunHeads:
            return Strategy::kRuns;
        case Method::kDense:
            return Strategy::kDense;
        case Method::kBitmap:
            return Strategy::kBitmap;
        case Method::kCache:
        case Method::kSharedTable:
            return Strategy::kHash;
        default:
            return Strategy::kSort;
    }
}

std::optional<Plan> Planner::before_survey(const Matrix& matrix, Wants wants) {
    if (force_ == Strategy::kRuns) return Plan{Method::kRunHeads};
    if (force_ != Strategy::kAny || known_ == Known::kDistinct) return std::nullopt;
    const bool ends_agree =
        matrix.columns == 1 && same_bytes(matrix.data, matrix.row(matrix.rows - 1), matrix.codec.width);
    if (known_ == Known::kNothing && matrix.rows >= limits.run_rows) {
        run_share_ = estimate_run_share(matrix);
        const bool quick_to_mark = matrix.row_bytes() == 1 && !wants.counts;
        // The survey is the quickest proof that a column is constant.
        const bool seems_constant = ends_agree && run_share_ == 1 && interior_agrees(matrix);
        if (!seems_constant && !quick_to_mark && runs_repay(matrix, wants, run_share_))
            return Plan{Method::kRunHeads};
    }
    const bool may_ascend = known_ < Known::kUnordered && !ends_agree;
    if (matrix.columns == 1 && matrix.codec.width > 1 && may_ascend && is_ascending(matrix, nullptr))
        return Plan{Method::kSorted};
    if (matrix.columns >= limits.unsurveyed_columns && matrix.column_step == matrix.codec.width) {
        const i64 budget = std::min(shared_table_budget(matrix, nullptr, wants),
                                    share_of(matrix, limits.hash_share_unsurveyed));
        if (budget && estimate(matrix, budget) <= budget)
            return Plan{Method::kSharedTable, estimate_, budget};
    }
    // A wide column may be cached as it is, if its first rows already show that no table would do better.
    if (!matrix.is_wide_column() || matrix.rows < limits.hash_rows) return std::nullopt;
    const u64 top = leading_span(matrix);
    const Method rival = table_or_sort(matrix, top, wants);
    if (rival == Method::kDense && has_handful(matrix, top)) return Plan{Method::kCache, glanced_};
    i64 budget = cache_budget(matrix, top, wants, rival);
    if (run_share_ >= limits.short_run_share) budget = std::min(budget, limits.few_uniques);
    if (budget && estimate(matrix, budget) <= budget) return Plan{Method::kCache, estimate_};
    return std::nullopt;
}

Plan Planner::after_survey(const Matrix& matrix, const Keys& keys, Wants wants) {
    if (const auto plan = forced(matrix, keys)) return *plan;
    const Method otherwise = keys.exact ? table_or_sort(matrix, keys.top, wants) : Method::kSort;
    if (known_ == Known::kDistinct) return {otherwise};
    const bool small_table =
        otherwise == Method::kDense && keys.top < static_cast<u64>(limits.small_dense_bins);
    if (matrix.columns > 1 && known_ < Known::kUnordered && !small_table && is_ascending(matrix, &keys))
        return {Method::kSorted};
    if (otherwise == Method::kDense) {
        const bool may_lose = !small_table || matrix.row_bytes() >= 4;
        return may_lose && has_handful(matrix, keys.top) ? Plan{Method::kCache, glanced_} : Plan{otherwise};
    }
    const Keys* exact_keys = keys.exact ? &keys : nullptr;
    i64 cacheable = may_cache_ && keys.exact ? cache_budget(matrix, keys.top, wants, otherwise) : 0;
    const bool in_runs = otherwise == Method::kSort && run_share_ >= limits.short_run_share;
    if (in_runs) cacheable = std::min(cacheable, limits.few_uniques);
    const i64 shareable = may_share_table_ && otherwise == Method::kSort && !in_runs
                              ? shared_table_budget(matrix, exact_keys, wants)
                              : 0;
    if (const i64 budget = std::max(cacheable, shareable); budget && estimate(matrix, budget) <= budget)
        return {estimate_ <= cacheable ? Method::kCache : Method::kSharedTable, estimate_, budget};
    return {in_runs ? Method::kRunHeads : otherwise};
}

void Planner::rule_out(const Plan& plan) {
    may_cache_ = false;
    // A cache gives up only if most rows differ, which a shared table would find too.
    may_share_table_ &= plan.method == Method::kCache && force_ == Strategy::kHash;
}

std::optional<Plan> Planner::forced(const Matrix& matrix, const Keys& keys) {
    const auto per_row = static_cast<double>(limits.forced_bins_per_row);
    if (force_ == Strategy::kSort) return Plan{Method::kSort};
    if (force_ == Strategy::kDense && keys.exact && fits(matrix, keys.top, limits.forced_dense_bins, per_row))
        return Plan{Method::kDense};
    if (force_ == Strategy::kBitmap && keys.exact && fits(matrix, keys.top, limits.bitmap_bins, 16 * per_row))
        return Plan{Method::kBitmap};
    if (force_ != Strategy::kHash || !may_share_table_ || (!keys.exact && matrix.row_bytes() < 8))
        return std::nullopt;
    const bool cached = estimate(matrix, matrix.rows) <= limits.few_uniques && keys.exact && may_cache_;
    return Plan{cached ? Method::kCache : Method::kSharedTable, estimate_, matrix.rows};
}

// Only a handful of uniques beats `dense`, and then not if they are all the keys up to `top`.
bool Planner::has_handful(const Matrix& matrix, u64 top) {
    if (!may_cache_ || matrix.rows < limits.glance_rows) return false;
    if (glanced_ < 0) glanced_ = few_uniques(matrix);
    return glanced_ && glanced_ <= limits.handful && static_cast<u64>(glanced_) <= top;
}

i64 Planner::estimate(const Matrix& matrix, i64 budget) {
    if (!estimate_) estimate_ = estimate_uniques(matrix, budget);
    return estimate_;
}

}  // namespace uniqbench
