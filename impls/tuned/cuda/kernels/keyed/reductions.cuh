// The arithmetic of reduce_by_key. Each reduction is a struct with these members:
//
//   Total    the accumulator. All zero bits are its identity.
//   Out      the type of the result
//   start    turns an input word into a Total
//   combine  merges two Totals; `accumulate` does that atomically, in shared or global memory
//   finish   turns a Total, and the number of rows if it is a mean, into an Out
#pragma once
#include "../common/floats.cuh"
#include "params.h"

// An integer of the input, sign-extended if its dtype is signed. `sign` is the sign bit, or zero.
template <class Number>
DEVICE Number integer_as(Field word, u64 sign) {
    return sign ? Number(i64((word ^ sign) - sign)) : Number(word);
}

DEVICE double number_as_double(Field word, u64 sign) {
    return FLOATING ? __longlong_as_double(word) : integer_as<double>(word, sign);
}

// The sum or mean of float32, float16 or bfloat16: added in float64, and rounded once.
//
// Up to 2^29 copies of a float32 add up exactly, and rounding is monotonic, so a mean lies between the least
// and the greatest value.
struct NarrowFloatSum {
    typedef double Total;
    typedef Word Out;
    bool is_half;

    DEVICE explicit NarrowFloatSum(const ReduceParams& p) : is_half(holds_halves(p.values)) {}
    DEVICE double start(Field word) const { return widen(to_float(word, is_half)); }
    DEVICE double combine(double a, double b) const { return a + b; }
    DEVICE void accumulate(double* total, double own) const { atomicAdd(total, own); }

    DEVICE Word finish(double total, Index count) const {
        if (count > 1) total /= count;
        if (sizeof(Word) == 4) return __float_as_uint(round_to_nearest(total));
        // Rounding to odd keeps the information that the second rounding needs to give the nearest result.
        float truncated = round_towards_zero(total);
        u32 bits = __float_as_uint(truncated) | (widen(truncated) != total);
        if (is_half) return to_half(__uint_as_float(bits));
        return total != total ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
};

// A `u64` for the sum of integers. A `double` for the sum of float64, and for the mean of integers of up to
// 16 bits, which add up exactly.
template <class Number>
struct PlainSum {
    typedef Number Total, Out;
    static constexpr bool IS_FLOAT = Number(0.5) != 0;
    u64 sign;

    DEVICE explicit PlainSum(const ReduceParams& p) : sign(p.values.sign) {}
    DEVICE Number start(Field word) const {
        if constexpr (IS_FLOAT) return number_as_double(word, sign);
        return integer_as<Number>(word, sign);
    }
    DEVICE Number combine(Number a, Number b) const { return a + b; }
    DEVICE void accumulate(Number* total, Number own) const { atomicAdd(total, own); }
    DEVICE Number finish(Number total, Index count) const {
        return IS_FLOAT && count > 1 ? total / count : total;
    }
};

// The mean of float64, and of 32- and 64-bit integers. A plain sum would not do: it can overflow although the
// mean is finite, and its rounding errors can carry the mean past the greatest value.
//
// So the values are divided by `scale`, a power of two above their number, and all that is lost to rounding
// or underflow goes into a second accumulator. The sum is `scaled * scale + lost`.
struct CompensatedMean {
    struct alignas(16) Total {
        double scaled, lost;
    };
    typedef double Out;
    u64 sign;
    double scale, inverse_scale;

    DEVICE explicit CompensatedMean(const ReduceParams& p)
        : sign(p.values.sign), scale(u64(2) << bit_length(p.values.rows)), inverse_scale(1 / scale) {}

    DEVICE Total start(Field word) const {
        double value = number_as_double(word, sign);
        double scaled = __dmul_rn(value, inverse_scale);  // the intrinsic is never fused with an addition
        return {scaled, fma(-scaled, scale, value)};
    }

    // What rounding takes from a + b, exactly: Knuth's two-sum.
    static DEVICE double rounding_error(double a, double b) {
        double sum = a + b, b_rounded = sum - a;
        return (a - (sum - b_rounded)) + (b - b_rounded);
    }

    DEVICE Total combine(Total a, Total b) const {
        return {a.scaled + b.scaled, fma(rounding_error(a.scaled, b.scaled), scale, a.lost + b.lost)};
    }

    DEVICE void accumulate(Total* total, Total own) const {
        double before = atomicAdd(&total->scaled, own.scaled);
        double lost = fma(rounding_error(before, own.scaled), scale, own.lost);
        if (lost != 0) atomicAdd(&total->lost, lost);
    }

    DEVICE double finish(Total total, Index count) const {
        double rows = count, quotient = total.scaled / rows;
        if (total.lost - total.lost != 0) return quotient * scale;  // there was an infinity or a NaN
        double remainder = fma(-quotient, rows, total.scaled);
        return fma(quotient, scale, fma(remainder, scale, total.lost) / rows);
    }
};

// The greatest key. For `min`, the keys of numbers are inverted, and a NaN's key stays the greatest.
struct Extreme {
    typedef Field Total;
    typedef Word Out;
    const Matrix& m;
    Field flip;

    DEVICE explicit Extreme(const ReduceParams& p)
        : m(p.values), flip(p.reduction == Reduction::MIN ? NAN_KEY : 0) {}
    DEVICE Field start(Field word) const { return is_nan(m, word) ? NAN_KEY : key_of(m, word) ^ flip; }
    DEVICE Field combine(Field a, Field b) const { return maximum(a, b); }
    DEVICE void accumulate(Field* total, Field own) const { atomicMax(total, own); }
    DEVICE Word finish(Field total, Index) const {
        Field key = FLOATING && total == NAN_KEY ? NAN_KEY : total ^ flip;
        return FLOATING && key == ZERO_KEY ? 0 : word_of(m, key);
    }
};

// A kernel is compiled for one of them.
constexpr Accumulator accumulator = Accumulator(OPTION);
template <Accumulator>
struct OpFor;
template <>
struct OpFor<Accumulator::EXTREME> {
    typedef Extreme type;
};
template <>
struct OpFor<Accumulator::NARROW_FLOAT> {
    typedef NarrowFloatSum type;
};
template <>
struct OpFor<Accumulator::INTEGER> {
    typedef PlainSum<u64> type;
};
template <>
struct OpFor<Accumulator::DOUBLE> {
    typedef PlainSum<double> type;
};
template <>
struct OpFor<Accumulator::COMPENSATED> {
    typedef CompensatedMean type;
};
typedef OpFor<accumulator>::type Op;
typedef Op::Total Total;
static_assert(sizeof(Total) == total_size(accumulator, sizeof(Word)));

// The total of the lane whose number differs from this one's by `mask`.
template <class Number>
DEVICE Number exchange(Number total, u32 mask) {
    return __shfl_xor_sync(FULL_WARP, total, mask);
}
DEVICE CompensatedMean::Total exchange(CompensatedMean::Total total, u32 mask) {
    return {exchange(total.scaled, mask), exchange(total.lost, mask)};
}
