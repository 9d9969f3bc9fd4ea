// The inner loops of the direct-mapped cache in ../strategies/hash_cache.cpp.
//
// The work is cut into short loops. One that both reads the cache and appends to a list runs several times
// slower, since each load then waits for the address of the store before it.
#pragma once

#include "bits.hpp"

namespace uniqbench {
namespace {

template <bool Numbered, class Key>
Key* slot_of(const KeyCache<Key>& cache, Key key) {
    return cache.entries + (Numbered ? 2 : 1) * (key * cache.factor >> cache.shift);
}

template <class Key>
void fill_cache(const KeyCache<Key>& shared, bool numbered, const Key* keys, i64 n) {
    const KeyCache<Key> cache = shared;
    const i64 slots = i64{1} << (64 - cache.shift);
    const Key first = keys[0];
    if (!numbered) {
        for (i64 i = 0; i < slots; ++i) cache.entries[i] = first;
        for (i64 i = 1; i < n; ++i) *slot_of<false>(cache, keys[i]) = keys[i];
        return;
    }
    for (i64 i = 0; i < 2 * slots; ++i) cache.entries[i] = i % 2 ? 0 : first;
    for (i64 i = 1; i < n; ++i) {
        Key* slot = slot_of<true>(cache, keys[i]);
        slot[0] = keys[i];
        slot[1] = Key(i);
    }
}

// Stops GCC from assembling vectors out of a loop's scalars, which is slower.
template <class T>
T scalar(T value) {
    asm("" : "+r"(value));
    return value;
}

// The whole block is looked up before any slot changes, so the lookups do not wait on one another.
template <class Key>
i64 keep_unnumbered(const Key* keys, i64 n, const KeyCache<Key> cache, Key* kept, i64 size) {
    alignas(64) u8 flags[kBlock];
#pragma GCC unroll 8
    for (i64 i = 0; i < n; ++i) {
        const Key key = scalar(keys[i]);
        flags[i] = *slot_of<false>(cache, key) != key;
    }
    u32 missed[kBlock + 16];
    const i64 misses = list_flags(flags, n, 0, missed);
    for (i64 miss = 0; miss < misses; ++miss) {
        const Key key = keys[missed[miss]];
        Key* slot = slot_of<false>(cache, key);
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
    constexpr u32 kMissed = ~u32{0};
#pragma GCC unroll 8
    for (i64 i = 0; i < n; ++i) {
        const Key key = scalar(keys[i]);
        const Key* slot = slot_of<true>(cache, key);
        numbers[i] = u32(slot[1]) | -u32(slot[0] != key);  // or kMissed, with no branch
    }
    alignas(64) u8 flags[kBlock];
    for (i64 i = 0; i < n; ++i) flags[i] = numbers[i] == kMissed;
    u32 missed[kBlock + 16];
    const i64 misses = list_flags(flags, n, 0, missed);
    alignas(64) u32 given[kBlock];
    for (i64 miss = 0; miss < misses; ++miss) {
        const Key key = keys[missed[miss]];
        Key* slot = slot_of<true>(cache, key);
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
