// The hash table's inner loops.
#pragma once

#include "kernels.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace uniqbench {
namespace {

// In 32-bit arithmetic, which every instruction set has in vectors.
bool hash(u64* __restrict keys, i64 n, u64 seed, u32 size, u32* __restrict out) {
    const u32 first = u32(seed) | 1, second = u32(seed >> 32) | 1;
    u32 most = 0;
    for (i64 i = 0; i < n; ++i) {
        const u32 low = u32(keys[i]), high = u32(keys[i] >> 32);
        u32 h = (high ^ high >> 15) * first;
        h = (h ^ h >> 13) + low;
        h = (h ^ h >> 16) * second;
        h = (h ^ h >> 15) * 0x9E3779B1;
        out[i] = u32(u64{h} * size >> 32) & -kSlotGroup;
        most = (low & high) > most ? low & high : most;
        ++keys[i];
    }
    return most == UINT32_MAX;
}

// The vector load races with other threads, harmlessly: a slot changes once, from 0, x86 reads each aligned
// word whole, and a stale 0 is only a miss.
__attribute__((no_sanitize("thread"))) void look_up(const u64* slots, i64 size, const u64* __restrict entries,
                                                    u64 mask, i64 n, u32* __restrict places,
                                                    u8* __restrict missed) {
    constexpr i64 kAhead = 32, kCachedSlots = 1 << 15;
    const i64 prefetched = size > kCachedSlots ? n : 0;
    for (i64 i = 0; i < prefetched && i < kAhead; ++i) __builtin_prefetch(slots + places[i]);
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) {
        if (i < prefetched - kAhead) __builtin_prefetch(slots + places[i + kAhead]);
        const u32 place = places[i];
        u32 hits = 0;
#ifdef __AVX2__
        const __m256i seen = _mm256_loadu_si256((const __m256i*)(slots + place));
        const __m256i difference =
            (seen ^ _mm256_set1_epi64x(i64(entries[i]))) & _mm256_set1_epi64x(i64(mask));
        hits =
            _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(difference, _mm256_setzero_si256())));
#else
        for (int slot = 0; slot < kSlotGroup; ++slot) {
            hits |= u32{((__atomic_load_n(slots + place + slot, __ATOMIC_RELAXED) ^ entries[i]) & mask) == 0}
                    << slot;
        }
#endif
        places[i] = place + __builtin_ctz(hits | 1 << kSlotGroup) % kSlotGroup, missed[i] = !hits;
    }
}

void count_small(const u32* numbers, i64 n, i64 bins, u32* counts) {
    typedef u8 Bytes __attribute__((vector_size(32)));
    typedef u64 Words __attribute__((vector_size(32)));
    Bytes vectors[kBlock / 32];
    u8* bytes = reinterpret_cast<u8*>(vectors);
    for (i64 i = 0; i < n; ++i) bytes[i] = u8(numbers[i]);
    for (i64 i = n; i < kBlock; ++i) bytes[i] = 255;
    for (i64 bin = 0; bin < bins; ++bin) {
        Bytes hits = {};
        for (const Bytes& vector : vectors) hits -= Bytes(vector == u8(bin));
        const u64 sums = Words(hits)[0] + Words(hits)[1] + Words(hits)[2] + Words(hits)[3];
        counts[bin] += u32(((sums + (sums >> 8)) & 0x00FF00FF00FF00FF) * 0x0001000100010001 >> 48);
    }
}

}  // namespace
}  // namespace uniqbench
