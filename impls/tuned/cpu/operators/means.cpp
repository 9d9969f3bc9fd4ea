// Finding every group's extremes would triple the cost of a mean. But a mean can only round past them if all
// the group's values are very close to it. So one row clears most groups, and only the others are scanned.
#include "means.hpp"

#include <cfloat>
#include <cmath>

#include "../core/numbers.hpp"
#include "../core/positions.hpp"
#include "../core/rows.hpp"

namespace uniqbench {
namespace {

constexpr i64 kCleared = -1;
constexpr double kScale = 0x1p-64;  // no sum of values that are scaled by this overflows

// The values of one group and column that have been scanned so far.
struct Summary {
    double min = HUGE_VAL, max = -HUGE_VAL, scaled_sum = 0;

    void add(double value) {
        min = std::min(min, value);
        max = std::max(max, value);
        scaled_sum += value * kScale;
    }
    // Whether `mean` is right whatever values follow.
    bool confirms(double mean) const {
        return std::isfinite(mean) ? min <= mean && mean <= max : std::isnan(scaled_sum);
    }

    double corrected(double mean, i64 count) const {
        if (!std::isfinite(mean)) mean = scaled_sum / static_cast<double>(count) / kScale;
        return mean < min ? min : mean > max ? max : mean;
    }
};

// If a mean of m values lies outside their range, they are all within about 2 m^2 roundings of it.
bool is_suspect(double mean, i64 count, double any_value) {
    const double share = static_cast<double>(count) * static_cast<double>(count) * 0x1p-50;
    if (share < 1 && std::abs(any_value - mean) > share * std::abs(mean) + DBL_MIN) return false;
    return any_value != mean;
}

bool all_finite(const double* numbers, i64 n) {
    constexpr u64 kExponent = u64{0x7FF} << 52, kExponentUnit = u64{1} << 52;
    u64 carries = 0;  // only the exponent of inf and NaN carries into the top bit
    for (i64 i = 0; i < n; ++i)
        carries |= (load<u64>(reinterpret_cast<const u8*>(numbers + i)) & kExponent) + kExponentUnit;
    return !(carries >> 63);
}

// `read` turns the address of a value into a double.
template <class Read>
void correct(const Matrix& values, i64 safe_count, const Groups& groups, double* means, const Read& read) {
    const i64 columns = values.columns;
    const auto value_at = [&](i64 row, i64 column) {
        return read(values.row(row) + column * values.column_step);
    };

    // For each group its first row, and then its place among the suspects.
    const Buffer<i64> slots = first_positions(groups, values.rows);
    const Split split(groups.size, values.weight());
    i64 suspects = split.offsets([&](Chunk chunk) {
        i64 found = 0;
        chunk.blocks([&](i64 at, i64 n) {
            // The mean of two values is between them, unless their sum overflowed.
            const i64 longest_safe =
                all_finite(means + at * columns, n * columns) ? std::max<i64>(safe_count, 2) : safe_count;
            i64 checked[kBlock], rows[kBlock], length = 0;
            for (i64 group = at; group < at + n; ++group) {
                checked[length] = group;
                rows[length] = std::exchange(slots[group], kCleared);
                length += groups.counts[group] > longest_safe;
            }
            for (i64 i = 0; i < length; ++i) {
                const u8* coming = values.row(rows[std::min(i + 12, length - 1)]);
                __builtin_prefetch(coming);
                __builtin_prefetch(coming + (columns - 1) * values.column_step);
                const i64 group = checked[i], count = groups.counts[group];
                for (i64 column = 0; column < columns; ++column) {
                    if (!is_suspect(means[group * columns + column], count, value_at(rows[i], column)))
                        continue;
                    slots[group] = 0;
                    ++found;
                    break;
                }
            }
        });
        return found;
    })[split.chunks];
    if (!suspects) return;

    const Buffer<Summary> summaries(suspects * columns);
    parallel_fill(summaries.data(), summaries.size(), Summary{});
    for (i64 group = 0, next = 0; group < groups.size; ++group) {
        if (slots[group] != kCleared) slots[group] = next++;
    }
    for (i64 row = 0; row < values.rows && suspects; ++row) {
        if (row % kBlock == 0) Call::current()->poll();
        const i64 group = std::min(groups.inverse[row], groups.size - 1);
        if (slots[group] == kCleared) continue;
        bool confirmed = true;
        for (i64 column = 0; column < columns; ++column) {
            Summary& summary = summaries[slots[group] * columns + column];
            summary.add(value_at(row, column));
            const double mean = means[group * columns + column];
            confirmed &= summary.confirms(mean);
        }
        if (confirmed) {
            slots[group] = kCleared;
            --suspects;
        }
    }
    for (i64 group = 0; group < groups.size && suspects; ++group) {
        for (i64 column = 0; slots[group] != kCleared && column < columns; ++column) {
            double& mean = means[group * columns + column];
            mean = summaries[slots[group] * columns + column].corrected(mean, groups.counts[group]);
        }
    }
}

}  // namespace

// While every multiple of a value up to the count is a float64, a sum of smaller values cannot round past it.
i64 longest_safe_mean(const Dtype& dtype) {
    if (dtype.bytes() == 8) return 1;
    if (dtype.bytes() < 4) return i64{1} << (53 - 16);
    return dtype.format == Float::kSingle ? limits.safe_float32_mean : i64{1} << (53 - 32);
}

void correct_means(const Matrix& values, const Dtype& dtype, const Groups& groups, double* means) {
    const auto with = [&](const auto& read) {
        correct(values, longest_safe_mean(dtype), groups, means, read);
    };
    if (dtype.format == Float::kDouble) return with([](const u8* at) { return load<double>(at); });
    if (&dtype == &kInt64) return with([](const u8* at) { return static_cast<double>(load<i64>(at)); });
    with([&](const u8* at) {
        double value = 0;
        to_doubles(dtype, at, 1, &value);
        return value;
    });
}

}  // namespace uniqbench
