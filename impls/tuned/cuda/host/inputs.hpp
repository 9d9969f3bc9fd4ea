// How an operator's arrays reach the host code. A plain torch tensor is read directly, with next to no
// Python. Any other array comes as a tuple from front.py: the array, its shape and strides, its device and
// the stream.
#pragma once
#include <map>
#include <optional>
#include <tuple>

#include "../../binding.hpp"
#include "call.hpp"

struct Input {
    nb::handle array;
    Kind* kind;
    const void* data;
    Dims shape, steps;
    int device;
    Handle stream;

    // Nothing if two strides cannot describe the array. `dim` is negative to flatten it.
    std::optional<Matrix> matrix(int dim, bool equal_nan = false) const {
        return matrix_of(data, shape, steps, dim, kind->codec, equal_nan);
    }
};

// The inputs of one library.
class Inputs {
    std::optional<binding::TensorReader> tensors;
    nb::object kind_of;         // from a dtype and a device's index to the capsule of a Kind
    nb::object current_device;  // null if there is only one
    std::map<std::tuple<int, int, int>, Kind*> tensor_kinds;  // by device, and DLPack's code and bits

    static Dims dims_of(nb::handle tuple) {
        Dims dims(nb::len(tuple));
        for (std::size_t i = 0; i < dims.size(); ++i) dims[i] = nb::cast<i64>(tuple[i]);
        return dims;
    }

    Input read_described(nb::handle description) const {
        nb::handle array = PyTuple_GetItem(description.ptr(), 0);
        int device = nb::cast<int>(description[3]);
        Kind& kind = find_kind(array.attr("dtype"), device);
        auto stream = Handle(nb::cast<std::uintptr_t>(description[4]));
        return {array,  &kind, kind.data_of(array), dims_of(description[1]), dims_of(description[2]),
                device, stream};
    }

    std::optional<Input> read_tensor(nb::handle x, const nb::tuple& guards) {
        constexpr int CUDA = nb::device::cuda::value;
        nb::dlpack::dltensor tensor;
        if (!tensors->read(x, CUDA, guards, tensor)) return {};
        int device = tensor.device.device_id;
        if (current_device && nb::cast<int>(current_device()) != device) return {};
        Dims shape(tensor.shape, tensor.shape + tensor.ndim);
        for (i64 length : shape)
            if (!length) return {};
        Kind*& kind = tensor_kinds[{device, tensor.dtype.code, tensor.dtype.bits}];
        if (!kind) kind = &find_kind(x.attr("dtype"), device);
        Handle stream = nullptr;
        if (tensors->exchange().current_stream(CUDA, device, &stream)) throw nb::python_error();
        const void* data = static_cast<const char*>(tensor.data) + tensor.byte_offset;
        return Input{
            x,      kind,  data, std::move(shape), Dims(tensor.strides, tensor.strides + tensor.ndim),
            device, stream};
    }

public:
    const nb::object library;  // a Library of libraries.py
    const bool reads_descriptions;

    // With a `tensor_type` it reads tensors of that type, and with None it reads descriptions.
    Inputs(nb::handle tensor_type, nb::object library, nb::object kind_of)
        : kind_of(kind_of), library(library), reads_descriptions(tensor_type.is_none()) {
        if (reads_descriptions) return;
        tensors = binding::TensorReader::for_type(tensor_type);
        if (nb::cast<int>(library.attr("devices")) > 1) current_device = library.attr("current_device");
    }

    Kind& find_kind(nb::handle dtype, int device) const {
        return *static_cast<Kind*>(nb::cast<nb::capsule>(kind_of(dtype, device)).data());
    }

    // Nothing for a tensor that is empty, lazy, sparse, traced by torch, or not on the current device.
    std::optional<Input> read(nb::handle x, const nb::tuple& guards) {
        if (reads_descriptions) return read_described(x);
        return tensors ? read_tensor(x, guards) : std::nullopt;
    }
};
