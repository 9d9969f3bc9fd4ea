#include "strings.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace nb = nanobind;

namespace uniqbench {

// It holds the GIL and runs no Python code, so the array cannot change meanwhile.
nb::object number_strings(nb::handle objects) {
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    auto* array = reinterpret_cast<PyArrayObject*>(objects.ptr());
    if (!PyArray_Check(objects.ptr()) || PyArray_TYPE(array) != NPY_OBJECT || !PyArray_ISCARRAY_RO(array))
        throw nb::type_error("expected a contiguous array of objects");
    npy_intp size = PyArray_SIZE(array);
    const nb::dict positions;
    const nb::object codes = nb::steal(PyArray_SimpleNew(1, &size, NPY_INT64));
    if (!codes) throw nb::python_error();
    auto* out = static_cast<npy_int64*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(codes.ptr())));
    auto* const* items = static_cast<PyObject* const*>(PyArray_DATA(array));

    constexpr npy_intp kLookAhead = 16;
    npy_int64 distinct = 0;
    for (npy_intp i = 0; i < size; ++i) {
        if (i + kLookAhead < size) __builtin_prefetch(items[i + kLookAhead]);
        if (!items[i] || !PyUnicode_CheckExact(items[i])) return nb::none();
        if (PyObject* known = PyDict_GetItemWithError(positions.ptr(), items[i])) {
            out[i] = PyLong_AsLongLong(known);
        } else {
            positions[nb::handle(items[i])] = out[i] = distinct++;
        }
    }
    return nb::make_tuple(positions.keys(), codes);
}

}  // namespace uniqbench
