// The arithmetic of reduce_by_key. Each reduction keeps a `Total` that starts as zero bits, and ends it as an
// `Out`.
#pragma once
#include "../common/floats.cuh"
#include "params.h"

// Some neighbouring columns of a row.
template <class T, u32 LENGTH>
struct alignas(least<u32>(16, LENGTH * sizeof(T))) Pack {
    T at[LENGTH];
};

// The columns that a thread takes if rows can be read as vectors.
template <class Op>
constexpr u32 VECTOR_SPAN = FLAT ? 1 : 16 / sizeof(typename Op::Total);

// Of float32, float16 and bfloat16.
struct FloatSum {
    typedef float Total;
    typedef Word Out;
    bool is_half, mean;

    DEVICE explicit FloatSum(const ReduceParams& p) : is_half(holds_halves(p.values)), mean(p.counts) {}
    DEVICE float start(Field word) const { return to_float(word, is_half); }
    static DEVICE float combine(float a, float b) { return a + b; }
    static DEVICE void combine_shared(float* total, float own) { atomicAdd(total, own); }
    static DEVICE void combine_global(float* total, float own) { atomicAdd(total, own); }

    DEVICE Word finish(float total, Index count) const {
        if (mean) total = ieee_divide(total, count);
        u32 bits = __float_as_uint(total);
        if (sizeof(Word) == 4) return bits;
        if (is_half) return to_half(total);
        return bits << 1 > 0xFF000000 ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    DEVICE bool finishes_as_is() const { return sizeof(Word) == 4 && !mean; }
};

// In 64 bits: a `double` for float64 and for the mean of integers, a `u64` for their sum.
template <class Number>
struct WideSum {
    typedef Number Total, Out;
    u64 sign;
    bool mean;

    DEVICE explicit WideSum(const ReduceParams& p) : sign(p.values.sign), mean(p.counts) {}
    DEVICE Number start(Field word) const {
        if (FLOATING) return __longlong_as_double(word);
        return sign ? Number(i64((word ^ sign) - sign)) : Number(word);
    }
    static DEVICE Number combine(Number a, Number b) { return a + b; }
    static DEVICE void combine_shared(Number* total, Number own) { atomicAdd(total, own); }
    static DEVICE void combine_global(Number* total, Number own) { atomicAdd(total, own); }
    DEVICE Number finish(Number total, Index count) const { return IS_FLOAT && mean ? total / count : total; }
    DEVICE bool finishes_as_is() const { return !mean; }

    static constexpr bool IS_FLOAT = Number(0.5) != 0;
};

// The greatest key. For `min` the numbers' keys are turned over, and a NaN's stays the greatest.
struct Extreme {
    typedef Field Total;
    typedef Word Out;
    const Matrix& m;
    Field flip;

    DEVICE explicit Extreme(const ReduceParams& p)
        : m(p.values), flip(p.reduction == Reduction::MIN ? NAN_KEY : 0) {}
    DEVICE Field start(Field word) const { return is_nan(m, word) ? NAN_KEY : key_of(m, word) ^ flip; }
    static DEVICE Field combine(Field a, Field b) { return most(a, b); }
    static DEVICE void combine_shared(Field* total, Field own) { atomicMax(total, own); }
    static DEVICE void combine_global(Field* total, Field own) { atomicMax(total, own); }
    DEVICE Word finish(Field total, Index) const {
        Field key = FLOATING && total == NAN_KEY ? NAN_KEY : total ^ flip;
        return FLOATING && key == ZERO_KEY ? 0 : word_of(m, key);
    }
    DEVICE bool finishes_as_is() const { return false; }
};

// `place` counts packs. `count` is the number of rows, if a mean needs it.
template <class Op, u32 SPAN>
DEVICE void write_result(const Op& op, const ReduceParams& p, Index place,
                         const Pack<typename Op::Total, SPAN>& totals, Index count) {
    Pack<typename Op::Out, SPAN> out;
    UNROLL for (u32 c = 0; c < SPAN; ++c) out.at[c] = op.finish(totals.at[c], count);
    ((decltype(out)*)p.out)[place] = out;
}

template <class Op, u32 SPAN>
DEVICE void combine_global(const Op&, typename Op::Total* totals, const Pack<typename Op::Total, SPAN>& own) {
    UNROLL for (u32 c = 0; c < SPAN; ++c) Op::combine_global(totals + c, own.at[c]);
}

#if __CUDA_ARCH__ >= 900
DEVICE void combine_global(const FloatSum&, float* totals, const Pack<float, 4>& own) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(totals), "f"(own.at[0]),
                 "f"(own.at[1]), "f"(own.at[2]), "f"(own.at[3])
                 : "memory");
}
#endif
