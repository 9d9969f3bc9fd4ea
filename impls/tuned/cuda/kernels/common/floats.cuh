// Arithmetic on 16- and 32-bit floats, and conversions between formats.
#pragma once
#include "rows.cuh"

// NVRTC has no header for float16, and CuPy's flags would make `-` and casts flush subnormals to zero.
#ifndef EMULATED
DEVICE double widen(float number) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(number));
    return wide;
}
DEVICE float round_to_nearest(double wide) {
    float number;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(number) : "d"(wide));
    return number;
}
DEVICE float round_towards_zero(double wide) {
    float number;
    asm("cvt.rz.f32.f64 %0, %1;" : "=f"(number) : "d"(wide));
    return number;
}
DEVICE float ieee_subtract(float a, float b) {
    asm("sub.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
DEVICE float from_half(u16 word) {
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(word));
    return number;
}
DEVICE u16 to_half(float number) {
    u16 word;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(word) : "f"(number));
    return word;
}
#endif

// Whether the words are float16. Other short ones are bfloat16, which is the upper half of a float32.
DEVICE bool holds_halves(const Matrix& m) { return sizeof(Word) == 2 && m.limit == 0x7C00; }

DEVICE float to_float(Field word, bool is_half) {
    return sizeof(Word) == 2 && is_half ? from_half(word)
                                        : __uint_as_float(u32(word) << (sizeof(Word) == 2 ? 16 : 0));
}
