// Reads a torch tensor through DLPack's C exchange table, with no link against torch and next to no Python.
#pragma once
#include <nanobind/ndarray.h>

#include <map>
#include <tuple>

#include "call.hpp"

class Tensors {
    struct Exchange {  // DLPackExchangeAPI
        u32 major, minor;
        void *previous, *allocate, *export_managed, *import_managed;
        int (*describe)(void* object, nb::dlpack::dltensor*);
        int (*current_stream)(int device_type, int index, Handle*);
    };

    const Exchange* exchange;
    bool sole_device;
    nb::object type, is_neg, is_conj, current_device, uint64;
    nb::str requires_grad{"requires_grad"};
    nb::object kind_of;  // from a tensor and a dtype to the capsule of a Kind, or to None if it is not for us
    std::map<std::tuple<int, int, int, int>, Kind*> kinds;

    // `guards` pairs functions with what each returns while torch watches no call.
    static bool all_hold(nb::handle guards) {
        for (Py_ssize_t i = 0, count = PyTuple_Size(guards.ptr()); i < count; ++i) {
            PyObject* guard = PyTuple_GetItem(guards.ptr(), i);
            if (!nb::handle(PyTuple_GetItem(guard, 0))().equal(nb::handle(PyTuple_GetItem(guard, 1))))
                return false;
        }
        return true;
    }

    Kind* find_kind(nb::handle x, nb::handle dtype) const {
        nb::object capsule = kind_of(x, dtype);
        return capsule.is_none() ? nullptr : static_cast<Kind*>(nb::borrow<nb::capsule>(capsule).data());
    }

public:
    struct Input {
        Kind* kind;
        const void* data;
        Dims shape, steps;
        Handle stream;
    };

    Tensors(nb::handle type, nb::handle library, nb::object kind_of)
        : sole_device(nb::cast<int>(library.attr("devices")) == 1),
          type(nb::borrow(type)),
          is_neg(type.attr("is_neg")),
          is_conj(type.attr("is_conj")),
          current_device(library.attr("current_device")),
          uint64(library.attr("uint64")),
          kind_of(kind_of) {
        nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
        const char* name = "dlpack_exchange_api";
        exchange = static_cast<Exchange*>(
            PyCapsule_IsValid(capsule.ptr(), name) ? PyCapsule_GetPointer(capsule.ptr(), name) : nullptr);
        if (exchange && (exchange->major != 1 || !exchange->describe || !exchange->current_stream))
            exchange = nullptr;
    }

    // The Kind of uint64 on the device of a tensor that `read` has taken.
    Kind& uint64_kind(nb::handle x) const { return *find_kind(x, uint64); }

    // Nothing for a tensor that is empty, lazy, sparse, watched by torch, or not on the current device.
    std::optional<Input> read(nb::handle x, nb::handle guards) {
        nb::dlpack::dltensor tensor;
        if (!exchange || !x.type().is(type)) return {};
        if (exchange->describe(x.ptr(), &tensor)) return PyErr_Clear(), std::nullopt;
        int index = tensor.device.device_id;
        bool has_memory = u64(tensor.data) >> 32;  // a wrapper gives its offset as its address
        if (tensor.device.device_type != nb::device::cuda::value || !has_memory || tensor.dtype.lanes != 1 ||
            !all_hold(guards) || (!sole_device && nb::cast<int>(current_device()) != index))
            return {};
        Input input{nullptr, static_cast<const char*>(tensor.data) + tensor.byte_offset,
                    Dims(tensor.shape, tensor.shape + tensor.ndim),
                    Dims(tensor.strides, tensor.strides + tensor.ndim), nullptr};
        std::tuple key{tensor.device.device_type, index, tensor.dtype.code, tensor.dtype.bits};
        auto entry = kinds.find(key);
        if (entry == kinds.end()) entry = kinds.emplace(key, find_kind(x, x.attr("dtype"))).first;
        Kind* kind = input.kind = entry->second;
        if (!kind) return {};
        for (i64 length : input.shape)
            if (!length) return {};
        if (is_neg(x).ptr() != Py_False || (kind->codec.parts == 2 && is_conj(x).ptr() != Py_False))
            return {};
        if (kind->codec.floating && nb::getattr(x, requires_grad).ptr() != Py_False) return {};
        if (exchange->current_stream(tensor.device.device_type, index, &input.stream))
            throw nb::python_error();
        return input;
    }
};
