// The inner loops of `reduce_by_key`.
#pragma once

#include <cstring>

#include "words.hpp"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace uniqbench {
namespace {

template <class To, class From>
To bit_cast(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

float half_to_float(u16 word) {
    const u32 magnitude = word & 0x7FFF;
    const u32 bits = magnitude < 0x400     ? bit_cast<u32>(float(magnitude) * 0x1p-24F)
                     : magnitude >= 0x7C00 ? magnitude << 13 | 0x7F800000
                                           : (magnitude << 13) + ((127 - 15) << 23);
    return bit_cast<float>(bits | u32(word & 0x8000) << 16);
}

// Drops `count` low bits, and rounds to the nearest, ties to even.
u32 round_off(u32 bits, int count) { return (bits + (1 << (count - 1)) - 1 + (bits >> count & 1)) >> count; }

u16 float_to_half(float value) {
    const u32 bits = bit_cast<u32>(value), magnitude = bits & 0x7FFFFFFF;
    const float size = bit_cast<float>(magnitude);
    // Floats from 0.5 up are as far apart as subnormal halves, so the addition rounds one.
    const u32 word = size < 0x1p-14F   ? bit_cast<u32>(size + 0.5F) - bit_cast<u32>(0.5F)
                     : size < 0x1p16F  ? round_off(magnitude - ((127 - 15) << 23), 13)
                     : size >= 0x1p16F ? 0x7C00
                                       : 0x7E00;
    return u16(word | (bits >> 16 & 0x8000));
}

void to_floats(Float format, const u16* __restrict from, i64 n, float* __restrict out) {
    i64 i = 0;
    if (format == Float::kBrain) {
        for (; i < n; ++i) out[i] = bit_cast<float>(u32{from[i]} << 16);
    }
#ifdef __F16C__
    for (; i + 8 <= n; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(from + i))));
#endif
    for (; i < n; ++i) out[i] = half_to_float(from[i]);
}

