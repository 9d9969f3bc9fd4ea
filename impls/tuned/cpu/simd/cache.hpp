// The inner loops of the direct-mapped cache in ../strategies/hash_cache.cpp.
//
// The work is cut into short loops. One that both reads the cache and appends to a list runs several times
// slower, since each load then waits for the address of the store before it.
#pragma once

#include "bits.hpp"

namespace uniqbench {
namespace {

// The position in `cache.entries` of a key's slot, from its two halves. `Word` is u32, or a vector of them.
template <bool Numbered, class Key, class Word>
Word place_of(const KeyCache<Key>& cache, Word low, Word high) {
    // A product keeps little of a half's top bits, so those of the high half go into the low one too.
    const Word hash = (low ^ high >> 16) * cache.factors[0] + high * cache.factors[1];
    return (hash >> cache.shift) * (Numbered ? 2 : 1);
}

template <bool Numbered, class Key>
u32 place_of(const KeyCache<Key>& cache, Key key) {
    return place_of<Numbered>(cache, u32(key), u32(u64{key} >> 32));
}

template <class Key>
void fill_cache(const KeyCache<Key>& shared, bool numbered, const Key* keys, i64 n) {
    const KeyCache<Key> cache = shared;
    const i64 slots = i64{1} << (32 - cache.shift);
    const Key first = keys[0];
    if (!numbered) {
        for (i64 i = 0; i < slots; ++i) cache.entries[i] = first;
        for (i64 i = 1; i < n; ++i) cache.entries[place_of<false>(cache, keys[i])] = keys[i];
        return;
    }
    for (i64 i = 0; i < 2 * slots; ++i) cache.entries[i] = i % 2 ? 0 : first;
    for (i64 i = 1; i < n; ++i) {
        Key* slot = cache.entries + place_of<true>(cache, keys[i]);
        slot[0] = keys[i];
        slot[1] = Key(i);
    }
}

#ifdef __AVX2__

// The same for eight keys.
template <bool Numbered, class Key>
void place_eight(const KeyCache<Key>& cache, const Key* keys, u32* places) {
    typedef u32 Words __attribute__((vector_size(32)));
    const auto first = __m256(_mm256_loadu_si256((const __m256i*)keys));
    Words low = Words(first), high = {};
    if (sizeof(Key) == 8) {
        const auto second = __m256(_mm256_loadu_si256((const __m256i*)keys + 1));
        low = Words(_mm256_shuffle_ps(first, second, 0x88));
        high = Words(_mm256_shuffle_ps(first, second, 0xDD));
    }
    const auto found = __m256i(place_of<Numbered>(cache, low, high));
    _mm256_storeu_si256((__m256i*)places, sizeof(Key) == 8 ? _mm256_permute4x64_epi64(found, 0xD8) : found);
}

// These gather with plain loads, which are quicker than the gather instruction on Zen 3 and on Intel's CPUs
// with the Downfall mitigation. This one takes eight bytes from each of four places.
template <class Key>
__m256i gather_four(const Key* entries, u32 a, u32 b, u32 c, u32 d) {
    const auto at = [=](u32 place) {
        return _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i*)(entries + place)));
    };
    return _mm256_blend_epi32(_mm256_blend_epi32(at(a), at(b), 0x0C), _mm256_blend_epi32(at(c), at(d), 0xC0),
                              0xF0);
}

// Looks up eight keys, and returns a bit for each that is in its slot.
template <bool Numbered>
int find_eight(const u32* keys, const u32* entries, const u32* places, u32* numbers) {
    __m256 found;
    if (Numbered) {
        const auto a = __m256(gather_four(entries, places[0], places[1], places[4], places[5]));
        const auto b = __m256(gather_four(entries, places[2], places[3], places[6], places[7]));
        found = _mm256_shuffle_ps(a, b, 0x88);
        _mm256_storeu_si256((__m256i*)numbers, __m256i(_mm256_shuffle_ps(a, b, 0xDD)));
    } else {
        const auto at = [=](int i) { return __m256(_mm256_set1_epi32(int(entries[places[i]]))); };
        const auto pair = [=](int i) { return _mm256_blend_ps(at(i), at(i + 1), 0xAA); };
        found = _mm256_blend_ps(_mm256_blend_ps(pair(0), pair(2), 0xCC),
                                _mm256_blend_ps(pair(4), pair(6), 0xCC), 0xF0);
    }
    const __m256i wanted = _mm256_loadu_si256((const __m256i*)keys);
    return _mm256_movemask_ps(__m256(_mm256_cmpeq_epi32(__m256i(found), wanted)));
}

template <bool Numbered>
int find_eight(const u64* keys, const u64* entries, const u32* places, u32* numbers) {
    __m256i found[2];
    if (Numbered) {
        const auto slots = [=](int i) {
            return _mm256_loadu2_m128i((const __m128i*)(entries + places[i + 2]),
                                       (const __m128i*)(entries + places[i]));
        };
        const __m256i a = slots(0), b = slots(1), c = slots(4), d = slots(5);
        found[0] = _mm256_unpacklo_epi64(a, b);
        found[1] = _mm256_unpacklo_epi64(c, d);
        const __m256 narrowed =
            _mm256_shuffle_ps(__m256(_mm256_unpackhi_epi64(a, b)), __m256(_mm256_unpackhi_epi64(c, d)), 0x88);
        _mm256_storeu_si256((__m256i*)numbers, _mm256_permute4x64_epi64(__m256i(narrowed), 0xD8));
    } else {
        found[0] = gather_four(entries, places[0], places[1], places[2], places[3]);
        found[1] = gather_four(entries, places[4], places[5], places[6], places[7]);
    }
    const auto equal = [&](int half) {
        const __m256i wanted = _mm256_loadu_si256((const __m256i*)keys + half);
        return _mm256_movemask_pd(__m256d(_mm256_cmpeq_epi64(found[half], wanted)));
    };
    return equal(0) | equal(1) << 4;
}

