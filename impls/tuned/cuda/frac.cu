// x - trunc(x) on the bits of any IEEE format, so that no flush-to-zero setting can touch it.
#include "rows.cuh"

DEVICE Field fraction_of(const Job& job, Field word) {
    int digits = __ffsll(job.limit) - 1;  // of the significand
    Field sign = job.sign, magnitude = word & (sign - 1), bias = Field(job.limit) >> (digits + 1);
    if (magnitude >= Field(job.limit)) return sign - 1;
    if (magnitude >> digits < bias) return magnitude ? word : 0;
    int below = digits - int((magnitude >> digits) - bias);  // bits that stand after the point
    Field rest = below > 0 ? magnitude & ((Field(1) << below) - 1) : 0;
    if (!rest) return 0;
    int lead = bit_length(rest) - 1;
    return (word & sign) | (((bias + lead - below - 1) << digits) + (rest << (digits - lead)));
}

struct alignas(16) Words {
    Word at[16 / sizeof(Word)];
};

// A thread takes 32 bytes, in two loads where the input is contiguous and aligned.
KERNEL(256, 8) frac(const __grid_constant__ Job job) {
    constexpr int N = 2, EACH = 16 / sizeof(Word);
    u64 base = u64(blockIdx.x) * blockDim.x * N, end = least((base + blockDim.x * N) * EACH, job.rows);
    bool aligned = job.row_step == 1 && (u64(job.input) | u64(job.out.values)) % 16 == 0;
    if (!aligned || end - base * EACH < blockDim.x * N * EACH) {
#pragma unroll 4
        for (u64 row = base * EACH + threadIdx.x; row < end; row += blockDim.x)
            job.out.values[row] = fraction_of(job, word_at(job, row, 0));
        return;
    }
    Words words[N];
#pragma unroll
    for (int j = 0; j < N; ++j) words[j] = ((const Words*)job.input)[base + j * blockDim.x + threadIdx.x];
#pragma unroll
    for (int j = 0; j < N; ++j) {
#pragma unroll
        for (int i = 0; i < EACH; ++i) words[j].at[i] = fraction_of(job, words[j].at[i]);
        ((Words*)job.out.values)[base + j * blockDim.x + threadIdx.x] = words[j];
    }
}
