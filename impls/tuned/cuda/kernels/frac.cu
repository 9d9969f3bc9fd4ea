// x - trunc(x).
#include "common/floats.cuh"

// A shorter format is widened to float32, and its fraction narrows without loss.
DEVICE Field fraction_of(const Matrix& m, Field word) {
    if constexpr (sizeof(Word) == 8) {
        double x = __longlong_as_double(word);
        return __double_as_longlong(x - trunc(x));
    } else {
        float x = to_float(word, holds_halves(m)), rest = ieee_subtract(x, truncf(x));
        return holds_halves(m) ? to_half(rest) : __float_as_uint(rest) >> (32 - 8 * sizeof(Word));
    }
}

// A thread takes 32 bytes, in two loads where the input is contiguous and aligned.
KERNEL(FRAC_THREADS, 4) frac(const __grid_constant__ FracParams p) {
    constexpr u32 N = 2, LENGTH = FRAC_BLOCK_BYTES / sizeof(Word);
    const Matrix& m = p.matrix;
    u64 begin = u64(blockIdx.x) * LENGTH, end = minimum(begin + LENGTH, m.rows);
    if (m.row_step != 1 || (u64(m.data) | u64(p.out)) % 16 || end - begin < LENGTH) {
        constexpr u32 EACH = LENGTH / FRAC_THREADS;
        Batch<EACH> batch{Index(begin + threadIdx.x), FRAC_THREADS, Index(end)};
        Field words[EACH];
        UNROLL for (u32 j = 0; j < EACH; ++j) words[j] = batch.has(j) ? word_at(m, batch.at(j), 0) : 0;
        UNROLL for (u32 j = 0; j < EACH; ++j) {
            if (batch.has(j)) p.out[batch.at(j)] = fraction_of(m, words[j]);
        }
        return;
    }
    Vector words[N];
    UNROLL for (u32 j = 0; j < N; ++j) words[j] =
        ((const Vector*)(m.data + begin))[j * FRAC_THREADS + threadIdx.x];
    UNROLL for (u32 j = 0; j < N; ++j) {
        UNROLL for (int i = 0; i < Vector::LENGTH; ++i) words[j].at[i] = fraction_of(m, words[j].at[i]);
        ((Vector*)(p.out + begin))[j * FRAC_THREADS + threadIdx.x] = words[j];
    }
}