#endif

// Finds each key's place, and the number there. Lists the keys that are not in their slot, and returns how
// many. The whole block is looked up before any slot changes, so the lookups do not wait on one another.
template <bool Numbered, class Key>
i64 list_misses(const Key* __restrict keys, i64 n, const KeyCache<Key> cache, u32* __restrict places,
                u32* __restrict numbers, u32* missed) {
    u64 words[kBlock / 64] = {};
    auto* bits = reinterpret_cast<u8*>(words);
    i64 i = 0;
#ifdef __AVX2__
    for (i64 at = 0; at + 8 <= n; at += 8) place_eight<Numbered>(cache, keys + at, places + at);
    for (; i + 8 <= n; i += 8) {
        // The next block, which the loop above would otherwise wait for. Its address need not be valid.
        __builtin_prefetch(
            reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(keys + i) + kBlock * sizeof(Key)));
        bits[i >> 3] =
            u8(~find_eight<Numbered>(keys + i, cache.entries, places + i, Numbered ? numbers + i : nullptr));
    }
#endif
    for (; i < n; i += 8) {
        u32 unequal = 0;
        for (i64 k = n - i < 8 ? n - 1 : i + 7; k >= i; --k) {
            const Key* slot = cache.entries + (places[k] = place_of<Numbered>(cache, keys[k]));
            unequal = 2 * unequal + (slot[0] != keys[k]);
            if (Numbered) numbers[k] = u32(slot[1]);
        }
        bits[i >> 3] = u8(unequal);
    }
    return list_bits(words, (n + 63) / 64, 0, missed);
}

template <class Key>
i64 keep_unnumbered(const Key* keys, i64 n, const KeyCache<Key> cache, Key* kept, i64 size) {
    alignas(64) u32 places[kBlock], missed[kBlock + 16];
    const i64 misses = list_misses<false>(keys, n, cache, places, nullptr, missed);
    u8 flags[kBlock];
    for (i64 miss = 0; miss < misses; ++miss) {
        const Key key = keys[missed[miss]];
        Key* slot = cache.entries + places[missed[miss]];
        flags[miss] = *slot != key;
        *slot = key;
    }
    for (i64 miss = 0; miss < misses; ++miss) {
        kept[size] = keys[missed[miss]];
        size += flags[miss];
    }
    return size;
}

template <class Key>
i64 keep_numbered(const Key* keys, i64 n, const KeyCache<Key> cache, Key* kept, i64 size, u32* numbers) {
    alignas(64) u32 places[kBlock], missed[kBlock + 16], given[kBlock];
    const i64 misses = list_misses<true>(keys, n, cache, places, numbers, missed);
    for (i64 miss = 0; miss < misses; ++miss) {
        const Key key = keys[missed[miss]];
        Key* slot = cache.entries + places[missed[miss]];
        const u32 is_new = slot[0] != key, old = u32(slot[1]);
        slot[0] = key;
        slot[1] = given[miss] = old ^ ((old ^ u32(size)) & -is_new);
        size += is_new;
    }
    for (i64 miss = 0; miss < misses; ++miss) numbers[missed[miss]] = given[miss];
    for (i64 miss = 0; miss < misses; ++miss) kept[given[miss]] = keys[missed[miss]];
    return size;
}

template <class Key>
i64 keep_misses(const Key* keys, i64 n, const KeyCache<Key>& cache, Key* kept, i64 size, u32* numbers) {
    return numbers ? keep_numbered(keys, n, cache, kept, size, numbers)
                   : keep_unnumbered(keys, n, cache, kept, size);
}

template <int Count, class Key>
bool match_among(const Key* __restrict keys, i64 n, const Key* uniques, i64 count, u32* __restrict out) {
    Key known[Count], missed = 0, all_found = ~Key{0};
    for (int at = 0; at < Count; ++at) known[at] = uniques[at < count ? at : 0];
    if (!out) {
        for (i64 i = 0; i < n; ++i) {
            Key found = 0;
#pragma GCC unroll 16
            for (int at = 0; at < Count; ++at) found |= -Key(keys[i] == known[at]);
            all_found &= found;
        }
        return all_found != 0;
    }
    for (i64 i = 0; i < n; ++i) {
        Key number = Count;
#pragma GCC unroll 16
        for (int at = Count - 1; at >= 0; --at) number = keys[i] == known[at] ? Key(at) : number;
        out[i] = u32(number);
        missed |= number;
    }
    return !(missed & Count);
}

template <class Key>
bool match(const Key* keys, i64 n, const Key* uniques, i64 count, u32* out) {
    if (count <= 2) return match_among<2>(keys, n, uniques, count, out);
    if (count <= 4) return match_among<4>(keys, n, uniques, count, out);
    if (count <= 8) return match_among<8>(keys, n, uniques, count, out);
    return match_among<kMaxMatched>(keys, n, uniques, count, out);
}

}  // namespace
}  // namespace uniqbench
