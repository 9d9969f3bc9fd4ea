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

void set_bits(const u32* keys, i64 n, u64* words) {
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) words[keys[i] / 64] |= u64{1} << (keys[i] % 64);
}

bool add_to_small_set(const u32* keys, i64 n, u64* words) {
    constexpr i64 kStretch = 32;
    bool added = false;
    for (i64 at = 0; at < n; at += kStretch) {
        const i64 count = n - at < kStretch ? n - at : kStretch;
#ifdef __AVX2__
        if (count == kStretch) {
            const __m256i set = _mm256_loadu_si256((const __m256i*)words), one = _mm256_set1_epi32(1);
            __m256i found = one;
            for (i64 i = at; i < at + kStretch; i += 8) {
                const __m256i key = _mm256_loadu_si256((const __m256i*)(keys + i));
                const __m256i word = _mm256_permutevar8x32_epi32(set, _mm256_srli_epi32(key, 5));
                found &= _mm256_srlv_epi32(word, key & _mm256_set1_epi32(31));
            }
            if (_mm256_testc_si256(found, one)) continue;
        }
#else
        u64 found = 1;
        for (i64 i = at; i < at + count; ++i) found &= words[keys[i] / 64] >> keys[i] % 64;
        if (found) continue;
#endif
        set_bits(keys + at, count, words);
        added = true;
    }
    return added;
}

bool add_bytes_to_small_set(const u8* keys, i64 n, u64* words) {
    constexpr i64 kStretch = 32;
    bool added = false;
    for (i64 at = 0; at < n; at += kStretch) {
        const i64 count = n - at < kStretch ? n - at : kStretch;
#ifdef __AVX2__
        if (count == kStretch) {
            // Bits 3 to 6 of a key choose a byte in each half of the set, bit 7 the half, and bits 0 to 2 the
            // bit.
            const __m256i key = _mm256_loadu_si256((const __m256i*)(keys + at));
            const __m256i index = _mm256_srli_epi16(key, 3) & _mm256_set1_epi8(15);
            const auto byte_in = [&](const u64* half) {
                return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)half)),
                                           index);
            };
            const __m256i byte = _mm256_blendv_epi8(byte_in(words), byte_in(words + 2), key);
            const __m256i bit =
                _mm256_shuffle_epi8(_mm256_set1_epi64x(i64(0x8040201008040201)), key & _mm256_set1_epi8(7));
            if (_mm256_testc_si256(byte, bit)) continue;
        }
#endif
        u32 widened[kStretch];
        for (i64 i = 0; i < count; ++i) widened[i] = keys[at + i];
        added |= add_to_small_set(widened, count, words);
    }
    return added;
}

i64 count_bits(const u64* words, i64 n) {
    i64 count = 0;
    for (i64 i = 0; i < n; ++i) count += __builtin_popcountll(words[i]);
    return count;
}

// For each byte, the positions of its set bits.
struct BitPositions {
    u8 of[256][8] = {};
    constexpr BitPositions() {
        for (int byte = 0; byte < 256; ++byte) {
            for (int bit = 0, count = 0; bit < 8; ++bit) {
                if (byte >> bit & 1) of[byte][count++] = u8(bit);
            }
        }
    }
};
constexpr BitPositions kBitPositions;

// Writes several entries at a time whether or not they exist, which spares most mispredicted branches.
__attribute__((always_inline)) inline u32* list_word(u64 word, u32 base, u32* out) {
    u32* end = out + __builtin_popcountll(word);
    if (end - out <= 8) {
        do {
            for (int k = 0; k < 4; ++k, word &= word - 1) {
#ifdef __BMI__
                u32 bit = u32(_tzcnt_u64(word));
#else
                u32 bit = __builtin_ctzll(word | u64{1} << 63);
#endif
                asm("" : "+r"(bit));  // or GCC gathers the four into a vector, which is slower
                *out++ = base + bit;
            }
        } while (word);
        return end;
    }
    for (u32 at = 0; at < 64; at += 8) {
        const u8 byte = u8(word >> at);
#ifdef __AVX2__
        const __m256i bits = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)kBitPositions.of[byte]));
        _mm256_storeu_si256((__m256i*)out, _mm256_add_epi32(bits, _mm256_set1_epi32(int(base + at))));
#else
        for (int k = 0; k < 8; ++k) out[k] = base + at + kBitPositions.of[byte][k];
#endif
        out += __builtin_popcount(byte);
    }
    return end;
}

i64 list_bits(const u64* words, i64 n, u32 base, u32* out) {
    const u32* start = out;
    for (i64 at = 0; at < n; at += 64) {
        const i64 count = n - at < 64 ? n - at : 64;
        u64 used = 0;
        i64 i = 0;
#ifdef __AVX2__
        for (; i + 4 <= count; i += 4) {
            const __m256i empty = _mm256_cmpeq_epi64(_mm256_loadu_si256((const __m256i*)(words + at + i)),
                                                     _mm256_setzero_si256());
            used |= u64(_mm256_movemask_pd(_mm256_castsi256_pd(empty)) ^ 15) << i;
        }
#endif
        for (; i < count; ++i) used |= u64{words[at + i] != 0} << i;
        for (; used; used &= used - 1) {
            const i64 word = at + __builtin_ctzll(used);
            out = list_word(words[word], base + u32(64 * word), out);
        }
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
        words[i / 64] |= (bytes * 0x0102040810204080 >> 56) << (i % 64);  // gathers each byte's low bit
    }
    for (; i < n; ++i) words[i / 64] |= u64{flags[i]} << (i % 64);
    return list_bits(words, (n + 63) / 64, base, out);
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
