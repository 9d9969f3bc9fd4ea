// Counting, listing and ranking the set entries of bitmaps and of arrays of flags.
#pragma once

#include <cstring>

#include "kernels.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace uniqbench {
namespace {

i64 count_flags(const u8* flags, i64 n) {
    i64 count = 0;
    for (i64 at = 0; at < n; at += 1 << 15) {
        u16 part = 0;
        for (i64 i = at, end = n - at < 1 << 15 ? n : at + (1 << 15); i < end; ++i) part += flags[i];
        count += part;
    }
    return count;
}

void sum_flags(const u8* flags, i64 n, i64 base, i64* out) {
    i64 i = 0;
#ifdef __AVX2__
    for (; i + 8 <= n; i += 8) {
        u64 sums = 0;
        std::memcpy(&sums, flags + i, 8);
        sums *= 0x0101010101010101;  // each byte becomes the sum of those up to it
        const __m128i bytes = _mm_cvtsi64_si128(i64(sums));
        const __m256i before = _mm256_set1_epi64x(base);
        _mm256_storeu_si256((__m256i*)(out + i), before + _mm256_cvtepu8_epi64(bytes));
        _mm256_storeu_si256((__m256i*)(out + i + 4), before + _mm256_cvtepu8_epi64(_mm_srli_si128(bytes, 4)));
        base += i64(sums >> 56);
    }
#endif
    for (; i < n; ++i) out[i] = base += flags[i];
}

// Eight rows with no flag among them share a rank, and are written as vectors.
void spread_ranks(const u8* flags, i64 n, const i64* __restrict ranks, i64 base, i64* __restrict out) {
    i64 i = 0;
    for (; i + 8 <= n; i += 8) {
        u64 sums = 0;
        std::memcpy(&sums, flags + i, 8);
        if (sums <= 1) {
            base += i64(sums);
            for (int k = 0; k < 8; ++k) out[i + k] = ranks[base];
        } else {
            for (int k = 0; k < 8; ++k) out[i + k] = ranks[base += flags[i + k]];
        }
    }
    for (; i < n; ++i) out[i] = ranks[base += flags[i]];
}

template <class Key>
void set_bits(const Key* keys, i64 n, u64* words) {
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) words[keys[i] / 64] |= u64{1} << (keys[i] % 64);
}

constexpr i64 kStretch = 32;

// Whether a set of kSmallSetBins bits holds each of `n` keys, up to kStretch of them.
template <class Key>
bool holds_all(const u64* words, const Key* keys, i64 n) {
#ifdef __AVX2__
    if (n == kStretch && sizeof(Key) == 4) {
        const __m256i set = _mm256_loadu_si256((const __m256i*)words), one = _mm256_set1_epi32(1);
        __m256i found = one;
        for (i64 i = 0; i < kStretch; i += 8) {
            const __m256i key = _mm256_loadu_si256((const __m256i*)(keys + i));
            const __m256i word = _mm256_permutevar8x32_epi32(set, _mm256_srli_epi32(key, 5));
            found &= _mm256_srlv_epi32(word, key & _mm256_set1_epi32(31));
        }
        return _mm256_testc_si256(found, one);
    }
    if (n == kStretch && sizeof(Key) == 1) {
        // Bits 3 to 6 of a key choose a byte in each half of the set, bit 7 the half, and bits 0 to 2 the
        // bit.
        const __m256i key = _mm256_loadu_si256((const __m256i*)keys);
        const __m256i index = _mm256_srli_epi16(key, 3) & _mm256_set1_epi8(15);
        const auto byte_in = [&](const u64* half) {
            return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)half)),
                                       index);
        };
        const __m256i byte = _mm256_blendv_epi8(byte_in(words), byte_in(words + 2), key);
        const __m256i bit =
            _mm256_shuffle_epi8(_mm256_set1_epi64x(i64(0x8040201008040201)), key & _mm256_set1_epi8(7));
        return _mm256_testc_si256(byte, bit);
    }
#endif
    u64 found = 1;
    for (i64 i = 0; i < n; ++i) found &= words[keys[i] / 64] >> keys[i] % 64;
    return found;
}

template <class Key>
bool add_to_small_set(const Key* keys, i64 n, u64* words) {
    bool added = false;
    for (i64 at = 0; at < n; at += kStretch) {
        const i64 count = n - at < kStretch ? n - at : kStretch;
        if (holds_all(words, keys + at, count)) continue;
        set_bits(keys + at, count, words);
        added = true;
    }
    return added;
}

i64 count_bits(const u64* words, i64 n) {
    i64 count = 0;
    for (i64 i = 0; i < n; ++i) count += __builtin_popcountll(words[i]);
    return count;
}

