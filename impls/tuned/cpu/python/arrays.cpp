#include "arrays.hpp"

#include <dlfcn.h>
#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <cstdlib>
#include <memory>

#include "storage.hpp"

namespace nb = nanobind;

namespace uniqbench {

using binding::ManagedTensor;

namespace {

constexpr int kCpu = 1;
constexpr i64 kLongestCopy = 1024;

// These two are outside the stable ABI, so they are looked up.
constexpr unsigned kTraceDomain = 0x756E6971, kNumpyTraceDomain = 389047;
const auto track =
    reinterpret_cast<int (*)(unsigned, uintptr_t, size_t)>(dlsym(RTLD_DEFAULT, "PyTraceMalloc_Track"));
const auto untrack =
    reinterpret_cast<int (*)(unsigned, uintptr_t)>(dlsym(RTLD_DEFAULT, "PyTraceMalloc_Untrack"));

// An output tensor's memory. Torch may free it on any thread, without the GIL.
struct Owner {
    Owner(void* data, i64 bytes) : data(data), bytes(bytes) {
        traced = bytes > kLongestCopy && track &&
                 track(kTraceDomain, reinterpret_cast<uintptr_t>(data), bytes) == 0;
    }
    Owner(const Owner&) = delete;
    ~Owner() {
        if (traced && Py_IsInitialized()) untrack(kTraceDomain, reinterpret_cast<uintptr_t>(data));
        deallocate(data, bytes);
    }

    void* data;
    i64 bytes;
    bool traced;
    ManagedTensor managed;
};

// The allocator of one output array. Through it NumPy owns our block, and frees or resizes it (NEP 49).
struct ArrayAllocator {
    explicit ArrayAllocator(i64 bytes) : recyclable_bytes(bytes) {}

    static void* resize(void* self, void* block, size_t bytes) {
        static_cast<ArrayAllocator*>(self)->recyclable_bytes = 0;
        return std::realloc(block, bytes);
    }
    static void release(void* self, void* block, size_t) {
        deallocate(block, std::exchange(static_cast<ArrayAllocator*>(self)->recyclable_bytes, 0));
    }

    i64 recyclable_bytes;  // the size that `allocate` was asked for, or 0 once the block is another
    PyDataMem_Handler handler{
        "uniqbench",
        1,
        {this, [](void*, size_t bytes) { return std::malloc(bytes); },
         [](void*, size_t count, size_t size) { return std::calloc(count, size); }, resize, release}};
};

// Makes `array`, which views the start of `data`, its owner.
void give_to_array(void* data, i64 bytes, PyArrayObject* array) {
    auto* allocator = new ArrayAllocator(bytes);
    PyObject* capsule = PyCapsule_New(&allocator->handler, "mem_handler", [](PyObject* self) {
        const auto* handler = static_cast<PyDataMem_Handler*>(PyCapsule_GetPointer(self, "mem_handler"));
        delete static_cast<ArrayAllocator*>(handler->allocator.ctx);
    });
    if (!capsule) {
        delete allocator;
        throw nb::python_error();
    }
    reinterpret_cast<PyArrayObject_fields*>(array)->mem_handler = capsule;
    PyArray_ENABLEFLAGS(array, NPY_ARRAY_OWNDATA);
    if (track) track(kNumpyTraceDomain, reinterpret_cast<uintptr_t>(data), bytes);  // NumPy untracks it
}

// The reader of torch.Tensor, once a call has had one and if it has the exchange API. Otherwise null.
const binding::TensorReader* tensor_reader(nb::handle type) {
    static const binding::TensorReader* reader = nullptr;  // never freed; the GIL guards it
    if (reader) return reader;
    PyObject* torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!torch || !nb::getattr(torch, "Tensor", nb::none()).is(type)) return nullptr;
    if (auto found = binding::TensorReader::for_type(type)) reader = new binding::TensorReader(*found);
    return reader;
}

const Dtype* find_dtype(PyArray_Descr* descr) {
    // By type number. Those of ml_dtypes are assigned at run time, from NPY_USERDEF on.
    static const Dtype* known[NPY_USERDEF + 256] = {};
    const auto number = static_cast<size_t>(descr->type_num);
    if (number >= std::size(known)) return nullptr;
    if (!known[number]) {
        const nb::str name(nb::getattr(reinterpret_cast<PyObject*>(descr), "name"));
        for (const Dtype& dtype : kDtypes) {
            if (!std::strcmp(dtype.name, name.c_str())) known[number] = &dtype;
        }
    }
    return known[number];
}

nb::object checked(void* object) {
    if (!object) throw nb::python_error();
    return nb::steal(static_cast<PyObject*>(object));
}

}  // namespace

Layout::Layout(const i64* lengths, int count, int outermost) : dims(count) {
    i64 step = 1;
    for (int dim = count - 1; dim >= 0; --dim) {
        shape[dim] = lengths[dim];
        if (dim != outermost) steps[dim] = step, step *= std::max<i64>(lengths[dim], 1);
    }
    if (count) steps[outermost] = step;
}