void from_floats(Float format, const float* __restrict from, i64 n, u16* __restrict out) {
    i64 i = 0;
    if (format == Float::kBrain) {
        for (; i < n; ++i)
            out[i] = u16(__builtin_isnan(from[i]) ? 0x7FC0 : round_off(bit_cast<u32>(from[i]), 16));
    }
#ifdef __F16C__
    for (; i + 8 <= n; i += 8) {
        _mm_storeu_si128((__m128i*)(out + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    for (; i < n; ++i) out[i] = float_to_half(from[i]);
}

// Rounds toward zero, and sets the last bit if anything was lost. Rounding the result to fewer bits then
// gives the same as rounding `value` itself.
float round_to_odd(double value) {
    const auto nearest = float(value);
    const double size = __builtin_fabs(value), rounded_size = __builtin_fabsf(nearest);
    const u32 grew = rounded_size > size, shrank = rounded_size < size;
    return bit_cast<float>((bit_cast<u32>(nearest) - grew) | grew | shrank);
}

void from_doubles(Float format, const double* __restrict from, i64 n, void* out) {
    if (format == Float::kSingle) {
        for (i64 i = 0; i < n; ++i) static_cast<float*>(out)[i] = float(from[i]);
        return;
    }
    for (i64 at = 0; at < n; at += kBlock) {
        const i64 count = n - at < kBlock ? n - at : kBlock;
        float floats[kBlock];
        for (i64 i = 0; i < count; ++i) floats[i] = round_to_odd(from[at + i]);
        from_floats(format, floats, count, static_cast<u16*>(out) + at);
    }
}

void add_row(Float format, const void* row, i64 n, bool replace, double* totals) {
    const auto add = [replace](const float* __restrict values, i64 count, double* __restrict out) {
        if (replace) {
            for (i64 i = 0; i < count; ++i) out[i] = values[i];
        } else {
            for (i64 i = 0; i < count; ++i) out[i] += values[i];
        }
    };
    if (format == Float::kSingle) return add(static_cast<const float*>(row), n, totals);
    for (i64 at = 0; at < n; at += kBlock) {
        const i64 count = n - at < kBlock ? n - at : kBlock;
        float floats[kBlock];
        to_floats(format, static_cast<const u16*>(row) + at, count, floats);
        add(floats, count, totals + at);
    }
}

void to_integers(const Codec& codec, const void* from, i64 n, i64* __restrict out) {
    with_word(codec.width, [=, is_bool = codec.floating, is_signed = codec.sign != 0](auto word) {
        const auto* __restrict words = static_cast<const decltype(word)*>(from);
        if (sizeof word == 1 && is_bool) {
            for (i64 i = 0; i < n; ++i) out[i] = words[i] != 0;
        } else if (is_signed) {
            for (i64 i = 0; i < n; ++i) out[i] = std::make_signed_t<decltype(word)>(words[i]);
        } else {
            for (i64 i = 0; i < n; ++i) out[i] = i64(words[i]);
        }
    });
}

// With a constant number of `Columns`, a row takes no loop. 0 stands for any number.
template <int Columns, class Value, class T, class F>
void fold_rows(const Value* __restrict rows, i64 n, i64 any_columns, const i64* ranks,
               const Totals<T>& totals, const F& combine) {
    constexpr i64 kAhead = 24, kCachedBytes = 1 << 18, kLine = 64, kPrefetchedBytes = 1024;
    const i64 columns = Columns ? Columns : any_columns, step = totals.step, last = totals.rows - 1;
    const auto row_of = [=, data = totals.data](i64 i) {
        return data + (ranks[i] < last ? ranks[i] : last) * step;
    };
    const auto fold_row = [&](i64 i) {
        T* __restrict out = row_of(i);
        if constexpr (Columns > 0) {
            T next[Columns];
            for (int column = 0; column < Columns; ++column)
                next[column] = combine(out[column], rows[i * Columns + column]);
            std::memcpy(out, next, sizeof next);
        } else {
            // The hardware's own prefetch of the values stops at each page's end.
            const auto coming = reinterpret_cast<std::uintptr_t>(rows + i * columns) + 2 * kPrefetchedBytes;
            for (i64 at = 0; at < columns * i64{sizeof(Value)}; at += kLine)
                __builtin_prefetch(
                    reinterpret_cast<const void*>(coming + at));  // NOLINT(performance-no-int-to-ptr)
            for (i64 column = 0; column < columns; ++column)
                out[column] = combine(out[column], rows[i * columns + column]);
        }
    };
    i64 i = 0;
    if (totals.rows * step * i64{sizeof(T)} > kCachedBytes) {
        const i64 prefetched =
            columns * i64{sizeof(T)} < kPrefetchedBytes ? columns * sizeof(T) : kPrefetchedBytes;
        for (i64 ahead = 0; ahead < kAhead && ahead < n; ++ahead) __builtin_prefetch(row_of(ahead), 1);
        for (; i + kAhead < n; ++i) {
            const T* coming = row_of(i + kAhead);
            __builtin_prefetch(coming, 1);
            if (!Columns) {
                const auto* bytes = reinterpret_cast<const u8*>(coming);
                for (i64 at = kLine; at < prefetched; at += kLine) __builtin_prefetch(bytes + at, 1);
                __builtin_prefetch(coming + columns - 1, 1);
            }
            fold_row(i);
        }
    }
    for (; i < n; ++i) fold_row(i);
}

template <class Value, class T>
void fold(Reduction reduction, const Value* rows, i64 n, i64 columns, const i64* ranks,
          const Totals<T>& totals) {
    const auto with = [&](auto combine) {
        if (columns == 1) return fold_rows<1>(rows, n, columns, ranks, totals, combine);
        if (columns == 2) return fold_rows<2>(rows, n, columns, ranks, totals, combine);
        if (columns == 3) return fold_rows<3>(rows, n, columns, ranks, totals, combine);
        if (columns == 4) return fold_rows<4>(rows, n, columns, ranks, totals, combine);
        fold_rows<0>(rows, n, columns, ranks, totals, combine);
    };
    static constexpr auto is_nan = [](T x) { return x != x; };  // NOLINT(misc-redundant-expression)
    // A NaN replaces any total, and no number replaces a NaN.
    if (reduction == Reduction::kMin) {
        return with([](T total, T x) { return is_nan(x) ? x : x < total ? x : total; });
    }
    if (reduction == Reduction::kMax) {
        return with([](T total, T x) { return is_nan(x) ? x : x > total ? x : total; });
    }
    with([](T total, T x) {
        if constexpr (std::is_integral_v<T>) {
            return T(u64(total) + u64(x));
        } else {
            return total + x;
        }
    });
}

void flag_owned(const i64* __restrict ranks, i64 n, int shift, u32 owners, u32 owner, u8* __restrict flags) {
    for (i64 i = 0; i < n; ++i)
        flags[i] = ((u32(ranks[i]) >> shift) * 0x9E3779B1 >> 16) * owners >> 16 == owner;
}

}  // namespace
}  // namespace uniqbench
