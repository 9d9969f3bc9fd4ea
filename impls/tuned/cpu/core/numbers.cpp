#include "numbers.hpp"

#include <algorithm>
#include <cstring>

namespace uniqbench {

void to_doubles(const Dtype& dtype, const u8* words, i64 n, double* out) {
    if (dtype.format == Float::kDouble) return static_cast<void>(std::memcpy(out, words, n * sizeof(double)));
    if (dtype.format == Float::kSingle)
        return static_cast<void>(std::copy_n(reinterpret_cast<const float*>(words), n, out));
    for (i64 at = 0; at < n; at += kBlock) {
        const i64 count = std::min(kBlock, n - at);
        const u8* block = words + at * dtype.bytes();
        if (&dtype == &kUint64) {
            std::copy_n(reinterpret_cast<const u64*>(block), count, out + at);
        } else if (dtype.format == Float::kNone) {
            i64 integers[kBlock];
            simd->to_integers(dtype.codec, block, count, integers);
            std::copy_n(integers, count, out + at);
        } else {
            float floats[kBlock];
            simd->to_floats(dtype.format, reinterpret_cast<const u16*>(block), count, floats);
            std::copy_n(floats, count, out + at);
        }
    }
}

}  // namespace uniqbench
