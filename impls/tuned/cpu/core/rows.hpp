// Comparing and hashing whole rows. Their words are contiguous.
#pragma once

#include "matrix.hpp"

namespace uniqbench {

template <class T>
T load(const u8* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

// One word's key, as the kernels in ../simd/words.hpp compute it.
inline u64 key_at(const Codec& codec, const u8* row, i64 column) {
    const u8* at = row + column * codec.width;
    const u64 word = codec.width == 4   ? load<u32>(at)
                     : codec.width == 8 ? load<u64>(at)
                     : codec.width == 2 ? load<u16>(at)
                                        : *at;
    if (!codec.floating) return word ^ codec.sign;
    const u64 zero = codec.sign - 1, magnitude = word & zero, negative = word & codec.sign ? ~u64{0} : 0;
    if (magnitude > codec.limit || word == codec.odd_nan) return zero + codec.nan;
    return zero + ((magnitude ^ negative) - negative);
}

inline u64 nan_key(const Codec& codec) { return codec.sign - 1 + codec.nan; }

inline bool same_bytes(const u8* a, const u8* b, i64 bytes) {
    if (bytes == 4) return load<u32>(a) == load<u32>(b);
    if (bytes < 8 || bytes > 64) return !std::memcmp(a, b, bytes);
    const auto differ = [=](i64 at) { return load<u64>(a + at) ^ load<u64>(b + at); };
    u64 bits = differ(0) | differ(bytes - 8);
    if (bytes > 16) bits |= differ(8) | differ(bytes - 16);
    if (bytes > 32) bits |= differ(16) | differ(bytes - 24);
    if (bytes > 48) bits |= differ(24) | differ(bytes - 32);
    return !bits;
}

// The same as `mismatch`, in vectors.
inline i64 mismatch_in_vectors(const Codec& codec, const u8* a, const u8* b, i64 begin, i64 end) {
    u8 flags[kBlock];
    for (i64 at = begin, n = 32; at < end; at += n, n = std::min(2 * n, kBlock)) {
        n = std::min(n, end - at);
        simd->differ(codec, a + at * codec.width, b + at * codec.width, n, false, flags);
        if (const void* found = std::memchr(flags, 1, n)) return at + (static_cast<const u8*>(found) - flags);
    }
    return end;
}

// The first column in [begin, end) where two rows have different keys, or `end`.
inline i64 mismatch(const Codec& codec, const u8* a, const u8* b, i64 begin, i64 end) {
    constexpr i64 kStride = 32, kFewColumns = 12;
    const int shift = __builtin_ctz(codec.width);
    const i64 bytes = end << shift;
    const auto differing_bits = [=](i64 at) { return load<u64>(a + at) ^ load<u64>(b + at); };
    i64 at = begin << shift;
    while (at + kStride <= bytes &&
           !(differing_bits(at) | differing_bits(at + 8) | differing_bits(at + 16) | differing_bits(at + 24)))
        at += kStride;
    for (; at + 8 <= bytes; at += 8) {
        if (const u64 bits = differing_bits(at)) {
            at += __builtin_ctzll(bits) / 8;
            break;
        }
    }
    // Words may differ and yet have one key. Where +0 meets -0, it is likely to do so again.
    for (i64 column = at >> shift; column < end; ++column) {
        if (key_at(codec, a, column) != key_at(codec, b, column)) return column;
        if (end - column > kFewColumns) return mismatch_in_vectors(codec, a, b, column + 1, end);
    }
    return end;
}

// Negative, zero or positive as row `a` sorts before, with or after `b`, from column `begin` on.
inline int compare_rows(const Matrix& matrix, const u8* a, const u8* b, i64 begin = 0) {
    const i64 column = mismatch(matrix.codec, a, b, begin, matrix.columns);
    if (column == matrix.columns) return 0;
    return key_at(matrix.codec, a, column) < key_at(matrix.codec, b, column) ? -1 : 1;
}

// Hashes the bytes of a row of at least eight. The products are independent, so that they overlap.
inline u64 hash_row(const u8* row, i64 bytes) {
    const u64 seed = kSeed;
    u64 salt = seed * kGoldenRatio, sum = 0;
    i64 at = 0;
    for (; at + 16 < bytes; at += 16, salt += 0xD6E8FEB86659FD93) {
        sum += mix(load<u64>(row + at) ^ seed, load<u64>(row + at + 8) ^ salt);
    }
    sum += mix(load<u64>(row + std::min(at, bytes - 8)) ^ seed, load<u64>(row + bytes - 8) ^ salt);
    return scramble(sum);
}

}  // namespace uniqbench