// For each byte, the positions of its set bits, and their number.
struct BitPositions {
    u8 of[256][8] = {}, count[256] = {};
    constexpr BitPositions() {
        for (int byte = 0; byte < 256; ++byte) {
            for (int bit = 0; bit < 8; ++bit) {
                if (byte >> bit & 1) of[byte][count[byte]++] = u8(bit);
            }
        }
    }
};
constexpr BitPositions kBitPositions;

// Lists the set bits of a byte, as `base` plus their position, and returns the end of the list. It always
// writes eight entries, which takes no branch.
template <class T>
T* list_byte(u8 byte, u32 base, T* out) {
#ifdef __AVX2__
    const __m128i positions = _mm_loadl_epi64((const __m128i*)kBitPositions.of[byte]);
    if (sizeof(T) == 2) {
        _mm_storeu_si128((__m128i*)out,
                         _mm_add_epi16(_mm_cvtepu8_epi16(positions), _mm_set1_epi16(short(base))));
    } else {
        _mm256_storeu_si256((__m256i*)out,
                            _mm256_add_epi32(_mm256_cvtepu8_epi32(positions), _mm256_set1_epi32(int(base))));
    }
    return out + __builtin_popcount(byte);
#else
    for (int k = 0; k < 8; ++k) out[k] = T(base + kBitPositions.of[byte][k]);
    return out + kBitPositions.count[byte];
#endif
}

// Gathers the low bit of each byte. The other bits must be clear.
u8 low_bits(u64 bytes) { return u8(bytes * 0x0102040810204080 >> 56); }

// A bit for each byte of `word` that is not zero.
u8 used_bytes(u64 word) {
#ifdef __AVX2__
    return u8(~_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_cvtsi64_si128(i64(word)), _mm_setzero_si128())));
#else
    constexpr u64 kLow = 0x7F7F7F7F7F7F7F7F;
    return low_bits(((((word & kLow) + kLow) | word) & ~kLow) >> 7);
#endif
}

// First lists the bytes that are not zero, and then the bits of those. A loop over each word's bits would
// mispredict its end.
i64 list_bits(const u64* words, i64 n, u32 base, u32* out) {
    constexpr i64 kWords = 64;
    const u32* start = out;
    for (i64 at = 0; at < n; at += kWords) {
        const i64 count = n - at < kWords ? n - at : kWords;
        u16 used[8 * kWords], *end = used;
        for (i64 i = 0; i < count; ++i) end = list_byte(used_bytes(words[at + i]), u32(8 * i), end);
        const auto* bytes = reinterpret_cast<const u8*>(words + at);
        for (const u16* next = used; next < end; ++next)
            out = list_byte(bytes[*next], base + u32(64 * at) + 8 * *next, out);
    }
    return out - start;
}

i64 list_flags(const u8* flags, i64 n, u32 base, u32* out) {
    u64 words[kBlock / 64] = {};
    i64 i = 0;
#ifdef __AVX2__
    for (; i + 32 <= n; i += 32) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i*)(flags + i));
        words[i / 64] |= u64{u32(_mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7)))} << (i % 64);
    }
#endif
    for (; i + 8 <= n; i += 8) {
        u64 bytes = 0;
        std::memcpy(&bytes, flags + i, 8);
        words[i / 64] |= u64{low_bits(bytes)} << (i % 64);
    }
    for (; i < n; ++i) words[i / 64] |= u64{flags[i]} << (i % 64);
    u64 any = 0;
    for (const u64 word : words) any |= word;
    return any ? list_bits(words, (n + 63) / 64, base, out) : 0;
}

void index_bits(const u64* words, i64 n, u32 before, RankedBits* out) {
    for (i64 i = 0; i < n; ++i) {
        const u64 word = words[i];
        out[2 * i] = {u32(word), before};
        out[2 * i + 1] = {u32(word >> 32), before + __builtin_popcount(u32(word))};
        before += __builtin_popcountll(word);
    }
}

void rank_bits(const RankedBits* bitmap, u32* keys, i64 n) {
    constexpr i64 kAhead = 64;
    for (i64 i = 0; i < n && i < kAhead; ++i) __builtin_prefetch(bitmap + keys[i] / 32);
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) {
        if (i + kAhead < n) __builtin_prefetch(bitmap + keys[i + kAhead] / 32);
        const RankedBits entry = bitmap[keys[i] / 32];
        keys[i] = entry.before + __builtin_popcount(entry.bits & ((u32{1} << (keys[i] % 32)) - 1));
    }
}

}  // namespace
}  // namespace uniqbench