bool Input::open(nb::handle object, const nb::tuple& guards) {
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    PyTypeObject* type = Py_TYPE(object.ptr());
    if (!(type == &PyArray_Type ? open_numpy(object.ptr()) : open_tensor(object, guards))) return false;
    auto offsets = reinterpret_cast<uintptr_t>(array.data);
    for (int dim = 0; dim < array.dims; ++dim) offsets |= array.shape[dim] > 1 ? array.steps[dim] : 0;
    return (offsets & (array.dtype->codec.width - 1)) == 0;
}

bool Input::open_numpy(PyObject* object) {
    auto* source = reinterpret_cast<PyArrayObject*>(object);
    array.dtype = find_dtype(PyArray_DESCR(source));
    if (!array.dtype || !PyArray_ISNOTSWAPPED(source)) return false;
    numpy_dtype_ = nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(source)));
    array.data = static_cast<const u8*>(PyArray_DATA(source));
    array.dims = PyArray_NDIM(source);
    for (int dim = 0; dim < array.dims; ++dim) {
        array.shape[dim] = PyArray_DIM(source, dim), array.steps[dim] = PyArray_STRIDE(source, dim);
    }
    return true;
}

bool Input::open_tensor(nb::handle object, const nb::tuple& guards) {
    nb::dlpack::dltensor tensor;
    const binding::TensorReader* reader = tensor_reader(object.type());
    if (!reader || !reader->read(object, kCpu, guards, tensor) || tensor.ndim > kMostDims) return false;
    exchange_ = &reader->exchange();
    array.dtype = std::find_if(std::begin(kDtypes), std::end(kDtypes), [&](const Dtype& dtype) {
        return dtype.dlpack_code == tensor.dtype.code && 8 * dtype.bytes() == tensor.dtype.bits;
    });
    if (array.dtype == std::end(kDtypes)) return false;
    array.data = static_cast<const u8*>(tensor.data) + tensor.byte_offset;
    array.dims = tensor.ndim;
    for (int dim = 0; dim < array.dims; ++dim) {
        array.shape[dim] = tensor.shape[dim], array.steps[dim] = tensor.strides[dim] * array.dtype->bytes();
    }
    return true;
}

nb::object Input::values(Buffer<u8> data, const Layout& layout, const Dtype* dtype) const {
    const i64 bytes = data.bytes();
    return wrap(data.release(), bytes, layout, dtype ? *dtype : *array.dtype, !dtype || dtype == array.dtype);
}

nb::object Input::indices(Buffer<i64> data, const Layout& layout) const {
    const i64 bytes = data.bytes();
    return wrap(data.release(), bytes, layout, kInt64, false);
}

nb::object Input::wrap(void* data, i64 bytes, const Layout& layout, const Dtype& dtype,
                       bool like_input) const {
    if (exchange_) {
        auto* owner = new Owner(data, bytes);
        owner->managed = {1,
                          2,
                          owner,
                          [](ManagedTensor* self) { delete static_cast<Owner*>(self->context); },
                          0,
                          {data,
                           {kCpu, 0},
                           layout.dims,
                           {dtype.dlpack_code, static_cast<u8>(8 * dtype.bytes()), 1},
                           const_cast<i64*>(layout.shape),
                           const_cast<i64*>(layout.steps),
                           0}};
        void* tensor = nullptr;  // torch copies the shape and steps
        exchange_->import_managed(&owner->managed, &tensor);
        return make_resizable(checked(tensor));
    }
    npy_intp shape[kMostDims], steps[kMostDims];
    for (int dim = 0; dim < layout.dims; ++dim)
        shape[dim] = layout.shape[dim], steps[dim] = layout.steps[dim] * dtype.bytes();
    const auto create = [&](void* memory) {
        // The input's own descriptor carries its metadata.
        auto* descr = like_input ? reinterpret_cast<PyArray_Descr*>(numpy_dtype_.inc_ref().ptr())
                                 : PyArray_DescrFromType(&dtype == &kFloat64 ? NPY_FLOAT64 : NPY_INT64);
        return checked(PyArray_NewFromDescr(&PyArray_Type, descr, layout.dims, shape, steps, memory,
                                            memory ? NPY_ARRAY_WRITEABLE : 0, nullptr));
    };
    const auto free_block = [bytes](void* block) { deallocate(block, bytes); };
    std::unique_ptr<void, decltype(free_block)> block(data, free_block);
    const bool copies = bytes <= kLongestCopy;  // cheaper than an allocator
    nb::object out = create(copies ? nullptr : data);
    auto* created = reinterpret_cast<PyArrayObject*>(out.ptr());
    if (copies) {
        std::memcpy(PyArray_DATA(created), data, bytes);
    } else {
        give_to_array(data, bytes, created);
        block.release();  // NOLINT(bugprone-unused-return-value): the array owns it now
    }
    return out;
}

void report_peak(i64 bytes) {
    const auto address = reinterpret_cast<uintptr_t>(&bytes);
    if (bytes && track && track(kTraceDomain, address, bytes) == 0) untrack(kTraceDomain, address);
}

}  // namespace uniqbench
