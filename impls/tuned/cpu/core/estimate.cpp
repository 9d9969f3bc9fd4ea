#include "estimate.hpp"

#include <array>
#include <cmath>

#include "rows.hpp"

namespace uniqbench {
namespace {

constexpr i64 kGlance = 48, kSecondSample = 8;
constexpr int kRunSample = 32, kRunGlance = 8;

u64 hash_any_row(const u8* row, i64 bytes) {
    if (bytes > 8) return hash_row(row, bytes);
    u64 word = 0;
    if (bytes == 8) {
        word = load<u64>(row);
    } else if (bytes == 4) {
        word = load<u32>(row);
    } else {
        for (i64 i = 0; i < bytes; ++i) word = word << 8 | row[i];
    }
    return scramble(word) * kGoldenRatio;
}

// How many rows of a sample of `n` were drawn once, twice, three times, or more often, from index 1 on.
std::array<i64, 5> count_repeats(const Matrix& matrix, i64 n) {
    Buffer<u8> storage;
    const Matrix sample = sample_rows(matrix, n, storage);
    // A slot holds 24 bits of a row's hash above the number of its draws, which stops at 4.
    constexpr u32 kDraws = 0xFF;
    const int bits = bit_width(n) + 3;
    const auto slots = Buffer<u32>::zeros(i64{1} << bits);
    std::array<i64, 6> reached{};  // how many rows were drawn at least that often
    for (i64 i = 0; i < n; ++i) {
        const u64 hash = hash_any_row(sample.row(i), sample.row_bytes());
        const u32 tag = static_cast<u32>(hash) & ~kDraws;
        auto place = static_cast<i64>(hash >> (64 - bits));
        while (std::min(slots[place], slots[place] ^ tag) > kDraws) place = (place + 1) & (slots.size() - 1);
        const u32 draws = (slots[place] & kDraws) + 1;
        ++reached[draws];
        slots[place] = tag | std::min(draws, 4U);
    }
    return {0, reached[1] - reached[2], reached[2] - reached[3], reached[3] - reached[4], reached[4]};
}

struct Estimate {
    i64 uniques;
    i64 at_most;  // if they are skewed, and keep growing as they did in the sample
};

Estimate estimate_from(const Matrix& matrix, i64 n) {
    const auto rows = static_cast<double>(matrix.rows);
    const auto seen = count_repeats(matrix, n);
    const auto distinct = static_cast<double>(seen[1] + seen[2] + seen[3] + seen[4]);
    const auto once = static_cast<double>(seen[1]), twice = static_cast<double>(seen[2]);
    // Chao's estimator is right for evenly used keys, and too low for skewed ones. Those show in rows that
    // were drawn far more often than the rest, and their uniques grow about as a power of the rows.
    const double estimate = distinct + once * (once - 1) / (2 * (twice + 1));
    const double rate = 2 * (twice + 1) / (once + 1);
    const bool skewed = static_cast<double>(seen[4]) > 1 + twice * rate * rate / 2;
    const double power_law = skewed ? distinct * std::pow(rows / static_cast<double>(n), once / distinct) : 0;
    const double at_most = std::max(estimate, power_law);
    return {static_cast<i64>(std::min(rows, std::sqrt(estimate * at_most))),
            static_cast<i64>(std::min(rows, at_most))};
}

}  // namespace

i64 few_uniques(const Matrix& matrix) {
    const auto seen = count_repeats(matrix, std::min(kGlance, matrix.rows));
    return seen[1] ? 0 : seen[2] + seen[3] + seen[4];
}

i64 estimate_uniques(const Matrix& matrix, i64 budget) {
    const i64 n = std::min(matrix.rows, static_cast<i64>(3 * std::sqrt(static_cast<double>(matrix.rows))));
    if (const i64 few = n > 4 * kGlance ? few_uniques(matrix) : 0) return few;
    const auto [uniques, at_most] = estimate_from(matrix, n);
    // Skewed keys may be several times as many, and a hash table that overflows costs more than a sample.
    const bool doubtful = uniques <= budget && at_most > budget && 16 * kSecondSample * n <= matrix.rows;
    return doubtful ? estimate_from(matrix, kSecondSample * n).uniques : uniques;
}

double estimate_run_share(const Matrix& matrix) {
    const bool whole = matrix.column_step == matrix.codec.width;
    const i64 pieces = whole ? 1 : matrix.columns, bytes = whole ? matrix.row_bytes() : matrix.codec.width;
    int equal = 0;
    for (int i = 0; i < kRunSample; ++i) {
        if (i == kRunGlance && 4 * equal < kRunGlance) return 0;
        const u64 random = static_cast<u32>(scramble(i * kGoldenRatio));
        const u8* row = matrix.row(static_cast<i64>(random * (matrix.rows - 1) >> 32));
        bool same = true;
        for (i64 piece = 0; piece < pieces && same; ++piece, row += matrix.column_step)
            same = same_bytes(row, row + matrix.row_step, bytes);
        equal += same;
    }
    return static_cast<double>(equal) / kRunSample;
}

}  // namespace uniqbench
