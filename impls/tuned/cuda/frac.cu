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

KERNEL(256, 8) frac(const __grid_constant__ Job job) {
    constexpr int N = 8;
    u64 base = u64(blockIdx.x) * blockDim.x * N + threadIdx.x;
    Field words[N];
#pragma unroll
    for (int j = 0; j < N; ++j) words[j] = word_at(job, least(base + j * blockDim.x, job.rows - 1), 0);
#pragma unroll
    for (int j = 0; j < N; ++j)
        if (base + j * blockDim.x < job.rows)
            job.out.values[base + j * blockDim.x] = fraction_of(job, words[j]);
}
