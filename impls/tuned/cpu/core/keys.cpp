#include "keys.hpp"

#include <cstdlib>
#include <numeric>

#include "rows.hpp"

namespace uniqbench {
namespace {

// How many rows, `step` bytes apart, stay in the L1 cache while one column after another is visited.
i64 cached_rows(i64 step) {
    constexpr i64 kBytes = 16 << 10, kMinRows = 64;
    return std::clamp((kBytes / std::max<i64>(step, 1)) & -kMinRows, kMinRows, kBlock);
}

// Up to kBlock words of a column, gathered into `scratch` unless they are contiguous.
const void* column_words(const Matrix& matrix, i64 column, i64 begin, i64 n, u64* scratch) {
    const u8* first = matrix.row(begin) + column * matrix.column_step;
    if (matrix.row_step == matrix.codec.width) return first;
    simd->gather(matrix.codec.width, first, matrix.row_step, n, scratch);
    return scratch;
}

void survey_rows(const Matrix& matrix, i64 columns, i64 begin, i64 end, Range* ranges) {
    constexpr i64 kVectorBytes = 32, kMinTiles = 16;
    const i64 width = matrix.codec.width;
    if (columns > 1 && columns == matrix.columns && matrix.is_packed()) {
        // A tile of rows fills whole vectors, in which each lane keeps to one column.
        const i64 tile = kVectorBytes / std::gcd(kVectorBytes, matrix.row_bytes()),
                  tiles = (end - begin) / tile;
        if (tiles >= kMinTiles) {
            simd->survey_columns(matrix.codec, matrix.row(begin), tile * matrix.row_step, tiles,
                                 tile * columns, columns, ranges);
            begin += tiles * tile;
        }
    }
    if (matrix.column_step == width && columns * width >= kVectorBytes && begin < end)
        return simd->survey_columns(matrix.codec, matrix.row(begin), matrix.row_step, end - begin, columns,
                                    columns, ranges);
    u64 scratch[kBlock];
    const i64 block = matrix.row_step == matrix.codec.width ? 16 * kBlock : kBlock;
    for (i64 at = begin; at < end; at += block) {
        const i64 n = std::min(block, end - at);
        for (i64 column = 0; column < columns; ++column) {
            simd->survey(matrix.codec, column_words(matrix, column, at, n, scratch), n, ranges[column]);
        }
    }
}

// Widens `ranges` by the rows from `begin` on.
void survey(const Matrix& matrix, i64 columns, i64 begin, Range* ranges) {
    const Split split(matrix.rows - begin, columns == 1 ? 0.25 : 0.5 * static_cast<double>(columns));
    if (split.chunks == 1) return survey_rows(matrix, columns, begin, matrix.rows, ranges);
    const i64 stride = columns + 4;  // keeps the chunks' ranges in different cache lines
    const Buffer<Range> parts(split.chunks * stride);
    split.run([&](Chunk chunk) {
        Range* own = &parts[chunk.index * stride];
        std::fill_n(own, columns, kEmptyRange);
        survey_rows(matrix, columns, begin + chunk.begin, begin + chunk.end, own);
    });
    for (i64 chunk = 0; chunk < split.chunks; ++chunk) {
        for (i64 column = 0; column < columns; ++column) {
            const Range &a = ranges[column], &b = parts[chunk * stride + column];
            ranges[column] = {std::min(a.low, b.low),
                              std::max(a.high, b.high),
                              a.any_bits | b.any_bits,
                              a.all_bits & b.all_bits,
                              a.positive_zero || b.positive_zero,
                              a.negative_zero || b.negative_zero};
        }
    }
}

// The range of the first few rows of a single column.
Range leading_range(const Matrix& matrix) {
    Range range = kEmptyRange;
    simd->survey(matrix.codec, matrix.data, std::min<i64>(matrix.rows, 16), range);
    return range;
}

// Whether a survey could neither bring the keys within `wide` nor make them much shorter.
bool starts_wide(const Matrix& matrix, u64 wide) {
    const Range range = leading_range(matrix);
    const Field field = field_of(range);
    return (range.high - range.low) >> field.drop > wide && field.drop < 6 &&
           (matrix.codec.width == 4 || field.bits > 32);
}

}  // namespace

Field field_of(const Range& range) {
    const u64 varying = range.any_bits ^ range.all_bits;
    const int drop = varying ? __builtin_ctzll(varying) : 0;
    return {range.low, drop, bit_width((range.high - range.low) >> drop), 0};
}

Keys::Keys(const Matrix& matrix, u64 wide) : codec_(matrix.codec) {
    if (matrix.is_wide_column() && matrix.rows >= limits.unsurveyed_rows && starts_wide(matrix, wide)) {
        columns_ = 1, whole_columns = 1, bits = 8 * codec_.width, top = ~u64{0} >> (64 - bits);
        fields_[0] = {0, 0, bits, 0};
        surveyed = false, may_hold_nan = negative_zero = codec_.floating;
        return;
    }
    static_assert(kMostColumns * 32 <= kMaxSurveyedBytes, "a tile of rows must fit");
    Range ranges[kMostColumns];
    // The first rows show how many columns can matter, which spares a wide matrix most of the survey.
    const i64 head = matrix.columns == 1 ? 0 : std::min<i64>(matrix.rows, 64);
    i64 columns = 0;
    for (int seen = 0; columns < std::min<i64>(matrix.columns, kMostColumns) && seen <= 64; ++columns) {
        Range& range = ranges[columns] = kEmptyRange;
        if (!head) continue;
        u64 scratch[64];
        simd->survey(codec_, column_words(matrix, columns, 0, head, scratch), head, range);
        seen += field_of(range).bits;
    }
    survey(matrix, columns, head, ranges);
    fit(ranges, columns, 64);
    exact = whole_columns == matrix.columns;
    if (!exact) fit(ranges, columns, 64 - bit_width(matrix.rows));
    may_hold_nan = columns < matrix.columns;
    for (i64 column = 0; column < columns; ++column) {
        may_hold_nan |= ranges[column].high == nan_key(codec_);
        positive_zero |= ranges[column].positive_zero;
        negative_zero |= ranges[column].negative_zero && codec_.odd_nan != codec_.sign;
    }
}

void Keys::fit(const Range* ranges, i64 columns, int room) {
    bits = columns_ = 0, whole_columns = 0, top = 0;
    for (; columns_ < columns && whole_columns == columns_; ++columns_) {
        Field& field = fields_[columns_] = field_of(ranges[columns_]);
        const int excess = std::max(0, bits + field.bits - room);
        if (excess && excess == field.bits) break;
        field.drop += excess, field.bits -= excess;
        bits += field.bits, whole_columns += !excess;
    }
    for (int column = 0, shift = bits; column < columns_; ++column) {
        Field& field = fields_[column];
        if (!field.bits) continue;
        field.shift = shift -= field.bits;
        top |= (ranges[column].high - field.low) >> field.drop << shift;
    }
}

template <class Key>
void Keys::load(const Matrix& matrix, i64 begin, i64 n, Key* out) const {
    if (!bits) return static_cast<void>(std::fill_n(out, n, 0));
    u64 scratch[kBlock];
    const i64 block = matrix.columns == 1 ? n : cached_rows(std::abs(matrix.row_step));
    for (i64 at = 0; at < n; at += block) {
        const i64 count = std::min(block, n - at);
        for (int column = 0, packed = 0; column < columns_; ++column) {
            if (!fields_[column].bits) continue;
            const void* words = column_words(matrix, column, begin + at, count, scratch);
            simd_for<Key>().pack(codec_, fields_[column], words, count, out + at, packed++,
                                 static_cast<Key>(top));
        }
    }
}

template <class Key>
void Keys::store(const Key* keys, i64 n, u8* out) const {
    if (columns_ == 1) return simd_for<Key>().unpack(codec_, fields_[0], keys, n, out);
    alignas(64) u8 words[kBlock * 8];
    const i64 row_bytes = i64{columns_} * codec_.width;
    const i64 block = cached_rows(row_bytes);
    // Constant columns, such as the padding of strings, are quicker to copy from the block before.
    const auto is_constant = [](const Field& field) { return !field.bits; };
    const bool copied = n > block && 4 * std::count_if(fields_, fields_ + columns_, is_constant) > columns_;
    for (i64 at = 0; at < n; at += block) {
        const i64 count = std::min(block, n - at);
        if (copied && at)
            std::memcpy(out + at * row_bytes, out + (at - block) * row_bytes, count * row_bytes);
        for (i64 column = 0; column < columns_; ++column) {
            if (copied && at && is_constant(fields_[column])) continue;
            simd_for<Key>().unpack(codec_, fields_[column], keys + at, count, words);
            simd->scatter(codec_.width, words, count, out + at * row_bytes + column * codec_.width,
                          row_bytes);
        }
    }
}

template void Keys::load(const Matrix&, i64, i64, u32*) const;
template void Keys::load(const Matrix&, i64, i64, u64*) const;
template void Keys::store(const u32*, i64, u8*) const;
template void Keys::store(const u64*, i64, u8*) const;

bool Keys::may_be_nan(u64 greatest) const { return surveyed || greatest == nan_key(codec_); }

template <class Key>
void unpack_values(const Matrix& matrix, const Keys& keys, Groups& groups) {
    groups.may_hold_nan = true;
    if (!groups.values) return;
    const Buffer<u8> packed = std::exchange(groups.values, Buffer<u8>(groups.size * matrix.row_bytes()));
    Split(groups.size).run([&](Chunk chunk) {
        keys.store(reinterpret_cast<const Key*>(packed.data()) + chunk.begin, chunk.end - chunk.begin,
                   &groups.values[chunk.begin * matrix.row_bytes()]);
    });
}
template void unpack_values<u32>(const Matrix&, const Keys&, Groups&);
template void unpack_values<u64>(const Matrix&, const Keys&, Groups&);

u64 leading_span(const Matrix& matrix) {
    const Range range = leading_range(matrix);
    return (range.high - range.low) >> field_of(range).drop;
}

bool holds_positive_zero(const Matrix& matrix) {
    std::atomic<bool> positive{false};
    Split(matrix.rows, 0.25).run([&](Chunk chunk) {
        for (i64 at = chunk.begin; at < chunk.end && !positive; at += kBlock) {
            Range range = kEmptyRange;
            simd->survey(matrix.codec, matrix.row(at), std::min(kBlock, chunk.end - at), range);
            if (range.positive_zero) positive = true;
        }
    });
    return positive;
}

bool holds_nan(const Codec& codec, const u8* words, i64 n) {
    Range range = kEmptyRange;
    survey(Matrix::packed(words, n, 1, codec), 1, 0, &range);
    return range.high == nan_key(codec);
}

}  // namespace uniqbench
