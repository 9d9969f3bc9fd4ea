// NumPy arrays and torch tensors, in and out, with no copy and no link against either library.
#pragma once

#include <nanobind/nanobind.h>

#include "../../binding.hpp"
#include "../core/matrix.hpp"

namespace uniqbench {

// The shape and steps of an output.
struct Layout {
    int dims = 0;
    i64 shape[kMostDims], steps[kMostDims];  // steps are in elements

    // Contiguous, but for `outermost`, which comes first in memory.
    Layout(const i64* lengths, int count, int outermost = 0);
};

class Input {
public:
    // False for anything but a plain array or CPU tensor of a known dtype, which can be read in place.
    // Unless `guards` is empty, a tensor must need no gradient, and each (function, answer) in it must hold.
    bool open(nanobind::handle object, const nanobind::tuple& guards);

    bool is_tensor() const { return exchange_ != nullptr; }

    // An output in the input's library, which owns `data`. Values have the input's dtype, int64 or float64.
    // Indices are int64.
    nanobind::object values(Buffer<u8> data, const Layout& layout, const Dtype* dtype = nullptr) const;
    nanobind::object indices(Buffer<i64> data, const Layout& layout) const;

    Array array;

private:
    bool open_numpy(PyObject* object);
    bool open_tensor(nanobind::handle object, const nanobind::tuple& guards);
    nanobind::object wrap(void* data, i64 bytes, const Layout& layout, const Dtype& dtype,
                          bool like_input) const;

    nanobind::object numpy_dtype_;
    const binding::TensorExchange* exchange_ = nullptr;
};

// Makes tracemalloc's peak include memory that a call has already freed.
void report_peak(i64 bytes);

}  // namespace uniqbench
