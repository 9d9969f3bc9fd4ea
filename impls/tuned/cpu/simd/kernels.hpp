// The loops that gain from SIMD. They are compiled once for each instruction set, and chosen at run time.
#pragma once

#include <tuple>

#include "../runtime/limits.hpp"

namespace uniqbench {

// How a dtype's words become keys, whose unsigned order is the order of the values. See ../../keys.py.
struct Codec {
    int width = 1;  // bytes in a word
    bool floating = false;
    u64 sign = 0;     // the sign bit, or 0
    u64 limit = 0;    // larger magnitudes are NaN
    u64 nan = 0;      // the word that stands for every NaN
    u64 odd_nan = 0;  // one more word that is NaN: the `fnuz` formats use the pattern of -0
};

// What a column's keys have in common.
struct Range {
    u64 low, high;
    u64 any_bits, all_bits;  // the lowest bit in which they differ is the lowest that varies
    bool positive_zero, negative_zero;
};
constexpr Range kEmptyRange{~u64{0}, 0, 0, ~u64{0}, false, false};

constexpr i64 kMaxSurveyedBytes = 2048;

// A column's place in a packed key, which holds `(key - low) >> drop << shift`.
struct Field {
    u64 low;
    int drop, bits, shift;
};

// 32 bins of a bitmap, and how many bits are set before them.
struct RankedBits {
    u32 bits, before;
};

// A direct-mapped cache, in which a key's slot is its 32-bit hash, shifted right by `shift`. A slot is a key
// and then, if the keys are numbered, its number.
template <class Key>
struct KeyCache {
    Key* entries;
    u32 factors[2];  // odd, for the two halves of a key
    int shift;
};

constexpr int kMaxMatched = 16;

template <class Key>
struct KeyKernels {
    int lanes;
    // Writes the field of each word into `keys`, or adds it to them. 32-bit keys are then clamped to `top`.
    void (*pack)(const Codec&, const Field&, const void* words, i64 n, Key* keys, bool add, Key top);
    void (*unpack)(const Codec&, const Field&, const Key* keys, i64 n, void* words);
    void (*min_max)(const Key* keys, i64 n, Key& low, Key& high);
    // `(key - low) >> shift`, for each key clamped to [low, high].
    void (*cells)(const Key* keys, i64 n, Key low, Key high, int shift, u32* out);
    void (*sort)(Key* keys, Key* spare, i64 n);
    // Keeps the first key of each run, and returns their number. `out` has room for `n`, and may be `keys`.
    i64 (*drop_repeats)(const Key* keys, i64 n, Key* out);
    // Whether each key is among the first `count` uniques, 1 to kMaxMatched of them. `out`, if given,
    // receives its position there.
    bool (*match)(const Key* keys, i64 n, const Key* uniques, i64 count, u32* out);
    // Fills every slot with the first of `n` keys, and then adds the others.
    void (*fill_cache)(const KeyCache<Key>&, bool numbered, const Key* keys, i64 n);
    // Of up to kBlock keys, adds those that the cache lacks to it and to the `size` keys in `kept`, which has
    // room for all. Returns the new size. `numbers`, given for a numbered cache, receives each key's position
    // in `kept`.
    i64 (*keep_misses)(const Key* keys, i64 n, const KeyCache<Key>&, Key* kept, i64 size, u32* numbers);
};

// A key's place in a hash table is the start of a group of this many slots.
constexpr int kSlotGroup = 4;

constexpr int kSmallSetBins = 256;

enum class Float : u8 { kNone, kHalf, kBrain, kSingle, kDouble };

enum class Reduction : u8 { kSum, kMean, kMin, kMax };

// A row for each group.
template <class T>
struct Totals {
    T* data;
    i64 rows, step;
};

// Folds each of `n` contiguous rows into the totals of its rank, in order. A mean is only summed.
template <class Value, class T>
using Fold = void (*)(Reduction, const Value* rows, i64 n, i64 columns, const i64* ranks, const Totals<T>&);

struct Kernels {
    const char* name;
    KeyKernels<u32> narrow;
    KeyKernels<u64> wide;
    void (*survey)(const Codec&, const void* words, i64 n, Range& range);
    // The same for each of `columns` columns at once. It reads `n` stretches of `length` contiguous words, at
    // most kMaxSurveyedBytes, that start `step` bytes apart. Word i of a stretch is in column `i % columns`.
    void (*survey_columns)(const Codec&, const u8* from, i64 step, i64 n, i64 length, i64 columns,
                           Range* ranges);
    // Read and write words that lie `step` bytes apart.
    void (*gather)(int width, const u8* from, i64 step, i64 n, void* words);
    void (*scatter)(int width, const void* words, i64 n, u8* out, i64 step);
    // Sets a flag to 1 where two words have different keys, or hold a NaN and `split_nan` is set.
    void (*differ)(const Codec&, const void* left, const void* right, i64 n, bool split_nan, u8* flags);
    // Whether none of the first `pairs` words has a greater key than the next.
    bool (*ascends)(const Codec&, const void* words, i64 pairs);
    i64 (*count_flags)(const u8* flags, i64 n);
    // Lists the set flags of up to kBlock, as `base` plus their position. May write 16 entries too many.
    i64 (*list_flags)(const u8* flags, i64 n, u32 base, u32* out);
    // Running sums of the flags, starting from `base`.
    void (*sum_flags)(const u8* flags, i64 n, i64 base, i64* out);
    // `ranks[base + sum]` for each running sum of the flags.
    void (*spread_ranks)(const u8* flags, i64 n, const i64* ranks, i64 base, i64* out);
    void (*widen)(const u32* from, i64 n, i64* out);
    // Finds each key's place in a table of `size` slots, and adds 1 to the key. True if that made one 0.
    bool (*hash)(u64* keys, i64 n, u64 seed, u32 size, u32* out);
    // Moves each place on to the slot of its group that matches the entry in the bits of `mask`, or flags it
    // as missed. Other threads may be filling slots.
    void (*look_up)(const u64* slots, i64 size, const u64* entries, u64 mask, i64 n, u32* places, u8* missed);
    // Adds to `counts` how often each number below `bins`, which is under 256, occurs among up to kBlock.
    void (*count_small)(const u32* numbers, i64 n, i64 bins, u32* counts);
    void (*set_bits)(const u32* keys, i64 n, u64* words);
    // The same for keys below kSmallSetBins, quickly if few are new. It returns false only if none was.
    bool (*add_to_small_set)(const u32* keys, i64 n, u64* words);
    bool (*add_bytes_to_small_set)(const u8* keys, i64 n, u64* words);
    i64 (*count_bits)(const u64* words, i64 n);
    // Lists the set bits, as `base` plus their position. May write 16 entries too many.
    i64 (*list_bits)(const u64* words, i64 n, u32 base, u32* out);
    void (*index_bits)(const u64* words, i64 n, u32 before, RankedBits* out);
    // Replaces each key by the number of set bits before its own.
    void (*rank_bits)(const RankedBits* bitmap, u32* keys, i64 n);
    void (*frac)(Float format, const void* from, i64 n, void* out);
    std::tuple<Fold<float, float>, Fold<float, double>, Fold<double, double>, Fold<i64, i64>> fold;
    // Between 16-bit floats and float32.
    void (*to_floats)(Float format, const u16* from, i64 n, float* out);
    void (*from_floats)(Float format, const float* from, i64 n, u16* out);
    // To float32 or a 16-bit float, with one rounding.
    void (*from_doubles)(Float format, const double* from, i64 n, void* out);
    // Adds a row of float32 or 16-bit floats to `totals`, or with `replace` overwrites them.
    void (*add_row)(Float format, const void* row, i64 n, bool replace, double* totals);
    // From integers or bools.
    void (*to_integers)(const Codec&, const void* words, i64 n, i64* out);
    // Deals stretches of `1 << shift` ranks among `owners`, and flags the ranks that `owner` gets.
    void (*flag_owned)(const i64* ranks, i64 n, int shift, u32 owners, u32 owner, u8* flags);
};

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;

// The kernels in use: at first, the best that this CPU can run.
extern const Kernels* simd;

// Switches to "portable", "avx2" or "avx512". False if this CPU or build lacks it.
bool use_simd(const char* name);

template <class Key>
const KeyKernels<Key>& simd_for() {
    if constexpr (sizeof(Key) == 4) {
        return simd->narrow;
    } else {
        return simd->wide;
    }
}

}  // namespace uniqbench
