// Moving the keys that pass a test together: quicksort's partition, and the removal of repeats.
#pragma once

#include "kernels.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace uniqbench {
namespace {

// Each `Lanes` has: `load` and `store`; `less` and `unequal`, which give a bit for each lane; and `arrange`,
// which moves the lanes whose bit is set to the front, in order, and the others behind them.
#if defined(__AVX512F__)

// For each choice among eight lanes, their new order, in four bits each.
struct Orders {
    u32 of[256] = {};
    constexpr Orders() {
        for (int bits = 0; bits < 256; ++bits) {
            for (int turn = 0, count = 0; turn < 16; ++turn) {
                if ((bits >> turn % 8 & 1) == (turn < 8)) of[bits] |= u32(turn % 8) << 4 * count++;
            }
        }
    }
};
constexpr Orders kOrders;

template <class Key>
struct Lanes {
    static constexpr int kCount = 64 / sizeof(Key);
    static constexpr bool kWide = sizeof(Key) == 8;

    static __m512i load(const Key* from) { return _mm512_loadu_si512(from); }
    static void store(Key* out, __m512i v) { _mm512_storeu_si512(out, v); }
    static u32 less(__m512i v, Key pivot) {
        return kWide ? _mm512_cmplt_epu64_mask(v, _mm512_set1_epi64(i64(pivot)))
                     : _mm512_cmplt_epu32_mask(v, _mm512_set1_epi32(int(pivot)));
    }
    static u32 unequal(__m512i a, __m512i b) {
        return kWide ? _mm512_cmpneq_epu64_mask(a, b) : _mm512_cmpneq_epu32_mask(a, b);
    }
    // Compresses within registers: a compressing store to memory is microcoded on Zen 4.
    static __m512i arrange(__m512i v, u32 bits) {
        if (kWide) {
            const __m512i shifts = _mm512_setr_epi64(0, 4, 8, 12, 16, 20, 24, 28);
            return _mm512_permutexvar_epi64(_mm512_set1_epi32(int(kOrders.of[bits])) >> shifts, v);
        }
        const __m512i backwards = _mm512_setr_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
        const __m512i rest = _mm512_mask_compress_epi32(v, _knot_mask16(__mmask16(bits)), v);
        return _mm512_mask_compress_epi32(_mm512_permutexvar_epi32(backwards, rest), __mmask16(bits), v);
    }
};

#elif defined(__AVX2__)

template <class Key>
struct Lanes {
    static constexpr int kCount = 32 / sizeof(Key);
    static constexpr bool kWide = sizeof(Key) == 8;

    static __m256i load(const Key* from) { return _mm256_loadu_si256((const __m256i*)from); }
    static void store(Key* out, __m256i v) { _mm256_storeu_si256((__m256i*)out, v); }
    static u32 less(__m256i v, Key pivot) {
        const __m256i sign = splat(~(~Key{0} >> 1)), a = splat(pivot) ^ sign, b = v ^ sign;
        return bits_of(kWide ? _mm256_cmpgt_epi64(a, b) : _mm256_cmpgt_epi32(a, b));
    }
    static u32 unequal(__m256i a, __m256i b) {
        return bits_of(kWide ? _mm256_cmpeq_epi64(a, b) : _mm256_cmpeq_epi32(a, b)) ^ ((1 << kCount) - 1);
    }
    static __m256i arrange(__m256i v, u32 bits) {
        static constexpr Orders kOrders;
        return _mm256_permutevar8x32_epi32(v, _mm256_load_si256((const __m256i*)kOrders.of[bits]));
    }

private:
    static __m256i splat(Key key) {
        return kWide ? _mm256_set1_epi64x(i64(key)) : _mm256_set1_epi32(int(key));
    }
    static u32 bits_of(__m256i mask) {
        return kWide ? _mm256_movemask_pd(_mm256_castsi256_pd(mask))
                     : _mm256_movemask_ps(_mm256_castsi256_ps(mask));
    }
    struct Orders {
        alignas(32) int of[1 << kCount][8] = {};
        constexpr Orders() {
            for (int bits = 0; bits < 1 << kCount; ++bits) {
                for (int turn = 0, count = 0; turn < 16; ++turn) {
                    if ((bits >> (turn % 8 * kCount / 8) & 1) == (turn < 8)) of[bits][count++] = turn % 8;
                }
            }
        }
    };
};

#else

template <class Key>
struct Lanes {
    static constexpr int kCount = 1;

    static Key load(const Key* from) { return *from; }
    static void store(Key* out, Key key) { *out = key; }
    static u32 less(Key key, Key pivot) { return key < pivot; }
    static u32 unequal(Key a, Key b) { return a != b; }
    static Key arrange(Key key, u32) { return key; }
};

#endif

template <class Key>
i64 count_lanes(u32 bits) {
    return Lanes<Key>::kCount == 1 ? bits : __builtin_popcount(bits);
}

// Copies the keys below `pivot` to the front of `out` and the rest to its back. Returns the number below.
// Each vector is stored at both ends, and what is out of place is overwritten later. Needs three vectors or
// more.
template <class Key>
i64 partition(const Key* from, i64 n, Key pivot, Key* out) {
    using L = Lanes<Key>;
    const i64 odd = n % L::kCount;
    i64 below = 0;
    if (odd) {
        const auto v = L::load(from);
        const u32 used = (1 << odd) - 1, bits = L::less(v, pivot) & used;
        const auto arranged = L::arrange(v, bits | (((1 << L::kCount) - 1) & ~used));
        L::store(out, arranged), L::store(out + n - L::kCount, arranged);
        below = count_lanes<Key>(bits);
    }
#pragma GCC unroll 2
    for (i64 i = odd; i < n; i += L::kCount) {
        const auto v = L::load(from + i);
        const u32 bits = L::less(v, pivot);
        const auto arranged = L::arrange(v, bits);
        L::store(out + below, arranged), L::store(out + (n - L::kCount - i) + below, arranged);
        below += count_lanes<Key>(bits);
    }
    return below;
}

template <class Key>
i64 drop_repeats(const Key* keys, i64 n, Key* out) {
    using L = Lanes<Key>;
    // Looks ahead rather than back, so that a store never reaches a key that is still to be read.
    i64 i = 0, count = 0;
    // Loads several vectors before it stores any, since a load may wait for the address of an earlier store.
    constexpr int kVectors = 4;
    for (; i + kVectors * L::kCount < n; i += kVectors * L::kCount) {
        decltype(L::load(keys)) kept[kVectors];
        u32 bits[kVectors];
#pragma GCC unroll 4
        for (int k = 0; k < kVectors; ++k) {
            const auto v = L::load(keys + i + k * L::kCount);
            bits[k] = L::unequal(v, L::load(keys + i + k * L::kCount + 1));
            kept[k] = L::arrange(v, bits[k]);
        }
#pragma GCC unroll 4
        for (int k = 0; k < kVectors; ++k) {
            L::store(out + count, kept[k]);
            count += count_lanes<Key>(bits[k]);
        }
    }
    for (; i < n; ++i) {
        out[count] = keys[i];
        count += i + 1 == n || keys[i] != keys[i + 1];
    }
    return count;
}

}  // namespace
}  // namespace uniqbench
