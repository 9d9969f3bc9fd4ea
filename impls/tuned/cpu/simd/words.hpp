// Loops over a column's words, written for the compiler to vectorise.
#pragma once

#include <cstring>
#include <type_traits>

#include "kernels.hpp"

namespace uniqbench {
namespace {

template <class W>
struct IntegerCodec {
    using Word = W;
    W sign;

    explicit IntegerCodec(const Codec& codec) : sign(static_cast<W>(codec.sign)) {}
    W key(W word) const { return word ^ sign; }
    W word(W key) const { return key ^ sign; }
    W unequal(W a, W b, W) const { return -W(a != b); }
    W zero_kind(W) const { return 0; }
};

template <class W>
struct FloatCodec {
    using Word = W;
    using Signed = std::make_signed_t<W>;
    static constexpr W kZero = W(~W{0}) >> 1;  // the key of both zeros, and the mask of a magnitude
    W limit, nan, odd_nan;

    explicit FloatCodec(const Codec& codec)
        : limit(W(codec.limit)), nan(W(codec.nan)), odd_nan(W(codec.odd_nan)) {}
    W key(W word) const {
        const W negative = Signed(word) < 0 ? W(~W{0}) : 0;
        const W offset = W(W(word & kZero) ^ negative) - negative;
        return kZero + (is_nan(word) ? nan : offset);
    }
    W word(W key) const { return Signed(key) < 0 || key == kZero ? W(key - kZero) : W(~key); }
    bool is_nan(W word) const {
        return (Signed(word & kZero) > Signed(limit)) | (sizeof(W) == 1 && word == odd_nan);
    }
    // All ones if the keys differ, or if both words are NaN and `split` is all ones. Masks, since GCC does
    // not vectorise a comparison of the keys.
    W unequal(W a, W b, W split) const {
        const W a_nan = -W(is_nan(a)), b_nan = -W(is_nan(b));
        const W differ = W(-W(a != b)) & W(-W(((a | b) & kZero) != 0));
        return (differ & ~(a_nan & b_nan)) | (a_nan ^ b_nan) | (a_nan & split);
    }
    // kZero for +0, its complement for -0, and otherwise 0.
    W zero_kind(W word) const { return word & kZero ? W{0} : W(Signed(word) < 0 ? word : kZero); }
};

template <class F>
void with_word(int width, const F& body) {
    if (width == 8) return body(u64{});
    if (width == 4) return body(u32{});
    if (width == 2) return body(u16{});
    body(u8{});
}

template <class F>
void with_codec(const Codec& codec, const F& body) {
    with_word(codec.width, [&](auto word) {
        if (codec.floating) return body(FloatCodec<decltype(word)>(codec), word);
        body(IntegerCodec<decltype(word)>(codec), word);
    });
}

// `zero` is the union of the words' `zero_kind`.
template <class W>
void widen_range(Range& range, W least, W most, W any, W all, W zero) {
    range = {least < range.low ? least : range.low,
             most > range.high ? most : range.high,
             range.any_bits | any,
             range.all_bits & all,
             range.positive_zero || (zero & 1),
             range.negative_zero || zero >> (8 * sizeof(W) - 1)};
}

// Most 64-bit integers lie within 2^31 of the first, and their offsets can be compared in 32-bit lanes, for
// which AVX2 has a minimum and a maximum. False if they lie further apart, or there is no gain.
bool survey_offsets([[maybe_unused]] u64 sign, [[maybe_unused]] const u64* words, [[maybe_unused]] i64 n,
                    [[maybe_unused]] Range& range) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    constexpr u64 kHalf = u64{1} << 31;
    typedef u64 Words __attribute__((vector_size(32)));
    typedef u32 Halves __attribute__((vector_size(32)));
    const u64 first = words[0] ^ sign, base = (first - kHalf) ^ sign;
    if (n < 16 || first < kHalf || first > ~kHalf || (words[n - 1] - base) >> 32) return false;
    Words any = {};
    Halves low = ~Halves{}, high = {};
    const auto add = [&](i64 at) {
        Words offsets;
        std::memcpy(&offsets, words + at, sizeof offsets);
        offsets -= base;
        any |= offsets;
        low = Halves(offsets) < low ? Halves(offsets) : low;
        high = Halves(offsets) > high ? Halves(offsets) : high;
    };
#pragma GCC unroll 4
    for (i64 at = 0; at < n - 4; at += 4) add(at);
    add(n - 4);
    u64 bits = 0, least = kHalf, most = kHalf;
    for (int lane = 0; lane < 4; ++lane) {
        bits |= any[lane];
        least = low[2 * lane] < least ? low[2 * lane] : least;
        most = high[2 * lane] > most ? high[2 * lane] : most;
    }
    if (bits >> 32) return false;
    // Keys and offsets agree on the lowest bit that varies, which is the only one that a range has to tell.
    const u64 varying = least == most ? 0 : bits;
    widen_range<u64>(range, first - kHalf + least, first - kHalf + most, first | varying, first & ~varying,
                     0);
    return true;
#else
    return false;
#endif
}

void survey(const Codec& rules, const void* from, i64 n, Range& range) {
    if (rules.width == 8 && !rules.floating && n &&
        survey_offsets(rules.sign, static_cast<const u64*>(from), n, range))
        return;
    with_codec(rules, [&](auto codec, auto word) {
        using W = decltype(word);
        using Signed = std::make_signed_t<W>;  // AVX2 compares 64-bit integers only as signed
        constexpr W kTop = W(W{1} << (8 * sizeof(W) - 1));
        const W* words = static_cast<const W*>(from);
        // Two halves side by side, since a minimum of 64-bit lanes has a long latency.
        Signed low = Signed(kTop - 1), high = Signed(kTop), low2 = low, high2 = high;
        W any = 0, all = W(~W{0}), zero = 0;
        const i64 half = (n + 1) / 2;
        const W* rest = words + (n - half);
        for (i64 i = 0; i < half; ++i) {
            const W a = codec.key(words[i]), b = codec.key(rest[i]);
            const auto x = Signed(a ^ kTop), y = Signed(b ^ kTop);
            low = x < low ? x : low, high = x > high ? x : high;
            low2 = y < low2 ? y : low2, high2 = y > high2 ? y : high2;
            any |= a | b, all &= a & b;
            zero |= codec.zero_kind(words[i]) | codec.zero_kind(rest[i]);
        }
        widen_range<W>(range, W(low < low2 ? low : low2) ^ kTop, W(high > high2 ? high : high2) ^ kTop, any,
                       all, zero);
    });
}

void survey_columns(const Codec& rules, const u8* from, i64 step, i64 n, i64 length, i64 columns,
                    Range* ranges) {
    with_codec(rules, [&](auto codec, auto word) {
        using W = decltype(word);
        using Signed = std::make_signed_t<W>;
        constexpr W kTop = W(W{1} << (8 * sizeof(W) - 1));
        constexpr i64 kMaxLength = kMaxSurveyedBytes / sizeof(W), kStretches = 4;
        Signed low[kMaxLength], high[kMaxLength];
        W any[kMaxLength], all[kMaxLength], zero[kMaxLength];
        for (i64 i = 0; i < length; ++i) {
            low[i] = Signed(kTop - 1);
            high[i] = Signed(kTop);
            any[i] = zero[i] = 0;
            all[i] = W(~W{0});
        }
        // Several stretches at a time, to load and store those arrays less often. The last may repeat.
        for (i64 at = 0; at < n; at += kStretches) {
            const W* words[kStretches];
            for (i64 k = 0; k < kStretches; ++k)
                words[k] = reinterpret_cast<const W*>(from + (at + k < n ? at + k : n - 1) * step);
            for (i64 i = 0; i < length; ++i) {
#pragma GCC unroll 4
                for (const W* stretch : words) {
                    const W key = codec.key(stretch[i]);
                    const auto ordered = Signed(key ^ kTop);
                    low[i] = ordered < low[i] ? ordered : low[i];
                    high[i] = ordered > high[i] ? ordered : high[i];
                    any[i] |= key;
                    all[i] &= key;
                    zero[i] |= codec.zero_kind(stretch[i]);
                }
            }
        }
        for (i64 start = 0; start < length; start += columns) {
            for (i64 column = 0, i = start; column < columns && i < length; ++column, ++i)
                widen_range<W>(ranges[column], W(low[i]) ^ kTop, W(high[i]) ^ kTop, any[i], all[i], zero[i]);
        }
    });
}

template <class Key>
void pack(const Codec& rules, const Field& field, const void* from, i64 n, Key* to, bool add, Key top) {
    with_codec(rules, [=](auto codec, auto word) {
        using W = decltype(word);
        using Wide = std::conditional_t<sizeof(W) == 8, u64, u32>;
        const W* __restrict words = static_cast<const W*>(from);
        Key* __restrict keys = to;
        const W low = W(field.low);
        const auto loop = [&](int drop, int shift, bool adding) {
            for (i64 i = 0; i < n; ++i) {
                Key key = Key(Wide(W(codec.key(words[i]) - low)) >> drop) << shift;
                if (adding) key |= keys[i];
                keys[i] = sizeof(Key) == 4 && key > top ? top : key;
            }
        };
        // A single column seldom needs the shifts, which would take half of the time.
        if (!field.drop && !field.shift && !add) return loop(0, 0, false);
        loop(field.drop, field.shift, add);
    });
}

template <class Key>
void unpack(const Codec& rules, const Field& field, const Key* from, i64 n, void* to) {
    with_codec(rules, [=](auto codec, auto word) {
        using W = decltype(word);
        using Wide = std::conditional_t<sizeof(W) == 8, u64, u32>;
        const Key* __restrict keys = from;
        W* __restrict words = static_cast<W*>(to);
        const Key mask = field.bits ? Key(~u64{0} >> (64 - field.bits)) : 0;
        const W low = W(field.low);
        const int drop = field.drop, shift = field.shift;
        for (i64 i = 0; i < n; ++i) words[i] = codec.word(W(W(Wide(keys[i] >> shift & mask) << drop) + low));
    });
}

void gather(int width, const u8* from, i64 step, i64 n, void* to) {
    with_word(width, [=](auto word) {
        using W = decltype(word);
        W* __restrict words = static_cast<W*>(to);
        const W* __restrict source = reinterpret_cast<const W*>(from);
        const auto copy = [&](auto stride) {
            for (i64 i = 0; i < n; ++i) words[i] = source[i * stride];
        };
        // A constant stride compiles to shuffles.
        if (step == 2 * sizeof(W)) return copy(std::integral_constant<i64, 2>{});
        if (step == 3 * sizeof(W)) return copy(std::integral_constant<i64, 3>{});
        if (step == 4 * sizeof(W)) return copy(std::integral_constant<i64, 4>{});
        const u8* next = from;
#pragma GCC unroll 8
        for (i64 i = 0; i < n; ++i, next += step) {
            W value = *reinterpret_cast<const W*>(next);
            asm("" : "+r"(value));  // or GCC assembles vectors word by word, which is slower
            words[i] = value;
        }
    });
}

void scatter(int width, const void* from, i64 n, u8* out, i64 step) {
    with_word(width, [=](auto word) {
        const auto* words = static_cast<const decltype(word)*>(from);
#pragma GCC unroll 4
        for (i64 i = 0; i < n; ++i) std::memcpy(out + i * step, words + i, sizeof word);
    });
}

void differ(const Codec& rules, const void* left, const void* right, i64 n, bool split_nan, u8* to) {
    with_codec(rules, [=](auto codec, auto word) {
        using W = decltype(word);
        const W *a = static_cast<const W*>(left), *b = static_cast<const W*>(right);
        u8* __restrict flags = to;
        const W split = -W(split_nan);
        for (i64 i = 0; i < n; ++i) flags[i] = u8(codec.unequal(a[i], b[i], split) & 1);
    });
}

bool ascends(const Codec& rules, const void* from, i64 pairs) {
    bool descends = false;
    with_codec(rules, [&](auto codec, auto word) {
        using W = decltype(word);
        const W* words = static_cast<const W*>(from);
        W any = 0;
        for (i64 i = 0; i < pairs; ++i) any |= -W(codec.key(words[i]) > codec.key(words[i + 1]));
        descends = any != 0;
    });
    return !descends;
}

template <class Key>
void cells(const Key* __restrict keys, i64 n, Key low, Key high, int shift, u32* __restrict out) {
    for (i64 i = 0; i < n; ++i) {
        const Key above = keys[i] < low ? low : keys[i];
        out[i] = u32(((above > high ? high : above) - low) >> shift);
    }
}

void widen(const u32* from, i64 n, i64* out) {
    for (i64 i = 0; i < n; ++i) out[i] = from[i];
}

}  // namespace
}  // namespace uniqbench
